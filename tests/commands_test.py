"""The commands, as a user meets them."""

import os
import re
import shlex
import shutil
import subprocess
import unittest
from pathlib import Path

from command import CORPUS, ROOT, Command, pattern

FIRST_DEFECTS = [
    "saved-output-cycle",
    "backward-keeps-saved",
    "no-grad-records",
    "detach-keeps-graph",
    "accumulator-cycle",
]


class FileCommands(Command):
    def test_check_gives_the_fields_of_the_contract(self):
        report = self.json_of("check", pattern("basic_sum_losses"), code=1)
        expected = {
            "verdict": "grows",
            "bytes_per_iteration": 1536,
            "nodes_per_iteration": 4,
            "period": 1,
            "holder": "total",
            "line": 11,
            "error": None,
        }
        self.assertEqual({key: report[key] for key in expected}, expected)
        self.assertLessEqual({"live_bytes", "peak_bytes", "peak_reserved_bytes", "chain", "signature"}, set(report))
        error = self.json_of("check", pattern("basic_state_twice"), code=3)["error"]
        self.assertEqual((error["line"], error["iteration"]), (11, 1))

    def test_reports_explain(self):
        for name, code, parts in [
            (
                "basic_sum_losses",
                1,
                [
                    "1.5 KiB and 4 nodes",
                    "11 |     total += loss",
                    "total -> Add",
                    "made at line 9",
                    "loss.detach()",
                    "16 GiB runs out in iteration",
                ],
            ),
            ("view_pins_base", 1, ["a view of 64 B that pins a base of 512 B"]),
            ("function_output_on_ctx", 1, ["cycle     .y -> Function -> ctx -> back to .y"]),
            ("inference_peak", 0, ["out = activate(out)", "reserved", "cached for reuse"]),
        ]:
            text = self.leakloop("check", pattern(name), "--memory", "16GiB", code=code).stdout
            for part in parts:
                self.assertIn(part, text)

    def test_several_files_exit_with_the_gravest_code(self):
        undecided = self.write("undecided.py", "def f(): f()\nfor i in range(2): f()")
        files = [pattern("basic_train")]
        for file, code in [
            (undecided, 4),
            (pattern("basic_state_twice"), 3),
            (pattern("running_mean"), 1),
            ("missing.py", 2),
        ]:
            files.insert(0, file)
            result = self.leakloop("check", "--json", *files, code=code)
        self.assertEqual(len(result.stdout.splitlines()), 4)
        self.assertEqual(result.stderr, "missing.py:1:1: cannot read the file: No such file or directory\n")

    def test_wrong_usage_exits_with_2(self):
        train = pattern("basic_train")
        for arguments in [
            ["check"],
            ["frobnicate"],
            ["check", train, "--device", "tpu"],
            ["check", train, "--defect", "none"],
            ["check", "."],
            ["check", "/dev/zero"],
            ["prop", "--runs", "-1"],
            ["shrink", train],
            ["replay", "missing"],
            ["replay", "."],
        ]:
            self.assertTrue(self.leakloop(*arguments, code=2).stderr, arguments)

    def test_cuda_says_why_it_cannot_run(self):
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        self.addCleanup(os.environ.pop, "CUDA_VISIBLE_DEVICES")
        self.assertIn(
            "cannot use cuda: ",
            self.leakloop("check", "--device", "cuda", pattern("basic_train"), code=2).stderr,
        )
        self.assertIn("on cpu (chosen by auto)", self.leakloop("prop", "--runs", "1", "--seed", "1", code=0).stderr)

    def test_the_corpus_replays_and_has_every_defect(self):
        self.leakloop("replay", CORPUS, code=0)
        regressions = "".join(file.read_text() for file in (CORPUS / "regressions").iterdir())
        for line in self.leakloop("defects", code=0).stdout.splitlines():
            self.assertIn(f"# defect: {line.split()[0]}\n", regressions)

    def test_replay_names_each_mismatch_and_goes_on(self):
        good = (CORPUS / "regressions/saved_output_cycle.py").read_text()
        self.write("good.py", "\ufeff" + good.replace("\n", "\r\n"))
        self.write("verdict.py", good.replace("verdict: steady", "verdict: error"))
        self.write("signature.py", good.replace("defect: saved-output-cycle", "defect: sibling-cycle"))
        self.write("newer.py", good.replace("leakloop: 1", "leakloop: 2"))
        self.write("damaged.py", good + "(")
        result = self.json_of("replay", ".", code=1)
        self.assertEqual(
            [Path(failure["file"]).stem for failure in result["failures"]],
            ["damaged", "newer", "signature", "verdict"],
        )
        self.leakloop("replay", "good.py", "--defect", "saved-output-cycle", code=1)

    def test_replay_finds_the_verdict_wherever_people_put_it(self):
        growing = re.sub(r"(?m)^#.*\n", "", pattern("basic_sum_losses").read_text())
        for layout in [
            '"""A docstring."""\n# leakloop: 1\n# verdict: {}\n' + growing,
            "# Leakloop: 1\n# verdict: {}\n" + growing,
            "# verdict: {}\n" + growing,
            "#!/usr/bin/env python\n## VERDICT : {}\n" + growing,
            "import torch  # verdict: {}\n" + growing,
            growing + "# Verdict: {}",
        ]:
            self.leakloop("replay", self.write("loop.py", layout.format("Grows")), code=0)
            failed = self.leakloop("replay", self.write("loop.py", layout.format("steady")), code=1)
            self.assertIn("expected steady, got grows", failed.stdout)
        self.leakloop("replay", self.write("loop.py", '"""\n# verdict: steady\n"""\n' + growing), code=0)
        for header, cause in [
            ("# verdict: stedy", "loop.py:1:1: 'stedy' is not a verdict"),
            ("# verdict: grows\n# verdict: steady", "loop.py:2:1: this verdict contradicts the one in line 1"),
            ("# defect: sibling-cycle", "no `# verdict:` line"),
            ("# verdict: grows\n# defect: sibling-cycle", "with sibling-cycle on"),
            ("# LEAKLOOP: 2\n# verdict: grows", "a newer leakloop"),
        ]:
            self.assertIn(cause, self.leakloop("replay", self.write("loop.py", f"{header}\n{growing}"), code=1).stdout)

    def test_a_report_never_replaces_a_source_file(self):
        train = pattern("basic_train")
        sources = {"a.py": "any script", "0123456789abcdef": train.read_text(), "muted.txt": "# leakloop: 1\n"}
        for name, text in sources.items():
            for option in ["--junit", "--summary", "--html", "--snapshot"]:
                refused = self.leakloop("check", option, self.write(name, text), train, code=2)
                self.assertIn(f"{option} takes the name of the report", refused.stderr)
                self.assertEqual((self.folder / name).read_text(), text)
        self.leakloop("replay", "--junit", "a.py", train, code=2)
        self.leakloop("check", "--junit", "both", "--html", "./both", train, code=2)
        for _again in range(2):
            self.leakloop("check", "--junit", "report.xml", "--summary", "report.md", train, code=0)

    def test_a_dash_reads_standard_input(self):
        for command, code, expected in [("check", 1, "grows by"), ("shrink", 0, "for i in"), ("replay", 0, "1 passed")]:
            with pattern("basic_sum_losses").open() as loop:
                self.assertIn(expected, self.leakloop(command, "-", code=code, stdin=loop).stdout)
        self.assertIn("the file is empty", self.leakloop("check", "-", code=2, stdin=subprocess.DEVNULL).stderr)

    def test_output_that_cannot_be_written_exits_with_2(self):
        train = pattern("basic_train")
        reader, closed_pipe = os.pipe()
        os.close(reader)
        self.addCleanup(os.close, closed_pipe)
        with open("/dev/full", "w") as full:
            for arguments in [
                ["check", "--json", train],
                ["check", train],
                ["shrink", pattern("basic_sum_losses")],
                ["replay", train],
                ["corpus", "stats", train],
                ["prop", "--runs", 1, "--json"],
                ["defects"],
                ["--help"],
            ]:
                for stdout, cause in [(full, "No space left on device"), (closed_pipe, "Broken pipe")]:
                    result = self.leakloop(*arguments, code=2, stdout=stdout)
                    self.assertIn(f"cannot write to standard output: {cause}", result.stderr)
            self.leakloop("check", train, "--junit", "report.xml", code=2, stdout=full)
        self.assertIn('failures="0"', (self.folder / "report.xml").read_text())
        for arguments in [["shrink", pattern("basic_sum_losses"), "--out"], ["check", train, "--junit"]]:
            self.assertIn("cannot write /dev/full", self.leakloop(*arguments, "/dev/full", code=2).stderr)

    def test_what_the_first_release_stored_still_replays_and_mutes(self):
        stored = ROOT / "tests/data/format1"
        self.assertEqual(self.json_of("replay", stored, code=0)["passed"], len(list(stored.glob("*/*.py"))))
        for finding in (stored / "findings").iterdir():
            planted = ["replay", finding, "--defect", finding.stem.replace("_", "-")]
            self.leakloop(*planted, code=1)
            self.assertEqual(len(self.json_of(*planted, "--mute", stored / "muted.txt", code=0)["muted"]), 1)
        another = ["--defect", "saved-output-cycle", "--mute", stored / "muted.txt"]
        self.leakloop("replay", CORPUS / "regressions/saved_output_cycle.py", *another, code=1)

    def test_a_corpus_that_the_cores_share_is_reported_whole_and_in_order(self):
        good = (CORPUS / "regressions/saved_output_cycle.py").read_text()
        for number in range(301):
            self.write(f"{number:03}.py", good if number % 50 else good.replace("verdict: steady", "verdict: error"))
        result = self.json_of("replay", ".", code=1)
        self.assertEqual([int(Path(failure["file"]).stem) for failure in result["failures"]], [*range(0, 301, 50)])
        self.assertEqual(result["passed"], 294)

    def test_shrink_writes_a_file_that_replays(self):
        self.leakloop("shrink", pattern("gru_detached"), "--defect", "accumulator-cycle", "--out", "small.py", code=0)
        self.leakloop("replay", "small.py", code=0)
        self.assertLess(len((self.folder / "small.py").read_text().splitlines()), 12)


class PropCommand(Command):
    def test_the_healthy_engine_passes(self):
        result = self.json_of("prop", "--runs", 2000, "--jobs", 2, "--seed", 1, "--device", "cpu", code=0)
        self.assertEqual(result["findings"], [])
        self.assertEqual(result["loops"], 2000)

    def test_two_defects_give_two_findings_and_a_seed_the_same_ones(self):
        arguments = [
            "prop",
            "--runs",
            500,
            "--seed",
            3,
            "--device",
            "meta",
            "--defect",
            "sibling-cycle",
            "--defect",
            "accumulator-cycle",
        ]
        repros = self.repros(self.json_of(*arguments, code=1))
        self.assertEqual(sorted(repro.count("# defect:") for repro in repros), [1, 1])
        self.assertEqual(self.repros(self.json_of(*arguments, code=1)), repros)

    def test_with_no_arguments_it_finds_a_planted_leak(self):
        self.assertIn("# defect: saved-output-cycle\n# cycle: own node -> saved", self.leakloop(code=0).stdout)


class FuzzCommand(Command):
    def test_finds_each_of_the_first_defects(self):
        for defect in FIRST_DEFECTS:
            result = self.json_of("fuzz", "--defect", defect, "--runs", 20000, "--seed", 1, "--max-findings", 1, code=1)
            (finding,) = result["findings"]
            self.assertLessEqual(finding["statements"], 6)
            self.assertEqual(self.json_of("check", finding["file"], "--defect", defect, code=1)["verdict"], "leak")
        self.leakloop("replay", "findings", code=0)

    def test_guidance_finds_a_deep_defect_and_a_shallow_one_that_it_neglects(self):
        # A seed's path depends on the compiler's edge counters, so the budgets must suffice for each supported Clang.
        for defect, runs in [("retained-view-history", 40_000), ("double-backward-buffer", 12_000)]:
            result = self.json_of("fuzz", "--defect", defect, "--runs", runs, "--seed", 1, "--max-findings", 1, code=1)
            self.assertIn(f"# defect: {defect}\n", self.repros(result)[0])

    def test_without_feedback_every_twelfth_loop_is_kept(self):
        self.assertIn(self.json_of("fuzz", "--no-feedback", "--runs", 600, "--seed", 1, code=0)["kept"], range(45, 51))

    def test_hunting_growth_finds_the_running_loss_and_the_retained_state(self):
        result = self.json_of("fuzz", "--hunt", "growth", "--runs", 1200, "--seed", 1, code=1)
        repros = dict(zip((f["signature"] for f in result["findings"]), self.repros(result), strict=True))
        self.assertRegex(repros["growth: a running total of graphs"], r"\+")
        self.assertIn("retain_graph=True", repros["growth: a state carried with retain_graph"])

    def test_the_same_seed_gives_the_same_loops(self):
        for corpus in ["first", "second"]:
            self.leakloop("fuzz", "--runs", 1000, "--seed", 5, "--corpus", corpus, code=0)
        first, second = (sorted(os.listdir(self.folder / corpus)) for corpus in ["first", "second"])
        self.assertGreater(len(first), 20)
        self.assertEqual(first, second)

    def test_the_minimiser_alone_takes_40_statements_to_8(self):
        for defect in FIRST_DEFECTS:
            repro = (CORPUS / "regressions" / f"{defect.replace('-', '_')}.py").read_text()
            set_up = "".join(f"p{k} = torch.rand({k + 1}, 2)\n" for k in range(10))
            body = "".join(f"    q{k} = p{k % 10}.sum() + {f'q{k - 1}' if k else 1}\n" for k in range(29))
            padded = self.write(
                "padded.py", repro.replace("for i in range(100):\n", f"{set_up}for i in range(100):\n{body}")
            )
            result = self.json_of("shrink", padded, "--defect", defect, "--no-passes", code=0)
            self.assertLessEqual(result["statements"], 8)
            self.assertIn(f"# signature: {result['signature']}\n", repro)


class WasteOnTheEngine(Command):
    def test_each_planted_defect_is_found_saved_replayed_and_muted(self):
        for command, defect, kind in [
            ("prop", "mul-saves-both", "unused"),
            ("fuzz", "saved-in-workspace", "pins_base"),
            ("prop", "input-kept-on-node", "outlives"),
        ]:
            hunt = [command, "--hunt", "waste", "--defect", defect, "--seed", 1, "--runs", 3000]
            (found,) = self.json_of(*hunt, "--max-findings", 1, code=1)["findings"]
            self.assertEqual((found["verdict"], found["waste"]["kind"]), ("waste", kind))
            self.leakloop("replay", found["file"], code=0)
            self.leakloop("replay", "--defect", defect, found["file"], code=1)
            self.assertEqual(self.json_of("shrink", "--defect", defect, found["file"], code=0)["waste"], found["waste"])
            mutes = self.write("muted.txt", f"{found['signature']}  # known\n")
            self.leakloop("replay", "--defect", defect, "--mute", mutes, found["file"], code=0)

    def test_it_is_no_failure_unless_it_is_hunted(self):
        loop = """import torch\nimport torch.nn.functional as F\nw = torch.rand(1, 4, 4, requires_grad=True)
for i in range(9):\n    F.avg_pool2d(w + 1, 2).sum().backward()\n"""
        file = self.write("loop.py", loop)
        self.leakloop("check", "--thorough", file, code=0)
        self.leakloop("check", "--hunt", "waste", "--rules", "engine", file, code=0)
        self.assertEqual(self.json_of("check", "--hunt", "waste", file, code=1)["waste"]["bytes"], 64)

    def test_a_target_that_cannot_show_it_is_refused(self):
        for options, cause in [
            (["--target", ROOT / "examples/microtape/microtape.toml"], "has no `waste_audit`"),
            (["--target", "torch", "--only", "loops"], "closed steps"),
        ]:
            self.assertIn(cause, self.leakloop("prop", "--hunt", "waste", *options, code=2).stderr)


class Manual(Command):
    def test_every_command_has_help_with_an_example(self):
        def commands(*path):
            text = self.leakloop(*path, "--help", code=0).stdout
            for name in re.findall(r"^  (\w+) ", text.partition("Subcommands:")[2], re.MULTILINE):
                yield (*path, name)
                yield from commands(*path, name)

        found = list(commands())
        self.assertIn(("corpus", "prune"), found)
        for path in found:
            self.assertIn(f"Example: leakloop {' '.join(path)}", self.leakloop(*path, "--help", code=0).stdout)

    def test_the_readme_shows_what_its_commands_print(self):
        shutil.copytree(CORPUS, self.folder / "corpus")
        shown = re.findall(r"^\$ \./leakloop ([^\n]*)\n(.*?)```", (ROOT / "README.md").read_text(), re.S | re.M)
        self.assertGreaterEqual(len(shown), 2)
        for arguments, expected in shown:
            if arguments.startswith("watch"):
                continue  # it needs PyTorch, and is in watch_test.py
            actual = self.start(*shlex.split(arguments)).communicate()[0]
            timeless = [re.sub(r"[\d.]+ s\b|\d+ loops in.*", "", text).strip() for text in (actual, expected)]
            self.assertEqual(*timeless)


if __name__ == "__main__":
    unittest.main()
