"""Closed steps from target files, on small frameworks in pure Python."""

import re
import shutil
import subprocess
import sys
import unittest
import xml.etree.ElementTree as xml

from command import ROOT, Command

BASE = 'leakloop = 1\nextends = "healthy.toml"\n'
REGION = 'region.step = """\nwith faulty.Region():\n    $block\n"""\ncast.step = "$out = faulty.cast($a)"\n'
HELD_BY_REGION = "steady-state: regional leak in faulty.cast, held by Region.cache"


def script(*lines):
    body = "".join(f"    {line}\n" for line in lines)
    return f"import faulty\n\ndef step():\n    t1 = faulty.Tensor()\n{body}\nfor i in range(100):\n    step()\n"


class WithFramework(Command):
    def setUp(self):
        super().setUp()
        shutil.copytree(ROOT / "tests/data/targets", self.folder, dirs_exist_ok=True)

    def target(self, *methods, more=""):
        """The options for a target with a form for each of these methods of the faulty tensor."""
        forms = "".join(f'{name}.step = "$a.{name}()"\n' for name in methods)
        return self.options(self.write("mine.toml", f"{BASE}[forms]\n{forms}{more}"))

    def options(self, file):
        return ["--target", file, "--python", sys.executable]

    def search(self, target, *options, code, command="fuzz", runs=400):
        return self.json_of(command, *target, "--seed", 1, "--runs", runs, *options, code=code)

    def signatures(self, result):
        return sorted(each["signature"] for each in result["findings"])


class Campaigns(WithFramework):
    def test_healthy_frameworks_pass(self):
        for file in ["healthy.toml", ROOT / "examples/microtape/microtape.toml"]:
            for command in ["prop", "fuzz"]:
                result = self.search(self.options(file), code=0, command=command, runs=2000)
                self.assertEqual((result["steps"], result["unmeasured"]), (2000, 0))

    def test_a_leak_in_the_example_framework_is_found_without_a_byte_counter(self):
        shutil.copytree(ROOT / "examples/microtape", self.folder / "copy")
        module = self.folder / "copy/microtape.py"
        leaky = "self.owner = self\n        return Value(self.data)\n"
        module.write_text(module.read_text().replace("return Value(self.data)\n", leaky))
        result = self.search(self.options("copy/microtape.toml"), code=1)
        self.assertEqual(self.signatures(result), ["steady-state: collectable leak in detach, through .owner"])

    def test_each_cause_is_reported_once_and_none_hides_another(self):
        target = self.target("keep", "close_cycle", "lose_heap", "fail_assertion", more=REGION)
        for command, jobs in [("prop", 1), ("fuzz", 2)]:
            result = self.search(target, "--jobs", jobs, code=1, command=command, runs=2000)
            self.assertEqual(
                self.signatures(result),
                [
                    "crash: assertion `count > 0` in tape.cpp",
                    "steady-state: collectable leak in close_cycle, through .itself",
                    HELD_BY_REGION,
                    "steady-state: unbounded leak in faulty.Tensor.keep, held by kept",
                    "steady-state: unbounded leak in faulty.Tensor.lose_heap, lost",
                ],
            )
            self.assertEqual({each["statements"] for each in result["findings"]}, {2})

    def test_a_target_file_of_an_earlier_release_replays_and_mutes_its_findings(self):
        shutil.copytree(ROOT / "tests/data/format1_steps/target", self.folder, dirs_exist_ok=True)
        target = self.options("mine.toml")
        self.assertEqual(len(self.json_of("replay", *target, "findings", code=1)["failures"]), 2)
        self.assertEqual(len(self.json_of("replay", *target, "findings", "--mute", "muted.txt", code=0)["muted"]), 2)
        self.assertEqual(len(self.search(target, "--mute", "muted.txt", code=0)["muted"]), 2)

    def test_a_set_up_that_inspects_its_own_frame_runs_in_a_fresh_process_too(self):
        # PyTorch's `register_fake` does this.
        setup = 'keep.setup = "import inspect; inspect.getframeinfo(inspect.currentframe())"\n'
        result = self.search(self.target("keep", more=setup), "--max-findings", 1, code=1)
        self.assertEqual(self.signatures(result), ["steady-state: unbounded leak in faulty.Tensor.keep, held by kept"])

    def test_crashes_are_told_apart_by_their_native_frames(self):
        target = self.target("exp", "read_null", "write_null")
        first, second = self.signatures(self.search(target, code=1, runs=30))
        result = self.search(target, "--mute", self.write("one.txt", f"{first} # known\n"), code=1, runs=30)
        self.assertEqual(self.signatures(result), [second])
        broad = self.write("broad.txt", "crash: SIGSEGV in an operation # as an earlier release signed it\n")
        warned = self.leakloop("prop", *target, "--seed", 1, "--runs", 30, "--mute", broad, code=0)
        self.assertIn("broad.txt:1:1: `crash: SIGSEGV in an operation` mutes every such crash", warned.stderr)

    def test_a_cache_that_fills_is_no_leak(self):
        self.search(self.target("fill_cache"), code=0)

    def test_a_leak_of_the_base_target_is_counted_and_is_no_failure(self):
        self.target("keep")
        file = self.write("upper.toml", 'leakloop = 1\nextends = "mine.toml"\nforms.twice.step = "$a.exp().exp()"\n')
        result = self.search(self.options(file), code=0)
        self.assertEqual(result["of_base"], ["steady-state: unbounded leak in keep"])

    def test_guidance_finds_six_calls_in_order(self):
        target = self.options("in_order.toml")
        (finding,) = self.search(target, "--max-findings", 1, code=1, runs=30_000)["findings"]
        (repro,) = self.repros({"findings": [finding]})
        self.assertEqual(re.findall(r"t1\.advance\((\d)\)", repro), list("012345"))
        self.search(target, code=0, command="prop", runs=finding["found_after_loops"])

    def test_a_finding_goes_through_every_command(self):
        target = self.target("keep", more='twice.step = "$a.exp().exp()"')
        (finding,) = self.search(target, "--junit", "fuzz.xml", "--corpus", "work", code=1)["findings"]
        self.assertEqual(len(xml.parse(self.folder / "fuzz.xml").findall(".//failure")), 1)
        counting = (self.folder / finding["file"]).read_text() + "print(faulty.live_bytes())"
        plain = subprocess.run([sys.executable, "-c", counting], cwd=self.folder, capture_output=True, check=True)
        self.assertEqual(int(plain.stdout), 1600)

        self.leakloop("replay", *target, "findings", code=1)
        self.leakloop("replay", *target, "findings", "--mute", self.write("m", f"{finding['signature']} # x"), code=0)
        self.assertIn("t1.keep()", self.leakloop("shrink", *target, "--issue", finding["file"], code=0).stdout)
        self.assertIn("needs that --target", self.leakloop("check", finding["file"], code=2).stderr)

        self.leakloop("replay", *target, "work", code=0)
        self.assertGreater(self.search(target, "--corpus", "work", code=1)["replayed"], 0)
        self.assertGreater(self.json_of("corpus", "merge", *target, "all", "work", "findings", code=0)["added"], 1)
        self.leakloop("corpus", "prune", *target, "all", code=0)
        self.assertEqual(self.json_of("corpus", "stats", "all", code=0)["regressions"], 1)


class Scripts(WithFramework):
    def check(self, text, code):
        return self.json_of("check", *self.options("healthy.toml"), self.write("script.py", text), code=code)

    def test_each_kind_of_leak_is_measured(self):
        regional = script("faulty.cast(t1)").replace("for i in", "with faulty.Region():\n  for i in")
        for text, kind, tensor_bytes in [
            (script("t1.keep()"), "unbounded", 16),
            (script("t1.lose_heap()"), "unbounded", 0),
            (script("t1.close_cycle()"), "collectable", 16),
            (regional, "regional", 16),
            ("\ufeff" + script("t1.keep()").replace("\n", "\r\n"), "unbounded", 16),
        ]:
            report = self.check(text, code=1)
            self.assertEqual(
                (report["verdict"], report["kind"], report["bytes_per_iteration"]), ("leak", kind, tensor_bytes)
            )

    def test_a_leak_on_one_call_in_ten_is_measured(self):
        report = self.check(script("pass") + "    if i % 10 == 0: faulty.Tensor().keep()\n", code=1)
        self.assertEqual((round(report["bytes_per_iteration"], 1), report["line"]), (1.6, 9))

    def test_a_script_with_two_causes_reports_both(self):
        report = self.check(script("t1.keep()", "try: t1.fail_assertion()", "except RuntimeError: pass"), code=1)
        signatures = [report["signature"], *report["further_signatures"]]
        self.assertEqual(sorted(each.split(":")[0] for each in signatures), ["crash", "steady-state"])

    def test_what_was_not_measured_is_undecided(self):
        for text, cause in [
            (script("t1.break_the_counter()"), "leakloop's own measuring failed"),
            ("import faulty\nfaulty.Tensor().keep()\n", "no step to measure"),
            (script("pass") + "    break\n", "leaves its loop early"),
        ]:
            self.assertIn(cause, self.check(text, code=4)["message"])
        self.assertEqual(self.check(script("t1.exp()"), code=0)["verdict"], "steady")
        self.assertEqual(self.check(script("t1.missing()"), code=3)["error"]["line"], 5)

    def test_a_script_that_no_form_spells_is_shrunk_by_lines(self):
        file = self.write("long.py", script("t2 = t1.exp()", "if t2:", "    t2.exp()", "t1.keep()"))
        shrunk = self.leakloop("shrink", *self.options("healthy.toml"), file, code=0).stdout
        self.assertIn("t1.keep()", shrunk)
        self.assertNotIn("t2", shrunk)


class BrokenTargets(WithFramework):
    def test_a_target_whose_own_forms_never_run_does_not_pass(self):
        for forms, cause in [
            ('mine.step = "$a.no_such_method()"', "mine: AttributeError"),
            ('mine = { setup = "import no_such_module", step = "no_such_module.f($a)" }', "No module named"),
            ('mine.step = "$a.break_the_counter()"', "the counter is broken"),
        ]:
            for command in ["prop", "fuzz"]:
                result = self.leakloop(command, *self.target(more=forms), "--runs", 50, code=2)
                self.assertIn(cause, result.stderr)

    def test_a_form_that_the_release_lacks_is_skipped_and_counted(self):
        target = self.target("exp", more='newer.step = "faulty.newer($a)"')
        forms = self.search(target, code=0, runs=50)["step_forms"]
        self.assertEqual((forms["newer"]["skipped"], forms["exp"]["skipped"]), (True, False))

    def test_a_mistake_gets_its_line_and_cause(self):
        for text, message in [
            (BASE + '[forms.a]\nstep = "$a.exp(', r"4:\d+: this is not valid TOML"),
            (BASE + '[forms.a]\nstep = "$a"\nsetpu = ""', r"5:1: `setpu` is no key"),
            (BASE + '[forms.a]\nstep = "$c.exp()"', r"4:\d+: .*\$c"),
            (BASE + '[forms.a]\nstep = """\n$a.exp()\n$(x|y\n"""', r"6:\d+: .*\$\("),
            (BASE + '[forms.a]\nstep = "$a.exp(($(1|2)"', r"4:\d+: syntax error in the form 'a'"),
            (BASE + "[forms.a]\nstep = 3", r"4:\d+: `step` must be a string"),
            (BASE, "1:1: the file has no form"),
            ('leakloop = 1\nextends = "troch"', r"2:\d+: 'troch' is neither"),
            ('leakloop = 1\nextends = "mine.toml"', r"2:\d+: this file extends itself"),
            ("leakloop = 2", r"1:\d+: the file has format"),
        ]:
            with self.subTest(text):
                result = self.leakloop("prop", *self.options(self.write("mine.toml", text)), "--runs", 5, code=2)
                self.assertRegex(result.stderr, "mine.toml:" + message)

    def test_a_file_from_windows_gives_the_same_finding(self):
        self.target(more=REGION)
        file = self.folder / "mine.toml"
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
        result = self.search(self.options(file), code=1)
        self.assertEqual(self.signatures(result), [HELD_BY_REGION])

    def test_a_working_corpus_is_not_run_as_python(self):
        touch = f"open({str(self.folder / 'touched')!r}, 'w')"
        (self.folder / "work").mkdir()
        for number, text in enumerate(
            [
                script(touch),
                script(f"t2 = t1.exp({touch})"),
                script(f"t2 = t1.exp(); {touch}"),
                f"{touch}\n" + script("t2 = t1.exp()"),
                script("t2 = t1.exp()") + touch,
                script("t2 = t1.exp()").replace("step():", f"step(x={touch}):"),
            ]
        ):
            self.write(f"work/{number}.py", "# closed step: faulty\n" + text)
        target = self.options("healthy.toml")
        self.assertGreater(self.search(target, "--corpus", "work", code=0)["replayed"], 0)
        self.start("corpus", "merge", *target, "all", "work").communicate()
        self.start("corpus", "prune", *target, "work").communicate()
        self.assertFalse((self.folder / "touched").exists())
        self.leakloop("check", *target, "work/0.py", code=0)
        self.assertTrue((self.folder / "touched").exists())


if __name__ == "__main__":
    unittest.main()
