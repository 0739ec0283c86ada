"""`leakloop watch` and `assert_steady`. These need PyTorch."""

import contextlib
import csv
import gc
import json
import os
import re
import signal
import subprocess
import sys
import textwrap
import traceback
import unittest
import weakref

import torch
from command import CORPUS, IS_FULL_SIZE, ROOT, Command, nightly, sample

# ci/packaging.sh runs these tests on an installed package.
IS_INSTALLED = bool(os.environ.get("LEAKLOOP_INSTALLED"))
sys.path[:0] = [] if IS_INSTALLED else [str(ROOT / "python")]

import leakloop.cli  # noqa: E402
from leakloop.watch.facts.series import judge  # noqa: E402

with contextlib.suppress(ImportError):
    import torch._dynamo  # once here, rather than by the optimizer in each fork

DATA = ROOT / "tests/data"
FULL_SIZE = {"function_applied_twice.py", "inference_peak.py", "inference_peak_inplace.py"}
LEAKY = """\
import torch
w = torch.rand(4, requires_grad=True)
kept = []
for i in range(12):
    kept.append(w.exp())
"""


def rows(name):
    with open(DATA / name) as table:
        return list(csv.DictReader(table, delimiter="\t"))


class Watching(Command):
    def in_fork(self, action):
        """Gives its exit code, output and errors. A fork spares each test the seconds of importing PyTorch."""
        streams = [self.folder / name for name in ("stdout", "stderr")]
        if (child := os.fork()) == 0:
            code = 99
            try:
                os.chdir(self.folder)
                signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
                for descriptor, path in enumerate(streams, 1):
                    os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), descriptor)
                code = action() or 0
            except SystemExit as exit:
                code = exit.code
            except BaseException:
                traceback.print_exc()
            finally:
                sys.stdout.flush()
                os._exit(code)
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), *(path.read_text() for path in streams)

    def watch(self, *arguments):
        def main():
            sys.argv = ["leakloop", *map(str, arguments)]
            return leakloop.cli.main()

        return self.in_fork(main)

    def report(self, *arguments, code=None):
        actual, output, errors = self.watch("--json", *arguments)
        self.assertTrue(output and code in (None, actual), f"exit code {actual}\n{output}{errors}")
        return json.loads(output)


class Scripts(Watching):
    def test_each_script_gets_its_verdict_bytes_and_line(self):
        for row in sample(rows("scripts.tsv"), 6):
            with self.subTest(row["file"]):
                found = self.report(DATA / "scripts" / row["file"], code=int(row["verdict"] == "grows"))
                self.assertEqual(
                    (found["verdict"], found["kind"] or found["pattern"] or ""),
                    (row["verdict"], row["kind"]),
                    found,
                )
                self.assertEqual(found["bytes_per_iteration"], int(row["bytes_per_iteration"]), found)
                self.assertIn(row["nodes_per_iteration"], ["", str(found["nodes_per_iteration"])], found)
                self.assertIn(str(found["line"] or ""), row["line"].split(","), found)
                self.assertTrue("".join(found["chain"]).startswith(row["chain_start"]), found)

    def test_each_pattern_gets_the_verdict_of_check(self):
        for row in sample(rows("patterns.tsv"), 6):
            if row["file"] in FULL_SIZE and not IS_FULL_SIZE:
                continue
            with self.subTest(row["file"]):
                found = self.report(
                    "--iterations", 6 if row["file"] in FULL_SIZE else 24, CORPUS / "patterns" / row["file"]
                )
                self.assertEqual(found["verdict"], row["verdict"], found)
                self.assertEqual(found["bytes_per_iteration"], int(row["bytes_per_iteration"] or 0), found)
                self.assertIn(row["holder"], ["", found["holder"] or "-"], found)
                self.assertIn(str(found["line"] or ""), row["line"].split(","), found)
                self.assertEqual(str((found["error"] or {}).get("iteration", "")), row["error_iteration"])


class Behaviour(Watching):
    def test_the_script_sees_what_it_would_under_python(self):
        (self.folder / "app").mkdir()
        self.write(
            "app/helper.py",
            "def train(step):\n    for i in range(12):\n        step()\n    else:\n        print('done')\n",
        )
        self.write(
            "app/main.py",
            textwrap.dedent("""\
            import os, sys
            os.environ["SEEN_BY_TORCH"] = str("torch" in sys.modules)
            import torch, helper
            kept = []
            helper.train(lambda: kept.append(torch.rand(4)))
            print(__name__, sys.argv, os.environ["SEEN_BY_TORCH"], sys.path[0], __file__)
            os.system("echo from a child")
            """),
        )
        arguments = ["app/main.py", "--", "--json", "--iterations", "1"]
        plain = subprocess.run([sys.executable, *arguments], cwd=self.folder, capture_output=True, text=True).stdout
        result = self.leakloop("watch", "--json", "--python", sys.executable, *arguments, code=1)
        self.assertEqual(sorted(result.stderr.splitlines()), sorted(plain.splitlines()))
        found = json.loads(result.stdout)
        self.assertEqual((found["holder"], found["line"], found["loop_line"], found["iterations"]), ("kept", 5, 2, 12))

    def test_a_script_that_ends_badly_still_gets_its_report(self):
        for ending, code, verdict, told in [
            ("1 / 0", 1, "error", 'train.py", line 7, in <module>\n    1 / 0'),
            ("sys.exit(7)", 7, "grows", ""),
            ("sys.exit(0)", 1, "grows", ""),
            ("sys.exit('no data')", 1, "grows", "no data"),
            ("signal.raise_signal(signal.SIGINT)", 128 + signal.SIGINT, "grows", "KeyboardInterrupt"),
            ("signal.raise_signal(signal.SIGTERM)", 128 + signal.SIGTERM, "grows", ""),
        ]:
            self.write(
                "train.py",
                f"{LEAKY}    if i == 10:\n        {ending}\n".replace("torch\n", "signal, sys, torch\n", 1),
            )
            actual, output, errors = self.watch("--json", "train.py")
            found = json.loads(output)
            self.assertEqual(
                (actual, found["verdict"], found["bytes_per_iteration"], found["holder"]),
                (code, verdict, 16, "kept"),
            )
            self.assertIn(told, errors)
            self.assertNotIn("leakloop", errors)

    def test_options(self):
        self.write("train.py", LEAKY + "for j in range(10**9):\n    w.sum().backward()\n")
        self.assertEqual(self.report("--iterations", 9, "train.py", code=0)["iterations"], 9)
        self.assertEqual(self.report("--iterations", 8, "--loop", "train.py:5", "train.py", code=1)["loop_line"], 4)
        self.assertEqual(self.report("--iterations", 3, "train.py", code=4)["verdict"], "undecided")
        self.write("train.py", LEAKY.replace("kept = []", "kept, best = [], None"))
        self.assertEqual(self.report("train.py", code=1)["holder"], "kept")
        self.assertEqual(self.report("--allow", "kept", "train.py", code=0)["pattern"], "allowed growth")
        self.assertIn("    5 |     kept.append(w.exp())\n      |     ^ keeps every", self.watch("train.py")[1])

    def test_a_reader_that_has_left_costs_neither_the_files_nor_the_exit_code(self):
        self.write("train.py", LEAKY)
        for arguments, saved in [
            (["watch", "--output", "report.json", "train.py"], "report.json"),
            (["report", "--html", "page.html", "report.json"], "page.html"),
        ]:
            reader, writer = os.pipe()
            os.close(reader)
            process = self.start(*arguments, stdout=writer)
            os.close(writer)
            self.assertNotIn("BrokenPipeError", process.communicate()[1])
            self.assertEqual(process.returncode, 1, arguments)
            self.assertIn("kept", (self.folder / saved).read_text())

    def test_bad_input_exits_with_2(self):
        self.write("train.py", LEAKY)
        for arguments, cause in [
            (["missing.py"], "missing.py: cannot read the file"),
            ([self.write("wrong.py", "for for")], "wrong.py:1:"),
            ([self.write("binary.py", "\0")], "binary.py:1:1"),
            (["--loop", "train.py:2", "train.py"], "is in no `for`"),
            (["--iterations", "0", "train.py"], "positive"),
            (["--python", "no-such-python", "train.py"], "there is no program"),
        ]:
            code, _, errors = self.watch(*arguments)
            self.assertEqual(code, 2)
            self.assertIn(cause, errors)

    @unittest.skipUnless(torch.__version__.startswith("2.14."), "the peak differs between releases")
    def test_the_readme_shows_what_it_prints(self):
        script, expected = re.search(
            r"\$ \./leakloop watch (\S+)\n(.*?)```", (ROOT / "README.md").read_text(), re.S
        ).groups()
        (self.folder / "tests").symlink_to(ROOT / "tests")
        # The script's own line comes first, and depends on random numbers.
        self.assertEqual(*(text.partition("\n")[2] for text in (self.watch(script)[1], expected)))

    def test_its_page_and_its_text_have_the_layout_and_the_lines_of_check(self):
        file = CORPUS / "patterns/basic_sum_losses.py"
        texts = [self.leakloop("check", file, "--html", "check.html", code=1).stdout]
        texts.append(self.watch("--iterations", 24, "--html", "watch.html", file)[1].lstrip())
        self.assertEqual(*(text.splitlines()[:3] for text in texts))
        # From here on the words differ, because `check` knows the loop's whole future and `watch` only its past.
        for shared in [
            r"(?m)^ +\| +\^ keeps",
            r"(?m)^held by +total -> Add \(more each iteration\)",
            r"\d+ (?:Ki)?B, made at line \d+",
        ]:
            self.assertEqual(*(sorted(set(re.findall(shared, text))) or self.fail(text) for text in texts))
        parts = (
            r'(?s)^.*?<title>|<style>.*?</h1>|<h2>Ownership.*?</em></li>|<div data-line="\d+" class="guilty">.*?<em>'
        )
        self.assertEqual(
            *(re.findall(parts, (self.folder / name).read_text()) for name in ("check.html", "watch.html"))
        )

    def test_check_points_to_it(self):
        self.assertIn("leakloop watch", self.leakloop("check", DATA / "scripts/loss_history.py", code=2).stderr)

    def test_it_keeps_no_tensor_alive(self):
        self.write(
            "train.py",
            textwrap.dedent("""\
            import torch, weakref
            def main():
                kept = []
                for i in range(40):
                    x = torch.rand(4)
                    kept.append(x + 1)
                    if i > 0:
                        assert earlier() is None, i
                    earlier = weakref.ref(x)
                return weakref.ref(kept[20])
            assert main()() is None
            """),
        )
        self.assertIsNone(self.report("train.py", code=1)["error"])

    @nightly
    def test_without_a_compiler_the_profiler_counts(self):
        self.write("train.py", LEAKY)
        environment = {
            "CXX": "no-such-compiler",
            "XDG_CACHE_HOME": str(self.folder),
            "LEAKLOOP_PYTHON": sys.executable,
        }
        result = self.leakloop("watch", "--json", "train.py", code=1, environment=environment)
        self.assertIn("profiler", result.stderr)
        self.assertEqual(json.loads(result.stdout)["bytes_per_iteration"], 16)
        for name, expected in [
            ("varying_batches_kept.py", {"bytes_per_iteration": 4}),
            ("scripted_history.py", {"bytes_per_iteration": 32}),
            ("kept_futures.py", {"holder": "jobs", "error": None}),
        ]:
            result = self.leakloop("watch", "--json", DATA / "scripts" / name, code=1, environment=environment)
            found = json.loads(result.stdout)
            self.assertEqual({key: found[key] for key in expected}, expected)

    def test_assert_steady(self):
        def exercise():
            w = torch.rand(4, requires_grad=True)
            features, losses = [], []

            def step():
                features.append(w.detach() + 1)
                losses.append(w.exp().sum())

            thresholds = gc.get_threshold()
            leakloop.assert_steady(lambda: w.exp().sum().backward())
            leakloop.assert_steady(step, allow=["features", "losses"])
            with self.assertRaisesRegex(AssertionError, r"(?s)losses.append.*held by +losses\[\d+\] -> Sum -> Exp"):
                leakloop.assert_steady(step, allow=["features"])
            self.assertEqual((gc.get_threshold(), gc.isenabled(), sys.gettrace()), (thresholds, True, None))
            last = weakref.ref(features[-10])
            features.clear()
            self.assertIsNone(last())

        code, _, errors = self.in_fork(exercise)
        self.assertEqual(code, 0, errors)

    def test_series(self):
        for values, rate, shape in [
            ([0, 9, *range(10, 40, 2)], 2, None),
            ([i // 10 * 50 for i in range(30)], 5, None),
            ([i * 4 + 900 * (i > 17) for i in range(30)], 4, None),
            ([i % 15 for i in range(30)], 0, "sawtooth"),
            ([i % 20 for i in range(30)], 0, "sawtooth"),
            ([min(i, 22) for i in range(30)], 0, "filled"),
            ([7 * (i > 26) for i in range(30)], 0, "step"),
            ([(i > 12) + 5 * (i > 20) for i in range(30)], 0, "step"),
        ]:
            trend = judge(values)
            self.assertEqual((trend.rate, shape and trend.shape), (rate, shape), values)
        self.assertGreater(judge([i * i for i in range(20)]).rate, 0)


if __name__ == "__main__":
    unittest.main()
