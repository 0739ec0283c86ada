"""What `watch` says beyond tensors that pile up for ever: released graphs, the peak, host memory and tried fixes."""

import importlib.util
import json
import os
import random
import runpy
import subprocess
import sys
import textwrap
import unittest
from collections import Counter

import torch
import watch_differential
from command import IS_FULL_SIZE, nightly, sample
from watch_test import DATA, Watching, rows

import leakloop  # isort: skip
from leakloop.watch.facts.loops import Loop, Sample  # isort: skip
from leakloop.watch.facts.series import judge_resident  # isort: skip

NEED_LIBRARIES = {"click_auroc.py", "click_auroc_fixed.py", "lightning_outputs.py", "reconstruction_plots.py"}
MIB = 2**20


class Reporting(Watching):
    def expect_rows(self, wanted):
        for row in sample(filter(wanted, rows("reports.tsv")), 5):
            with self.subTest(row["file"]):
                found = self.report(DATA / "reports" / row["file"], code=int(row["verdict"] == "grows"))
                self.assertEqual((found["verdict"], found["memory"] or ""), (row["verdict"], row["memory"]), found)
                self.assertIn(row["bytes_per_iteration"], ["", str(found["bytes_per_iteration"])], found)
                if row["line"]:
                    self.assertIn(str(found["line"]), row["line"].split(","), found)

    def script(self, text):
        return self.write("train.py", "import torch\nw = torch.rand(4, requires_grad=True)\n" + textwrap.dedent(text))


class Reports(Reporting):
    def test_each_report_gets_its_verdict_memory_and_line(self):
        self.expect_rows(lambda row: row["file"] not in NEED_LIBRARIES)

    def test_clean_training_is_steady_with_host_memory_measured(self):
        for file in sample(sorted((DATA / "clean").glob("*.py")), 1) * (10 if IS_FULL_SIZE else 1):
            with self.subTest(file.name):
                self.assertEqual(self.report(file, code=0)["measured"], ["tensors", "host", "children"])

    def test_generated_loops_get_the_verdict_of_the_model(self):
        tally = Counter(kind for kind, *_ in watch_differential.compare(0, 40 if IS_FULL_SIZE else 8))
        self.assertEqual(watch_differential.shares(tally)[0], 1, tally)
        self.assertGreaterEqual(tally["agree: grows, with holder and line"], 8 if IS_FULL_SIZE else 1, tally)

    def test_a_pile_is_released_only_if_no_backward_pass_uses_it(self):
        loops = """\
            for epoch in range(6):
                kept = []
                for i in range(20):
                    kept.append(w.exp().sum())
                {}.backward()
            """
        found = self.report(self.script(loops.format("w.sum()")), code=1)
        self.assertEqual((found["kind"], found["holder"], found["line"]), ("released", "kept", 6), found)
        self.assertEqual(found["released_bytes"], 20 * 20)
        self.report(self.script(loops.format("sum(kept)")), code=0)

    def test_every_growing_holder_is_reported_with_its_own_line(self):
        loop = "a1, a2 = [], []\nfor i in range(30):\n    a1.append(w.exp())\n    a2.append(torch.rand(9))\n"
        found = self.report(self.script(loop), code=1)
        self.assertEqual({(each["holder"], each["line"]) for each in found["holders"]}, {("a1", 5), ("a2", 6)})

    def test_every_growing_cycle_is_reported_with_the_line_that_closes_it(self):
        loop = """\
            for i in range(60):
                large, small = torch.rand(900, requires_grad=True), torch.rand(4, requires_grad=True)
                large.grad = large * 2
                small.register_hook(lambda g, seen=small.exp(): g)
            """
        found = self.report(self.script(loop), code=1)
        self.assertEqual([each["line"] for each in found["holders"]], [5, 6], found)

    def test_every_line_whose_hooks_pile_up_is_reported(self):
        loop = """\
            v = torch.rand(4, requires_grad=True)
            v.register_hook(lambda g: g + 1)
            for i in range(30):
                w.register_hook(lambda g: g)
                v.register_hook(lambda g: g * 1)
                (v * w).sum().backward()
            """
        found = self.report(self.script(loop), code=1)
        self.assertEqual({(each["holder"], each["line"]) for each in found["holders"]}, {("w", 6), ("v", 7)})

    def test_a_hook_that_is_removed_again_is_not_blamed(self):
        loop = """\
            for i in range(30):
                handle = w.register_hook(lambda g: g * 2)
                w.register_hook(lambda g: g)
                w.exp().sum().backward()
                handle.remove()
            """
        found = self.report(self.script(loop), code=1)
        self.assertEqual((found["holder"], found["line"]), ("w", 5))

    def test_an_output_on_ctx_is_a_cycle_although_backward_never_runs(self):
        loop = """\
            class Twice(torch.autograd.Function):
                @staticmethod
                def forward(ctx, x):
                    y = x * 2
                    ctx.y = y
                    return y
            for i in range(30):
                Twice.apply(w)
            """
        found = self.report(self.script(loop), code=1)
        self.assertEqual((found["message"], found["line"]), ("a cycle through a ctx", 7), found)

    def test_a_cycle_that_holds_no_bytes_is_not_steady_although_it_is_collected(self):
        loop = """\
            for i in range(300):
                t = torch.zeros(0, requires_grad=True)
                t.register_hook(lambda g, seen=t: g)
                w.sum().backward()
            """
        found = self.report(self.script(loop), code=1)
        self.assertEqual((found["kind"], found["line"]), ("collectable", 5))

    def test_a_chain_belongs_to_the_attribute_that_carries_it_and_to_each_variable(self):
        loop = """\
            import collections, types
            recent, state = collections.deque(maxlen=3), types.SimpleNamespace(mean=0)
            first, second = torch.zeros(4), torch.zeros(4)
            for i in range(40):
                state.mean = 0.9 * state.mean + w.exp()
                recent.append(state.mean * 2)
                first = (first + w).tanh()
                second = second + first
            """
        found = self.report(self.script(loop), code=1)["holders"]
        self.assertEqual(
            {(each["holder"], each["line"]) for each in found}, {("state", 7), ("first", 9), ("second", 10)}
        )

    def test_what_pip_has_installed_in_any_folder_is_a_library(self):
        (self.folder / "vendor/keep-1.dist-info").mkdir(parents=True)
        self.write("vendor/keep-1.dist-info/METADATA", "Name: keep\n")
        self.write("vendor/keep-1.dist-info/RECORD", "keep.py,,\n")
        self.write("vendor/keep.py", "kept = []\ndef log(x):\n    kept.append(x)\n")
        loop = "import sys; sys.path.append('vendor')\nimport keep\nfor i in range(30):\n    keep.log(w.exp())\n"
        found = self.report(self.script(loop), code=1)
        self.assertEqual((os.path.basename(found["line_file"]), found["line"]), ("train.py", 6), found)


class Peak(Reporting):
    def test_it_is_split_by_role(self):
        loop = """\
            layer = torch.nn.Linear(100, 100, bias=False)
            optimizer = torch.optim.SGD(layer.parameters(), 0.1, momentum=0.9)
            for i in range(8):
                hidden = layer(torch.ones(4, 1000, 100).sum(0))
                hidden.sum().backward()
                optimizer.step()
            """
        found = self.report(self.script(loop), code=0)
        parts = found["peak_parts"]
        self.assertEqual(sum(parts.values()), found["peak_bytes"])
        self.assertEqual([parts[role] for role in ("parameter", "gradient", "optimizer state")], [40016, 40000, 40000])
        stale = next(each for each in found["peak_tensors"] if each["holder"] == "hidden")
        self.assertEqual((found["peak_line"], stale["made_line"], stale["role"]), (6, 6, "activation"))

    def test_running_out_of_memory_names_the_variable_that_is_never_read_again(self):
        environment = {"LEAKLOOP_PYTHON": sys.executable}
        result = self.leakloop("watch", "--json", DATA / "jobs/second_step_oom.py", code=1, environment=environment)
        found = json.loads(result.stdout)
        self.assertEqual((found["out_of_memory"], found["error"]["iteration"], found["peak_line"]), (True, 1, 11))
        largest = found["peak_tensors"][0]
        self.assertEqual(
            [largest[key] for key in ("holder", "bytes", "made_line", "never_read_again")], ["logits", 4e8, 11, True]
        )


class Host(Reporting):
    def test_warm_up_and_a_list_of_numbers_are_no_growth(self):
        for values, rate in [
            ([MIB * i for i in range(40)], MIB),
            ([MIB * i + 90 * MIB * (i > 15) for i in range(40)], MIB),
            ([MIB * min(i, 18) for i in range(40)], 0),
            ([10 * MIB * min(i, 22) for i in range(40)], 0),
            ([10 * MIB * min(i, 20) + MIB * i for i in range(40)], MIB),
            ([400 * MIB - 400 * MIB // (i + 1) ** 2 for i in range(40)], 0),
            ([32 * i for i in range(40)], 0),
            ([8 * MIB * (i % 7) for i in range(40)], 0),
        ]:
            self.assertEqual(judge_resident(range(40), values), rate)

    def test_what_malloc_keeps_for_reuse_is_no_growth(self):
        def rate(spare):
            samples = [Sample(i, 1, i, 0, 0, 0, 0, 0, 0, host=i * MIB, heap=MIB, spare=spare(i)) for i in range(40)]
            return Loop(None, samples=samples).host_rate("host")

        self.assertEqual([rate(lambda i: i * MIB), rate(lambda i: min(i, 9) * MIB)], [0, MIB])

    def test_a_floor_that_rises_because_malloc_stops_giving_memory_back_is_no_growth(self):
        # A block of 10 MiB is freed in each iteration. Something else takes 5 MiB once, in the third quarter.
        spare = [10 * MIB * blocks for blocks in [0, 1, 2, 2, 2] * 4 + [1, 2] * 5 + [1] * 10]
        samples = [
            Sample(i, 1, i, 0, 0, 0, 0, 0, 0, host=kept + 5 * MIB * (i > 25), heap=MIB, spare=kept)
            for i, kept in enumerate(spare)
        ]
        self.assertEqual(Loop(None, samples=samples).host_rate("host"), 0)

    def test_assert_steady_judges_it_only_when_asked(self):
        def exercise():
            kept = []

            def step():
                kept.append(torch.rand(2**16).tolist())

            leakloop.assert_steady(step)
            with self.assertRaisesRegex(AssertionError, "of host memory"):
                leakloop.assert_steady(step, host=True)

        code, _, errors = self.in_fork(exercise)
        self.assertEqual(code, 0, errors)


class Fixes(Reporting):
    def fix(self, source):
        """Gives the script's text with the patch applied, if there is one."""
        self.write("train.py", source)
        self.found = found = self.report("--try-fix", "--patch", "fix.patch", "train.py", code=1)
        self.assertEqual((self.folder / "train.py").read_text(), source)
        if "patch" not in (found["fix"] or {}):
            return None
        self.assertEqual((self.folder / "fix.patch").read_text(), found["fix"]["patch"])
        subprocess.run(["patch", "--silent", "-p1", "-i", "fix.patch"], cwd=self.folder, check=True)
        self.report("train.py", code=0)
        self.assertEqual(self.printed("train.py"), self.printed(self.write("before.py", source)))
        return (self.folder / "train.py").read_text()

    def printed(self, file):
        def run():
            torch.manual_seed(0)
            random.seed(0)
            if importlib.util.find_spec("numpy"):
                importlib.import_module("numpy").random.seed(0)
            sys.argv = ["train.py"]
            runpy.run_path(str(file), run_name="__main__")

        return self.in_fork(run)[:2]

    @nightly
    def test_a_patch_applies_and_makes_the_script_steady(self):
        self.assertIn('"loss": loss.item()', self.fix((DATA / "scripts/loss_history.py").read_text()))

    def test_no_grad_is_advised_only_for_graphs_that_no_backward_pass_has_used(self):
        loop = """\
            kept = []
            for i in range(20):
                loss = w.exp().sum()
                loss.backward({})
                kept.append({})
            """
        for arguments, value, advice in [
            ("retain_graph=True", "loss", "`.detach()`"),
            ("", "loss", "`.detach()`"),
            ("", "loss * w.sin().sum()", "`.detach()`"),
            ("", "w.sin().exp()", "`torch.no_grad()`"),
        ]:
            with self.subTest(value=value, arguments=arguments):
                found = self.report(self.script(loop.format(arguments, value)), code=1)
                self.assertIn(advice, found["fix"]["change"])

    def test_a_change_that_alters_the_gradients_is_not_offered(self):
        self.script("""\
            kept = []
            for i in range(12):
                kept.append(w.exp().sum())
                (kept[len(kept) - 1] + w.sum()).backward(retain_graph=True)
            """)
        found = self.report("--try-fix", "train.py", code=1)
        self.assertNotIn("patch", found["fix"])
        self.assertEqual([each["change"] for each in found["choices"]], ["kept.clear() at the end of each iteration"])
        self.assertIn("discards", found["choices"][0]["cost"])

    @nightly
    def test_most_scripts_whose_tensors_grow_get_a_patch_or_a_choice(self):
        files = [DATA / "scripts" / row["file"] for row in rows("scripts.tsv") if row["verdict"] == "grows"]
        growing = (row["file"] for row in rows("reports.tsv") if row["memory"] == "tensors")
        files += [DATA / "reports" / name for name in growing if name not in NEED_LIBRARIES]
        with_choices, unfixed = [], []
        for file in files:
            with self.subTest(file.name):
                if self.fix(file.read_text()) is None:
                    (with_choices if self.found["choices"] else unfixed).append(file.name)
        print(f"of {len(files)} scripts, {len(with_choices)} get only choices, and these nothing: {', '.join(unfixed)}")
        self.assertLessEqual(len(unfixed), 0.3 * len(files))


if __name__ == "__main__":
    unittest.main()
