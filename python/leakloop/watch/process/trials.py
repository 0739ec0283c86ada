"""`--try-fix`: runs the script again with each proposed change, each time in a fresh process."""

from __future__ import annotations

import functools
import math
import os
import pickle
import subprocess
import sys
import tempfile
import types
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from leakloop.memory.site import Site
from leakloop.reporting.formats import format_bytes
from leakloop.watch.answer.edits import Editor
from leakloop.watch.answer.proposals import propose
from leakloop.watch.facts import overlay
from leakloop.watch.facts.finding import Choice, TriedFix
from leakloop.watch.process import script
from leakloop.watch.verdict.classify import Outcome

MAX_TRIALS = 10
MAX_CHOICES = 3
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
    growth: tuple[float, float]
    """The bytes and the nodes an iteration."""
    numbers: list[float]
    """They sum up the outputs, losses and gradients."""
    ran_at: tuple[int, int] | None
    """How many numbers and printed bytes there were once all changed lines had run; or None if they never did."""
    printed: bytes = b""


class Patched(NamedTuple):
    file: str
    text: bytes
    stretches: list[range]


def _run(launch: Launch, patched: Patched | None = None) -> Trial | None:
    """It is None if the script raises or does not end well."""
    with tempfile.TemporaryDirectory() as folder:
        order, printed = Path(folder, "trial"), Path(folder, "printed")
        order.write_bytes(pickle.dumps((launch, patched)))
        command = [sys.executable, "-u", str(Path(__file__).parents[2] / "start.py"), "trial", str(order)]
        silent = subprocess.DEVNULL
        with printed.open("wb") as output:
            ended = subprocess.run(
                command, cwd=launch.folder, env=launch.environment, stdin=silent, stdout=output, stderr=silent
            )
        trial = pickle.loads(order.read_bytes())
        is_done = ended.returncode == 0 and isinstance(trial, Trial)
        return trial._replace(printed=printed.read_bytes()) if is_done else None


def run_trial(order: str) -> int:
    """This is the fresh process. It writes its result over its order."""
    launch, patched = pickle.loads(Path(order).read_bytes())
    numbers: list[float] = []
    ran_at: list[tuple[int, int]] = []
    if patched is not None:
        overlay.install(patched.file, patched.text)

    def on_torch() -> None:
        from leakloop.watch.measure import lines
        from leakloop.watch.process.results import record_results

        def on_line(frame: types.FrameType, _: str) -> None:
            if frame.f_code.co_filename == patched.file:
                patched.stretches[:] = [each for each in patched.stretches if frame.f_lineno not in each]
            if not patched.stretches:
                ran_at.append((len(numbers), os.fstat(1).st_size))
                lines.unsubscribe(on_line)

        record_results(numbers)
        if patched is not None:
            lines.subscribe(on_line)

    # A change may move the loop, so it is chosen anew unless the user has named it.
    result, code = script.watch(launch.argv, launch.loop, launch.limit, launch.allowed, on_torch)
    trial = Trial(result.verdict == "steady", _growth(result), numbers, next(iter(ran_at), None))
    Path(order).write_bytes(pickle.dumps(trial))
    return code


def _growth(result: Outcome) -> tuple[float, float]:
    return (result.bytes_per_iteration, result.nodes_per_iteration) if result.kind else (math.inf, math.inf)


def _are_same(before: list[float], after: list[float]) -> bool:
    pairs = zip(before, after)
    return len(before) == len(after) and all(abs(a - b) <= ROUNDING * abs(a) or repr(a) == repr(b) for a, b in pairs)


class _Referee:
    """Compares a trial with the unchanged script."""

    def __init__(self, launch: Launch) -> None:
        self.unchanged = functools.cache(lambda run=1: _run(launch))

    def _prints_the_same(self, unchanged: Trial, trial: Trial) -> bool:
        """A line that differs between two runs of the unchanged script, such as a time, cannot be compared."""
        if unchanged.printed == trial.printed:
            return True
        runs = [each.printed.splitlines() for each in (unchanged, self.unchanged(2) or unchanged, trial)]
        return len(set(map(len, runs))) == 1 and all(one != two or one == new for one, two, new in zip(*runs))

    def costs(self, unchanged: Trial, trial: Trial, ran_at: tuple[int, int]) -> Iterator[str]:
        if not trial.is_steady:
            yield f"it still keeps {format_bytes(trial.growth[0])} an iteration"
        if not self._prints_the_same(unchanged, trial):
            yield "it changes what the script prints"
        elif ran_at == (len(trial.numbers), len(trial.printed)):
            yield "it is not verified, because the script has no later result to compare"


def _helps(trial: Trial, before: tuple[float, float]) -> bool:
    """Short of being steady, it may keep the data alone, without its graph or its base."""
    size, nodes = trial.growth
    return trial.is_steady or (nodes == 0 and size <= before[0] and (before[1] > 0 or 2 * size < before[0]))


def try_fixes(result: Outcome, launch: Launch) -> TriedFix:
    changes = propose(result)[:MAX_TRIALS]
    if not changes:
        return TriedFix("nothing, because there is no usual edit for this cause")
    referee = _Referee(launch)
    choices: list[Choice] = []
    for number, change in enumerate(changes, 1):
        if change.cost and len(choices) >= MAX_CHOICES:
            break
        print(f"leakloop: trying fix {number} of {len(changes)}: {ascii(change.description)[1:-1]}", file=sys.stderr)
        editor = Editor(change.file)
        trial = _run(launch, Patched(change.file, editor.apply(change.edits), editor.changed_lines(change.edits)))
        if trial is None or trial.ran_at is None or not _helps(trial, _growth(result)):
            continue
        if (unchanged := referee.unchanged()) is None:
            return TriedFix("nothing to the end, because the script fails when it is run a second time")
        if _are_same(unchanged.numbers, trial.numbers):
            patch = editor.diff(change.edits, launch.folder)
            costs = [*filter(None, [change.cost]), *referee.costs(unchanged, trial, trial.ran_at)]
            if not costs:
                return TriedFix(change.description, patch)
            choices.append(Choice(change.description, "; ".join(costs), patch))
    told = f"{number} change{'s' * (number > 1)}, of which none was steady with the same results and at no cost"
    return TriedFix(told, choices=tuple(choices[:MAX_CHOICES]))
