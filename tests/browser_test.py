"""The page of `check --html` and `watch --html`, as headless Chromium lays it out."""

import html
import json
import re
import shutil
import subprocess
import unittest

from command import Command, pattern
from reports_test import COMMENT, NAME, write_hostile

# The page allows no scripts, so it is measured from a frame around it.
PROBE = """<iframe src="page.html" width="420" height="900"></iframe><pre></pre><script>
onload = () => {
  const page = frames[0].document, all = (selector) => [...page.querySelectorAll(selector)];
  document.querySelector("pre").textContent = JSON.stringify({
    title: page.title,
    foreign: all("script, img").length,
    name: all("h1 small")[0].textContent,
    guilty: all(".guilty").map((line) => [line.dataset.line, line.firstChild.textContent]),
    quoted: all("blockquote code").map((line) => line.textContent.trim()),
    charts: all("polyline").map((line) => line.getBBox().height > 0),
    owners: all(".owners li:not(.repeats)").map((owner) => owner.textContent),
    loops: all(".repeats ol, .cycle").map((loop) => [...loop.children].map((owner) => owner.textContent)),
    keptListed: page.body.innerText.split("float32[3, 5] saved by Tanh").length - 1,
    parts: all(".bar li").map((part) => part.getBoundingClientRect().width > 0),
    patch: all("pre").map((patch) => patch.textContent),
    scrollsSideways: page.documentElement.scrollWidth > page.documentElement.clientWidth,
  });
};</script>"""


RECURRENT = """\
import torch
w = torch.rand(3, 5, requires_grad=True)
state = {"<b>h</b>": torch.zeros(3, 5)}
for i in range(20):
    state["<b>h</b>"] = torch.tanh(state["<b>h</b>"] + w)  # </pre><script>alert(1)</script>
"""


def printable(text):
    return re.sub("[\x1b\x9b]", "\ufffd", text)


class Page(Command):
    def look(self):
        browser = shutil.which("chromium") or "google-chrome"
        flags = [
            "--headless",
            "--no-sandbox",
            "--allow-file-access-from-files",
            f"--user-data-dir={self.folder}/profile",
        ]
        probe = self.folder / self.write("probe.html", PROBE)
        dom = subprocess.run([browser, *flags, "--dump-dom", probe.as_uri()], capture_output=True, text=True).stdout
        seen = json.loads(html.unescape(re.search("<pre>(.+?)</pre>", dom)[1]))
        self.assertFalse(seen["scrollsSideways"])
        return seen

    def test_check_s_shows_plots_source_and_owners_on_a_narrow_screen(self):
        self.leakloop("check", write_hostile(self), pattern("function_output_on_ctx"), "--html", "page.html", code=1)
        seen = self.look()
        self.assertEqual((seen["title"], seen["foreign"], seen["name"]), ("leakloop: 2 files", 0, printable(NAME)))
        self.assertEqual(seen["guilty"][0], ["11", printable(f"    total += loss  {COMMENT}")])
        self.assertEqual(seen["quoted"][0], printable(f"total += loss  {COMMENT}"))
        self.assertEqual(seen["charts"], [True, False, True] * 2)
        self.assertLessEqual({"total", "ctx"}, set(seen["owners"]))
        self.assertEqual(seen["loops"], [["Add"], [".y", "Function", "ctx"]])

    def test_watch_s_draws_one_loop_and_keeps_markup_as_text(self):
        self.leakloop("watch", "--output", "saved.json", "--try-fix", self.write(NAME, RECURRENT), code=1)
        self.leakloop("report", "saved.json", "--html", "page.html", code=1)
        seen = self.look()
        self.assertEqual((seen["foreign"], seen["name"]), (0, printable(NAME)))
        self.assertEqual(seen["guilty"], [["5", RECURRENT.splitlines()[4]]])
        self.assertEqual(seen["quoted"], [RECURRENT.splitlines()[4].strip()])
        self.assertEqual((seen["owners"][0], seen["loops"]), ("state['<b>h</b>']", [["Tanh", "Add"]]))
        self.assertEqual((seen["charts"][:2], seen["parts"][:2]), ([True] * 2, [True] * 2))
        self.assertIn("</pre><script>", seen["patch"][0])
        self.assertEqual(seen["keptListed"], 1)


if __name__ == "__main__":
    unittest.main()
