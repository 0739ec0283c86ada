"""The settings of a check, from `[tool.leakloop]` in pyproject.toml and from its arguments."""

from __future__ import annotations

import dataclasses
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from leakloop.fake_gpu import Machine, wanted

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

KINDS = ("unbounded", "regional", "collectable", "fault")
KEYS = ("mute", "fail-on", "seconds", "runs", "seed")
USUAL_RUNS, RUNS_FOR_AN_OPERAND, USUAL_SECONDS = 200, 40, 15
"""Without a limit, a check is a number of steps, and so is the same on any machine. Only a slow op gets fewer."""
RUNS_FOR_WASTE, SECONDS_FOR_WASTE = 30, 60
"""Those runs follow one for each choice of the operands that require grad."""


def as_list(value: Any, key: str) -> list[Any]:
    values = list(value) if isinstance(value, (list, tuple, set)) else [value]
    if not all(isinstance(each, (str, os.PathLike)) for each in values):
        raise ValueError(f"{key} must be a string or a list of strings, not {value!r}")
    return values


@dataclasses.dataclass(frozen=True)
class Settings:
    seconds: float | None = None
    runs: int | None = None
    seed: int = 1
    fail_on: tuple[str, ...] = KINDS
    mute_files: tuple[Path, ...] = ()
    mutes: tuple[tuple[str, str], ...] = ()
    """Signatures, each with its reason."""
    fake_gpu: Machine | None = dataclasses.field(default_factory=wanted)
    hunts_waste: bool = False

    @staticmethod
    def of_project(folder: Path) -> Settings:
        """From the nearest pyproject.toml, in this folder or above it."""
        files = [each / "pyproject.toml" for each in [folder, *folder.parents]]
        file = next((each for each in files if each.is_file()), None)
        if file is None:
            return Settings()
        try:
            table = tomllib.loads(file.read_text(encoding="utf-8-sig")).get("tool", {}).get("leakloop", {})
            if unknown := [key for key in table if key.replace("_", "-") not in KEYS]:
                raise ValueError(f"`{unknown[0]}` is no key of [tool.leakloop]; there are {', '.join(KEYS)}")
            return Settings().changed(file.parent, **{key.replace("-", "_"): value for key, value in table.items()})
        except ValueError as error:
            raise ValueError(f"{file}: {error}") from None

    def changed(
        self, folder: Path, mute: Any = None, fail_on: Any = None, fake_gpu: Any = None, **numbers: Any
    ) -> Settings:
        """What is None stays as it is. Mutes are added, and their files are relative to the folder."""
        changes = {key: value for key, value in numbers.items() if value is not None}
        for key, value in changes.items():
            is_whole = key != "seconds"
            if type(value) not in (int, int if is_whole else float) or not (value >= 0 if key == "seed" else value > 0):
                raise ValueError(f"{key} must be a positive {'whole ' * is_whole}number, not {value!r}")
        if fake_gpu is not None:
            changes["fake_gpu"] = Machine.parse(fake_gpu)
        if fail_on is not None:
            changes["fail_on"] = tuple(as_list(fail_on, "fail-on"))
            if not changes["fail_on"] or set(changes["fail_on"]) - set(KINDS):
                raise ValueError(f"fail-on takes one or more of {', '.join(KINDS)}, not {fail_on!r}")
        if isinstance(mute, Mapping):
            changes["mutes"] = (*self.mutes, *((str(key), str(reason)) for key, reason in mute.items()))
        elif mute is not None:
            files = [folder / each for each in as_list(mute, "mute")]
            if missing := [each for each in files if not each.is_file()]:
                raise ValueError(f"there is no mute list {missing[0]}; to mute a signature, map it to its reason")
            changes["mute_files"] = (*self.mute_files, *files)
        return dataclasses.replace(self, **changes)

    def hunting(self, hunt: str) -> Settings:
        if hunt not in ("leaks", "waste"):
            raise ValueError(f"hunt must be 'leaks' or 'waste', not {hunt!r}")
        return dataclasses.replace(self, hunts_waste=True, fail_on=("waste",)) if hunt == "waste" else self

    def options(self, scratch: Path, operands: int) -> list[str]:
        """For `leakloop fuzz`."""
        files = list(self.mute_files)
        if self.mutes:
            files.append(scratch / "muted.txt")
            lines = [f"{signature}  # {' '.join(reason.split())}\n" for signature, reason in self.mutes]
            files[-1].write_text("".join(lines), encoding="utf-8")
        limits = [f"--{name}={value}" for name, value in [("time", self.seconds), ("runs", self.runs)] if value]
        runs = (
            RUNS_FOR_WASTE + 2 ** min(operands, 8) if self.hunts_waste else USUAL_RUNS + RUNS_FOR_AN_OPERAND * operands
        )
        limits = limits or [f"--time={SECONDS_FOR_WASTE if self.hunts_waste else USUAL_SECONDS}", f"--runs={runs}"]
        # An op has few causes of waste, and its report lists them all.
        goal = "--hunt=waste" if self.hunts_waste else "--max-findings=1"
        mutes = [f"--mute={each}" for each in files]
        return [*limits, f"--seed={self.seed}", f"--fail-on={','.join(self.fail_on)}", goal, *mutes]
