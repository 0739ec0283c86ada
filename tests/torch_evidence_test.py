"""Evidence and blame on a real PyTorch. $LEAKLOOP_PYTHON is the Python that runs this."""

import json
import shutil
import subprocess
import unittest
from pathlib import Path

import torch
from command import CORPUS, ROOT, Command, nightly, sample

TORCH = ["--target", "torch"]
DATA = ROOT / "tests/data"
KNOWN = ["--mute", CORPUS / "pytorch/known.txt"]

# For a repro: a link that its chain must name, a line of it, and what cuts that link when it follows that line.
CUTS = {
    "assigned_grad_cycle": ("Tensor's base or .grad", "    a.grad = ", "a.grad = None"),
    "backward_hook_with_graph": (
        "BackwardHook.grad_outputs",
        "    torch.autograd.grad(",
        "for each in gc.get_objects(): each.__dict__.update(grad_outputs=None) "
        "if type(each) is torch.utils.hooks.BackwardHook else None",
    ),
    "checkpoint_debug": (
        "Logger.filters",
        "    t2 = checkpoint(",
        "torch.testing._internal.logging_tensor.logger.filters.clear()",
    ),
    "checkpoint_early_stop": (
        "ctx.saved_for_forward",
        "        ctx.save_for_forward(",
        "ctx.saved_for_forward = None",
    ),
    "copy_of_sparse": (
        "torch._utils._sparse_tensors_to_validate",
        "    copy.copy(",
        "torch._utils._sparse_tensors_to_validate.clear()",
    ),
    "fake_mode_storage": ("FakeTensorMode.cache", "        t2 = pickle", "FakeTensorMode.cache.clear()"),
    "jit_trace": (
        "torch.jit._state._python_cu",
        "    t2 = torch.jit",
        "torch.jit._state._python_cu.drop_all_functions()",
    ),
    "open_autocast": ("cached_casts", "    t2 = t1 @ t1", "torch.clear_autocast_cache()"),
    "saved_input_cycle": ("Tensor.grad_fn", "    b += b * a", "b.detach_()"),
    "transform_inverse": ("TanhTransform._inv", "    t2 = distribution", "distribution.transforms[0]._inv = None"),
    "weight_norm_in_checkpoint": ("Linear.weight", "    t2 = checkpoint(", "del module.weight"),
}


def with_line_after(text, start, added):
    lines = text.splitlines()
    number = next(number for number, line in enumerate(lines) if line.startswith(start))
    indent = start[: len(start) - len(start.lstrip())]
    return "\n".join([*lines[: number + 1], indent + added, *lines[number + 1 :], ""])


class Checking(Command):
    def check(self, *files):
        output = self.leakloop("check", "--json", *TORCH, *files, code=1).stdout
        return {Path(report["file"]).stem: report for report in map(json.loads, output.splitlines())}


class Evidence(Checking):
    def test_cutting_the_named_link_ends_the_leak(self):
        files, cuts = [], sample(CUTS.items(), 2)
        for name, (_, start, cut) in cuts:
            files.append(CORPUS / f"pytorch/{name}.py")
            text = with_line_after(files[-1].read_text(), start, cut)
            files.append(self.write(f"cut_{name}.py", text.replace("import torch", "import gc, torch", "gc." in cut)))
        reports = self.check(*files, CORPUS / "pytorch/csr_product.py")
        for name, (link, _, _) in cuts:
            with self.subTest(name):
                self.assertIn(link, " -> ".join(reports[name]["chain"]))
                self.assertEqual(reports[f"cut_{name}"]["verdict"], "steady", reports[f"cut_{name}"]["signature"])
        self.assertRegex(reports["csr_product"]["signature"], "addmm_sparse_result, lost$")

    def test_what_earlier_releases_stored_is_muted_with_a_warning(self):
        stored = DATA / "format1_steps/pytorch"
        result = self.leakloop("replay", *TORCH, stored, "--mute", stored / "known.txt", code=0)
        self.assertIn("0 passed, 0 failed, 4 muted", result.stdout)
        self.assertEqual(result.stderr.count("names no owner"), 4)

    def test_a_working_corpus_of_an_earlier_release_is_replayed_whole(self):
        shutil.copytree(DATA / "format1_steps/corpus", self.folder / "work")
        options = ["--only", "steps", "--corpus", "work", "--seed", 1, "--runs", 60]
        self.assertEqual(self.json_of("fuzz", *TORCH, *KNOWN, *options, code=0)["replayed"], 12)


class Blame(Checking):
    @nightly
    def test_the_known_bugs_do_not_hide_a_new_one(self):
        options = ["--seed", 1, "--runs", 1500, "--max-findings", 1, "--only", "steps"]
        regressed = {"PYTHONPATH": str(DATA / "regressed_exp")}
        (finding,) = self.json_of("fuzz", *TORCH, *KNOWN, *options, code=1, environment=regressed)["findings"]
        self.assertIn("sitecustomize.exp", finding["signature"])

    @nightly
    def test_a_form_that_only_multiplies_is_not_blamed(self):
        file = self.write("mine.toml", 'leakloop = 1\nextends = "torch"\nforms.mine.step = "op = $a @ $a"\n')
        result = self.json_of("fuzz", "--target", file, "--seed", 1, "--runs", 150, code=0)
        self.assertGreater(len(result["of_base"]), 2)

    @nightly
    def test_ops_in_cpp_get_their_lines_and_not_the_blame_for_a_failed_apply(self):
        shutil.copytree(DATA / "extension", self.folder, dirs_exist_ok=True)
        home = Path(torch.__file__).parent
        flags = ["-std=c++20", "-g1", "-shared", "-fPIC", "-isystem", home / "include", f"-L{home}/lib"]
        subprocess.run(["g++", *flags, "ops.cpp", "-o", "ops.so", "-lc10", "-ltorch_cpu"], cwd=self.folder, check=True)
        setup = f"torch.ops.load_library('{self.folder}/ops.so')"
        loop = f"import torch\n{setup}\nfor i in range(100):\n    torch.ops.sample.OP(torch.rand(4).requires_grad_())\n"
        ops = {"keeps_output": "Tensor output = at::exp(x);", "loses_workspace": "float* workspace = new float[18]();"}
        reports = self.check("apply_raises.py", *(self.write(f"{op}.py", loop.replace("OP", op)) for op in ops))
        source = (self.folder / "ops.cpp").read_text().splitlines()
        for op, line in ops.items():
            frame = next(each for each in reports[op]["stack"] if each["file"].endswith("ops.cpp"))
            self.assertEqual(source[frame["line"] - 1].strip(), line)
        self.assertIn("ctx->save_for_backward", reports["keeps_output"]["advice"])

        raising = """with graph.saved_tensors_hooks(refuse, refuse):\n    $out = torch.ops.sample.sound($a)"""
        form = f"[forms.sound]\nraises = true\nsetup = {json.dumps(setup)}\nstep = {json.dumps(raising)}\n"
        target = self.write("sound.toml", f'leakloop = 1\nextends = "torch"\n{form}[forms.plain]\nstep = "$a + 1"\n')
        result = self.json_of("prop", "--target", target, "--seed", 1, "--runs", 5, code=0)
        self.assertIn(reports["apply_raises"]["signature"], result["of_base"])


if __name__ == "__main__":
    unittest.main()
