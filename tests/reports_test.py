"""Every format of report, with names and source text that try to be markup."""

import os
import pickle
import pty
import sys
import unittest
from xml.etree import ElementTree

from command import CORPUS, Command, pattern

NAME = '<img src=x onerror=alert(1)> & `a|b` "q"\x1b[31m.py'
COMMENT = "# </div><script>document.title = 'run'</script> ]]> ``` \x1b[2J\x9b"


def write_hostile(command):
    source = pattern("basic_sum_losses").read_text().replace("total += loss", f"total += loss  {COMMENT}")
    (command.folder / NAME).write_bytes(source.encode() + b"# not UTF-8: \xff\n")
    return NAME


class Reports(Command):
    def test_junit_and_markdown_tell_each_outcome(self):
        files = [write_hostile(self), pattern("basic_train"), pattern("basic_state_twice"), "missing.py"]
        self.write("summary.md", "earlier step\n")
        result = self.leakloop("check", *files, "--junit", "new/junit.xml", "--summary", "summary.md", code=2)
        suite = ElementTree.parse(self.folder / "new/junit.xml").find("testsuite")
        self.assertEqual([suite.get(key) for key in ["tests", "failures", "errors"]], ["4", "1", "2"])
        self.assertEqual(suite.find("testcase").get("name"), NAME.replace("\x1b", "\ufffd"))
        self.assertIn("</div><script>", suite.find("testcase/failure").text)

        summary = (self.folder / "summary.md").read_text()
        self.assertTrue(summary.startswith("earlier step\n## leakloop check: failed"))
        self.assertIn(r"### \<img src=x onerror=alert(1)\> \& \`a\|b\`", summary)
        self.assertEqual(summary.count("``````\n"), 2)
        self.assertNotRegex(summary + result.stdout, "[\x1b\x9b]")

    def test_campaigns_and_replay_write_them_too(self):
        for arguments, code, failures in [
            (["prop", "--runs", 50], 0, "0"),
            (["prop", "--max-findings", 1, "--defect", "accumulator-cycle"], 1, "1"),
            (["replay", CORPUS / "regressions"], 0, "0"),
            (["replay", pattern("basic_train"), "--defect", "accumulator-cycle"], 1, "1"),
        ]:
            self.leakloop(*arguments, "--junit", "junit.xml", "--summary", "summary.md", code=code)
            self.assertEqual(ElementTree.parse(self.folder / "junit.xml").getroot().get("failures"), failures)
        self.assertIn("```\n# leakloop: 1\n", (self.folder / "summary.md").read_text())

    def test_the_page_escapes_its_text_and_loads_nothing(self):
        self.leakloop("check", write_hostile(self), "--html", "page.html", code=1)
        self.assertNotRegex((self.folder / "page.html").read_text(), "<script|<img|href=|https?:")

    def test_a_report_never_overwrites_its_input(self):
        name = write_hostile(self)
        self.assertIn("overwrite", self.leakloop("check", name, "--html", name, code=2).stderr)

    def test_the_snapshot_adds_up_to_the_figures(self):
        report = self.json_of("check", pattern("basic_sum_losses"), "--snapshot", "memory.pickle", code=1)
        snapshot = pickle.loads((self.folder / "memory.pickle").read_bytes())
        blocks = [block for segment in snapshot["segments"] for block in segment["blocks"]]
        self.assertEqual(sum(block["requested_size"] for block in blocks), report["live_bytes"])
        signs = {"alloc": 1, "free_completed": -1}
        events = snapshot["device_traces"][0]
        self.assertEqual(sum(signs.get(e["action"], 0) * e["size"] for e in events), report["live_bytes"])
        self.assertIn(report["made_line"], [frame["line"] for block in blocks for frame in block["frames"]])

    def test_colour_only_on_a_terminal_and_not_against_no_color(self):
        def on_terminal(no_color):
            ours, theirs = pty.openpty()
            environment = {"NO_COLOR": no_color, "TERM": "xterm"}
            self.leakloop("check", pattern("basic_sum_losses"), code=1, stdout=theirs, environment=environment)
            with os.fdopen(ours, "rb", 0) as terminal, os.fdopen(theirs):
                return terminal.read(1 << 16).decode()

        self.assertIn("\x1b[1;31mgrows", on_terminal(""))
        self.assertNotIn("\x1b", on_terminal("1"))
        self.assertRegex(self.leakloop("check", pattern("basic_sum_losses"), code=1).stdout, "plot +▁.*█  live")

    def test_report_shows_the_json_of_check_for_each_verdict(self):
        leaking = [CORPUS / "regressions/saved_output_cycle.py", "--defect", "saved-output-cycle"]
        for arguments, code, shown in [
            ([pattern("basic_sum_losses")], 1, r"(?s)total \+= loss.*keeps a running total.*held by +total -> Add"),
            ([pattern("basic_train")], 0, "steady"),
            ([pattern("basic_state_twice")], 3, r"(?s)error in iteration 1.*backward"),
            (leaking, 1, r"(?s)leak on meta.*signature +liveness: saved -> own node"),
        ]:
            self.write("saved.json", self.leakloop("check", *arguments, "--json", code=code).stdout)
            environment = {"LEAKLOOP_PYTHON": sys.executable}
            result = self.leakloop("report", "saved.json", "--html", "page.html", code=code, environment=environment)
            self.assertRegex(result.stdout, shown)


if __name__ == "__main__":
    unittest.main()
