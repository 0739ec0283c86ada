"""Watching from within a process: the context manager, the pytest plugin and the notebook magic."""

import html
import importlib.util
import json
import os
import re
import runpy
import subprocess
import sys
import textwrap
import unittest
from unittest import mock

from watch_test import IS_INSTALLED, ROOT, Watching

# pytest finds the plugin of an installed package by itself. In a checkout it must not, or the metadata that
# `pip install .` leaves there would load the plugin a second time.
FROM_CHECKOUT = {
    "PYTHONPATH": str(ROOT / "python"),
    "PYTEST_PLUGINS": "leakloop.pytest_plugin",
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
}
ENVIRONMENT = {} if IS_INSTALLED else FROM_CHECKOUT
START = "import gc, sys, torch, leakloop\nw, kept = torch.rand(4, requires_grad=True), []\n"


class Block(Watching):
    def run_script(self, text):
        script = self.folder / self.write("train.py", START + textwrap.dedent(text) + "print(report.to_json())\n")
        code, output, errors = self.in_fork(lambda: runpy.run_path(str(script)) and 0)
        self.assertEqual(code, 0, errors)
        return json.loads(output)

    def test_loops_of_every_form_are_counted_exactly(self):
        for loop, line in [
            ("for i in range(12):\n    kept.append(w.exp())", 5),
            ("for i in range(12): kept.append(w.exp())", 4),
            ("for i in [j for j in range(12)]:\n    kept.append(w.exp())", 5),
            ("for i in range(\n    12\n):\n    with torch.enable_grad():\n        kept.append(w.exp())", 8),
            ("while len(kept) < 12:\n    kept.append(w.exp())\n    if kept:\n        continue", 5),
            ("def train():\n    for i in range(12):\n        y = w.exp()\n        kept.append(y)\ntrain()", 7),
        ]:
            with self.subTest(loop):
                found = self.run_script("with leakloop.watching() as report:\n" + textwrap.indent(loop, "    ") + "\n")
                figures = [found[name] for name in ("verdict", "iterations", "bytes_per_iteration", "holder", "line")]
                self.assertEqual(figures, ["grows", 12, 16, "kept", line])

    def test_it_leaves_the_process_as_it_was(self):
        found = self.run_script("""\
            import weakref
            def state():
                hooks = len(torch.nn.modules.module._global_forward_pre_hooks), torch.autograd.backward
                return hooks, sys.gettrace(), list(gc.callbacks), gc.get_threshold(), gc.isenabled()
            def main():
                before, total = state(), 0
                with leakloop.watching(allow="kept", output="report.json") as report:
                    for i in range(30):
                        x = w.exp()
                        assert i == 0 or earlier() is None, i
                        earlier, total = weakref.ref(x), total + i
                        x.sum().backward()
                        kept.append(x.detach() + 1)
                assert (state(), total, report.verdict) == (before, 435, "steady")
                return report
            report = main()
            """)
        self.assertEqual(found, json.loads((self.folder / "report.json").read_text()))
        self.assertEqual(found["pattern"], "allowed growth")

    def test_an_exception_passes_through_and_is_reported(self):
        found = self.run_script("""\
            try:
                with leakloop.watching() as report:
                    for i in range(12):
                        kept.append(w.exp() + 1 / (10 - i))
            except ZeroDivisionError:
                kept = None
            assert kept is None
            """)
        self.assertEqual((found["verdict"], found["error"]["line"], found["holder"]), ("error", 6, "kept"))

    def test_under_another_trace_function_passes_are_heard_instead(self):
        found = self.run_script("""\
            sys.settrace(theirs := lambda *_: None)
            with leakloop.watching() as report:
                for i in range(12):
                    w.sum().backward()
                    kept.append(w.exp())
            assert sys.gettrace() is theirs
            """)
        self.assertEqual((found["bytes_per_iteration"], found["holder"], found["line"]), (16, "kept", 7))


@unittest.skipUnless(importlib.util.find_spec("pytest"), "this needs pytest")
class Plugin(Watching):
    def test_the_marker_fails_only_tests_that_leak(self):
        tests = """\
            import pytest, unittest
            @pytest.mark.no_leaks
            def test_clean_loop(tmp_path):
                for i in range(10):
                    w.exp().sum().backward()
            @pytest.mark.no_leaks
            def test_leaking_loop():
                losses = []
                for i in range(10):
                    losses.append(w.exp())
            @pytest.mark.no_leaks(iterations=8)
            def test_clean_step():
                w.exp().sum().backward()
            @pytest.mark.no_leaks
            def test_leaking_step():
                kept.append(w.exp())
            @pytest.mark.no_leaks(allow=["kept"])
            def test_allowed_step():
                kept.append(w.exp())
            @pytest.mark.no_leaks
            def test_wrong_result():
                assert w.numel() == 5
            @pytest.mark.no_leaks
            class Case(unittest.TestCase):
                def test_leaking_method(self):
                    kept.append(w.exp())
            def test_unmarked():
                for i in range(10):
                    kept.append(w.exp())
            """
        self.write("test_model.py", START + textwrap.dedent(tests))
        command = [sys.executable, "-m", "pytest", "--strict-markers", "-v"]
        output = subprocess.run(
            command, cwd=self.folder, env=os.environ | ENVIRONMENT, capture_output=True, text=True
        ).stdout
        failed = re.findall(r"::test_(\w+) FAILED", output)
        self.assertEqual(failed, ["leaking_loop", "leaking_step", "wrong_result", "leaking_method"], output)
        self.assertIn("4 failed, 4 passed", output)
        self.assertRegex(output, r"(?s)test_leaking_loop: grows by 16 B.*losses.append.*held by +losses")


@unittest.skipUnless(importlib.util.find_spec("nbclient"), "this needs nbclient and ipykernel")
class Notebook(Watching):
    def test_the_magic_names_cell_lines_and_shows_the_page(self):
        import nbclient
        import nbformat

        cells = [
            "%load_ext leakloop\n" + START,
            "def step():\n    y = w.exp()\n    kept.append(y)  # <script>alert(1)</script>",
            "%%leakloop --output 'a report.json'\nfor i in range(12):\n    step()\nlen(kept)",
            "%%leakloop\ntotal = 0\nfor i in range(12):\n    total = total + w.exp()\n1 / 0",
            "%%leakloop\nfor i in range(12):\n    w.exp().sum().backward()",
        ]
        notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
        with mock.patch.dict(os.environ, ENVIRONMENT, IPYTHONDIR=str(self.folder)):
            nbclient.execute(notebook, cwd=str(self.folder), allow_errors=True, kernel_name="python3")
        leaking, failing, clean = (cell.outputs for cell in notebook.cells[2:])

        self.assertRegex(
            leaking[0].data["text/plain"], r"(?s)Cell In\[3\]: grows.*in Cell In\[2\]\n +3 \| +kept.append"
        )
        self.assertIn("made at Cell In[2], line 2", leaking[0].data["text/plain"])
        page = html.unescape(re.fullmatch('<iframe .*srcdoc="([^"]*)"></iframe>', leaking[0].data["text/html"])[1])
        self.assertIn("# &lt;script&gt;", page)
        self.assertEqual(leaking[1].data["text/plain"], "12")
        self.assertEqual(json.loads((self.folder / "a report.json").read_text())["iterations"], 12)
        self.assertRegex(failing[0].data["text/plain"], r"(?s)5 \| 1 / 0.*until then, grows.*4 \| +total = ")
        self.assertEqual(failing[1].ename, "ZeroDivisionError")
        self.assertIn("steady", clean[0].data["text/plain"])


if __name__ == "__main__":
    unittest.main()
