"""Makes one report of those of a job's processes. Processes that agree are folded into one."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from leakloop.reporting.record import PROCESS_FIELDS, Record, completed

SEVERITY = ["steady", "undecided", "grows", "leak", "fault", "error"]


def name_ranks(ranks: Iterable[int]) -> str:
    """As in "ranks 0, 2-7"."""
    runs: list[list[int]] = []
    for rank in sorted(set(ranks)):
        runs += [] if runs and runs[-1][-1] == rank - 1 else [[]]
        runs[-1].append(rank)
    words = ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
    return f"rank {words}" if words.isdigit() else f"ranks {words}"


def groups_of(report: Record) -> list[tuple[Record, list[Record]]]:
    """Each distinct report of a job, worst first, with the processes that it stands for."""
    reports = [report, *map(completed, report["other_reports"])]
    return [(each, [p for p in report["processes"] if p["report"] == index]) for index, each in enumerate(reports)]


def unfold(report: Record) -> list[Record]:
    """A report for each process again."""
    if not report["processes"]:
        return [report]
    return [{**each, **process} for each, processes in groups_of(report) for process in processes]


def _is_idle(record: Record) -> bool:
    """A launcher, a compiler's worker and other helpers import PyTorch too, but have no training loop."""
    return not record["ran_a_model"] and record["kind"] is None and record["verdict"] != "steady"


def _that_matter(records: list[Record], main: Record | None) -> list[Record]:
    busy = [each for each in records if not _is_idle(each) or (each is main and each["verdict"] == "error")]
    ranks = {each["rank"] for each in busy}
    # A rank's helpers inherit its number, so the first to start speaks for a rank that has no loop.
    for each in sorted(records, key=lambda each: each["started"] or 0):
        if each["rank"] is not None and each["rank"] not in ranks:
            ranks.add(each["rank"])
            busy.append(each)
    return busy or [main or max(records, key=_weight)]


def _weight(record: Record) -> tuple[int, bool]:
    return SEVERITY.index(record["verdict"]), record["kind"] is not None


def _agreement(record: Record) -> tuple[Any, ...]:
    error = record["error"] or {}
    fields = ("verdict", "kind", "memory", "pattern", "holder", "line", "line_file", "loop_line", "finished")
    return *(record[name] for name in fields), error.get("type"), error.get("line")


def _for_missing_ranks(records: list[Record]) -> list[Record]:
    """A job is not steady if nothing is known of some of its ranks."""
    missing = set(range(max(each["world_size"] or 0 for each in records))) - {each["rank"] for each in records}
    message = "no report has come; on several machines, give each the same --folder, and merge with `leakloop report`"
    known = {name: records[0][name] for name in ("file", "script", "command", "versions", "world_size")}
    return [completed({**known, "verdict": "undecided", "message": message, "rank": rank}) for rank in sorted(missing)]


def _with_largest_peak(record: Record, among: list[Record]) -> Record:
    """What ran out of memory keeps its own peak, which explains that."""
    fullest = record if record["out_of_memory"] else max([record, *among], key=lambda each: each["peak_bytes"])
    peak = {name: value for name, value in fullest.items() if name.startswith("peak_")}
    source = {
        file: {**fullest["source"].get(file, {}), **record["source"].get(file, {})}
        for file in {**record["source"], **fullest["source"]}
    }
    rank = fullest["rank"] if fullest["peak_rank"] is None else fullest["peak_rank"]
    return {**record, **peak, "peak_rank": rank, "source": source, "processes": [], "other_reports": []}


def fold(records: list[Record], main: Record | None = None, expects_every_rank: bool = True) -> Record:
    """The result has the fields of the worst process. `main` is the one that the user has started, if it reported."""
    records = _that_matter(records, main)
    records += _for_missing_ranks(records) if expects_every_rank else []
    groups: dict[tuple[Any, ...], list[Record]] = {}
    for each in sorted(
        records, key=lambda each: (_weight(each), each is main, each["bytes_per_iteration"]), reverse=True
    ):
        groups.setdefault(_agreement(each), []).append(each)
    processes = [
        {**{name: each[name] for name in PROCESS_FIELDS}, "report": index}
        for index, group in enumerate(groups.values())
        for each in group
    ]
    processes.sort(key=lambda each: (each["rank"] is None, each["rank"] or 0, each["pid"] or 0))
    first, *rest = groups.values()
    worst, *others = [_with_largest_peak(first[0], records), *(_with_largest_peak(each[0], each) for each in rest)]
    return {**worst, "processes": processes, "other_reports": others}
