"""Checks one example, and words what the campaign has found and covered."""

from __future__ import annotations

import collections
import dataclasses
import shutil
import tempfile
from pathlib import Path
from typing import Any

from leakloop.fake_gpu import FakeGpu
from leakloop.ops import OpNotChecked, campaign
from leakloop.ops.example import Example
from leakloop.ops.settings import Settings
from leakloop.reporting import fake_gpu

MAX_VALUES_LISTED = 8


def listed(values: list[str]) -> str:
    numbers = sorted(int(each) for each in values if each.lstrip("-").isdigit())
    words = [each for each in values if not each.lstrip("-").isdigit()]
    if len(numbers) > MAX_VALUES_LISTED:
        return ", ".join([f"{len(numbers)} from {numbers[0]} to {numbers[-1]}", *words])
    return ", ".join([*map(str, numbers), *words])


def _rows_on_fake(result: dict[str, Any]) -> list[tuple[str, str]]:
    if "fake_gpu" not in result:
        return []
    return list(fake_gpu.rows(result["fake_gpu"], lambda file, line: f"{file}:{line}" if line else file))


@dataclasses.dataclass(frozen=True)
class Coverage:
    """What a check that has passed has covered."""

    name: str
    steps: int
    calls: int
    raised: int
    """Of those calls."""
    variations: dict[str, dict[str, int]]
    """For each, such as "dtype=torch.float16", how many calls have `returned` and how many have `raised`."""
    life_cycles: list[str]
    """The forms of PyTorch that have run beside the op."""
    native_features: int
    """The edges and outcomes of comparisons that were reached, in an extension that is built with coverage."""
    ignored: list[str]
    """A line for each finding that is no failure."""
    campaign: dict[str, Any] = dataclasses.field(repr=False)
    """The JSON of `leakloop fuzz`."""

    @staticmethod
    def of(example: Example, result: dict[str, Any]) -> Coverage:
        forms = dict(result["step_forms"])
        own = forms.pop(example.form)
        has_run = [name for name, form in forms.items() if form["emitted"] > form["dropped"] + form["raised"]]
        ignored = [
            f"{each['kind'] or 'a fault'}, which is no failure: {each['signature']}" for each in result["findings"]
        ]
        ignored += [f"muted: {each['signature']} ({each['reason']})" for each in result["muted"]]
        ignored += [f"in PyTorch itself: {each}" for each in result["of_base"]] + result["filling"] + result["remarks"]
        if result["unjudged_tensors"]:
            ignored.append(f"not judged: {result['unjudged_tensors']} of {result['saved_tensors']} saved tensors")
        if result["unmeasured"]:
            ignored.append(f"not measured, as too slow or out of time: {result['unmeasured']} of the steps")
        return Coverage(
            name=example.name,
            steps=result["steps"],
            calls=own["emitted"] - own["dropped"],
            raised=own["raised"],
            variations=own["variations"],
            life_cycles=[name for name in has_run if not name.startswith("tensor_")],
            native_features=result["native_features"],
            ignored=ignored,
            campaign=result,
        )

    @property
    def headline(self) -> str:
        counts = f"{self.steps} steps, with {self.calls} calls of which {self.raised} raised"
        return f"{self.name}: no failure in {counts}" + ", on a fake GPU" * ("fake_gpu" in self.campaign)

    def __str__(self) -> str:
        returned, refused = collections.defaultdict(list), []
        for variation, counts in self.variations.items():
            trait, _, value = variation.partition("=")
            if counts["returned"] and value:
                returned[trait].append(value)
            elif value and not value.lstrip("-").isdigit():
                refused.append(variation)
        rows = [(trait, listed(values)) for trait, values in returned.items()]
        rows += [("always raised", ", ".join(refused)), ("life cycles", ", ".join(self.life_cycles))]
        rows += [("native code", f"{self.native_features} edges and comparisons" if self.native_features else "")]
        saved = self.campaign["saved_tensors"]
        judged = saved - self.campaign["unjudged_tensors"]
        rows += [("waste", f"0% of the bytes of the {judged} saved tensors that were judged" * bool(judged))]
        rows += [("ignored", each) for each in self.ignored] + _rows_on_fake(self.campaign)
        return "\n".join([self.headline, *(f"  {label:<14} {text}" for label, text in rows if text)])


def condition_of(finding: dict[str, Any]) -> str:
    return f" when {' and '.join(finding['trigger'])}" if finding["trigger"] else ""


def wording_of(example: Example, finding: dict[str, Any], target: Path, more: list[tuple[str, str]]) -> str:
    repro = Path(finding["file"]).read_text(encoding="utf-8", errors="replace")
    lines = repro.splitlines()
    header = [line[2:].split(": ", 1) for line in lines[: next(n for n, line in enumerate(lines) if line[:1] != "#")]]
    rows = [row for row in header if row[0] not in ("leakloop", "verdict", "closed step", "seen in", "device")]
    if not finding["trigger"]:
        rows.insert(1, ["trigger", "the operands are those of the example"])
    what = {"fault": "has a fault", "waste": "wastes memory"}.get(finding["verdict"], "leaks")
    return "\n".join(
        [
            f"{example.name} {what}{condition_of(finding)}",
            *(f"  {label:<10} {text}" for label, text in [*rows, *more]),
            f"  {'repro':<10} {finding['file']}",
            f"  {'target':<10} {target}",
            "",
            *lines[len(header) :],
        ]
    )


def waste_if_frozen(frozen: Example, settings: Settings) -> list[str]:
    """A module that is trained today may be frozen tomorrow. Its waste then is worth knowing, and is no failure."""
    with tempfile.TemporaryDirectory(prefix="leakloop-op-") as folder:
        try:
            check(frozen, dataclasses.replace(settings, runs=2 + 2 ** len(frozen.operands)), Path(folder))
        except OpNotChecked:
            pass
        except AssertionError as error:
            return [
                f"if frozen and in eval mode: {each['signature']}, which is {each['waste']['bytes']:,} B"
                for each in vars(error)["findings"]
            ]
    return []


def check(example: Example, settings: Settings, out: Path | None = None) -> Coverage:
    """The folder with the target file and the repro is kept only if there is a finding, or if `out` names it."""
    __tracebackhide__ = True
    folder = Path(tempfile.mkdtemp(prefix="leakloop-op-")) if out is None else out.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    target = folder / f"{example.name}.toml"
    try:
        example.write(target)
        options = [*settings.options(folder, len(example.operands)), f"--out={folder}"]
        result = campaign.fuzz(example, target, options, settings.fake_gpu)
    finally:
        if out is None and all(each.name.startswith("example_") for each in folder.glob("*.py")):
            shutil.rmtree(folder)
    if settings.fake_gpu is not None:  # An example on the cpu may still use it.
        result.setdefault("fake_gpu", FakeGpu(settings.fake_gpu).to_json())
    if failures := [each for each in result["findings"] if (each["kind"] or each["verdict"]) in settings.fail_on]:
        further = [("and", each["signature"] + condition_of(each)) for each in failures[1:]]
        error = AssertionError(wording_of(example, failures[0], target, further + _rows_on_fake(result)))
        vars(error)["findings"] = failures
        raise error
    for each in result.get("fake_gpu", {}).get("refusals", []):
        raise OpNotChecked(f"{example.name} was not checked, because the fake GPU cannot answer {each['call']}")
    form = result["step_forms"].get(example.form, {"variations": {}, "error": None})
    as_given = form["variations"].get("example")
    if form["error"] and (result["errors"] or (as_given and not as_given["returned"])):
        raise OpNotChecked(f"{example.name} has never run on its example: {form['error']}")
    for obstacle in result["errors"] + result["unproved"]:
        raise OpNotChecked(f"{example.name} was not checked: {obstacle}")
    if settings.hunts_waste and not result["passes"]:
        raise OpNotChecked(f"{example.name} was not checked, because no backward pass has run through it")
    if result["unjudged_tensors"] == result["saved_tensors"] > 0:
        raise OpNotChecked(f"{example.name} was not checked, because none of its saved tensors could be judged")
    return Coverage.of(example, result)
