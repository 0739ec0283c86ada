"""leakloop on PyTorch's CUDA build. These run on the fake GPU, or with $LEAKLOOP_REAL_GPU on a real one.

The tests of the fake itself are in fake_gpu_test.py."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
import unittest
from pathlib import Path

from command import CORPUS, ROOT, Command, nightly, sample

DATA = ROOT / "tests/data/devices"
IS_REAL = bool(os.environ.get("LEAKLOOP_REAL_GPU"))
GPU = [] if IS_REAL else ["--fake-gpu", "80GiB"]
ON_CUDA = ["--device", "cuda", *GPU]
ENVIRONMENT = {**os.environ, "PYTHONPATH": str(ROOT / "python"), "LEAKLOOP_FAKE_GPU": "" if IS_REAL else "80GiB"}
MIB = 2**20
needs_nvcc = unittest.skipUnless(shutil.which("nvcc"), "this needs the CUDA toolkit")


def rows(command):
    with open(ROOT / "tests/data/devices.tsv") as table:
        return [row for row in csv.DictReader(table, delimiter="\t") if row["command"] == command]


class OnCuda(Command):
    def watch(self, script, *arguments, code, gpu=GPU):
        """Gives the report's JSON and its text."""
        text = self.leakloop("watch", *gpu, "--output", "report.json", script, *arguments, code=code).stdout
        return json.loads((self.folder / "report.json").read_text()), text

    def script(self, text):
        return self.write("train.py", textwrap.dedent(text))

    def target(self, step, setup=""):
        keys = f"leakloop = 1\nextends = 'torch'\nbase_forms = ['exp', 'backward']\nsetup = '''\n{setup}\n'''\n"
        return self.write("op.toml", f"{keys}[forms.op]\nstep = '{step}'\n")

    def compile_kernel(self, runtime="shared"):
        command = ["nvcc", "-g", "-shared", "-Xcompiler", "-fPIC", "-cudart", runtime, DATA / "scratch_kernel.cu"]
        subprocess.run([*command, "-o", self.folder / "scratch_kernel.so"], check=True)


class Watch(OnCuda):
    def test_each_sample_script(self):
        for row in sample(rows("watch"), 2):
            with self.subTest(row["file"]):
                found, text = self.watch(DATA / row["file"], code=int(row["verdict"] == "grows"))
                figures = [found[name] or "" for name in ("verdict", "memory", "line")]
                self.assertEqual(list(map(str, figures)), [row["verdict"], row["memory"], row["line"]])
                # Older releases give each graph a small segment too.
                slack = 2 * MIB * (row["memory"] == "private pools")
                self.assertAlmostEqual(found["bytes_per_iteration"], int(row["bytes_per_iteration"]), delta=slack)
                self.assertIn(row["says"], text)
                # The peak is PyTorch's own, and all of it is explained. No freed block counts as live.
                device = found["devices"][0]
                self.assertEqual(found["peak_bytes"], device["peak_allocated_bytes"])
                self.assertEqual(sum(found["peak_parts"].values()), found["peak_bytes"])
                if row["verdict"] == "steady":
                    self.assertAlmostEqual(found["live_bytes"], device["allocated_bytes"], delta=4096)

    def test_events_that_a_list_keeps_have_their_holder_and_their_stack(self):
        script = """\
            import torch
            times = []
            for i in range(20):
                torch.ones(4, device="cuda")
                times.append(torch.cuda.Event(enable_timing=True))
                times[-1].record()
            """
        found, text = self.watch(self.script(script), code=1)
        self.assertEqual([found[name] for name in ("count_per_iteration", "holder", "line")], [1, "times", 5])
        self.assertIn("grows by 1 CUDA event an iteration", text)
        self.assertTrue(found["stack"][0]["file"].startswith("libtorch"), found["stack"])

    def test_the_time_left_counts_whole_blocks(self):
        script = """\
            from leakloop.watch.verdict import outlook
            from leakloop.watch.process import script
            result, _ = script.watch(["leaky.py"], None, None, [])
            print(result.bytes_per_iteration, result.evidence.devices[0].free_bytes / outlook.iterations_left(result))
            """
        self.write("leaky.py", "import torch\nkept = []\nfor i in range(12):\n    kept.append(torch.ones(1).cuda())\n")
        command = [sys.executable, self.script(script)]
        done = subprocess.run(command, cwd=self.folder, env=ENVIRONMENT, capture_output=True, text=True)
        self.assertEqual(done.stdout, "4.0 512.0\n", done.stderr)

    @needs_nvcc
    def test_an_extensions_cuda_malloc_has_its_line(self):
        self.compile_kernel()
        script = """\
            import ctypes, torch
            library = ctypes.CDLL("./scratch_kernel.so")
            for i in range(20):
                x = torch.ones(32, device="cuda")
                library.quadruple(*map(ctypes.c_long, (x.data_ptr(), x.data_ptr(), 32, 32, 1)))
            """
        found, text = self.watch(self.script(script), code=1)
        self.assertEqual((found["bytes_per_iteration"], found["line"]), (128, 5))
        self.assertRegex(text, r"at +quadruple \(.*scratch_kernel\.cu:11\)")


class Steps(OnCuda):
    def test_each_sample_step(self):
        files = [DATA / row["file"] for row in rows("check")]
        lines = self.leakloop("check", "--json", "--target", "torch", *ON_CUDA, *files, code=1).stdout.splitlines()
        for row, line in zip(rows("check"), lines, strict=True):
            with self.subTest(row["file"]):
                found = json.loads(line)
                self.assertEqual((found["verdict"], str(found["line"] or "")), (row["verdict"], row["line"]))
                self.assertIn(row["says"], line)
                self.assertEqual("no kernel ran" in found["device"], not IS_REAL)

    @nightly
    def test_a_leaked_tensor_has_the_signature_that_it_has_on_the_cpu(self):
        files = [
            CORPUS / f"pytorch/{name}.py"
            for name in ("assigned_grad_cycle", "open_allow_mutation", "backward_hook_with_graph")
        ]
        found = self.json_of(
            "replay", "--target", "torch", *ON_CUDA, "--mute", CORPUS / "pytorch/known.txt", *files, code=0
        )
        self.assertEqual(len(found["muted"]), 3)

    def test_a_failed_kernel_is_a_fault_and_its_process_is_replaced(self):
        failing = "t[torch.tensor([9])].sum().item()" if IS_REAL else "ctypes.CDLL(None).leakloop_fake_gpu_fail(710)"
        target = self.target("fail($a)", f"import ctypes\ndef fail(t):\n    {failing}")
        found = self.json_of("prop", "--target", target, *ON_CUDA, "--runs", 12, "--seed", 1, code=1)
        self.assertRegex(found["findings"][0]["signature"], "^crash: a device-side assert on the GPU")
        self.assertEqual(found["step_forms"]["tensor_1"]["raised"], 0)

    @nightly
    def test_the_sweep_runs_on_the_device(self):
        found = self.json_of("sweep", "--target", "torch", *ON_CUDA, "--runs", 36, code=0)
        self.assertEqual(found["step_forms"]["differentiated"]["raised"], 0)
        self.assertIn("'CUDA' backend", found["step_forms"]["on_mkldnn"]["error"])

    @needs_nvcc
    @nightly
    def test_pytest_fails_an_extension_that_loses_a_cuda_malloc_on_an_error_path(self):
        self.compile_kernel()
        shutil.copy(DATA / "scratch_suite.py", self.folder)
        command = [sys.executable, "-m", "pytest", "-p", "leakloop.pytest_plugin", "--leakloop-ops", "scratch_suite.py"]
        command += [] if IS_REAL else ["--leakloop-fake-gpu=80GiB"]
        environment = {**ENVIRONMENT, "LEAKLOOP_FAKE_GPU": "", "TMPDIR": str(self.folder)}
        output = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True).stdout
        self.assertIn("examples of ops: 1 passed, 1 failed, 0 not checked", output)
        self.assertRegex(output, r"lost +\d+ B of device memory\n +at +quadruple \(scratch_kernel\.cu:11\)")
        self.assertEqual("no kernel ran" in output, not IS_REAL)

    @needs_nvcc
    @nightly
    def test_check_op_fails_a_registered_op_that_loses_a_cuda_malloc(self):
        from torch.utils import cpp_extension

        command = ["nvcc", "-std=c++20", "-w", "-g", "-shared", "-Xcompiler", "-fPIC", "-cudart", "shared"]
        command += [f"-I{each}" for each in cpp_extension.include_paths()] + [f"-L{cpp_extension.library_paths()[0]}"]
        subprocess.run(
            [*command, DATA / "scratch_op.cu", "-lc10", "-ltorch_cpu", "-o", self.folder / "op.so"], check=True
        )
        example = "(torch.rand(2, 4, device='cuda'),)" if IS_REAL else "(torch.rand(2, 4),), fake_gpu='8GiB'"
        script = f"""\
            import leakloop, torch
            torch.ops.load_library({str(self.folder / "op.so")!r})
            print(leakloop.check_op(torch.ops.scratch.quadruple, {example}))
            leakloop.check_op(torch.ops.scratch.quadruple_leaky, {example}, out=".")
            """
        environment = {**ENVIRONMENT, "LEAKLOOP_FAKE_GPU": ""}
        command = [sys.executable, self.script(script)]
        done = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True)
        self.assertIn("quadruple: no failure", done.stdout)
        self.assertRegex(done.stderr, r"at +quadruple_leaky \(scratch_op\.cu:23\)")


class Allocator(Command):
    def referee(self, *arguments):
        program = Path(os.environ["LEAKLOOP"]).with_name("leakloop-referee")
        command = [program, sys.executable, ROOT / "tests/referee/allocator.py", *arguments]
        return subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True)

    def test_the_engines_allocator_agrees_with_pytorchs(self):
        done = self.referee("100000")
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        operations, failures = map(int, re.findall(r"\d+", done.stdout))
        self.assertGreaterEqual(operations, 100_000)
        self.assertGreater(failures, 100)

    def test_a_planted_defect_does_not(self):
        self.assertEqual(self.referee("100000", "no-coalesce").returncode, 1)


if __name__ == "__main__":
    unittest.main()
