"""The page of `check --html`, as headless Chromium lays it out."""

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
    charts: all("polyline").map((line) => line.getBBox().height > 0),
    owners: all(".owners text").map((text) => text.textContent),
    labelsFit: all(".owners g").every((box) => box.lastChild.getBBox().width < box.firstChild.getBBox().width),
    scrollsSideways: page.documentElement.scrollWidth > page.documentElement.clientWidth,
  });
};</script>"""


class Page(Command):
    def test_it_shows_plots_source_and_owners_on_a_narrow_screen(self):
        self.leakloop("check", write_hostile(self), pattern("function_output_on_ctx"), "--html", "page.html", code=1)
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

        def printable(text):
            return re.sub("[\x1b\x9b]", "\ufffd", text)

        self.assertEqual((seen["title"], seen["foreign"], seen["name"]), ("leakloop: 2 files", 0, printable(NAME)))
        self.assertEqual(seen["guilty"][0], ["11", printable(f"    total += loss  {COMMENT}")])
        self.assertEqual(seen["charts"], [True, False, True] * 2)
        self.assertLessEqual({"total", "ctx"}, set(seen["owners"]))
        self.assertEqual((seen["labelsFit"], seen["scrollsSideways"]), (True, False))


if __name__ == "__main__":
    unittest.main()
