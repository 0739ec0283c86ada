"""A campaign passes only if it has done its job, and writes its reports whatever happens to it."""

import json
import os
import resource
import shutil
import signal
import time
import unittest
from pathlib import Path
from xml.etree import ElementTree

from command import Command


def eventually(condition):
    """Waits for a true value, and returns it."""
    for _ in range(6000):
        if result := condition():
            return result
        time.sleep(0.01)
    raise AssertionError("it never happened")


def searching_workers(campaign):
    """The process numbers of a campaign's workers that have been at work for a while."""
    found = []
    for child in Path(f"/proc/{campaign.pid}/task/{campaign.pid}/children").read_text().split():
        arguments = Path(f"/proc/{child}/cmdline").read_bytes()
        ticks = int(Path(f"/proc/{child}/stat").read_text().rpartition(")")[2].split()[11])
        if (b"prop-worker" in arguments or b"-max_len" in arguments) and ticks > 60:
            found.append(int(child))
    return found


class Campaign(Command):
    def junit(self):
        """The counts of failures and errors."""
        totals = ElementTree.parse(self.folder / "report.xml").getroot().attrib
        return int(totals["failures"]), int(totals["errors"])

    def finish(self, campaign, code):
        stdout, stderr = campaign.communicate()
        self.assertEqual(campaign.returncode, code, stderr)
        return json.loads(stdout), stderr

    def with_stand_in(self, name, script):
        """Makes the tests run a copy of leakloop, one of whose fuzzers is this shell script."""
        programs = Path(os.environ["LEAKLOOP"]).parent
        copy = self.folder / "bin"
        copy.mkdir(exist_ok=True)
        for program in ["leakloop", "leakloop-fast-fuzzer", "leakloop-fuzzer"]:
            if program != name and not (copy / program).exists():
                shutil.copy(programs / program, copy)
        (copy / name).write_text(f"#!/bin/sh\n{script}\n")
        (copy / name).chmod(0o755)
        self.addCleanup(os.environ.__setitem__, "LEAKLOOP", os.environ["LEAKLOOP"])
        os.environ["LEAKLOOP"] = str(copy / "leakloop")


class Workers(Campaign):
    def test_a_killed_worker_is_replaced_and_the_runs_are_completed(self):
        for command, how in [("fuzz", signal.SIGKILL), ("prop", signal.SIGKILL), ("fuzz", signal.SIGTERM)]:
            corpus = ["--corpus", "work"] if command == "fuzz" else ["--device", "cpu"]
            campaign = self.start(command, "--runs", 6000, "--seed", 1, "--json", "--junit", "report.xml", *corpus)
            os.kill(eventually(lambda campaign=campaign: searching_workers(campaign))[0], how)
            result, stderr = self.finish(campaign, code=0)
            self.assertEqual((result["loops"], result["killed_workers"], self.junit()), (6000, 1, (0, 0)))
            self.assertIn(f"a worker was killed by signal {int(how)}", stderr)
        self.assertGreater(self.json_of("replay", "work", code=0)["passed"], 100)

    def test_a_worker_that_crashes_or_hangs_fails_the_campaign_with_its_reports(self):
        for how, limit, cause in [(signal.SIGSEGV, 60, "a worker died"), (signal.SIGSTOP, 6, "has not answered")]:
            campaign = self.start("prop", "--device", "cpu", "--time", limit, "--json", "--junit", "report.xml")
            os.kill(eventually(lambda campaign=campaign: searching_workers(campaign))[0], how)
            result, _ = self.finish(campaign, code=2)
            self.assertIn(cause, result["errors"][0])
            self.assertEqual(self.junit(), (0, 1))

    def test_workers_that_check_nothing_never_pass(self):
        for script, cause in [("exit 0", "a worker died"), ("kill -9 $$", "killed whenever it starts")]:
            self.with_stand_in("leakloop-fast-fuzzer", script)
            self.assertIn(cause, self.leakloop("fuzz", "--runs", 10, "--junit", "report.xml", code=2).stderr)
            self.assertEqual(self.junit(), (0, 1))

    def test_a_time_too_short_for_one_loop_is_no_pass(self):
        self.with_stand_in("leakloop-fast-fuzzer", "sleep 9")
        self.assertTrue(self.json_of("fuzz", "--time", 0.1, code=2)["errors"])


class Output(Campaign):
    def test_a_closed_pipe_costs_neither_the_reports_nor_the_corpus(self):
        for limit in [["--runs", 600], []]:
            shutil.rmtree(self.folder / "work", ignore_errors=True)
            planted = ["--defect", "sibling-cycle", "--seed", 1]
            campaign = self.start("fuzz", *limit, *planted, "--corpus", "work", "--junit", "report.xml")
            campaign.stdout.close()
            campaign.stderr.close()
            self.assertEqual((campaign.wait(), self.junit()), (2, (1, 0)))
            self.assertGreater(len(os.listdir(self.folder / "work")), 1)

    def test_a_corpus_that_cannot_be_saved_fails_the_campaign(self):
        def forbid_long_files():
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (60, 60))

        # No file can be written, as on a full disk. That holds for the temporary corpus too.
        for options in [["--runs", 200, "--corpus", "work"], ["--time", 60]]:
            result = self.leakloop("fuzz", *options, code=2, preexec_fn=forbid_long_files)
            self.assertRegex(result.stderr, r"cannot write .*\.py: File too large")
        self.assertEqual(os.listdir(self.folder / "work"), [])

    def test_the_corpus_does_not_pass_through_the_temporary_folder(self):
        campaign = self.start("fuzz", "--corpus", "work")
        eventually(lambda: len(list(self.folder.glob("work/*.py"))) > 20)
        temporary = {path.name for path in self.folder.glob("leakloop-*/*") if not path.is_symlink()}
        campaign.send_signal(signal.SIGINT)
        campaign.communicate()
        self.assertEqual((campaign.returncode, temporary), (0, {"log"}))

    def test_stats_count_each_form_and_mutator(self):
        result = self.json_of("fuzz", "--runs", 1500, "--seed", 1, "--jobs", 2, "--stats", code=0)
        for counts in [result["forms"], result["mutators"]]:
            for column in ["emitted", "dropped", "raised", "kept"]:
                self.assertGreater(sum(each[column] for each in counts.values()), 0, column)
            for name, each in counts.items():
                self.assertLessEqual(each["kept"], each["emitted"], name)
        text = self.leakloop("prop", "--runs", 300, "--seed", 1, "--stats", code=0).stdout
        self.assertRegex(text, r"form +emitted +dropped +raised\n")
        self.assertRegex(text, r"\nbackward +[1-9]\d* +\d+ +\d+\n")


class Sanitizers(Campaign):
    def test_new_coverage_runs_under_the_sanitizers_and_on_request_every_loop(self):
        some = self.json_of("fuzz", "--runs", 300, "--seed", 1, code=0)
        self.assertTrue(0 < some["sanitized"] <= some["kept"] < some["loops"], some)
        self.assertEqual(self.json_of("fuzz", "--runs", 60, "--seed", 1, "--sanitize", code=0)["sanitized"], 60)

    def test_a_memory_error_that_only_they_see_is_a_finding_with_its_loop_and_log(self):
        summary = "SUMMARY: AddressSanitizer: heap-use-after-free engine/node.cpp:12 in Node::release()"
        self.with_stand_in("leakloop-fuzzer", f"read -r loop <&3; echo '{summary}'; exit 1")
        (finding,) = self.json_of("fuzz", "--runs", 100, "--seed", 1, code=1)["findings"]
        self.assertRegex(finding["signature"], "^crash: AddressSanitizer: heap-use-after-free")
        self.assertIn("for i in range(100):", (self.folder / finding["file"]).read_text())
        self.assertIn(summary, (self.folder / finding["file"]).with_suffix(".log").read_text())

    def test_a_sanitized_fuzzer_that_cannot_run_is_no_pass(self):
        self.with_stand_in("leakloop-fuzzer", "echo 'no shadow memory'; exit 1")
        self.assertIn("no shadow memory", self.leakloop("fuzz", "--runs", 100, code=2).stderr)


if __name__ == "__main__":
    unittest.main()
