"""A report as its JSON object, which `check` and `watch` both write. Every rendering starts from one."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path
from typing import Any

Record = dict[str, Any]

EXIT_CODES = {"steady": 0, "grows": 1, "leak": 1, "fault": 1, "error": 3, "undecided": 4}
COUNTED_SERIES = ("nodes", "events", "streams", "graphs", "threads", "descriptors")
"""Any other series has bytes."""
PROCESS_FIELDS = ("rank", "pid", "host", "verdict", "finished", "started", "peak_bytes")

DEFAULTS: Record = {
    **dict.fromkeys(["kind", "memory", "pattern", "holder", "place", "error", "message", "fix", "tried", "script"]),
    **dict.fromkeys(["line", "line_file", "made_line", "made_file", "loop_line", "loop_file", "peak_line"]),
    **dict.fromkeys(["peak_file", "seconds_left", "rank", "world_size", "pid", "host", "started"]),
    **dict.fromkeys(["ownership", "advice", "signature", "fake_gpu", "growing_device", "peak_device"]),
    **dict.fromkeys(["bytes_per_iteration", "nodes_per_iteration", "live_bytes", "borrowed_bytes"], 0),
    **dict.fromkeys(["released_bytes", "peak_bytes", "iterations", "count_per_iteration"], 0),
    **dict.fromkeys(["out_of_memory", "is_cycle", "ran_a_model"], False),
    **dict.fromkeys(["finished", "peak_is_exact"], True),
    **{name: [] for name in ["chain", "holders", "kept", "peak_tensors", "devices", "command", "other_reports"]},
    **{name: [] for name in ["stack", "further_signatures"]},
    **{name: {} for name in ["peak_parts", "series", "source", "versions", "cells"]},
    **dict.fromkeys(["peak_phase", "peak_rank", "max_peak_bytes", "baseline"]),
    **{name: [] for name in ["peak_remedies", "choices"]},
    "peak_unexplained_bytes": 0,
    "measured": ["tensors"],
    "period": 1,
    "processes": [],
}
"""For the fields that a report may lack, as one from `check` or from an earlier release does."""


class Refusal(ValueError):
    """Wrong usage, or input that cannot be read."""


def parse_size(text: str) -> int | None:
    """As with `--memory`, a GB is 1,000 MB and a GiB is 1,024 MiB."""
    found = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?))?b?\s*", text.lower())
    if found is None:
        return None
    number, prefix, is_binary = found.groups()
    return int(float(number) * (1024 if is_binary else 1000) ** ("kmgt".index(prefix) + 1 if prefix else 0))


def completed(fields: Record) -> Record:
    return {**fields, **{name: value for name, value in DEFAULTS.items() if name not in fields}}


def load(file: Path) -> Record:
    try:
        fields = json.loads(file.read_bytes())
    except OSError as error:
        raise Refusal(f"{file}: cannot read the file: {error.strerror}") from error
    except ValueError as error:
        raise Refusal(f"{file}: this is not the JSON of a report: {error}") from error
    has_place = isinstance(fields, dict) and ("loop_line" in fields or "line_file" in fields)
    if not has_place or fields.get("verdict") not in list(EXIT_CODES):
        raise Refusal(f"{file}: this is not a report of `leakloop watch` or `leakloop check --json`")
    return completed(fields)


def writable(file: str | os.PathLike[str]) -> str:
    """Gives the absolute path. A wrong one is refused now, rather than when a long job has ended."""
    path = Path(file).absolute()
    if path.suffix in (".py", ".ipynb"):
        raise Refusal(f"this would write over {file}, which is named as a script")
    if path.is_dir():
        raise Refusal(f"{file}: cannot write the file: it is a folder")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        reason = "permission denied" if path.parent.is_dir() else f"there is no folder {path.parent}"
        raise Refusal(f"{file}: cannot write the file: {reason}")
    return str(path)


def write_whole(file: Path, text: str) -> None:
    """Whoever reads the file gets the old text or the new, even if this process is killed meanwhile."""
    data = text.encode(errors="replace")
    if file.exists() and not file.is_file():  # A pipe or a device must not be replaced.
        file.write_bytes(data)
        return
    file = file.resolve()
    draft = file.with_name(f".{file.name}.{os.getpid()}.part")
    try:
        draft.write_bytes(data)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def save(file: Path, record: Record) -> None:
    write_whole(file, json.dumps(record) + "\n")
