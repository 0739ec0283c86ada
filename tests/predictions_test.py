"""Plain `check`: PyTorch's answer, its patches and its refusals."""

import csv
import shlex
import subprocess
import unittest

from command import ROOT, Command, pattern

LOOPS = ROOT / "tests/data/loops"


class Predictions(Command):
    def test_each_loop_gets_what_pytorch_does(self):
        with open(LOOPS.with_suffix(".tsv")) as table:
            for row in csv.DictReader(table, delimiter="\t"):
                with self.subTest(row["file"]):
                    report = self.json_of("check", LOOPS / row["file"], code=1)
                    self.assertEqual(report["bytes_per_iteration"], int(row["bytes_per_iteration"]))
                    self.assertIn(str(report["line"]), row["line"].split(","))
        self.leakloop("check", LOOPS / "doubling_interval.py", code=4)

    def test_each_everyday_loop_gets_its_verdict(self):
        files = sorted((ROOT / "tests/data/everyday").glob("*.py"))
        verdicts = {file.stem: self.json_of("check", file, code=int("hook" in file.stem))["verdict"] for file in files}
        self.assertEqual(
            (verdicts.pop("forward_hook"), len(verdicts), set(verdicts.values())), ("grows", 12, {"steady"})
        )

    def test_a_leak_of_pytorch_is_put_down_to_it_and_the_engine_has_none(self):
        file = LOOPS / "residual_in_place.py"
        self.assertEqual(self.json_of("check", file, code=1)["upstream"], "pytorch#105147")
        self.assertIsNone(self.json_of("check", pattern("basic_sum_losses"), code=1)["upstream"])
        text = self.leakloop("check", file, "--memory", "1GiB", code=1).stdout
        self.assertRegex(text, r"(?s)pytorch#105147.*1,024 MiB runs out.*\n-    h \+= block\(h\)\n\+    h = h \+ block")
        self.assertEqual(self.json_of("check", file, "--rules", "engine", code=0)["rules"], "engine")
        self.leakloop("replay", file, code=0)

    def test_a_patch_applies_however_the_file_was_saved(self):
        hook = (
            "import torch\nw = torch.rand(2, requires_grad=True)\nfor i in range(9):\n    w.register_hook(abs)  # é\n"
        )
        hook = hook.replace("abs", "lambda g: g")
        one_line = "from torch import rand\nw = rand(2, requires_grad=True)\nh = w\nfor i in range(9): x = 1; h = h * w"
        far_apart = pattern("function_output_on_ctx").read_text().replace("    @static", "\n" * 7 + "    @static")
        texts = [hook + "    x = w + 1\n" * 9, one_line, far_apart, (LOOPS / "manual_sgd.py").read_text()]
        texts.append((ROOT / "corpus/posted/gru_retained.py").read_text())
        variants = [
            lambda text: text,
            lambda text: "\ufeff" + text.replace("\n", "\r\n"),
            lambda text: text.replace("    ", "\t").rstrip("\n"),
        ]
        for text in (variant(text) for text in texts for variant in variants):
            for tool in (["git", "apply"], ["patch", "--binary", "-p1"]):
                with self.subTest(text=text, tool=tool):
                    (self.folder / "my loop.py").write_bytes(text.encode())
                    patch = self.json_of("check", "my loop.py", code=1)["fix"]["patch"]
                    subprocess.run(tool, input=patch.encode(), cwd=self.folder, capture_output=True, check=True)
                    self.leakloop("check", "my loop.py", code=0)

    def test_memory_may_be_a_fraction(self):
        found = self.json_of("check", pattern("basic_train"), "--memory", "4.5GiB", code=0)["out_of_memory"]
        self.assertEqual(found["memory"], 4.5 * 2**30)
        for size in ["GiB", "1e30GiB", "nan"]:
            self.assertIn("is not a size", self.leakloop("check", "-", "--memory", size, code=2).stderr)

    def test_a_refusal_gives_the_command_to_paste(self):
        name = self.write("it's $mine.py", "import numpy\nfor i in range(9): numpy.zeros(1)\n")
        command = self.leakloop("check", name, code=2).stderr.partition("run with: ")[2]
        self.assertEqual(shlex.split(command), ["leakloop", "watch", name])


if __name__ == "__main__":
    unittest.main()
