"""`watch` under launchers, its saved reports, and that it does a job no harm."""

import json
import os
import random
import runpy
import signal
import socket
import subprocess
import sys
import textwrap
import time
import unittest
import unittest.mock

import torch
from command import IS_FULL_SIZE, nightly
from watch_test import DATA, FULL_SIZE, LEAKY, Watching

from leakloop.reporting.folding import fold, name_ranks  # isort: skip
from leakloop.reporting.record import completed  # isort: skip
from leakloop.watch.verdict.outlook import cgroup_limits  # isort: skip

JOBS = DATA / "jobs"
MIB = 2**20
TRAINING = """\
import torch
def train(rank):
    model, kept = torch.nn.Linear(4, 4), []
    for step in range(25):
        out = model(torch.ones(4))
        out.sum().backward()
        if rank == 1:
            kept.append(out)
"""


def verdicts(report):
    return [(each["rank"], each["verdict"]) for each in report["processes"]]


def torchrun(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc_per_node=2"]
    return [*launcher, "--master_addr=127.0.0.1", f"--master_port={port}", *map(str, arguments)]


class Launchers(Watching):
    def test_a_module_runs_as_under_python_m(self):
        (self.folder / "app").mkdir()
        self.write("app/__init__.py", "")
        self.write("app/settings.py", "STEPS = 12\n")
        told = "from . import settings\nimport sys\nprint(__name__, __package__, sys.argv, sys.path[0])\n"
        self.write("app/__main__.py", LEAKY + told)
        plain = subprocess.run([sys.executable, "-m", "app", "-m", "--json"], cwd=self.folder, capture_output=True)
        code, output, errors = self.watch("--json", "-m", "app", "-m", "--json")
        self.assertEqual((code, json.loads(output)["line"], errors), (1, 5, plain.stdout.decode()))

    def test_torchrun_s_ranks_are_told_apart(self):
        found = self.report("--", *torchrun(JOBS / "two_ranks.py"), code=1)
        self.assertEqual(verdicts(found), [(0, "steady"), (1, "grows")])
        self.assertEqual((found["rank"], found["holder"], found["line"], found["iterations"]), (1, "kept", 15, 30))

    @nightly
    def test_children_of_multiprocessing_are_followed_and_folded(self):
        for method, count in [("fork", 4), ("spawn", 2)]:
            start = f"torch.multiprocessing.start_processes(train, nprocs={count}, start_method='{method}')"
            self.write("train.py", f"{TRAINING}if __name__ == '__main__':\n    {start}\n")
            found = self.report("--output", "job.json", "train.py", code=1)
            self.assertEqual(verdicts(found), [(rank, "grows" if rank == 1 else "steady") for rank in range(count)])
            self.assertEqual((found["line"], found["loop_line"], len(found["other_reports"])), (8, 4, 1))
            self.assertTrue(all(each["finished"] for each in found["processes"]))
            if method == "fork":
                self.assertIn("train.py, ranks 0, 2-3: steady", self.watch("report", "job.json")[1])

    @nightly
    def test_training_that_the_script_does_not_wait_for_is_watched(self):
        for worker in ["threading.Thread", "multiprocessing.get_context('fork').Process"]:
            start = f"{worker}(target=lambda: time.sleep(0.3) or train(1)).start()"
            self.write("train.py", f"{TRAINING}import multiprocessing, threading, time\n{start}\n")
            # This is no fork, because the job runs the exit handlers that a fork would inherit.
            found = json.loads(self.leakloop("watch", "--json", "train.py", code=1).stdout)
            self.assertEqual((found["line"], found["iterations"], found["finished"]), (8, 25, True), worker)

    def test_a_child_that_outlives_the_job_leaves_its_final_report_alone(self):
        waits = "import os, time\nwhile not os.path.exists('job.json'):\n    time.sleep(0.05)\n"
        self.write("late.py", f"{TRAINING}{waits}train(1)\n")
        self.write("train.py", "import os, runpy, torch\nif os.fork() == 0:\n    runpy.run_path('late.py')\n")
        # This returns once the child has closed the pipes too.
        ended = self.leakloop("watch", "--json", "--output", "job.json", "train.py", code=4)
        self.assertEqual((self.folder / "job.json").read_text(), ended.stdout)
        self.assertNotIn("cannot save", ended.stderr)
        self.assertEqual(list(self.folder.glob("leakloop-*")), [])

    def test_a_shell_script_keeps_its_output_and_exit_code(self):
        (self.folder / "hooks").mkdir()
        self.write("hooks/sitecustomize.py", "print('the hidden module ran')")
        self.write("train.py", LEAKY + "import sys\nprint(__name__, __spec__, sys.argv, sys.path[:2])\n1 / 0\n")
        self.write("job.sh", f"'{sys.executable}' -c 'print(1)'\n'{sys.executable}' -u train.py a 2>&1\nexit 7\n")
        with unittest.mock.patch.dict(os.environ, PYTHONPATH=str(self.folder / "hooks")):
            plain = subprocess.run(["sh", "job.sh"], cwd=self.folder, capture_output=True, text=True).stdout
            code, output, errors = self.watch("--json", "--", "sh", "job.sh")
        found = json.loads(output)
        self.assertEqual((code, errors), (7, plain))
        self.assertEqual((found["verdict"], found["error"]["line"], found["holder"]), ("error", 8, "kept"))

    def test_ranks_that_are_watched_apart_end_well_and_merge(self):
        self.write("train.py", TRAINING + "import os\ntrain(int(os.environ['RANK']))\n")

        def run(rank):
            with unittest.mock.patch.dict(os.environ, RANK=str(rank), WORLD_SIZE="2"):
                self.assertEqual(self.watch("--folder", "shared", "train.py")[0], 0)
            code, output, _ = self.watch("report", "--json", "shared")
            return code, verdicts(json.loads(output))

        self.assertEqual(run(0), (4, [(0, "steady"), (1, "undecided")]))
        self.assertEqual(run(1), (1, [(0, "steady"), (1, "grows")]))
        self.write("train.py", TRAINING + "train(0)\n")
        self.assertEqual(run(1), (0, [(0, "steady"), (1, "steady")]))

    def test_helpers_do_not_count_and_the_worst_process_leads(self):
        def process(pid, verdict, **fields):
            return completed({"file": "a.py", "pid": pid, "verdict": verdict, "started": pid, **fields})

        launcher, helper = process(1, "undecided"), process(4, "error", rank=0)
        ranks = [process(2, "steady", rank=0), process(3, "undecided", rank=1)]
        self.assertEqual(verdicts(fold([launcher, helper, *ranks], launcher)), [(0, "steady"), (1, "undecided")])
        self.assertEqual(fold([launcher, helper, *ranks], launcher)["pid"], 3)
        self.assertEqual((name_ranks([3]), name_ranks([7, 0, 1, 2])), ("rank 3", "ranks 0-2, 7"))

    def test_wrong_usage_is_refused_before_the_job_runs(self):
        self.write("train.py", "print('it ran')")
        for arguments, cause in [
            (["-m", "no.such_module"], "there is no module no.such_module"),
            (["--", "no-such-program"], "cannot run 'no-such-program'"),
            (["--try-fix", "--", "true"], "needs a script or -m"),
            (["--json"], "give a script"),
            ([self.write("notes.ipynb", "{}")], "%load_ext leakloop"),
            (["--output", "missing/a.json", "train.py"], "there is no folder"),
            (["--html", "train.py", "train.py"], "would write over"),
            (["--html", "a", "--output", "./a", "train.py"], "must be different files"),
            (["report", "train.py"], "not the JSON of a report"),
            (["report", self.write("list.json", "[]")], "not a report of"),
            (["report", self.write("bad.json", '{"verdict": "grows", "loop_line": 1}')], "damaged"),
        ]:
            code, output, errors = self.watch(*arguments)
            self.assertEqual((code, output), (2, ""), errors)
            self.assertIn(cause, errors)


class BeforeTheEnd(Watching):
    def test_a_killed_job_leaves_a_notice_and_its_report(self):
        script = (JOBS / "killed.py").read_text()
        self.write("killed.py", script if IS_FULL_SIZE else script.replace("range(200)", "range(30)"))
        code, _, errors = self.watch("--output", "job.json", "--html", "job.html", "killed.py")
        self.assertEqual(code, -signal.SIGKILL)
        self.assertRegex(errors, r"^leakloop: killed.py: .*512 KiB.*line 11 keeps.*`kept`.*runs out in about \d.*\n$")
        found = json.loads((self.folder / "job.json").read_text())
        self.assertEqual((found["verdict"], found["line"], found["finished"]), ("grows", 11, False))
        self.assertEqual(found["series"]["live"][-1] - found["series"]["live"][-2], 512 * 1024)
        self.assertEqual((found["command"][1:], found["versions"]["torch"]), (["killed.py"], torch.__version__))
        self.assertEqual([each["bytes"] for each in found["kept"]], [256 * 1024] * 2)

        (self.folder / "killed.py").unlink()
        code, output, _ = self.watch("report", "job.json", "--html", "again.html")
        self.assertEqual(code, 1)
        self.assertIn("11 |     kept.append(model(", output)
        self.assertEqual((self.folder / "again.html").read_text(), (self.folder / "job.html").read_text())

    def test_gradient_accumulation_gets_no_notice(self):
        self.write("train.py", LEAKY.replace("range(12)", "range(60)") + "    if i % 12 == 11:\n        kept = []\n")
        self.assertEqual(self.watch("train.py")[::2], (0, ""))

    def test_the_first_release_s_report_is_shown(self):
        code, output, _ = self.watch("report", DATA / "format1/watch_report.json", "--html", "page.html")
        self.assertEqual(code, 1)
        self.assertRegex(output, r"held by +history")

    def test_the_limits_of_control_groups_are_read(self):
        for folder, name, text in [("job/step", "memory.max", "max"), ("job", "memory.max", "500")]:
            (self.folder / folder).mkdir(parents=True, exist_ok=True)
            self.write(f"{folder}/{name}", text + "\n")
        (self.folder / "memory").mkdir()
        self.write("memory/memory.limit_in_bytes", "900\n")
        membership = self.folder / self.write("membership", "4:cpu:/job\n3:memory:/elsewhere\n0::/job/step\n")
        self.assertEqual(list(cgroup_limits(membership, self.folder)), [900, 500])


class NoHarm(Watching):
    def script(self, text):
        return self.write("train.py", "import torch\n" + textwrap.dedent(text))

    def test_the_collector_runs_and_its_garbage_is_still_named(self):
        code, output, errors = self.watch("--json", JOBS / "needs_the_collector.py")
        found = json.loads(output)
        self.assertIn("finished", errors)
        self.assertEqual(
            (code, found["kind"], found["line"], found["bytes_per_iteration"]), (1, "collectable", 10, 2 * MIB)
        )

    def test_garbage_that_is_freed_at_once_is_named_too(self):
        script = self.script("""\
            import gc
            def step():
                batch = {"x": torch.ones(256)}
                batch["itself"] = batch
            for i in range(40):
                step()
                scratch = [[] for _ in range(3 * gc.get_threshold()[0])]
            """)
        found = self.report(script, code=1)
        self.assertEqual((found["kind"], found["bytes_per_iteration"], found["made_line"]), ("collectable", 1024, 4))

    @unittest.skipUnless(torch.__version__ >= (2, 4), "these need a newer PyTorch")
    def test_compilers_and_exporters_work_as_without_it(self):
        self.assertEqual(self.watch("--json", JOBS / "strict_export.py")[2], "exported\n")
        script = self.script("""\
            def broken(x):
                print(end="")
                return model(x)
            model, kept = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.ReLU()), []
            whole = torch.compile(model, backend="aot_eager", fullgraph=True)
            parts = torch.compile(broken, backend="eager")
            optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
            for i in range(12):
                (whole(torch.ones(8)) + parts(torch.ones(8))).sum().backward()
                optimizer.step()
                kept.append(torch.ones(4))
            torch.utils.swap_tensors(kept[0], kept[1])
            torch.fx.symbolic_trace(model)
            print(dict(torch._dynamo.utils.counters["frames"]), dict(torch._dynamo.utils.counters["stats"]))
            """)
        _, plain, plain_errors = self.in_fork(lambda: runpy.run_path(script) and 0)
        code, output, errors = self.watch(script)
        self.assertEqual((code, output[: len(plain)], errors), (1, plain, plain_errors))
        self.assertIn("kept.append", output)

    def test_a_failure_of_leakloop_does_not_end_the_job(self):
        self.write("train.py", LEAKY + "    w.sum().backward()\nprint('done')\n")
        for part in [
            "measure.session.Session._sample",
            "measure.session.Session._on_beat",
            "measure.session.Session.__enter__",
            "evidence.peak.PeakRecorder.on_allocation",
            "evidence.tracing.Tracer.settle",
            "process.watcher.classify",
        ]:
            with self.subTest(part), unittest.mock.patch(f"leakloop.watch.{part}", side_effect=KeyError("planted")):
                code, output, errors = self.watch("train.py")
                self.assertEqual((code, output.split()[0], errors.count("runs on unwatched")), (4, "done", 1), errors)
                self.assertIn("planted", output)

    def test_a_report_that_cannot_be_saved_does_not_end_the_job(self):
        self.write("train.py", LEAKY + "print('done')\n")
        code, output, errors = self.watch("--output", "/dev/full", "train.py")
        self.assertEqual((code, output.split()[:3]), (2, ["done", "train.py:", "grows"]))
        self.assertIn("cannot save the report", errors)

        block = "import leakloop\nwith leakloop.watching(output='/dev/full') as report:\n"
        self.write("train.py", block + textwrap.indent(LEAKY, "    ") + "print(report.verdict)\n")
        code, output, errors = self.in_fork(lambda: runpy.run_path(str(self.folder / "train.py")) and 0)
        self.assertEqual((code, output, errors.count("cannot save the report")), (0, "grows\n", 1))

    def test_an_interrupt_in_the_allocator_s_callback_reaches_the_job(self):
        script = self.script("""\
            import signal, time
            def on_alarm(*_):
                raise TimeoutError
            signal.signal(signal.SIGALRM, on_alarm)
            a, v = torch.ones(1000, 1000), torch.ones(1000)
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.005)
                # This allocates again and again, without returning to Python.
                torch.linalg.matrix_power(a, 2**8)
                time.sleep(0.1)
            except TimeoutError:
                print("interrupted")
            """)
        self.assertEqual(self.watch("--json", script)[2], "interrupted\n")

    def test_what_a_signal_handler_raises_during_a_search_of_the_heap_reaches_the_job(self):
        for module, function in [
            ("origins", "Origins.of"),
            ("labels", "reach_from"),
            ("diagnosis", "Examination.find_holder"),
        ]:
            script = self.script(f"""\
                import signal
                from leakloop.watch.evidence import {module}
                def on_alarm(*_):
                    raise TimeoutError
                def interrupted(*arguments):
                    {module}.{function} = original
                    signal.raise_signal(signal.SIGALRM)
                signal.signal(signal.SIGALRM, on_alarm)
                kept, original = [], {module}.{function}
                try:
                    {module}.{function} = interrupted
                    for i in range(20):
                        kept.append(torch.rand(1000) * torch.rand(1000, requires_grad=True))
                except TimeoutError:
                    print("interrupted")
                """)
            with self.subTest(function):
                self.assertIn("interrupted\n", self.watch("--json", script)[2])

    def test_and_so_does_what_it_raises_while_attributes_are_read_or_a_warning_is_written(self):
        for call in ["list(links.attribute_links(Alarming()))", "sys.stderr = Alarming(); shield.warn('')"]:
            script = self.script(f"""\
                import signal, sys
                from leakloop.memory import links
                from leakloop.watch.measure import shield
                def on_alarm(*_):
                    raise TimeoutError
                def alarm(*_):
                    signal.raise_signal(signal.SIGALRM)
                class Alarming:
                    __dict__, write = property(alarm), alarm
                signal.signal(signal.SIGALRM, on_alarm)
                stderr = sys.stderr
                try:
                    {call}
                except TimeoutError:
                    print("interrupted")
                sys.stderr = stderr
                """)
            with self.subTest(call):
                self.assertIn("interrupted\n", self.watch("--json", script)[2])

    def measured(self, action):
        """Gives the output and the peak resident bytes of a fork, in which random numbers are always the same."""

        def seeded():
            random.seed(0)
            torch.manual_seed(0)
            try:
                return action()
            finally:
                status = open("/proc/self/status").read()
                (self.folder / "peak").write_text(status.partition("VmHWM:")[2].split()[0])

        _, output, _ = self.in_fork(seeded)
        return output, 1024 * int((self.folder / "peak").read_text())

    @nightly
    def test_each_sample_script_keeps_its_output_and_nearly_its_peak(self):
        import leakloop.cli

        def plain(file):
            sys.argv, sys.path[0] = [file], os.path.dirname(file)
            runpy.run_path(file, run_name="__main__")

        def watched(file):
            sys.argv = ["leakloop", "--output", "job.json", file]
            leakloop.cli.main()

        files = [
            each for folder in ("scripts", "reports", "clean", "libraries") for each in (DATA / folder).glob("*.py")
        ]
        for file in sorted(str(each) for each in files if each.name not in FULL_SIZE):
            with self.subTest(file):
                started = time.monotonic()
                expected, alone = self.measured(lambda file=file: plain(file))
                output, peak = self.measured(lambda file=file: watched(file))
                print(
                    f"{os.path.basename(file)}: {alone // MIB} MiB, and {peak // MIB} watched",
                    time.monotonic() - started,
                )
                self.assertLessEqual(peak, max(1.15 * alone, alone + 100 * MIB))
                if not output.startswith(expected):
                    self.assertNotEqual(expected, self.measured(lambda file=file: plain(file))[0], output)


if __name__ == "__main__":
    unittest.main()
