"""The oracle of closed steps, its evidence, and what becomes of a suspect that cannot be confirmed."""

import os
import resource
import signal
import subprocess
import sys
import time
import unittest
import xml.etree.ElementTree as xml
from pathlib import Path

from targets_test import WithFramework, script

LIBRARY = 'leakloop = 1\nname = "lib"\nsetup = "import misleading"\ntensors = ["misleading.T()"]\n[forms]\n'


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.02)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


class WithMisleadingOps(WithFramework):
    def library(self, *ops, more=""):
        forms = "".join(f'{op}.step = "misleading.{op}($a)"\n' for op in ops)
        return self.options(self.write("lib.toml", LIBRARY + forms + more))

    def line_of(self, frame):
        return (self.folder / frame["file"]).read_text().splitlines()[frame["line"] - 1].strip()


class Oracle(WithMisleadingOps):
    def run_op(self, op, code):
        def limit_memory():
            resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))

        options = ["--seed", 1, "--runs", 100, "--max-findings", 1]
        return self.json_of("prop", *self.library(op), *options, code=code, preexec_fn=limit_memory)

    def test_each_leak_is_found_with_its_owner_and_its_line(self):
        for op, kind, ownership, owner, line in [
            ("twenty_megabytes", "unbounded", "held", "misleading.kept", "kept.append(bytes(20_000_000))"),
            ("runs_out_of_handles", "unbounded", "held", "misleading.kept", "kept.append(x)"),
            ("most_calls", "unbounded", "held", "misleading.kept", "kept.append(x)"),
            ("every_tenth", "unbounded", "held", "misleading.kept", "kept.append(x)"),
            ("leak_and_log", "unbounded", "held", "misleading.kept", "kept.append(bytes(10000))"),
            ("growing_buffer", "unbounded", "held", "misleading.history", "history += bytes(8000)"),
            ("mapping", "unbounded", "lost", "a mapping of 65536 B", "libc.mmap("),
            ("descriptor", "unbounded", "lost", "a file descriptor", "os.open("),
            ("subclass_cycle", "collectable", "cycle", "Subclass.me", "y = Subclass()"),
        ]:
            with self.subTest(op):
                (finding,) = self.run_op(op, code=1)["findings"]
                self.assertEqual((finding["kind"], finding["ownership"], finding["chain"][0]), (kind, ownership, owner))
                frame = next(each for each in finding["stack"] if each["function"] == op)
                self.assertIn(line, self.line_of(frame))

    def test_a_leak_on_an_error_path_that_later_calls_take_has_not_ended_with_that_error(self):
        lines = [
            "try:",
            "    if i > 12:",
            "        t1.lose_heap()",
            "        raise ValueError",
            "except Exception:",
            "    pass",
        ]
        found = self.json_of("check", *self.target("keep"), self.write("late.py", script(*lines)), code=1)
        self.assertEqual(found["ownership"], "lost")
        self.assertNotIn("ValueError", found["message"])

    def test_growth_that_ends_is_acquitted(self):
        for op in ["bounded_cache", "log_line", "deferred_free"]:
            with self.subTest(op):
                self.assertEqual(self.run_op(op, code=0)["filling"], [])

    def test_a_cache_that_is_still_filling_is_named(self):
        (remark,) = self.run_op("roomy_cache", code=0)["filling"]
        self.assertRegex(remark, "the cache misleading.roomy is still filling .* room for 10000000 entries")


class Evidence(WithMisleadingOps):
    def test_every_report_has_it(self):
        target = self.target("keep")
        (finding,) = self.search(target, "--junit", "fuzz.xml", code=1)["findings"]
        self.assertEqual(self.line_of(finding["stack"][0]), "kept.append(self)")
        file = finding["file"]
        self.write("saved.json", self.leakloop("check", *target, file, "--json", code=1).stdout)
        with_package = {"LEAKLOOP_PYTHON": sys.executable}
        texts = {
            "header": (self.folder / file).read_text(),
            "junit": xml.parse(self.folder / "fuzz.xml").find(".//failure").text,
            "check": self.leakloop("check", *target, file, "--html", "page.html", code=1).stdout,
            "page": (self.folder / "page.html").read_text(),
            "replay": self.leakloop("replay", *target, file, code=1).stdout,
            "issue": self.leakloop("shrink", *target, "--issue", file, code=0).stdout,
            "report": self.leakloop("report", "saved.json", code=1, environment=with_package).stdout,
        }
        for name, text in texts.items():
            with self.subTest(name):
                self.assertIn("faulty.kept", text)
                self.assertIn(f"faulty.py:{finding['stack'][0]['line']}", text)
                self.assertIn("bound or clear `faulty.kept`", text)

    def test_a_mute_hides_only_its_own_cause(self):
        before = self.signatures(self.search(self.target("keep"), code=1))
        mute = ["--mute", self.write("known.txt", f"{before[0]} # known\n")]
        self.search(self.target("keep"), *mute, code=0)
        # The same form now has a second bug, which always comes with the first.
        module = self.folder / "faulty.py"
        module.write_text(module.read_text().replace("def keep(self):", "def keep(self):\n        self.lose_heap()"))
        result = self.search(self.target("keep"), *mute, code=1)
        self.assertEqual(self.signatures(result), ["steady-state: unbounded leak in faulty.Tensor.lose_heap, lost"])

    def test_signatures_and_cures_of_earlier_releases_mute_with_a_warning(self):
        cure = '''[cures.forgetting]
setup = "from unittest import mock"
step = """
with mock.patch.object(faulty.Tensor, "keep", faulty.Tensor.exp):
    $block
"""
'''
        for former in ["in keep", "cured by forgetting"]:
            mute = ["--mute", self.write("known.txt", f"steady-state: unbounded leak {former} # known\n")]
            result = self.leakloop("prop", *self.target("keep", more=cure), *mute, "--runs", 100, "--seed", 1, code=0)
            self.assertRegex(result.stderr, f"leak {former}` names no owner.*held by kept`")

    def test_fail_on_leaves_the_other_kinds_reported(self):
        target = self.target("close_cycle")
        (finding,) = self.search(target, "--fail-on", "unbounded,fault", code=0)["findings"]
        self.search(target, "--fail-on", "collectable", code=1)
        both = self.write("both.py", script("t1.close_cycle()", "faulty.Tensor().lose_heap()"))
        for command in ["check", "replay"]:
            self.leakloop(command, *target, "--fail-on", "unbounded", "fault", finding["file"], code=0)
            self.leakloop(command, *target, "--fail-on", "unbounded", both, code=1)
            self.leakloop(command, *target, "--fail-on", "collectable", both, code=1)
        self.assertIn("collectable", self.leakloop("prop", *target, "--fail-on", "garbage", code=2).stderr)


class NothingIsDropped(WithMisleadingOps):
    def test_a_form_may_use_what_another_form_imports(self):
        forms = 'first = { setup = "from misleading import sound, most_calls", step = "sound($a)" }\n'
        target = self.library(more=forms + 'second.step = "most_calls($a)"\n')
        (finding,) = self.search(target, code=1, runs=50)["findings"]
        subprocess.run([sys.executable, self.folder / finding["file"]], cwd="/", check=True)

    def test_one_form_that_never_runs_is_an_error_unless_it_is_meant_to_raise(self):
        for form in ['{ setup = "import nosuch", step = "nosuch.op($a)" }', '{ step = "misleading.sound()" }']:
            result = self.search(self.library("sound", more=f"dead = {form}"), code=2, runs=50)
            self.assertIn("dead: ", result["errors"][0])
        self.search(self.library("sound", more='dead = { step = "misleading.sound()", raises = true }'), code=0)

    def test_a_suspect_is_on_disk_before_it_is_confirmed(self):
        for how in [signal.SIGINT, signal.SIGKILL]:
            out = self.folder / how.name
            campaign = self.start("fuzz", *self.library("sound", "slow_leak"), "--seed", 1, "--out", out)
            wait_for(lambda out=out: list(out.glob("*.py")))
            campaign.send_signal(how)
            output = campaign.communicate()[0]
            repro = next(out.glob("*.py")).read_text()
            self.assertIn("misleading.slow_leak(", repro)
            self.assertIn("# unconfirmed: ", repro)
            if how == signal.SIGINT:
                self.assertEqual(campaign.returncode, 1)
                self.assertIn("unconfirmed leak (the campaign was interrupted)", output)

    def test_a_step_that_hangs_ends_with_the_campaign_and_so_do_its_children(self):
        (finding,) = self.json_of("fuzz", *self.library("spin"), "--time", 3, code=1)["findings"]
        self.assertIn("when the time was up", finding["unconfirmed"])
        pids = self.folder / "pids"
        wait_for(lambda: not any(map(is_running, pids.read_text().split())))

        for how in [signal.SIGINT, signal.SIGKILL]:
            pids.unlink()
            campaign = self.start("fuzz", *self.library("spin"))
            wait_for(lambda: pids.exists() and pids.read_text())
            os.kill(campaign.pid, how)
            self.assertNotIn("never run", campaign.communicate()[1])
            wait_for(lambda: not any(map(is_running, pids.read_text().split())))


if __name__ == "__main__":
    unittest.main()
