"""Operands, and what leakloop sees of native code. None of this needs PyTorch. $LEAKLOOP_CLANG is a Clang."""

import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from command import ROOT
from targets_test import WithFramework

SETUP = "import ctypes, json\nkernels = ctypes.PyDLL({library!r})\nsentinel = object()"
COVERAGE = ["-fsanitize-coverage=trace-pc,trace-cmp", f"-include{ROOT}/python/leakloop/ops/coverage_stubs.h"]


class WithKernels(WithFramework):
    def compile(self, *flags, compiler="gcc", source="kernels.c", library="kernels.so"):
        command = [
            compiler,
            "-xc",
            "-g1",
            "-O1",
            "-fno-inline",
            "-w",
            "-shared",
            "-fPIC",
            *flags,
            source,
            "-o",
            library,
        ]
        subprocess.run(command, cwd=self.folder, check=True)

    def kernels(self, *calls, **operands):
        """The options for a target with one form, which makes these calls."""
        if not (self.folder / "kernels.so").exists():
            self.compile()
        setup = SETUP.format(library=str(self.folder / "kernels.so"))
        table = "".join(f"operands.{name} = {value}\n" for name, value in operands.items())
        step = "; ".join(f"kernels.{call}" for call in calls)
        text = f'leakloop = 1\nextends = "healthy.toml"\nsetup = """{setup}"""\n[forms.op]\nstep = "{step}"\n{table}'
        return self.options(self.write("mine.toml", text))

    def first_finding(self, target, *options, **environment):
        arguments = ["fuzz", *target, "--seed", 1, "--runs", 3000, "--max-findings", 1, *options]
        return self.json_of(*arguments, code=1, environment=environment)["findings"][0]

    def native_line(self, finding):
        frame = finding["stack"][0]
        return (self.folder / frame["file"]).read_text().splitlines()[frame["line"] - 1].strip()


class Operands(WithKernels):
    def test_shrinking_stops_at_the_threshold_and_returns_the_rest_to_the_example(self):
        finding = self.first_finding(self.kernels("loses($size)", "fills_all_that_it_may($other)", size=4, other=4))
        self.assertEqual(finding["trigger"], ["size is 21 instead of 4"])
        self.assertIn("# trigger: size is 21 instead of 4\n", (self.folder / finding["file"]).read_text())
        self.assertEqual(self.native_line(finding), "if (size > 20) last = malloc(48);")

    def test_a_muted_trigger_hides_no_other_of_the_same_form(self):
        target = self.kernels("loses($size)", "loses_too($other)", size=4, other=5)
        mutes = self.write("muted.txt", "steady-state: unbounded leak in loses, lost  # known\n")
        result = self.search(target, "--mute", mutes, code=1, runs=60)
        self.assertEqual([each["trigger"] for each in result["findings"]], [["other is 1 instead of 5"]])
        self.assertEqual(len(result["muted"]), 1)

    def test_a_corpus_with_operands_is_read_back(self):
        target = self.kernels("gated($size, 0, 0)", size=4)
        self.compile(*COVERAGE)
        self.search(target, "--corpus", "work", code=0)
        self.assertIn("gated(230, 0, 0)", "".join(each.read_text() for each in (self.folder / "work").glob("*.py")))
        again = self.leakloop("fuzz", *target, "--runs", 200, "--corpus", "work", code=0)
        self.assertNotIn("skipped ", again.stderr)
        self.assertNotIn(" 0 replayed", again.stdout)

    def test_a_variation_that_takes_for_ever_is_no_hang(self):
        step = 'slow.step = "while $count == 8: pass"\nslow.operands.count = 4\n'
        result = self.search(self.target(more=step), code=0, runs=7)
        self.assertEqual(result["unmeasured"], 1)

    def test_mistakes_are_named_with_their_place(self):
        for line, cause in [
            ("operands.unused = 3", "the step does not use `$unused`"),
            ("operands.out = 3", "an operand cannot be named 'out'"),
            ("operands.x = 0.5", "an operand is an integer, or a string"),
            ('operands.x = "faulty.Tensor()"', "only a target with `describe_operand` can vary a tensor"),
            ('vary = ["size"]\noperands.x = 1', "'size' is no trait"),
        ]:
            target = self.target(more=f'[forms.op]\nstep = "$out = $a; print($x)"\n{line}\n')
            self.assertRegex(self.leakloop("fuzz", *target, "--runs", 5, code=2).stderr, r"mine.toml:\d+:\d+: ")
            self.assertIn(cause, self.leakloop("fuzz", *target, "--runs", 5, code=2).stderr)


class NativeCode(WithKernels):
    def test_a_write_past_a_block_is_a_fault_with_the_line_that_made_the_block(self):
        for call, size, line in [
            ("overruns($size, 2)", 4, "float* scratch = malloc(size * sizeof(float));"),
            ("overruns($size, 128)", 128, "float* scratch = malloc(size * sizeof(float));"),
            ("overruns_and_grows($size)", 4, "float* scratch = calloc(3, sizeof(float));"),
        ]:
            target = self.kernels(call, size=size)
            finding = self.first_finding(target)
            signature = f"crash: a write past the end of a block from {call.partition('(')[0]}"
            self.assertEqual((finding["verdict"], finding["signature"]), ("fault", signature))
            self.assertEqual((finding["ownership"], self.native_line(finding)), (None, line))
            self.assertEqual(self.json_of("check", *target, finding["file"], code=1)["signature"], signature)

    def test_a_step_that_wrecks_the_worker_s_own_variables_has_crashed(self):
        step = "vars(sys.modules['leakloop.worker.meter']).clear()"
        finding = self.first_finding(self.target(more=f'[forms.op]\nsetup = "import sys"\nstep = "{step}"\n'))
        self.assertEqual(finding["verdict"], "fault")

    def test_sound_native_code_passes(self):
        calls = ["overruns($size, 1)", "fills_all_that_it_may($size)", "keeps_module(1)"]
        self.search(self.kernels(*calls, size=4), code=0)

    def test_a_library_whose_file_has_been_deleted_is_still_checked(self):
        self.compile()
        setup = (
            f"import ctypes, os, shutil; copy = shutil.copy('{self.folder}/kernels.so', f'copy{{os.getpid()}}.so');"
            "kernels = ctypes.PyDLL('./' + copy); os.remove(copy)"
        )
        target = self.target(more=f'[forms.op]\nsetup = "{setup}"\nstep = "kernels.loses(21)"\n')
        self.assertEqual(self.first_finding(target)["ownership"], "lost")

    def test_a_variable_that_points_to_a_few_of_the_lost_blocks_is_not_their_holder(self):
        arguments = ["prop", *self.kernels("loses_and_notes()"), "--seed", 1, "--runs", 20]
        (finding,) = self.json_of(*arguments, code=1)["findings"]
        self.assertEqual(finding["signature"], "steady-state: unbounded leak in loses_and_notes, lost")
        self.assertEqual(finding["further_signatures"], [])

    def test_a_crash_has_its_line(self):
        finding = self.first_finding(self.kernels("crashes($size)", size=4))
        self.assertEqual(self.native_line(finding), "if (size == 0) *(volatile int*)last = 1;")

    def test_a_reference_count_that_only_rises_is_a_leak(self):
        for call, name in [
            ("keeps_module(0)", "the module json"),
            ("keeps_argument(ctypes.py_object(json.loads))", "the function loads"),
            ("keeps_argument(ctypes.py_object(sentinel))", "an instance of object"),
        ]:
            finding = self.first_finding(self.kernels(call))
            self.assertEqual(finding["signature"], f"steady-state: unbounded leak in op, a lost reference to {name}")

    def test_coverage_leads_through_nested_conditions(self):
        target = self.kernels("gated($rows, $columns, $groups)", rows=2, columns=4, groups=3)
        self.assertEqual(self.search(target, code=0, runs=3000)["native_features"], 0)
        clang = os.environ["LEAKLOOP_CLANG"]
        for compiler, flags in [("gcc", COVERAGE), (clang, COVERAGE), (clang, ["-fsanitize=fuzzer-no-link"])]:
            self.compile(*flags, compiler=compiler)
            self.assertEqual(len(self.first_finding(target)["trigger"]), 3, compiler)

    def test_with_the_stubs_an_instrumented_library_runs_anywhere(self):
        self.compile(*COVERAGE)
        script = "import ctypes; ctypes.PyDLL('./kernels.so').gated(230, 1, 1)"
        subprocess.run([sys.executable, "-c", script], cwd=self.folder, check=True)

    def test_sanitize_runs_a_library_that_was_built_with_asan_or_says_that_it_cannot(self):
        target = self.kernels("reads_freed($size)", size=4)
        plain = self.leakloop("fuzz", *target, "--sanitize", "--runs", 30, code=0)
        self.assertIn("--sanitize does nothing here", plain.stderr)
        self.assertNotIn("under the sanitizers", plain.stdout)

        self.compile("-fsanitize=address")
        self.assertIn("--sanitize", self.leakloop("fuzz", *target, "--runs", 30, code=2).stderr)
        finding = self.first_finding(target, "--sanitize")
        self.assertIn("AddressSanitizer: heap-use-after-free", finding["signature"])
        self.assertEqual(self.native_line(finding), "return size == 3 ? block[1] : 0;")
        self.leakloop("check", *target, "--sanitize", finding["file"], code=1)

        leak = self.first_finding(self.kernels("loses($size)", size=4), "--sanitize")
        self.assertEqual(leak["signature"], "steady-state: unbounded leak in loses, lost")
        result = self.search(self.kernels("overruns($size, 1)", size=4), "--sanitize", code=0, runs=30)
        self.assertEqual(result["sanitized"], 30)

    def test_the_users_preloads_are_kept_and_their_allocator_hides_nothing(self):
        self.write("answer.c", "int preloaded_answer(void) { return 21; }")
        self.compile(source="answer.c", library="answer.so")
        target = self.kernels("loses(ctypes.pythonapi.preloaded_answer())")
        self.leakloop("fuzz", *target, "--runs", 5, code=2)
        # The loader splits its list at spaces, which this folder's name has.
        link = Path(self.enterContext(tempfile.TemporaryDirectory()), "answer.so")
        link.symlink_to(self.folder / "answer.so")
        finding = self.first_finding(target, LD_PRELOAD=f"libjemalloc.so {link}")
        self.assertEqual(finding["signature"], "steady-state: unbounded leak in loses, lost")


if __name__ == "__main__":
    unittest.main()
