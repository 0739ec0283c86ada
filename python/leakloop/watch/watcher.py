"""Attaches to the running process: it joins the measuring to the gathering of evidence."""

from __future__ import annotations

import contextlib
import traceback
from collections.abc import Callable, Iterable

from leakloop.memory.counters import counter
from leakloop.memory.site import Site
from leakloop.watch import source
from leakloop.watch.classify import Evidence
from leakloop.watch.examining import Examiner, read_source
from leakloop.watch.loops import Loop
from leakloop.watch.peak import PeakRecorder
from leakloop.watch.session import Session


def is_out_of_memory(error: BaseException) -> bool:
    told = str(error).lower()
    is_pytorchs = isinstance(error, RuntimeError) and ("out of memory" in told or "can't allocate memory" in told)
    return is_pytorchs or isinstance(error, MemoryError)


class Watcher:
    def __init__(
        self,
        only: Site | None = None,
        allowed: Iterable[str] = (),
        extra: dict[str, object] | None = None,
        measures_host: bool = True,
        after_sample: Callable[[Loop], None] = lambda loop: None,
    ) -> None:
        """`extra` has further variables from which holders are sought."""
        self.session = Session(self, only, measures_host)
        self._examiner = Examiner(self.session, {name.split(".")[-1] for name in allowed}, extra or {})
        self._peak = PeakRecorder(extra or {})
        self._after_sample = after_sample
        self._undo = contextlib.ExitStack()

    def __enter__(self) -> Watcher:
        self._undo.enter_context(self.session)
        self._undo.callback(self._examiner.stop_tracing)
        counter().listen(self._peak.on_allocation)
        self._undo.callback(counter().listen, None)
        return self

    def __exit__(self, *_: object) -> None:
        self._undo.close()

    def before_sample(self) -> None:
        self._examiner.before_sample()

    def on_sample(self, loop: Loop) -> None:
        self._examiner.on_sample(loop)
        # The peak of a loop that leaks moves in every iteration.
        if len(loop.samples) <= 3 or loop.iterations & (loop.iterations - 1) == 0:
            self._peak.look(loop.samples[-1].bytes)
        self._after_sample(loop)

    def on_leave(self, loop: Loop) -> None:
        self._examiner.on_leave(loop)
        if loop.runs <= 2:
            self._peak.look(self.session.live_bytes(), is_last_chance=loop.parent is None and loop.runs == 1)

    def before_backward(self) -> None:
        if not counter().has_blocks():
            self._peak.look(self.session.live_bytes())

    def before_stopping(self, loop: Loop) -> None:
        """A library's loop does not say when it is left, so this must be called before the script is stopped in one."""
        if loop.runs == 0 and loop.rising():
            self._examiner.stop_tracing()
            self._examiner.examine(loop)

    def evidence(self, ending: BaseException | None = None) -> Evidence:
        """Gathers what is still missing. `ending` is what the script has raised."""
        session = self.session
        self._examiner.stop_tracing()
        chosen = session.chosen()
        if chosen is not None and chosen.rising():
            # A library's loop ends unannounced, so its last examination may be old, or lack the lines.
            if chosen.finding is None or (chosen.runs == 0 and chosen.finding.made is None):
                self._examiner.examine(chosen, has_ended=True)
        for loop in session.loops.values():
            for finding in filter(None, [loop.finding, loop.host_finding, loop.pile.finding if loop.pile else None]):
                read_source(finding, loop)

        has_run_out = ending is not None and is_out_of_memory(ending)
        if ending is not None and has_run_out:
            places = [
                each
                for each in traceback.walk_tb(ending.__traceback__)
                if source.is_user_file(each[0].f_code.co_filename)
            ]
            site = Site(places[-1][0].f_code.co_filename, places[-1][1]) if places else None
            self._peak.on_out_of_memory([frame for frame, _ in places], site)
        else:
            self._peak.look(session.live_bytes(), is_last_chance=True)
        peak = self._peak.peak()
        session.live_bytes()  # The counter's last peak is credited by reading it.
        return Evidence(list(session.loops.values()), chosen, session.peak, peak, has_run_out, session.host.is_on)
