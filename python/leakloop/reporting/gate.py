"""What CI asks of a report besides its verdict: a limit on the peak, and what has changed since a saved one."""

from __future__ import annotations

from leakloop.reporting.formats import format_bytes, number
from leakloop.reporting.record import EXIT_CODES, Record, Refusal, parse_size

FIGURES = ("peak_bytes", "live_bytes", "bytes_per_iteration", "nodes_per_iteration")
FACTS = ("verdict", "kind", "memory", "holder", "peak_phase")
NAMES = {
    "peak_bytes": "peak",
    "live_bytes": "live",
    "bytes_per_iteration": "growth an iteration",
    "nodes_per_iteration": "nodes an iteration",
    "peak_phase": "phase of the peak",
}


def size_of(limit: int | str) -> int:
    size = parse_size(str(limit))
    if not size:
        raise Refusal(f"the largest peak must be a size, such as 500MiB or 8GB, and is '{limit}'")
    return size


def _compared(report: Record) -> Record:
    parts = {f"{role} at the peak": size for role, size in report["peak_parts"].items()}
    return {**{name: report[name] for name in (*FACTS, *FIGURES)}, **parts}


def judged(report: Record, max_peak: int | None = None, baseline: Record | None = None) -> Record:
    report = {**report, "max_peak_bytes": max_peak or report["max_peak_bytes"]}
    if baseline is not None:
        before, after = _compared(baseline), _compared(report)
        # A report of an earlier release does not say in which phase its peak is.
        names = [name for name in after if name in before and (name != "peak_phase" or before[name])]
        changed = (name for name in names if before[name] != after[name])
        report["baseline"] = [{"field": name, "before": before[name], "after": after[name]} for name in changed]
    return report


def largest_peak(report: Record) -> int:
    return int(max(each.get("peak_bytes", 0) for each in [report, *report["processes"]]))


def is_over(report: Record) -> bool:
    return report["max_peak_bytes"] is not None and largest_peak(report) > report["max_peak_bytes"]


def exit_code(report: Record) -> int:
    return 1 if is_over(report) else EXIT_CODES[report["verdict"]]


def word_change(change: Record) -> str:
    field, before, after = change["field"], change["before"], change["after"]
    name = NAMES.get(field, field)
    if field in FACTS:
        return f"{name}: from {before or 'none'} to {after or 'none'}"
    show = number if field == "nodes_per_iteration" else format_bytes
    direction = "more" if after > before else "less"
    return f"{name}: from {show(before)} to {show(after)}, {show(abs(after - before))} {direction}"
