"""Watching from within the user's own process."""

from __future__ import annotations

import contextlib
import json
import os
import sys
import types
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from leakloop.reporting import page, record, saving, text
from leakloop.reporting.folding import fold
from leakloop.reporting.record import Record

if TYPE_CHECKING:
    from leakloop.watch.process.watcher import Watcher


class Report:
    """Once the block has ended, each field of the JSON report is an attribute, such as `verdict` and `holder`."""

    def __init__(self) -> None:
        self._record: Record | None = None

    def to_dict(self) -> Record:
        if self._record is None:
            raise RuntimeError("the report is ready once the `with leakloop.watching()` block has ended")
        return self._record

    def to_json(self) -> str:
        return json.dumps(self.to_dict())

    def to_html(self) -> str:
        return page.to_html(self.to_dict())

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self.to_dict():
            raise AttributeError(f"a report has no field '{name}'")
        return self.to_dict()[name]

    def __getitem__(self, name: str) -> Any:
        return self.to_dict()[name]

    def __repr__(self) -> str:
        return "leakloop is still watching" if self._record is None else text.to_text(self._record)

    def _repr_html_(self) -> str | None:
        return None if self._record is None else page.to_frame(self._record)


class watching:
    """`with leakloop.watching() as report:` watches the loops that run in the block, as `leakloop watch` would.

    `allow` names the variables and attributes that are meant to grow, and `host` judges the process's memory too.
    The JSON report and the page are kept up to date in the files `output` and `html`."""

    def __init__(
        self,
        allow: Iterable[str] = (),
        host: bool = True,
        output: str | os.PathLike[str] | None = None,
        html: str | os.PathLike[str] | None = None,
        name: str | None = None,
    ) -> None:
        self._allowed = [allow] if isinstance(allow, str) else list(allow)
        self._measures_host = host
        self._output, self._html = (None if each is None else record.writable(each) for each in (output, html))
        self._name = name
        self._undo = contextlib.ExitStack()

    def __enter__(self) -> Report:
        from leakloop.watch.answer.report import Subject
        from leakloop.watch.facts import source
        from leakloop.watch.measure import iterations
        from leakloop.watch.process.progress import Progress
        from leakloop.watch.process.watcher import Watcher

        file = sys._getframe(1).f_code.co_filename
        script = file if self._name is None else None
        self._subject = Subject(self._name or source.cell_name(file) or os.path.basename(file), script, list(sys.argv))
        progress = Progress(self._subject, self._save if self._output or self._html else None)
        self._watcher: Watcher = Watcher(None, self._allowed, None, self._measures_host, progress.on_sample)
        self._undo.enter_context(self._watcher)
        session = self._watcher.session
        listener = iterations.Listener(session.enter, session.tick, session.leave)
        self._undo.enter_context(iterations.following(listener, session.shield))
        self._report = Report()
        return self._report

    def __exit__(self, kind: object, ending: BaseException | None, traceback: types.TracebackType | None) -> None:
        from leakloop.watch.answer.report import to_record
        from leakloop.watch.process.ending import with_error

        with self._undo:
            result = with_error(self._watcher.outcome(ending), ending)
        own = to_record(self._subject, result)
        self._report._record = fold([own], own, expects_every_rank=False)
        self._save(own)

    def _save(self, own: Record) -> None:
        with saving.warning_on_failure():
            saving.save(fold([own], own, expects_every_rank=False), self._output, self._html)
