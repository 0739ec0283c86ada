"""`check_op` and `pytest --leakloop-ops`, on a real PyTorch."""

import collections
import dataclasses
import functools
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import unittest
from pathlib import Path

import torch
from command import ROOT, Command, nightly, sample
from inside_test import ENVIRONMENT

sys.path[:0] = [str(ROOT / "python"), str(ROOT / "tests/data/ops")]
import leakloop  # noqa: E402
import samples  # noqa: E402

Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass
class Batch:
    values: torch.Tensor
    scale: float


def leaf(*shape):
    return torch.rand(*shape, requires_grad=True)


class CheckOp(Command):
    def failure(self, *example, **options):
        with self.assertRaises(AssertionError) as caught:
            leakloop.check_op(*example, out=self.folder, **{"runs": 300, **options})
        return str(caught.exception)

    def test_a_leak_has_its_trigger_its_line_and_a_repro_for_plain_python(self):
        text = self.failure(samples.KeepsWideOutput, (leaf(2, 4), leaf(4)))
        self.assertIn("x has shape (2, 17) instead of (2, 4) and weight has shape (17,) instead of (4,)\n", text)
        self.assertRegex(
            text, r"cycle .*ctx\.y of KeepsWideOutputBackward.*\n  at .*samples\.py:\d+.*\n  fix .*save_for"
        )
        self.assertIn("samples.KeepsWideOutput.apply(varied(example_x, shape=(2, 17))", text)
        counting = "import gc; gc.disable(); exec(open(%r).read()); print(sum(map(torch.is_tensor, gc.get_objects())))"
        repro = re.search(r"repro +(.*)", text)[1]
        plain = subprocess.run([sys.executable, "-c", counting % repro], capture_output=True, text=True, check=True)
        self.assertGreaterEqual(int(plain.stdout), 100)

    def test_each_trait_of_an_operand_is_searched(self):
        for condition, trigger in sample(
            [
                (lambda x: x.dim() == 3, r"x has shape \(1, 2, 4\)"),
                (lambda x: x.storage_offset() > 0, "x has layout='offset'"),
                (lambda x: 0 in x.stride(), "x has layout='expanded'"),
                (lambda x: x.isinf().any(), "x has holding=torch.inf"),
                (lambda x: x.dtype == torch.bfloat16, "x has dtype=torch.bfloat16"),
                (lambda x: not x.requires_grad and x.is_floating_point(), "x has requires_grad=False"),
            ],
            2,
        ):
            op = functools.partial(samples.keeps_if, condition)
            self.assertRegex(self.failure(op, leaf(2, 4)), "^keeps_if leaks when " + trigger)

    @nightly
    def test_the_traits_of_a_gradient_are_searched(self):
        self.assertRegex(self.failure(samples.KeepsNanGradient, leaf(3), runs=2000), "gradient has holding=torch.nan")

    @nightly
    def test_a_cache_by_size_fails_only_without_a_bound(self):
        text = self.failure(samples.planned, leaf(4))
        self.assertRegex(text, r"\(4 \+ i,\).*new on each call\n(.*\n)*  held by +samples\.PLANS")
        for op in [samples.planned_with_bound, samples.RemembersLastInput(), samples.convolved]:
            covered = leakloop.check_op(op, leaf(4), runs=15, vary="shape")
            self.assertGreater(covered.variations["size=new on each call"]["returned"], 0)

    @nightly
    def test_it_learns_which_sizes_agree_though_all_are_equal_in_the_example(self):
        covered = leakloop.check_op(torch.addmm, (leaf(4, 4), leaf(4, 4), leaf(4, 4)), runs=500, vary="shape")
        self.assertTrue(0.03 < covered.raised / covered.calls < 0.5, covered)
        self.assertRegex(str(covered), r"size +\d+ from 0 to \d+(.*\n)+  life cycles .*backward.*checkpoint")
        op = lambda a, b: samples.keeps_if(lambda y: len(a[0]) > 4 and y.shape == (4, 4), a @ b)  # noqa: E731
        self.assertIn("has shape (4, 5) instead of (4, 4) and", self.failure(op, (leaf(4, 4), leaf(4, 4)), runs=2000))

    @nightly
    def test_closures_modules_and_registered_ops_with_nested_arguments_and_results(self):
        @torch.library.custom_op("ops_test::local", mutates_args=())
        def local(x: torch.Tensor, count: int) -> torch.Tensor:
            return samples.keeps_if(lambda _: count == 0, x)

        local.register_autograd(lambda ctx, gradient: (gradient, None))
        scale = torch.rand(100)

        def nested(pair, *, extra):
            kept = samples.keeps_if(lambda x: x.numel() == 0, extra["batch"].values)
            return {"both": [pair.first * scale[0], (pair.second[0], kept * extra["batch"].scale)], "text": "$a|)"}

        arguments = (Pair(leaf(2), [leaf(50, 3), "it's $5"]),), {"extra": {"batch": Batch(leaf(5), float("inf"))}}
        self.assertIn("extra_batch_values has shape (0,)", self.failure(nested, *arguments))
        self.assertIn("held by KeepsHalf.kept", self.failure(samples.KeepsHalf(), leaf(2, 4)))
        for op in [local, torch.ops.ops_test.local, "ops_test::local", lambda *each: torch.ops.ops_test.local(*each)]:
            self.assertRegex(self.failure(op, (leaf(2), 3)), r"(count|arg1) is 0 instead of 3")

    def test_a_leak_on_one_call_in_many_is_found(self):
        self.assertIn("held by", self.failure(samples.keeps_seldom, leaf(2)))

    def test_an_op_that_never_runs_is_another_error(self):
        for example, cause in [
            ((torch.mm, (leaf(2, 3), leaf(2, 3))), "has never run on its example: RuntimeError: mat1 and mat2"),
            ((lambda x, file: x, (leaf(2), (each for each in ()))), "cannot be carried into another process"),
        ]:
            with self.assertRaisesRegex(leakloop.OpNotChecked, cause):
                leakloop.check_op(*example, runs=20)
        for options, cause in [
            ({"vary": "size"}, "cannot vary 'size'"),
            ({"fail_on": "leaks"}, "fail-on takes one or more of"),
            ({"seconds": 0}, "seconds must be a positive number"),
            ({"mute": "nowhere.txt"}, "there is no mute list"),
        ]:
            with self.assertRaisesRegex(ValueError, cause):
                leakloop.check_op(torch.exp, leaf(2), **options)

    def test_a_seed_decides_the_campaign(self):
        one, same, other = (leakloop.check_op(torch.sin, leaf(3), runs=80, seed=seed) for seed in (5, 5, 6))
        self.assertEqual((one.variations, one.calls), (same.variations, same.calls))
        self.assertNotEqual(one.variations, other.variations)


class Plugin(Command):
    def pytest(self, *arguments, code, **environment):
        command = [sys.executable, "-m", "pytest", "--leakloop-ops", "-rf", *arguments]
        environment = {**os.environ, **ENVIRONMENT, "TMPDIR": str(self.folder), **environment}
        done = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True)
        self.assertEqual(done.returncode, code, done.stdout + done.stderr)
        return done.stdout

    def failed(self, output):
        return sorted(re.findall(r"(?m)^FAILED \S*::(\S+)", output))

    def test_an_unedited_suite_with_settings_and_its_examples_as_target_files(self):
        shutil.copytree(ROOT / "tests/data/ops", self.folder, dirs_exist_ok=True)
        plugins = ["-p", "xdist"] if ENVIRONMENT else []
        output = self.pytest("suite.py", "-v", *plugins, "-n", "1", "--leakloop-export", "leak tests", code=1)
        self.assertEqual(self.failed(output), ["test_in_unittest", "test_lambda", "test_opcheck"], output)
        self.assertIn("examples of ops: 3 passed, 3 failed, 1 not checked", output)
        self.assertRegex(output, r"test_unpicklable: not checked: .*cannot be carried")
        self.assertRegex(output, r"ignored +muted: .*held by KeepsHalf.kept \(it is meant to\)")
        self.assertRegex(output, r"ignored +collectable, which is no failure: .*ctx.y")

        # The files name nothing by its absolute path, so they still work once the project has moved.
        moved = self.folder / "moved"
        shutil.copytree(self.folder / "leak tests", moved / "leak tests")
        shutil.move(self.folder / "samples.py", moved)
        shutil.move(self.folder / "suite.py", moved)
        target = ["--target", moved / "leak tests/suite_test_lambda.toml", "--python", sys.executable]
        result = self.json_of("fuzz", *target, "--runs", 100, "--max-findings", 1, code=1)
        self.assertEqual(result["findings"][0]["trigger"], ["x has shape (1,) instead of (3,)"])

    def test_a_mistake_in_the_settings_is_named(self):
        self.write("pyproject.toml", "\ufeff[tool.leakloop]\r\nmuted = []\r\n")
        command = [sys.executable, "-m", "pytest", "--leakloop-ops", "-c", os.devnull, "--rootdir", "."]
        done = subprocess.run(
            command, cwd=self.folder, env={**os.environ, **ENVIRONMENT}, capture_output=True, text=True
        )
        self.assertRegex(done.stderr, r"pyproject.toml: `muted` is no key of \[tool.leakloop\]")

    @nightly
    def test_thirteen_bugs_of_a_cpp_extension_and_none_of_their_twins(self):
        shutil.copytree(ROOT / "tests/data/extension", self.folder, dirs_exist_ok=True)
        home = Path(torch.__file__).parent
        includes = [home / "include", home / "include/torch/csrc/api/include", sysconfig.get_path("include")]
        flags = ["-std=c++20", "-g1", "-shared", "-fPIC", *(f"-isystem{each}" for each in includes), f"-L{home}/lib"]
        libraries = ["-lc10", "-ltorch", "-ltorch_cpu", "-ltorch_python"]
        subprocess.run(["g++", *flags, "bugops.cpp", "-o", "bugops.so", *libraries], cwd=self.folder, check=True)
        output = self.pytest("bugops_suite.py", code=1)
        self.assertEqual(len(self.failed(output)), 13)
        source = (self.folder / "bugops.cpp").read_text().splitlines()
        lines = [source[int(each) - 1] for each in re.findall(r"(?m)^  at .*?\(bugops.cpp:(\d+)\)", output)]
        self.assertEqual(len(lines), 11)
        for line in lines:
            self.assertRegex(line, r"malloc|new |\.exp\(\)|plans\[|scratch\(")
        self.assertIn("13 passed, 0 failed", self.pytest("bugops_suite.py", code=0, SUFFIX="_ok"))


if __name__ == "__main__":
    unittest.main()
