"""`--hunt waste` and `check_op(..., hunt="waste")` on a real PyTorch. commands_test.py has the engine's part."""

import subprocess
import sys
import unittest

import torch
from command import CORPUS, ROOT, Command, nightly, sample

sys.path[:0] = [str(ROOT / "python"), str(ROOT / "tests/data/ops")]
import leakloop  # noqa: E402
import wasteful  # noqa: E402

KNOWN = CORPUS / "waste/known.txt"
ON_TORCH = ["--target", "torch"]


class Commands(Command):
    def test_each_repro_wastes_one_activation_and_is_known(self):
        found = self.json_of("replay", *ON_TORCH, CORPUS / "waste", code=1)
        self.assertEqual(found["passed"], 0)
        for failure in found["failures"]:
            with open(failure["file"]) as repro:
                self.assertIn(f"# signature: {failure['signature']}\n", repro.read())
            self.assertIn(failure["signature"] + "  #", KNOWN.read_text())
            self.assertAlmostEqual(failure["waste"]["bytes"], 2**20, delta=4, msg=failure["file"])

    @nightly
    def test_bytes_that_the_step_holds_anyway_do_not_count(self):
        script = (CORPUS / "waste/avg_pool.py").read_text()
        held = self.write("held.py", script.replace("x + 1", "y := x + 1"))
        idle = self.write("idle.py", script.replace(".backward()", ""))
        self.assertIn("no waste", self.leakloop("check", *ON_TORCH, held, code=0).stdout)
        self.assertIn("no backward pass", self.leakloop("check", *ON_TORCH, idle, code=4).stdout)

    @nightly
    def test_a_script_is_shrunk_to_an_issue(self):
        script = (CORPUS / "waste/gather.py").read_text().replace("def step():", "def step():\n    x.exp()")
        issue = self.leakloop("shrink", *ON_TORCH, "--issue", self.write("long.py", script), code=0).stdout
        self.assertIn("# Wasted memory: GatherBackward0 saves self for nothing", issue)
        self.assertNotIn("x.exp()", issue)

    @nightly
    def test_the_sweep_tries_each_choice_of_the_inputs(self):
        found = self.json_of("sweep", *ON_TORCH, "--hunt", "waste", "--runs", 500, code=1)
        by_signature = {each["signature"]: each for each in found["findings"]}
        first = by_signature["waste: AddcdivBackward0 saves tensor2 for nothing"]
        self.assertEqual(first["waste"]["requires_grad"], [True, False, False])
        self.assertEqual([each for each in by_signature if each + "  #" not in KNOWN.read_text()], [])

    @nightly
    def test_a_users_file_is_not_blamed_for_the_base_targets_ops(self):
        keys = "leakloop = 1\nextends = 'torch'\nbase_forms = ['complex_view', 'sin', 'backward']\n"
        target = self.write("op.toml", keys + "[forms.op]\nstep = '$out = $a * 2'\n")
        found = self.json_of("fuzz", "--target", target, "--hunt", "waste", "--seed", 1, "--runs", 1500, code=0)
        self.assertIn("waste: ComplexBackward0 saves real for nothing", found["of_base"])


class CheckOp(Command):
    def check(self, op, *shapes):
        example = [torch.rand(each, requires_grad=True) if type(each) is tuple else each for each in shapes]
        return leakloop.check_op(op, example or [torch.rand(8, 64, requires_grad=True)], hunt="waste", out=self.folder)

    def failure(self, *example):
        with self.assertRaises(AssertionError) as caught:
            self.check(*example)
        return caught.exception

    def wastes(self, *example):
        found = [each["waste"] for each in self.failure(*example).findings]
        return sorted((each["kind"], each["tensor"], each["bytes"]) for each in found)

    def test_each_kind(self):
        for op, expected in [
            (wasteful.Doubled, ("unused", "saved_tensors[0]", 2048)),
            (wasteful.Unread, ("unused", "saved_tensors[0]", 2048)),
            (wasteful.Dithered, ("unused", "saved_tensors[0]", 2048)),
            (wasteful.Summed, ("only_shape", "saved_tensors[0]", 2048)),
            (wasteful.Tail, ("pins_base", "saved_tensors[0]", 2048 - 32)),
            (wasteful.OnCtx, ("outlives", "ctx.slopes", 2048)),
            (wasteful.Scratch, ("large_result", "its result", 8 * 2048)),
        ]:
            self.assertEqual(self.wastes(op), [expected], op.__name__)

    def test_sound_ops_that_look_wasteful_pass(self):
        for op in sample(wasteful.SOUND, 3):
            self.assertGreater(self.check(op).campaign["passes"], 0)
        self.assertIn("0% of the bytes", str(self.check(wasteful.ThriftyProduct, (8, 4), (8, 4))))

    def test_a_tensor_for_the_second_derivative_is_named_and_passes(self):
        self.assertIn("saved_tensors[1] only for a second derivative", str(self.check(wasteful.TwiceDifferentiable)))

    def test_every_choice_of_the_inputs_is_tried(self):
        (found,) = self.failure(wasteful.OnlyOneChoice, *[(8, 4)] * 4).findings
        self.assertEqual(found["waste"]["requires_grad"], [True, False, True, False])

    def test_a_parameter_lives_on_in_any_case(self):
        self.assertEqual(len(self.wastes(wasteful.Product, (8, 4), (8, 4))), 2)
        weight = torch.nn.Parameter(torch.rand(8, 4))
        self.assertEqual(self.wastes(wasteful.Product, (8, 4), weight), [("unused", "saved_tensors[0]", 128)])

    def test_an_op_without_a_gradient_is_not_checked(self):
        with self.assertRaisesRegex(leakloop.OpNotChecked, "no backward pass"):
            self.check(torch.argsort)

    def test_a_module_has_its_share_by_layer(self):
        self.assertRegex(str(self.check(wasteful.resnet(), (2, 3, 16, 16))), "if frozen.*ConvolutionBackward0")
        error = self.failure(wasteful.resnet().requires_grad_(False).eval(), (2, 3, 16, 16))
        self.assertEqual(
            {each["waste"]["node"] for each in error.findings}, {"ConvolutionBackward0", "NativeBatchNormBackward0"}
        )
        # Each block wastes its norms' inputs and its own. The other activations are saved by a relu too.
        wide, narrow = 4 * 2 * 8 * 14 * 14, 4 * 2 * 16 * 6 * 6
        step = error.findings[0]["waste"]["step"]
        self.assertEqual(
            [each["wasted_bytes"] for each in step["layers"]], [wide] * 3 + [4 * 2 * 3 * 16 * 16] + [narrow] * 3
        )
        self.assertEqual(step["measured_bytes"], step["wasted_bytes"])
        self.assertRegex(str(error), r"layer +13\.6% +12\.2 KiB +1\.conv1 \(Conv2d\)")

    @nightly
    def test_functions_in_cpp(self):
        from torch.utils import cpp_extension

        command = ["c++", "-std=c++20", "-shared", "-fPIC", ROOT / "tests/data/extension/wasteful.cpp"]
        command += [f"-I{each}" for each in cpp_extension.include_paths()] + [f"-L{cpp_extension.library_paths()[0]}"]
        subprocess.run([*command, "-lc10", "-ltorch_cpu", "-o", self.folder / "op.so"], check=True)
        torch.ops.load_library(self.folder / "op.so")
        self.assertEqual(self.wastes(torch.ops.wasteful.saves_in_vain), [("unused", "saved variable 0", 2048)])
        self.assertEqual(self.wastes(torch.ops.wasteful.keeps_in_data), [("outlives", "ctx->saved_data", 2048)])
        self.check(torch.ops.wasteful.clips)


if __name__ == "__main__":
    unittest.main()
