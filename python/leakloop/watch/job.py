"""A job is all the Python processes under one `leakloop watch`. They share its options through the environment, and
their reports through a folder."""

from __future__ import annotations

import contextlib
import dataclasses
import fcntl
import json
import os
import secrets
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from leakloop.memory.site import Site
from leakloop.reporting import page, record
from leakloop.reporting.folding import fold
from leakloop.reporting.record import Record

VARIABLE = "LEAKLOOP_JOB"
STARTUP = str(Path(__file__).with_name("startup"))
SECONDS_FOR_RANKS_TO_END = 10


@dataclasses.dataclass
class Job:
    """All paths are absolute, because a process may change its folder."""

    command: list[str]
    loop: Site | None = None
    limit: int | None = None
    allowed: list[str] = dataclasses.field(default_factory=list)
    output: str | None = None
    html: str | None = None
    shared_folder: str | None = None
    """The user's folder, into which the jobs of other machines report too."""
    is_whole: bool = True
    """Whether all ranks are expected to be processes of this job."""
    name: str = dataclasses.field(default_factory=lambda: secrets.token_hex(8))
    scratch: str = dataclasses.field(default_factory=tempfile.gettempdir)
    main_pid: int = dataclasses.field(default_factory=os.getpid)

    @staticmethod
    def inherited() -> Job:
        job = Job(**json.loads(os.environ[VARIABLE]))
        job.loop = job.loop and Site(*job.loop)
        return job

    def bequeath(self) -> None:
        """Each Python that is started from now on attaches itself to this job: see startup/sitecustomize.py."""
        os.environ[VARIABLE] = json.dumps(dataclasses.asdict(self))
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [STARTUP, os.environ.get("PYTHONPATH")]))

    @property
    def wants_progress(self) -> bool:
        """A child always reports as it runs, because it may be killed while the main process lives on."""
        return bool(self.output or self.html or self.shared_folder) or os.getpid() != self.main_pid

    def publish(self, own: Record) -> None:
        """Saves the report of this process, and rewrites the job's."""
        with self._writing(), self._locked():
            self._save_own(own)
            if self.output or self.html:
                self.save(self._merged(self._records()))

    def save(self, report: Record) -> None:
        if self.output:
            record.save(Path(self.output), report)
        if self.html:
            record.write_whole(Path(self.html), page.to_html(report))

    def end(self, own: Record | None, otherwise: Record) -> Record:
        """Gives the report of the whole job, or `otherwise` if there is none. `own` is that of the main process."""
        if own is not None and self.shared_folder:
            with self._writing():
                self._save_own(own)
        deadline = time.monotonic() + SECONDS_FOR_RANKS_TO_END
        while time.monotonic() < deadline and any(map(_is_a_running_rank, self._records())):
            time.sleep(0.1)
        records = [each for each in self._records() if each["pid"] != os.getpid()] + ([own] if own else [])
        self.clean_up()
        return self._merged(records or [otherwise])

    def clean_up(self) -> None:
        shutil.rmtree(self._own_folder, ignore_errors=True)

    @property
    def _own_folder(self) -> Path:
        return Path(self.scratch, f"leakloop-{self.name}")

    @property
    def _folder(self) -> Path:
        return Path(self.shared_folder or self._own_folder)

    def _save_own(self, own: Record) -> None:
        record.save(self._folder / f"{own['host']}-{own['pid']}.{self.name}.json", own)

    def _records(self) -> list[Record]:
        return [record.load(file) for file in sorted(self._folder.glob(f"*.{self.name}.json"))]

    def _merged(self, records: list[Record]) -> Record:
        main = next((each for each in records if each["pid"] == self.main_pid), None)
        return fold(records, main, expects_every_rank=self.is_whole)

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        """Otherwise a process could write its older view of the job over another's newer one."""
        self._own_folder.mkdir(mode=0o700, exist_ok=True)
        with open(self._own_folder / "lock", "w") as lock:
            fcntl.lockf(lock, fcntl.LOCK_EX)
            yield

    _has_warned = False

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        """A full disk is no reason to stop watching."""
        try:
            yield
        except OSError as error:
            if not self._has_warned:
                self._has_warned = True
                print(f"leakloop: cannot save the report: {error}", file=sys.stderr)


def _is_a_running_rank(report: Record) -> bool:
    """A launcher such as Lightning's is rank 0 itself, and ends without waiting for the others."""
    if report["finished"] or report["rank"] is None or report["pid"] == os.getpid():
        return False
    try:
        os.kill(report["pid"], 0)
    except OSError:
        return False
    return True
