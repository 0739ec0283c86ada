"""`--target torch`, and the engine against a real PyTorch. $LEAKLOOP_PYTHON is the Python that runs this."""

import json
import os
import re
import signal
import subprocess
import sys
import unittest
import venv
from pathlib import Path

import differential
import torch
from command import CORPUS, IS_FULL_SIZE, ROOT, Command, nightly, pattern, sample

LEAKS = CORPUS / "pytorch"
TORCH = ["--target", "torch"]


def loop(set_up, body):
    lines = "".join(f"    {line}\n" for line in body.splitlines())
    return f"import torch\nw = torch.rand(4, requires_grad=True)\n{set_up}\nfor i in range(9):\n{lines}"


class Differential(Command):
    def test_generated_loops_agree_or_a_rule_says_why(self):
        count = 2500 if IS_FULL_SIZE else 800
        tally, unexplained = differential.compare(0, count)
        self.assertEqual(unexplained, [])
        self.assertGreater(tally["agree to the byte"], 0.56 * count)

    def test_each_rule_is_a_difference_and_accounts_for_it(self):
        worker = differential.Worker()
        self.addCleanup(worker.close)
        failing = "def refuse(g): raise RuntimeError"
        for rule, text in {
            "fresh_gradients": loop("", "(g,) = torch.autograd.grad(w.sum(), w)"),
            "clean_failures": loop(
                failing,
                "a = w.exp()\nb = w * w\nb.register_hook(refuse)\n"
                "try: (a * b).sum().backward()\nexcept RuntimeError: pass",
            ),
            "newer_leaves_first": loop(
                f"{failing}\nv = torch.rand(4, requires_grad=True)\nw.register_hook(refuse)",
                "try: (w + v).sum().backward()\nexcept RuntimeError: pass\n"
                "torch.rand((), requires_grad=True).backward()",
            ),
            "composite_products": loop("m = torch.nn.Linear(4, 2)", "y = m(torch.rand(4))\ny.data = torch.rand(2)"),
        }.items():
            with self.subTest(rule):
                report = self.json_of("check", self.write("loop.py", text), code=0)
                plain, following = (
                    worker.run(text, report["iterations"], rules)["figures"][-1][0] for rules in ([], [rule])
                )
                self.assertNotEqual(plain, report["live_bytes"])
                self.assertEqual(following, report["live_bytes"])

    def test_the_rules_about_errors_account_for_them(self):
        worker = differential.Worker()
        self.addCleanup(worker.close)
        reshaping = "def f(x):\n    y = x.transpose(0, 1).exp()\n    x.data = torch.rand(2)\n    return y"
        for rule, text, plain, ours in [
            (
                "separate_pieces",
                loop("", "a, b = w.chunk(2)\na.register_hook(lambda g: g.t())\nb.sum().backward()"),
                "AttributeError",
                None,
            ),
            (
                "copied_seeds",
                loop("v = torch.rand(2, 2, requires_grad=True)", "v.sum().backward()\n(v + 1).backward(v.grad.t())"),
                "RuntimeError",
                None,
            ),
            ("fresh_gradients", (CORPUS / "regressions/inference_gradient.py").read_text(), "RuntimeError", None),
            (
                "checked_shapes",
                loop(
                    f"from torch.utils.checkpoint import checkpoint\n{reshaping}",
                    "checkpoint(f, w.exp().view(2, 2), use_reentrant=False).sum().backward()",
                ),
                "IndexError",
                "RuntimeError",
            ),
        ]:
            with self.subTest(rule):
                errors = [worker.run(text, 1, rules).get("error", [None] * 3)[2] for rules in ([], [rule])]
                self.assertEqual(errors, [plain, ours])
                report = self.leakloop("check", self.write("loop.py", text), code=3 if ours else 0).stdout
                self.assertIn(ours or "steady", report)

    def test_check_raises_exactly_where_pytorch_does(self):
        worker = differential.Worker()
        self.addCleanup(worker.close)
        branching = (
            "from torch.utils.checkpoint import checkpoint\ndef f(x): return (x.exp() if x.is_leaf else x).exp()"
        )
        saving = (
            "class F(torch.autograd.Function):\n"
            "    @staticmethod\n    def forward(ctx, x):\n        ctx.save_for_backward(x)\n        return x * 2\n"
            "    @staticmethod\n    def backward(ctx, g): return g * ctx.saved_tensors[0]"
        )
        hooks = "with torch.autograd.graph.saved_tensors_hooks(lambda t: t.detach(), lambda t: t):"
        for set_up, body, raises in [
            ("", "x = w + 1\ny = x.sin()\nx.detach_()\ny.sum().backward()", True),
            ("", "x = w.exp()\ny = x + 1\nx.detach_()\ny.sum().backward()", False),
            (saving, "x = w + 1\ny = F.apply(x)\nx.detach_()\ny.sum().backward()", False),
            (branching, f"{hooks} y = checkpoint(f, w, use_reentrant=False)\ny.sum().backward()", False),
            ("", "torch.rand(1).expand(3)[::2] = 0.5", True),
            ("", "torch.rand(1).expand(3).zero_()", False),
            ("", "x = torch.rand(2, 3)\nx[None] = x.expand(1, 2, 3)", False),
        ]:
            with self.subTest(body):
                text = loop(set_up, body)
                self.assertEqual("error" in worker.run(text, 2), raises)
                self.leakloop("check", self.write("loop.py", text), code=3 if raises else 0)

    def test_only_the_engine_refuses_an_unpack_hook_that_changes_the_type(self):
        hooks = "with torch.autograd.graph.saved_tensors_hooks(lambda t: t, lambda t: t + 0): y = w * (w > 0)"
        file = self.write("loop.py", loop("", f"{hooks}\ny.sum().backward()"))
        self.leakloop("check", file, code=3)
        self.assertIn("on leakloop's engine, the verdict is error", self.leakloop("check", *TORCH, file, code=0).stdout)

    def test_pytorch_reads_the_snapshot(self):
        self.leakloop("check", pattern("basic_sum_losses"), "--snapshot", "memory.pickle", code=1)
        for view, expected in [("stats", "total_allocated: 9.5KiB"), ("trace", "cudaMalloc(")]:
            command = [sys.executable, "-m", "torch.cuda._memory_viz", view, self.folder / "memory.pickle"]
            self.assertIn(expected, subprocess.run(command, capture_output=True, text=True, check=True).stdout)


class Patches(Command):
    def test_a_patched_loop_is_steady_and_its_first_step_gets_the_same_gradients(self):
        def first_gradients(text):
            torch.manual_seed(0)
            names = {}
            exec(text.replace("range(100)", "range(1)"), names)
            found = [each.grad for each in names["opt"].param_groups[0]["params"]] if "opt" in names else [names["g"]]
            return [each.tolist() for each in found]

        names = ["kept_features.py", "manual_sgd.py", "recording_hook.py", "average_in_a_deque.py"]
        untrained = ["residual_in_place.py", "states_in_a_slice.py", "module_state.py"]
        for name in names + untrained:
            before = (ROOT / "tests/data/loops" / name).read_text()
            patch = self.json_of("check", self.write(name, before), code=1)["fix"]["patch"]
            subprocess.run(["git", "apply"], input=patch, text=True, cwd=self.folder, check=True)
            if name in names:
                self.assertEqual(first_gradients((self.folder / name).read_text()), first_gradients(before), name)
        self.leakloop("check", *TORCH, *names, *untrained, code=0)

    def test_pytorch_has_the_predicted_bytes_of_each_everyday_loop(self):
        texts = [file.read_text() for file in sorted((ROOT / "tests/data/everyday").glob("*.py"))]
        texts.append("import torch\nxs = []\nwhile True:\n    if len(xs) > 1: break\n    xs.append(torch.rand(2))\n")
        files = [self.write(f"loop{number}.py", text) for number, text in enumerate(texts)]
        ours, theirs = (
            [
                (each["verdict"], each["bytes_per_iteration"] or each["live_bytes"])
                for each in map(json.loads, done.stdout.splitlines())
            ]
            for done in (
                self.leakloop("check", "--json", *target, *files, code=1) for target in ([], ["--target", "torch"])
            )
        )
        self.assertEqual((len(ours), ours), (len(files), theirs))

    def test_a_loop_in_a_function_is_measured_where_it_stands(self):
        body = "def main():\n    xs = []\n    while True:\n        xs.append(torch.rand(4))\nmain()\n"
        report = self.json_of("check", *TORCH, self.write("main.py", f"import torch\n{body}"), code=1)
        self.assertEqual((report["verdict"], report["bytes_per_iteration"]), ("grows", 16))


class Benchmark(unittest.TestCase):
    def test_throughput_times_the_loops_that_name_cuda_too(self):
        script = """
from bench import against_pytorch as bench
bench.prepare_pytorch()
naming_cuda = "import torch\\nfor i in range(9): torch.rand(1, device='cuda').cuda().to('cuda:0')"
assert bench.time_on_pytorch(naming_cuda, 2) > 0
times, left_out = bench.time_side_by_side(300)
assert len(times) + left_out.total() == 300 and len(times) > 270, left_out
assert "cuda" not in str(left_out).lower() and "NVIDIA" not in str(left_out), left_out
"""
        environment = {**os.environ, "PYTHONPATH": str(ROOT / "python")}
        subprocess.run([sys.executable, "-c", script], cwd=ROOT, env=environment, check=True)


class Target(Command):
    def check(self, *files, code, **options):
        return list(
            map(
                json.loads,
                self.leakloop("check", "--json", *TORCH, *files, code=code, **options).stdout.splitlines(),
            )
        )

    def test_check_measures_and_goes_on_after_a_crash(self):
        names = [
            "basic_sum_losses",
            "basic_sum_after_backward",
            "function_output_on_ctx",
            "basic_state_twice",
            "basic_train",
        ]
        leak = self.write("leak.py", "\ufeff" + loop("", "b = w.cuda() + 1\nb += b.sin()").replace("\n", "\r\n"))
        reports = self.check(leak, LEAKS / "crash_hook_on_stale_view.py", *map(pattern, names), code=1)
        self.assertEqual(
            [
                (each["verdict"], each["kind"], each["bytes_per_iteration"], each["nodes_per_iteration"])
                for each in reports
            ],
            [
                ("leak", "unbounded", 16, 3),
                ("fault", None, 0, 0),
                ("grows", "unbounded", 1536, 4),
                ("grows", "unbounded", 0, 4),
                ("grows", "collectable", 1024, 1),
                ("error", None, 0, 0),
                ("steady", None, 0, 0),
            ],
        )
        self.assertEqual((reports[-2]["error"]["line"], reports[-1]["live_bytes"]), (11, 3076))

    def test_a_cycle_through_the_gradient_of_a_view_is_named(self):
        leak = self.write("leak.py", loop("", "a = w.exp().view(2, 2)\na.grad = a.sin()"))
        (report,) = self.check(leak, code=1)
        self.assertEqual(report["signature"], "steady-state: unbounded leak through .grad")

    def test_the_profiler_counts_the_same(self):
        environment = {"CXX": "no-such-compiler", "XDG_CACHE_HOME": str(self.folder)}
        reports = self.check(pattern("basic_sum_losses"), pattern("basic_train"), code=1, environment=environment)
        self.assertEqual((reports[0]["bytes_per_iteration"], reports[1]["live_bytes"]), (1536, 3076))

    def test_a_hang_is_reported_and_the_worker_goes_on(self):
        worker = differential.Worker()
        self.addCleanup(worker.close)
        reply = worker.ask(text="while True: pass", line=1, iterations=1, measured_from=0, explain=False, seconds=1)
        self.assertRegex(reply["crash"], "^a hang")
        self.assertEqual(worker.run(loop("", "pass"), 2)["figures"][-1][0], 16)

    def test_a_killed_worker_is_started_again(self):
        os.mkfifo(self.folder / "later.py")
        checking = self.start("check", "--json", *TORCH, pattern("basic_train"), "later.py")
        first = json.loads(checking.stdout.readline())
        (worker,) = Path(f"/proc/{checking.pid}/task/{checking.pid}/children").read_text().split()
        os.killpg(int(worker), signal.SIGKILL)
        self.write("later.py", pattern("basic_sum_losses").read_text())
        self.assertEqual((first["verdict"], json.loads(checking.communicate()[0])["verdict"]), ("steady", "grows"))

    def test_the_fuzzer_is_guided_by_the_engine_as_a_stand_in(self):
        known = ["--mute", LEAKS / "known.txt"]
        result = self.json_of("fuzz", *TORCH, "--only", "loops", *known, "--runs", 100, "--seed", 1, code=0)
        self.assertEqual((result["loops"], result["sanitized"]), (100, 0))
        self.assertGreater(result["kept"], 20)

    def test_without_pytorch_it_says_so(self):
        venv.create(self.folder / "bare")
        for python, cause in [
            ("bare/bin/python", "cannot import PyTorch"),
            ("nowhere", "there is no program"),
        ]:
            self.assertIn(cause, self.leakloop("prop", *TORCH, "--python", python, code=2).stderr)

    def test_the_corpus_fails_on_exactly_the_versions_that_it_names(self):
        files = sample(sorted(LEAKS.glob("*.py")), 8)
        replayed = self.leakloop("replay", *TORCH, *files, "--mute", LEAKS / "known.txt", "--json", code=0)
        self.assertNotIn("warning", replayed.stderr)
        result = json.loads(replayed.stdout)
        version = re.search(r"[\d.]+", result["device"])[0]
        named = [
            file for file in files if version in re.search("# (?:torch|seen in): (.*)", file.read_text())[1].split()
        ]
        self.assertGreaterEqual(len(named), 4)
        self.assertEqual([each["file"] for each in result["muted"]], list(map(str, named)))
        for each in result["muted"]:
            self.assertIn(f"# signature: {each['signature']}\n", Path(each["file"]).read_text())

    @nightly
    def test_a_campaign_finds_a_leak_whose_issue_shows_it_without_leakloop(self):
        options = ["--only", "loops", "--seed", 1, "--runs", 3000, "--max-findings", 1]
        (finding,) = self.json_of("prop", *TORCH, *options, code=1)["findings"]
        self.assertEqual(finding["verdict"], "leak")
        self.leakloop("check", "--rules", "engine", finding["file"], code=0)
        self.assertEqual(self.json_of("check", finding["file"], code=1)["upstream"], "pytorch#105147")
        issue = self.leakloop("shrink", *TORCH, "--issue", finding["file"], code=0).stdout
        self.assertNotIn("leakloop", issue)
        self.assertEqual(len(re.findall(r"^[1-9]\d* more bytes", issue, re.MULTILINE)), 3, issue)


if __name__ == "__main__":
    unittest.main()
