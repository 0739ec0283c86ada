"""A corpus and its findings last: through resuming, sharing, upkeep and mishaps."""

import random
import re
import resource
import shutil
import signal
import time
import unittest

from command import CORPUS, Command, sample

REGRESSION = CORPUS / "regressions/saved_output_cycle.py"
SEVERAL_DEFECTS = [
    f"--defect={name}" for name in ["sibling-cycle", "retain-grad-strong", "hook-remove-keeps", "no-grad-records"]
]


class Upkeep(Command):
    def names(self, folder):
        return {path.name for path in (self.folder / folder).iterdir()}

    def test_campaigns_share_a_folder_and_resume_from_it(self):
        together = [self.start("fuzz", "--runs", 500, "--seed", seed, "--corpus", "work") for seed in (1, 2)]
        self.assertEqual([(each.communicate(), each.returncode)[1] for each in together], [0, 0])
        before = self.names("work")
        self.assertGreater(len(before), 50)
        self.assertEqual(self.json_of("replay", "work", code=0)["passed"], len(before))

        # Only the corpus can show this in so few loops.
        shutil.copy(CORPUS / "regressions/inner_grad_link.py", self.folder / "work")
        resumed = self.json_of("fuzz", "--runs", 3, "--corpus", "work", "--defect", "inner-grad-link", code=1)
        self.assertEqual([resumed[key] for key in ["loops", "new", "replayed", "stored"]], [3, 2, 1, len(before) + 1])
        whole = self.json_of("fuzz", "--runs", 8 * len(before), "--seed", 1, "--corpus", "work", code=0)
        self.assertGreaterEqual(whole["replayed"], whole["stored"])
        self.assertLessEqual(before, self.names("work"))

    def test_the_limits_hold_and_most_loops_are_new_however_large_the_corpus(self):
        (self.folder / "work").mkdir()
        for number in range(10_000):
            self.write(
                f"work/{number:016x}.py",
                f"import torch\nfor i in range(9):\n    torch.rand({number % 99}) + {number}\n",
            )
        counted = self.leakloop("fuzz", "--runs", 300, "--corpus", "work", code=0).stdout
        self.assertRegex(counted, r"2\d\d new, \d+ replayed from a corpus of 10000;.*\n300 loops in")
        # Without its limit this would never end, and without new loops it would find nothing.
        timed = self.json_of("fuzz", "--time", 2, "--corpus", "work", "--defect", "accumulator-cycle", code=1)
        self.assertGreaterEqual(timed["new"], 2 * timed["replayed"])
        self.assertGreater(timed["replayed"], 0)

    def test_merge_and_prune_drop_what_is_redundant_but_no_regression(self):
        self.leakloop("fuzz", "--runs", 500, "--seed", 1, "--corpus", "shard", code=0)
        for name in ["0123456789abcdef.py", "fedcba9876543210.py"]:
            (self.folder / "shard" / name).write_text(f"{REGRESSION.read_text()}# {name}\n")
        plain = REGRESSION.read_text().partition("import")[1:]
        for name in ["mine.py", "a" * 16 + ".py", "b" * 40]:
            (self.folder / "shard" / name).write_text("".join(plain))
        offered = self.names("shard")

        merged = self.json_of("corpus", "merge", "all", "shard", code=0)
        self.assertEqual((merged["files"], merged["added"]), (len(offered), len(self.names("all"))))
        self.assertLess(merged["added"], len(offered))
        self.assertEqual(self.json_of("corpus", "merge", "all", "all", code=0)["added"], 0)
        self.assertEqual(self.names("shard"), offered)

        self.leakloop("corpus", "prune", "shard", code=0)
        self.assertIn("mine.py", self.names("shard"))
        self.assertFalse({"a" * 16 + ".py", "b" * 40} & self.names("shard"))
        for folder in ["all", "shard"]:
            stats = self.json_of("corpus", "stats", folder, code=0)
            self.assertEqual(stats["signatures"], {"liveness: saved -> own node": 2})
            self.assertGreater(stats["files"], 20)

    def test_a_damaged_or_newer_entry_is_named_skipped_and_kept(self):
        (self.folder / "work").mkdir()
        self.write("work/" + "0" * 16 + ".py", "for i in range(")
        self.write("work/" + "1" * 16 + ".py", REGRESSION.read_text().replace("leakloop: 1", "leakloop: 7"))
        for arguments, code in [
            (["fuzz", "--runs", 5, "--corpus", "work"], 0),
            (["corpus", "prune", "work"], 1),
            (["corpus", "stats", "work"], 1),
            (["corpus", "merge", "all", "work"], 1),
        ]:
            complaints = self.leakloop(*arguments, code=code).stderr
            self.assertIn("skipped work/0000000000000000.py:1:", complaints)
            self.assertIn("1111111111111111.py:1:1: the file has format '7'", complaints)
        self.assertEqual(len(self.json_of("replay", "work", code=1)["failures"]), 2)

    def test_a_muted_signature_is_no_failure(self):
        mutes = self.write("muted.txt", "\ufeff# leakloop: 1\r\n\r\nliveness: saved -> own node\t# see #12\r\n")
        planted = ["--defect", "saved-output-cycle", "--mute", mutes]
        result = self.json_of("prop", "--runs", 100, "--seed", 1, *planted, code=0)
        self.assertEqual([each["reason"] for each in result["muted"]], ["see #12"])
        self.assertEqual(len(self.json_of("replay", REGRESSION, *planted, code=0)["muted"]), 1)
        self.leakloop("prop", "--runs", 100, "--seed", 1, *planted, "--defect", "accumulator-cycle", code=1)
        for text, cause in [
            ("\nliveness: saved -> own node", "muted.txt:2:1: a muted signature needs a reason"),
            ("everything # please", "expected a signature"),
            ("# leakloop: 2", "a newer leakloop"),
        ]:
            self.write("muted.txt", text)
            self.assertIn(cause, self.leakloop("prop", "--mute", mutes, code=2).stderr)


class Mishaps(Command):
    def test_a_campaign_killed_at_random_moments_keeps_what_it_announced(self):
        moments = random.Random(1)
        announced = set()
        for seed in sample(range(20), 8):
            command = "fuzz" if seed % 2 else "prop"
            corpus = ["--corpus", "work"] if seed % 2 else ["--time", 60]
            campaign = self.start(command, "--seed", seed, *corpus, *SEVERAL_DEFECTS)
            time.sleep(moments.uniform(0.05, 1.2))
            campaign.send_signal(signal.SIGINT if seed % 4 == 1 else signal.SIGKILL)
            announced |= set(re.findall(r"findings/\w+\.py", campaign.communicate()[0]))
        self.assertTrue(announced)
        everything = [path for name in ["findings", "work"] for path in (self.folder / name).iterdir()]
        self.assertLessEqual({self.folder / name for name in announced}, set(everything))
        self.assertEqual(self.json_of("replay", "findings", "work", code=0)["passed"], len(everything))

    def test_when_nothing_can_be_written_the_finding_is_printed_and_no_part_is_left(self):
        def forbid_long_files():
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (60, 60))

        result = self.leakloop("prop", "--defect", "accumulator-cycle", code=2, preexec_fn=forbid_long_files)
        self.assertRegex(result.stderr, r"cannot write findings/.*; the finding was:\n# leakloop: 1")
        self.assertEqual(list((self.folder / "findings").iterdir()), [])

    def test_an_unusable_folder_is_refused_before_the_campaign(self):
        self.write("file", "")
        for option in ["--out", "--corpus", "--junit"]:
            self.assertIn("cannot write in the folder", self.leakloop("fuzz", option, "file/below", code=2).stderr)


if __name__ == "__main__":
    unittest.main()
