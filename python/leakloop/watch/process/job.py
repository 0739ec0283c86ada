"""A job is all the Python processes under one `leakloop watch`. They share its options through the environment, and
their reports through a folder."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import secrets
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from leakloop.memory.site import Site
from leakloop.reporting import record, saving
from leakloop.reporting.folding import fold
from leakloop.reporting.record import Record

VARIABLE = "LEAKLOOP_JOB"
STARTUP = str(Path(__file__).parents[1] / "startup")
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
        return Job.from_json(os.environ[VARIABLE])

    @staticmethod
    def from_json(text: str) -> Job:
        job = Job(**json.loads(text))
        job.loop = job.loop and Site(*job.loop)
        return job

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self))

    def bequeath(self) -> None:
        """Each Python that is started from now on attaches itself to this job: see startup/sitecustomize.py."""
        os.environ[VARIABLE] = self.to_json()
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [STARTUP, os.environ.get("PYTHONPATH")]))

    @property
    def wants_progress(self) -> bool:
        """A child always reports as it runs, because it may be killed while the main process lives on."""
        return bool(self.output or self.html or self.shared_folder) or os.getpid() != self.main_pid

    @contextlib.contextmanager
    def running(self, is_resumed: bool = False) -> Iterator[None]:
        """The main process runs the job in this block. The job's own folder exists for just as long."""
        self._own_folder.mkdir(mode=0o700, exist_ok=is_resumed)
        try:
            yield
        finally:
            if os.getpid() == self.main_pid:
                with contextlib.suppress(OSError), self._locked():
                    shutil.rmtree(self._own_folder, ignore_errors=True)

    def publish(self, own: Record) -> None:
        """Saves the report of this process, and rewrites the job's unless that is final."""
        with saving.warning_on_failure():
            if self.shared_folder or self._own_folder.exists():
                self._save_own(own)
            if (self.output or self.html) and self._own_folder.exists():
                with self._locked():
                    if self._own_folder.exists():
                        saving.save(self._merged(self._records()), self.output, self.html)

    def end(self, own: Record | None, otherwise: Record) -> Record:
        """Gives the report of the whole job, or `otherwise` if there is none. `own` is that of the main process."""
        if own is not None and self.shared_folder:
            with saving.warning_on_failure():
                self._save_own(own)
        deadline = time.monotonic() + SECONDS_FOR_RANKS_TO_END
        while time.monotonic() < deadline and any(map(_is_a_running_rank, self._records())):
            time.sleep(0.1)
        records = [each for each in self._records() if own is None or each["pid"] != os.getpid()] + (
            [own] if own else []
        )
        return self._merged(records or [otherwise])

    @property
    def _own_folder(self) -> Path:
        return Path(self.scratch, f"leakloop-{self.name}")

    @property
    def _folder(self) -> Path:
        return Path(self.shared_folder or self._own_folder)

    def _save_own(self, own: Record) -> None:
        # A process keeps its number through `exec`, so the time tells its programs apart.
        record.save(self._folder / f"{own['host']}-{own['pid']}-{int(1000 * own['started'])}.{self.name}.json", own)

    def _records(self) -> list[Record]:
        return [record.load(file) for file in sorted(self._folder.glob(f"*.{self.name}.json"))]

    def _merged(self, records: list[Record]) -> Record:
        main = next((each for each in records if each["pid"] == self.main_pid), None)
        return fold(records, main, expects_every_rank=self.is_whole)

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        """Otherwise a process could write its older view of the job over another's newer one."""
        with open(self._own_folder / "lock", "w") as lock:
            if os.name == "posix":
                os.lockf(lock.fileno(), os.F_LOCK, 0)
            yield


def _is_a_running_rank(report: Record) -> bool:
    """A launcher such as Lightning's is rank 0 itself, and ends without waiting for the others."""
    if report["finished"] or report["rank"] is None or report["pid"] == os.getpid() or os.name != "posix":
        return False
    try:
        os.kill(report["pid"], 0)
    except OSError:
        return False
    return True
