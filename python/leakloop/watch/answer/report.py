"""Turns an outcome into its record, which holds all that any rendering needs."""

from __future__ import annotations

import dataclasses
import json
import linecache
import os
import platform
import socket
import sys
import time
from collections.abc import Iterable
from typing import Any

from leakloop import __version__, fake_gpu
from leakloop.memory.site import Site
from leakloop.reporting import text
from leakloop.reporting.record import Record, completed
from leakloop.watch.answer.advice import advise
from leakloop.watch.answer.remedies import remedies
from leakloop.watch.facts import ranks, source
from leakloop.watch.facts.finding import Finding
from leakloop.watch.facts.loops import Loop, Work
from leakloop.watch.verdict.classify import Outcome
from leakloop.watch.verdict.outlook import seconds_left

MAX_LINES_FOR_A_WHOLE_FILE = 120
LINES_AROUND = 8
MAX_PEAK_TENSORS = 10


@dataclasses.dataclass
class Subject:
    """What is watched."""

    name: str
    script: str | None = None
    """The file whose lines are given without its name."""
    command: list[str] = dataclasses.field(default_factory=list)
    started: float = dataclasses.field(default_factory=time.time)


def _rate(value: float) -> float:
    return int(value) if value == int(value) else value


def _place(prefix: str, site: Site | None) -> Record:
    return {f"{prefix}line": site and site.line, f"{prefix or 'line_'}file": site and site.file}


def _growth(result: Outcome, finding: Finding) -> Record:
    tried, advice = result.tried_fix, advise(result)
    holders = [each for each in [finding, *finding.others] if each.chain]
    return {
        "holder": finding.holder,
        "place": result.finding.place if result.finding else None,
        **_place("made_", finding.made),
        "chain": finding.chain,
        "is_cycle": finding.is_cycle,
        "ownership": "cycle" if finding.is_cycle else "held" if finding.chain else None,
        "stack": [each._asdict() for each in finding.stack]
        + [{"function": None, "file": each.file, "line": each.line} for each in [finding.keeper] if each],
        "advice": advice or None,
        "holders": [
            {"holder": each.holder, "place": each.place, "chain": each.chain, "message": each.cause.wording}
            | _place("", each.keeper)
            for each in holders
        ],
        "kept": [
            {"what": each.what, "bytes": each.bytes, "shown_bytes": each.shown_bytes, **_place("made_", each.made)}
            for each in finding.kept
        ],
        "fix": {"change": tried.change, "patch": tried.patch}
        if tried and tried.patch
        else advice and {"change": advice},
        "tried": tried.change if tried and not tried.patch else None,
        "choices": [each._asdict() for each in tried.choices] if tried else [],
        "seconds_left": seconds_left(result),
    }


def _peak(result: Outcome) -> Record:
    peak = result.evidence.peak
    return {
        **_place("peak_", peak.site),
        "peak_is_exact": peak.is_exact,
        "peak_device": peak.device,
        "peak_parts": {role.value: size for role, size in peak.parts.items()},
        "peak_tensors": [
            {"bytes": each.bytes, "holder": each.holder, **_place("made_", each.made)}
            | {"role": each.role.value, "never_read_again": each.is_never_read}
            | {"dtype": each.layout and each.layout.dtype, "shape": each.layout and list(each.layout.shape)}
            | {"module": each.module, "function": each.function, "saved_by": each.saved_by}
            for each in peak.tensors[:MAX_PEAK_TENSORS]
        ],
        "peak_phase": peak.activity and peak.activity.value,
        "peak_unexplained_bytes": peak.unexplained,
        "peak_remedies": [each._asdict() for each in remedies(result)],
    }


def _series(loop: Loop) -> Record:
    figures = ["nodes", "peak", "borrowed", "reserved", "host", "children"]
    series = {"iteration": loop.values("iteration"), "live": loop.values("bytes")}
    series |= {each.resource.value: loop.values(each) for each in loop.rising_resources()[::-1]}
    return series | {name: values for name in figures if any(values := loop.values(name))}


def _source(sites: Iterable[Site | None]) -> dict[str, dict[str, str]]:
    """A short file is kept whole, and of a long one only what is near those lines."""
    excerpts: dict[str, dict[str, str]] = {}
    for file, line in filter(None, sites):
        lines = linecache.getlines(file)
        reach = len(lines) if len(lines) <= MAX_LINES_FOR_A_WHOLE_FILE else LINES_AROUND
        for number in range(max(line - reach, 1), min(line + reach, len(lines)) + 1):
            excerpts.setdefault(file, {})[str(number)] = lines[number - 1].rstrip()
    return excerpts


def _process(subject: Subject, is_finished: bool) -> Record:
    versions = {"leakloop": __version__, "python": platform.python_version()}
    versions |= {"torch": str(sys.modules["torch"].__version__)} if "torch" in sys.modules else {}
    rank, world_size = ranks.of_this_process()
    place = {"rank": rank, "world_size": world_size, "pid": os.getpid(), "host": socket.gethostname()}
    return {
        "command": subject.command,
        "versions": versions,
        **place,
        "started": subject.started,
        "finished": is_finished,
    }


def to_record(subject: Subject, result: Outcome, is_finished: bool = True) -> Record:
    grows, evidence, loop = result.kind is not None, result.evidence, result.loop
    finding = (result.finding if grows or result.pattern == "sawtooth" else None) or Finding()
    raised_at = Site(result.error["file"], result.error["line"]) if result.error and result.error["file"] else None
    quoted = [raised_at, finding.keeper, finding.made, *(each.made for each in finding.kept)]
    quoted += [*(each.keeper for each in finding.others), evidence.peak.site]
    files = {
        site.file
        for site in [*quoted, loop and loop.site, *(each.made for each in evidence.peak.tensors[:MAX_PEAK_TENSORS])]
        if site
    }
    fields: dict[str, Any] = {
        "file": subject.name,
        "script": subject.script,
        "verdict": result.verdict,
        "kind": result.kind and result.kind.value,
        "memory": result.memory,
        "growing_device": result.device,
        "measured": ["tensors", *["host", "children"] * evidence.has_host, *["cuda"] * evidence.has_resources],
        "fake_gpu": fake.to_json() if (fake := fake_gpu.loaded()) else None,
        "pattern": result.pattern,
        "message": finding.cause.wording if grows else result.message or None,
        "error": result.error,
        "bytes_per_iteration": _rate(result.bytes_per_iteration),
        "nodes_per_iteration": _rate(result.nodes_per_iteration),
        "count_per_iteration": _rate(result.count_per_iteration),
        "period": result.period,
        "live_bytes": result.live_bytes,
        "borrowed_bytes": result.borrowed_bytes,
        "released_bytes": result.released_bytes,
        **_place("", finding.keeper if grows else raised_at),
        **_growth(result, finding),
        "peak_bytes": evidence.peak_bytes,
        **_peak(result),
        "out_of_memory": evidence.has_run_out,
        "devices": [each._asdict() for each in evidence.devices],
        **_place("loop_", loop.site if loop else None),
        "iterations": loop.iterations if loop else 0,
        "ran_a_model": any(each.work > Work.TENSORS for each in evidence.loops),
        **_process(subject, is_finished),
        "series": _series(loop) if loop else {},
        "source": _source(quoted),
        "cells": {file: name for file in files if (name := source.cell_name(file))},
    }
    return completed(fields)


def to_text(name: str, result: Outcome, colour: bool = False) -> str:
    return text.to_text(to_record(Subject(name), result), colour)


def to_json(name: str, result: Outcome) -> str:
    return json.dumps(to_record(Subject(name), result))
