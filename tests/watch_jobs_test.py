"""`watch` leaves a job as it is, judges it however it runs, gives safe advice, and explains its peak."""

import importlib.util
import json
import os
import re
import subprocess
import sys
import textwrap
import unittest
import warnings

import torch
from command import ROOT, sample
from watch_causes_test import MIB, Reporting
from watch_test import DATA, LEAKY

import leakloop  # isort: skip
from leakloop.reporting import gate  # isort: skip
from leakloop.watch.process import script  # isort: skip
from leakloop.watch.verdict.outlook import iterations_left  # isort: skip

SCRIPTS = DATA / "watching"
# glibc always maps tensors of this size. Smaller ones fragment its heap by chance, and resident memory then rises.
TRAINING = "for i in range(8):\n    (w * torch.rand(2**21, 4)).sum().backward()\n"
needs_use_counts = unittest.skipUnless(
    hasattr(torch._C, "_storage_Use_Count"), "this PyTorch cannot tell who shares a storage"
)


class Harm(Reporting):
    def test_the_job_s_code_is_what_python_would_compile(self):
        source = """\
            import sys
            def total(n):
                for j in range(n):
                    w.sum().backward()
            total(8)
            module = compile(open(__file__).read(), __file__, "exec")
            assert total.__code__ in module.co_consts and sys._getframe().f_code == module
            assert sys.gettrace() is None and not any("leakloop" in name for name in [*globals(), *dir(__builtins__)])
            """
        self.assertEqual(self.report(self.script(source), code=0)["iterations"], 8)

    def test_a_warning_is_shown_once(self):
        def main():
            sys.argv = ["leakloop", str(SCRIPTS / "one_warning.py")]
            warnings.resetwarnings()
            return leakloop.cli.main()

        self.assertEqual(self.in_fork(main)[2].count("UserWarning: shown once"), 1)

    def test_a_library_s_frame_that_outlives_its_call_does_not_stop_the_counting(self):
        source = """\
            import json, signal
            signal.alarm(60)
            for i in range(3000):
                try:
                    json.loads("{")
                except ValueError as error:
                    kept = error
                if i % 100 == 0:
                    w.sum().backward()
            """
        self.assertGreater(self.report(self.script(source), code=0)["iterations"], 2990)

    def test_a_library_s_call_runs_untraced_again_after_its_lines_were_listened_to(self):
        source = """\
            import copy
            from leakloop.watch.measure import lines
            class Probe:
                def __deepcopy__(self, memo):
                    traced.append(lines._gettrace() is not None)
                    if i == 20:
                        lines.subscribe(listener)
                        lines.unsubscribe(listener)
            traced, listener = [], lambda frame, event: None
            for i in range(40):
                copy.deepcopy([Probe(), *([] for _ in range(1000))])
                w.sum().backward()
            assert not any(traced[30:]), traced
            """
        self.assertEqual(self.report(self.script(source), code=0)["iterations"], 40)

    def test_a_model_s_inner_modules_run_without_our_hook(self):
        source = """\
            class Probe(torch.nn.Module):
                def forward(self, x):
                    hooks.append(len(torch.nn.modules.module._global_forward_pre_hooks))
                    return x
            hooks, model = [], torch.nn.Sequential(*(Probe() for _ in range(12)))
            for i in range(9):
                model(w).sum().backward()
            assert not any(hooks), hooks
            kept = []
            for i in range(9):
                kept.append(model(w * 2).detach())
            """
        self.assertEqual(self.report(self.script(source), code=1)["holder"], "kept")

    def test_each_form_of_loop_has_its_iterations_counted(self):
        step = "w.sum().backward()"
        for loop in [
            f"for i in range(9): {step}",
            f"for i in range(9):\n    {step}\n    if i % 2:\n        continue\n    pass",
            f"for i in range(\n    9\n):\n    with torch.enable_grad():\n        {step}\nelse:\n    pass",
            f"i = 0\nwhile (\n    i < 9\n):\n    i += 1\n    {step}",
            f"for i in range(9):\n    {step}\n    for j in range(2):\n        pass",
            "import asyncio\nasync def main():\n    for i in range(9):\n        await asyncio.sleep(0)\n"
            f"        {step}\nasyncio.run(main())",
            # The call to `mean` is long enough for tracing to be suspended before it comes to the loop.
            f"def train(n):\n    for i in range(n):\n        {step}\n"
            "import itertools, statistics, fractions\n"
            "statistics.mean(itertools.chain(map(fractions.Fraction, range(20000)), filter(train, [9])))",
        ]:
            with self.subTest(loop):
                self.assertEqual(self.report(self.script(loop + "\n"), code=0)["iterations"], 9)


class Verdicts(Reporting):
    def test_each_script_gets_its_verdict_holder_line_and_advice(self):
        for name, kind, memory, holder, line, advice in sample(
            [
                ("thread_pool.py", "unbounded", "tensors", "cache", 6, "`cache`"),
                ("os_exit.py", "unbounded", "tensors", "kept", 6, "`kept`"),
                ("inference_after_training.py", "unbounded", "tensors", "kept", 8, "`kept`"),
                ("second_loop_graphs.py", "unbounded", "tensors", "kept", 9, "no_grad"),
                (
                    "shared_pinn_loop.py",
                    "released",
                    "tensors",
                    "total",
                    8,
                    "in the runs that do not train, `.detach()`",
                ),
                (
                    "shared_loop.py",
                    "released",
                    "tensors",
                    "total",
                    6,
                    "only the call in line 11 under `torch.no_grad()`",
                ),
                ("method_hook.py", "unbounded", "tensors", "outputs", 7, "`.detach()` what goes into `outputs`"),
                ("threads.py", "unbounded", "threads", None, 8, "`join()`"),
                ("descriptors.py", "unbounded", "descriptors", "ids", 6, "`.clone()`"),
                ("do_not_detach.py", "unbounded", "tensors", "nodes", 7, "`.detach()` what goes into `nodes`"),
            ],
            4,
        ):
            with self.subTest(name):
                found = self.report(SCRIPTS / name, code=1)
                self.assertEqual(
                    [found[each] for each in ("kind", "memory", "holder", "line")], [kind, memory, holder, line]
                )
                self.assertIn(advice, found["advice"])

    def test_pages_of_a_mapped_file_are_no_leak(self):
        source = """\
            import mmap
            with open("data", "w+b") as file:
                file.truncate(2**27)
                data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            for i in range(128):
                (w * sum(data[i * 2**20 : (i + 1) * 2**20 : 4096])).sum().backward()
            """
        self.report(self.script(source), code=0)

    def test_a_job_is_followed_through_exec(self):
        self.write("second.py", LEAKY + "print('second')\n")
        first = self.script(TRAINING + "import os, sys\nos.execv(sys.executable, [sys.executable, 'second.py'])\n")
        found = self.report(first, code=1)
        self.assertEqual((found["holder"], [each["verdict"] for each in found["other_reports"]]), ("kept", ["steady"]))

    def test_an_inner_loop_that_drops_its_tensors_causes_no_early_warning(self):
        source = """\
            net = torch.nn.Linear(4, 4).requires_grad_(False)
            for text in range(6):
                cache = []
                for token in range(40):
                    cache.append(net(torch.rand(4)))
            """
        code, _, errors = self.watch(self.script(source))
        self.assertEqual((code, errors), (0, ""))

    def outlook(self, name):
        """Gives the iterations that are left, and the free bytes."""

        def main():
            result, _ = script.watch([str(SCRIPTS / name)], None, 50 if name == "descriptors.py" else None, [])
            print(json.dumps([iterations_left(result), result.evidence.free_host_bytes]))

        return json.loads(self.in_fork(main)[1].splitlines()[-1])

    def test_the_time_left_counts_nodes_and_descriptors(self):
        left, free = self.outlook("time_left.py")
        self.assertGreater(free / left, 1000)  # Each iteration keeps a few bytes of tensors, and several nodes.
        dies_at = self.report(SCRIPTS / "descriptors.py", code=1)["iterations"]
        self.assertAlmostEqual(50 + self.outlook("descriptors.py")[0], dies_at, delta=10)


class Advice(Reporting):
    def test_a_hook_that_the_model_needs_is_not_cleared(self):
        found = self.report("--try-fix", SCRIPTS / "needed_hook.py", code=1)
        self.assertEqual(("patch" in found["fix"], found["choices"]), (False, []))

    def test_a_patch_that_changes_what_is_printed_is_only_a_choice(self):
        source = (
            "kept = []\nfor i in range(12):\n    loss = w.exp().sum()\n    loss.backward()\n    kept.append(loss)\n"
        )
        found = self.report("--try-fix", self.script(source + "print(kept[-1])\n"), code=1)
        self.assertNotIn("patch", found["fix"])
        self.assertEqual(found["choices"][0]["cost"], "it changes what the script prints")


class Peaks(Reporting):
    def remedies(self, found):
        return {each["kind"]: each for each in found["peak_remedies"]}

    @needs_use_counts
    def test_a_del_saves_what_it_says(self):
        source = (SCRIPTS / "first_step_oom.py").read_text().replace("32000", "8000")
        found = self.report(self.write("train.py", source), 8, code=0)
        logits = next(each for each in found["peak_tensors"] if each["holder"] == "logits")
        told = [logits[each] for each in ("dtype", "shape", "module", "function")]
        self.assertEqual(told, ["float32", [8, 64, 8000], "head", "torch.nn.Linear"])
        fixed = self.write("fixed.py", source.replace("    loss.backward()", "    del logits\n    loss.backward()"))
        saving = found["peak_bytes"] - self.report(fixed, 8, code=0)["peak_bytes"]
        self.assertAlmostEqual(self.remedies(found)["del"]["bytes"] / saving, 1, delta=0.02)

    @needs_use_counts
    def test_a_container_that_is_never_read_again_is_pointed_out(self):
        remedy = self.remedies(self.report(SCRIPTS / "checkpoint.py", code=0))["del"]
        self.assertEqual((remedy["change"].split(" before")[0], remedy["bytes"]), ("`del saved`", 4 * MIB + 4096))

    def test_each_remedy_is_given_in_its_own_phase(self):
        model = """\
            layers = [torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.GELU()) for _ in range(8)]
            net = torch.nn.Sequential(*layers)
            for i in range(6):
                net(torch.rand(1024, 64)).sum().backward()
            """
        evaluation = "net.eval()\nfor i in range(3):\n    net(torch.rand(8192, 64)).sum().item()\n"
        gathering = "with torch.no_grad():\n    all = torch.cat([net(torch.rand(1024, 64)) for i in range(40)])\n"
        for rest, phase, kinds in [
            ("", "a backward pass", {"checkpoint", "batch"}),
            (evaluation, "evaluation", {"no_grad", "batch"}),
            (gathering, "evaluation", {"gathering", "batch"}),
        ]:
            with self.subTest(kinds):
                found = self.report(
                    self.write("train.py", (self.folder / self.script(model)).read_text() + rest), code=0
                )
                self.assertEqual((found["peak_phase"], set(self.remedies(found))), (phase, kinds))

    def test_the_remedies_for_a_pass_save_about_what_they_say(self):
        training = textwrap.dedent("""\
            import torch
            from torch.utils.checkpoint import checkpoint
            layers = [torch.nn.Sequential(torch.nn.Linear(16, 16), torch.nn.Tanh()) for _ in range(24)]
            net = torch.nn.Sequential(*(torch.nn.Sequential(*layers[i : i + 3]) for i in range(0, 24, 3)))
            def run(x):
                for block in net:
                    x = block(x)
                return x
            for i in range(6):
                run(torch.rand(1024, 16)).sum().backward()
            net.eval()
            """)
        evaluation = "for i in range(3):\n    run(torch.rand(8192, 16)).sum().item()\n"
        gathering = (
            "with torch.no_grad():\n    outputs = [net(torch.rand(8192, 16)) for i in range(60)]\nlen(outputs)\n"
        )
        for kind, rest, old, new in [
            ("checkpoint", "", "block(x)", "checkpoint(block, x, use_reentrant=False)"),
            ("batch", "", "1024", "512"),
            ("no_grad", evaluation, "net.eval()", "net.eval()\ntorch.set_grad_enabled(False)"),
            ("gathering", gathering, " for i in range(60)", ".sum() for i in range(60)"),
        ]:
            with self.subTest(kind):
                found = self.report(self.write("train.py", training + rest))
                mended = self.report(self.write("mended.py", (training + rest).replace(old, new)))
                saving = found["peak_bytes"] - mended["peak_bytes"]
                self.assertAlmostEqual(self.remedies(found)[kind]["bytes"] / saving, 1, delta=0.15)

    def test_garbage_counts_while_the_job_has_its_collector_off(self):
        self.assertAlmostEqual(self.report(SCRIPTS / "collector_off.py", code=1)["peak_bytes"] / MIB, 40, delta=1)

    def test_merged_ranks_keep_the_largest_peak(self):
        for rank in "01":
            variables = {"RANK": rank, "WORLD_SIZE": "2", "PYTHONPATH": str(ROOT / "python")}
            command = [sys.executable, "-m", "leakloop", "--folder", "ranks", SCRIPTS / "uneven_ranks.py", "uneven"]
            subprocess.run(command, cwd=self.folder, env=os.environ | variables, check=True, capture_output=True)
        code, output, _ = self.watch("report", "ranks", "--max-peak", "100MiB")
        self.assertEqual((code, re.findall(r"(\d+) MiB on rank (\d)", output)), (1, [("257", "1")]), output)


class Gate(Reporting):
    def test_a_peak_above_the_limit_fails(self):
        file = self.script(TRAINING)
        self.report("--max-peak", "100MiB", file, code=0)
        code, output, _ = self.watch("--max-peak", "1MB", file)
        self.assertEqual(code, 1)
        self.assertRegex(output, "a peak of .* MiB is over the limit of 977 KiB")
        for arguments in (["--max-peak", "large"], ["--baseline", "missing.json"]):
            code, _, errors = self.watch(*arguments, file)
            self.assertEqual((code, arguments[1] in errors), (2, True), errors)

    def test_a_baseline_shows_what_has_changed_even_if_it_is_written_over(self):
        options = ["--baseline", "saved.json", "--output", "saved.json"]
        before = self.report(*options[2:], self.script(TRAINING), code=0)
        self.assertEqual(self.report(*options, "train.py", code=0)["baseline"], [])
        after = self.report(*options, self.script(TRAINING.replace("2**21", "2**22")), code=0)
        change = {"field": "peak_bytes", "before": before["peak_bytes"], "after": after["peak_bytes"]}
        self.assertIn(change, after["baseline"])
        self.assertRegex(gate.word_change(change), r"peak: from 64 MiB to 128 MiB, 64 MiB more")

    @unittest.skipUnless(importlib.util.find_spec("pytest"), "this needs pytest")
    def test_the_marker_takes_a_peak(self):
        test = "@pytest.mark.no_leaks(max_peak='{0}')\ndef test_{0}():\n    torch.rand(2**20)\n"
        self.write("test_peak.py", "import pytest, torch\n" + test.format("1MiB") + test.format("1GiB"))
        arguments = ["-q", "-p", "leakloop.pytest_plugin", "-p", "no:leakloop", "test_peak.py"]
        _, output, _ = self.in_fork(lambda: importlib.import_module("pytest").main(arguments))
        self.assertRegex(output, "(?s)over the limit of 1 MiB.*1 failed, 1 passed")


if __name__ == "__main__":
    unittest.main()
