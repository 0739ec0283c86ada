"""The fake GPU itself: what runs on it, what it admits, and the habits of a real driver that it can imitate."""

import importlib.util
import os
import re
import subprocess
import sys
import unittest
import venv

from command import IS_FULL_SIZE, ROOT, nightly
from cuda_test import DATA, MIB, OnCuda, needs_nvcc

sys.path.insert(0, str(ROOT / "python"))
from leakloop.fake_gpu import Machine  # noqa: E402

GIB = 2**30
FAKE = ["--fake-gpu", "8GiB"]


class Features(OnCuda):
    def test_what_training_uses_runs_and_the_report_admits_the_rest(self):
        found, text = self.watch(DATA / "features.py", code=0, gpu=["--fake-gpu", "2x8GiB"])
        self.assertIn(f"{8 * GIB} 108 {40 * MIB} 2048\n[2, 3] [0.0, 0.0]\n", text)
        self.assertEqual([each["name"] for each in found["devices"]], ["cuda:0", "cuda:1"])
        self.assertEqual(found["fake_gpu"]["refusals"], [])
        self.assertEqual([each["line"] for each in found["fake_gpu"]["reads"]], [29, 41])
        for words in ("no kernel ran", "not counted: the CUDA context", "reads     line 29, line 41"):
            self.assertIn(words, text)
        self.leakloop("report", "--html", "page.html", "report.json", code=0)
        self.assertIn("no kernel ran", (self.folder / "page.html").read_text())

    def test_running_out_of_memory_says_where_and_on_what(self):
        script = """\
            import torch
            weight = torch.nn.Parameter(torch.empty(3 * 2**28, device="cuda"))
            for i in range(8):
                weight.exp().exp()
            """
        found, text = self.watch(self.script(script), code=1, gpu=FAKE)
        self.assertEqual((found["out_of_memory"], found["peak_line"]), (True, 4))
        self.assertEqual((found["peak_parts"]["parameter"], found["peak_parts"]["activation"]), (3 * GIB, 3 * GIB))
        self.assertIn("fits      no, not in 8,192 MiB", text)

    @nightly
    def test_a_leak_whose_calls_fail_unnoticed_is_not_steady(self):
        for name in ("raw_malloc.py", "step_raw_malloc.py"):
            # PyTorch would otherwise raise the error at its next launch.
            self.write(name, re.sub(r"rt\.cudaMalloc.*", r"\g<0>; rt.cudaGetLastError()", (DATA / name).read_text()))
        found, _ = self.watch("raw_malloc.py", code=1, gpu=["--fake-gpu", "12GiB"])
        self.assertEqual((found["verdict"], found["bytes_per_iteration"]), ("grows", GIB))
        found = self.json_of("check", "--target", "torch", "--fake-gpu", "8MiB", "step_raw_malloc.py", code=4)
        self.assertIn("used up the device", found["message"])

    @nightly
    def test_ddp_and_fsdp2(self):
        for kind, parameters in [("ddp", 16 * MIB), ("fsdp2", 8 * MIB)]:
            launcher = [sys.executable, "-m", "torch.distributed.run", "--master-addr=127.0.0.1", "--nproc-per-node=2"]
            gpu = ["--fake-gpu", "2x8GiB"]
            found, _ = self.watch("--", *launcher, DATA / "distributed.py", kind, code=0, gpu=gpu)
            self.assertEqual([each["rank"] for each in found["processes"]], [0, 1])
            self.assertEqual(found["peak_parts"]["optimizer state"], 2 * parameters)


@unittest.skipUnless(importlib.util.find_spec("transformers") and IS_FULL_SIZE, "this needs transformers")
class Models(OnCuda):
    def test_llama_7b_fits_in_80_gib_with_one_sequence_and_not_with_16(self):
        found, _ = self.watch(DATA / "llama_7b.py", 1, code=0)
        self.assertAlmostEqual(found["peak_bytes"] / GIB, 62.8, delta=0.1)
        self.assertGreater(sum(found["peak_parts"].values()) - found["peak_parts"]["other"], 0.95 * found["peak_bytes"])
        found, text = self.watch(DATA / "llama_7b.py", 16, code=1)
        self.assertGreater(found["peak_parts"]["activation"], 60 * GIB)
        self.assertRegex(text, r"within that, at .*modeling_llama\.py")

    def test_resnet_and_gpt2_train(self):
        for name in ("resnet", "gpt2"):
            found, _ = self.watch(DATA / "resnet_and_gpt2.py", name, code=0)
            self.assertAlmostEqual(
                found["peak_parts"]["optimizer state"] / found["peak_parts"]["parameter"], 2, delta=0.1
            )


class Refusals(OnCuda):
    def test_a_call_that_cannot_be_answered_is_named_and_never_steady(self):
        script = """\
            import torch
            sparse = torch.eye(4).to_sparse_csr().cuda()
            for i in range(8):
                try:
                    sparse @ sparse
                except RuntimeError as error:
                    told = str(error)
            print(told)
            """
        found, text = self.watch(self.script(script), code=4)
        self.assertIn("CUDA error: leakloop's fake GPU cannot answer cusparseSpGEMM_workEstimation", text)
        self.assertEqual(found["fake_gpu"]["refusals"][0]["line"], 5)

    @needs_nvcc
    def test_a_runtime_that_is_linked_statically_is_named(self):
        self.compile_kernel("static")
        script = """\
            import ctypes, torch
            library = ctypes.CDLL("./scratch_kernel.so")
            for i in range(8):
                x = torch.ones(4, device="cuda")
                library.quadruple(*map(ctypes.c_long, (x.data_ptr(), x.data_ptr(), 4, 4, 0)))
            """
        self.assertIn("nvcc -cudart shared", self.watch(self.script(script), code=4)[0]["message"])

    def test_a_cpu_build_of_pytorch_is_told_what_to_install(self):
        venv.create(self.folder / "bare")
        (self.folder / "packages/torch/lib").mkdir(parents=True)
        self.write("packages/torch/__init__.py", "")
        options = [*FAKE, "--python", self.folder / "bare/bin/python"]
        environment = {"PYTHONPATH": str(self.folder / "packages")}
        for command in (["watch"], ["check", "--target", "torch"]):
            done = self.leakloop(*command, *options, DATA / "step_clean.py", code=2, environment=environment)
            self.assertIn("needs a CUDA build of PyTorch", done.stderr)

    def test_wrong_usage(self):
        for arguments, cause in [
            (["watch", "--fake-gpu", "24", "x.py"], "is its unit missing"),
            (["watch", "--fake-gpu", "big", "x.py"], "'big' is not a size"),
            (["watch", *FAKE, "--try-fix", "x.py"], "does not compute"),
            (["prop", "--target", "torch", "--fake-gpu", "big"], "'big' is not a size"),
            (["prop", *FAKE], "needs --target torch"),
            (["prop", "--target", "torch", "--device", "cpu", *FAKE], "cannot go with --device cpu"),
        ]:
            self.assertIn(cause, self.leakloop(*arguments, code=2).stderr)

    def test_sizes_as_people_type_them(self):
        sizes = {
            "24GiB": (1, 24 * GIB),
            " 24 gb": (1, 24 * 10**9),
            "8x80GiB": (8, 80 * GIB),
            "2 × 1.5Gi": (2, 1.5 * GIB),
        }
        self.assertEqual({text: Machine.parse(text) for text in sizes}, sizes)

    def test_a_free_threaded_python_is_refused_by_name(self):
        python = self.folder / self.write("python", "#!/bin/sh\necho 'PYTHONMALLOC: unknown allocator' >&2; exit 1\n")
        python.chmod(0o755)
        done = self.leakloop("check", "--target", "torch", "--python", python, DATA / "step_clean.py", code=2)
        self.assertIn("is free-threaded", done.stderr)


class LikeARealDriver(OnCuda):
    @nightly
    def test_a_leak_is_confirmed_in_exclusive_process_mode(self):
        target = self.target("kept.append($a + 1)", "kept = []")
        options = ["--seed", 1, "--runs", 20, "--max-findings", 1]
        environment = {"LEAKLOOP_FAKE_GPU_EXCLUSIVE": str(self.folder / "lock")}
        (finding,) = self.json_of("prop", "--target", target, *FAKE, *options, code=1, environment=environment)[
            "findings"
        ]
        self.assertEqual((finding["unconfirmed"], finding["ownership"]), (None, "held"))

    def test_a_target_that_starts_cuda_before_the_fork_is_refused(self):
        self.write("early.py", "import torch\ntable = torch.ones(4, device='cuda')\n")
        target = self.folder / self.target("$out = $a.exp()")
        target.write_text("imports = ['early']\n" + target.read_text())
        self.assertIn("CUDA was started", self.leakloop("prop", "--target", target, *FAKE, code=2).stderr)

    def test_the_sweep_of_the_cpu_leaves_a_machines_gpu_alone(self):
        script = """\
            import os, leakloop
            leakloop.use_fake_gpu("8GiB")
            import torch
            from leakloop.worker import pytorch
            pytorch.prepare(for_compilers=False)
            pytorch.import_databases("cpu")
            if os.fork() == 0:
                weight = torch.ones(1, requires_grad=True)
                weight.sum().backward()
                torch.optim.Adam([weight]).step()
                print("stepped", torch.cuda.is_initialized(), flush=True)
                os._exit(0)
            os.wait()
            """
        environment = {**os.environ, "PYTHONPATH": str(ROOT / "python")}
        command = [sys.executable, self.script(script)]
        done = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True)
        self.assertEqual(done.stdout, "stepped False\n", done.stderr)


if __name__ == "__main__":
    unittest.main()
