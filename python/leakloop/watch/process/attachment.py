"""Attaches to the running process: it watches once the job has imported PyTorch."""

from __future__ import annotations

import contextlib
import os
import sys
from typing import TYPE_CHECKING, Callable, NamedTuple

from leakloop import fake_gpu
from leakloop.memory.site import Site
from leakloop.reporting.record import Record
from leakloop.watch.answer.report import Subject, to_record
from leakloop.watch.facts import forks, source
from leakloop.watch.facts.loops import Loop, Work
from leakloop.watch.process import exits, importing
from leakloop.watch.process.ending import with_error
from leakloop.watch.process.job import Job
from leakloop.watch.verdict.classify import Outcome

if TYPE_CHECKING:
    from leakloop.watch.process.progress import Progress
    from leakloop.watch.process.watcher import Watcher


class Enough(SystemExit):
    """Stops the script after `--iterations`, with the exit code 0."""


class Abrupt(NamedTuple):
    """What the main process does if the script never returns to it."""

    before_exit: Callable[[Record, int], int]
    before_exec: Callable[[exits.Program], exits.Program]


class Attachment:
    def __init__(self, job: Job, subject: Subject, on_torch: Callable[[], None] = lambda: None) -> None:
        self.subject = subject
        self._undo = contextlib.ExitStack()
        self._abrupt: Abrupt | None = None
        self._job = job
        self._on_torch = on_torch
        self._watcher: Watcher | None = None
        self._progress: Progress | None = None
        self._excuse = "the script did not import PyTorch"
        self._has_ended = False
        self._reports_at_exit = False

    def install(self, abrupt: Abrupt | None = None) -> None:
        self._abrupt = abrupt
        exits.intercept(self._before_exit, self._before_exec)
        importing.after_torch(self._open)

    def end(self, ending: BaseException | None) -> Outcome:
        """`ending` is what the script has raised."""
        watcher, self._watcher, self._has_ended = self._watcher, None, True
        self._undo.close()
        if watcher is None:
            return with_error(Outcome(message=self._excuse), ending)
        result = watcher.outcome(ending)
        watcher.__exit__()
        return with_error(result, ending)

    def end_as_child(self, ending: BaseException | None = None) -> None:
        """Leaves the report for the main process. Python keeps an uncaught exception in `sys.last_value`."""
        if self._watcher is not None and not self._watcher.session.is_a_loaders_worker():
            self._name_subject()
            self._job.publish(to_record(self.subject, self.end(ending or getattr(sys, "last_value", None))))

    def _is_main(self) -> bool:
        return os.getpid() == self._job.main_pid and not self._has_ended

    def _leave_loops(self) -> None:
        if self._watcher is not None:
            self._watcher.shield(self._watcher.before_stopping)()

    def _before_exit(self, code: int) -> int:
        self._leave_loops()
        if self._abrupt is not None and self._is_main():
            return self._abrupt.before_exit(to_record(self.subject, self.end(None)), code)
        self.end_as_child()
        return code

    def _before_exec(self, program: exits.Program) -> exits.Program:
        abrupt = self._abrupt if self._is_main() else None
        self._leave_loops()
        self.end_as_child()
        return abrupt.before_exec(program) if abrupt else program

    def _open(self) -> None:
        if self._watcher is not None or self._has_ended:
            return
        try:
            from leakloop.watch.measure import iterations
            from leakloop.watch.process.watcher import Watcher

            fake_gpu.adapt_pytorch()
            self._start_progress()
            self._watcher = watcher = Watcher(
                self._job.loop, self._job.allowed, after_sample=self._after_sample
            ).__enter__()
        except Exception as error:  # Whatever is wrong here, the job's `import torch` must succeed.
            self._excuse = f"watching could not begin, because of {type(error).__name__}: {error}"
            print(f"leakloop: {self._excuse}; the job runs on unwatched", file=sys.stderr)
            return
        session = watcher.session
        tick = session.tick if self._job.limit is None else lambda site: self._tick(watcher, site)
        listener, also = iterations.Listener(session.enter, tick, session.leave), self._job.loop
        self._undo.enter_context(iterations.following(listener, watcher.shield, also.file if also else None))
        forks.in_each_child(self._follow_fork)
        self._on_torch()

    def _name_subject(self) -> None:
        """A child that runs `-m`, or that `multiprocessing` has spawned, knows its script only once that runs."""
        if self.subject.name in ("-m", "-c") and os.path.isfile(sys.argv[0]):
            self.subject.name, self.subject.script = os.path.relpath(sys.argv[0]), os.path.abspath(sys.argv[0])

    def _start_progress(self) -> None:
        from leakloop.watch.process.progress import Progress

        self._progress = Progress(self.subject, self._job.publish if self._job.wants_progress else None)

    def _follow_fork(self) -> None:
        if forks.is_a_loaders():
            self._watcher, self._has_ended = None, True
            self._undo.close()
        if self._watcher is not None:
            self._watcher.follow_fork()
            self._start_progress()
            self._reports_at_exit = False

    def _tick(self, watcher: Watcher, site: Site) -> None:
        watcher.session.tick(site)
        if self._job.limit is not None and (loop := watcher.session.loops.get(site)):
            self._stop_if_enough(watcher, loop)

    def _after_sample(self, watcher: Watcher, loop: Loop) -> None:
        if os.getpid() != self._job.main_pid and not self._reports_at_exit:
            self._report_at_exit()
        assert self._progress is not None
        self._name_subject()
        self._progress.on_sample(watcher, loop)
        self._stop_if_enough(watcher, loop)

    def _report_at_exit(self) -> None:
        """A child that `multiprocessing` has forked runs only that module's own finalizers."""
        import multiprocessing.util

        self._reports_at_exit = True
        multiprocessing.util.Finalize(None, self.end_as_child, exitpriority=0)

    def _stop_if_enough(self, watcher: Watcher, loop: Loop) -> None:
        limit = self._job.limit
        if limit is None or loop.iterations < limit or not loop.samples:
            return
        if loop.iterations % loop.stride != 0 and loop.iterations > limit or watcher.session.chosen() is not loop:
            return
        trains = max(loop.work, loop.nested_work) >= Work.BACKWARD
        # A child that only prepares data must run to its end, or the job would lack that data.
        may_stop = os.getpid() == self._job.main_pid or max(loop.work, loop.nested_work) > Work.TENSORS
        if (
            self._job.loop
            or trains
            or (may_stop and not source.may_train_elsewhere(self.subject.script or "", loop.site))
        ):
            watcher.before_stopping()
            raise Enough
