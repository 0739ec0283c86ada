"""`--try-fix`: runs the script again with each proposed change, each time in a fresh process."""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from leakloop.memory.site import Site
from leakloop.watch import overlay
from leakloop.watch.classify import Outcome
from leakloop.watch.edits import Editor
from leakloop.watch.proposals import propose

MAX_TRIALS = 10
ROUNDING = 1e-5


@dataclass
class Launch:
    """How the script was started."""

    argv: list[str]
    loop: Site | None
    limit: int | None
    allowed: list[str]
    folder: str = field(default_factory=os.getcwd)
    environment: dict[str, str] = field(default_factory=lambda: dict(os.environ))


class Trial(NamedTuple):
    is_steady: bool
    numbers: list[float]
    """They sum up the first losses and gradients."""


class TriedFix(NamedTuple):
    change: str
    """What worked; or, without a patch, why nothing did."""
    patch: str | None = None


def _run(launch: Launch, file: str | None = None, text: bytes = b"") -> Trial | None:
    """It is None if the script raises or does not end well."""
    with tempfile.TemporaryDirectory() as folder:
        order = Path(folder, "trial")
        order.write_bytes(pickle.dumps((launch, file, text)))
        command = [sys.executable, str(Path(__file__).parents[1] / "start.py"), "trial", str(order)]
        silent = subprocess.DEVNULL
        ended = subprocess.run(
            command, cwd=launch.folder, env=launch.environment, stdin=silent, stdout=silent, stderr=silent
        )
        trial = pickle.loads(order.read_bytes())
    return trial if ended.returncode == 0 and isinstance(trial, Trial) else None


def run_trial(order: str) -> int:
    """This is the fresh process. It writes its result over its order."""
    from leakloop.watch import script

    launch, file, text = pickle.loads(Path(order).read_bytes())
    if file is not None:
        overlay.install(file, text)
    numbers: list[float] = []

    def on_torch() -> None:
        from leakloop.watch.first_step import record_first_step

        record_first_step(numbers)

    # A change may move the loop, so it is chosen anew unless the user has named it.
    result, code = script.watch(launch.argv, launch.loop, launch.limit, launch.allowed, on_torch)
    Path(order).write_bytes(pickle.dumps(Trial(result.verdict == "steady", numbers)))
    return code


def _are_same(before: list[float], after: list[float]) -> bool:
    pairs = zip(before, after)
    return len(before) == len(after) and all(abs(a - b) <= ROUNDING * abs(a) or repr(a) == repr(b) for a, b in pairs)


def try_fixes(result: Outcome, launch: Launch) -> TriedFix:
    changes = propose(result)[:MAX_TRIALS]
    if not changes:
        return TriedFix("nothing, because there is no usual edit for this cause")
    unchanged = None
    for number, change in enumerate(changes, 1):
        print(f"leakloop: trying fix {number} of {len(changes)}: {ascii(change.description)[1:-1]}", file=sys.stderr)
        editor = Editor(change.file)
        trial = _run(launch, change.file, editor.apply(change.edits))
        if trial is None or not trial.is_steady:
            continue
        unchanged = unchanged or _run(launch)
        if unchanged is None:
            return TriedFix("nothing to the end, because the script fails when it is run a second time")
        if _are_same(unchanged.numbers, trial.numbers):
            return TriedFix(change.description, editor.diff(change.edits, launch.folder))
    return TriedFix(f"{len(changes)} changes, of which none was steady with the same first losses and gradients")
