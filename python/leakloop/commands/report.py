"""`leakloop report` shows a saved report, or merges those of a job's ranks."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from leakloop.commands import output
from leakloop.reporting import record
from leakloop.reporting.folding import fold, unfold
from leakloop.reporting.record import Record, Refusal


def parser() -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(
        prog="leakloop report",
        description="Show a saved report of `watch` or `check`. Several are merged, as the ranks of one job.",
        epilog="Example: leakloop report leak.json --html leak.html",
        allow_abbrev=False,
    )
    result.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a JSON report, or the folder of --folder")
    output.add_options(result, "write JSON to standard output")
    return result


def _files_in(path: Path) -> list[Path]:
    files = sorted(path.glob("[!.]*.json")) if path.is_dir() else [path]
    if not files:
        raise Refusal(f"{path}: there is no report in this folder")
    return files


def _of_the_last_run(files: list[Path], reports: list[Record]) -> list[Record]:
    """A folder may have been used twice, and then each rank counts with the job in which it started last.

    The name of a process's file ends in that of its job."""
    records = [(Path(file.stem).suffix, each) for file, report in zip(files, reports) for each in unfold(report)]
    ranked = sorted((entry for entry in records if entry[1]["rank"] is not None), key=lambda e: e[1]["started"] or 0)
    last_jobs = {each["rank"]: job for job, each in ranked}
    # An entry without a process stands for a rank that had not reported.
    present = [(job, each) for job, each in records if each["pid"] is not None or each["rank"] is None]
    return [each for job, each in present if last_jobs.get(each["rank"], job) == job]


def main(arguments: list[str]) -> int:
    options = parser().parse_args(arguments)
    files = [file for path in options.paths for file in _files_in(path)]
    output.check_files(options, ["output", "html"])
    if options.html and Path(options.html).resolve() in (file.resolve() for file in files):
        raise Refusal(f"--html would write over the report {options.html}")
    output.read_gate(options)
    reports = [record.load(file) for file in files]
    try:
        is_one_file = files == options.paths[:1]
        report = reports[0] if is_one_file else fold(_of_the_last_run(files, reports))
        return output.show(report, options, sys.stdout)
    except Refusal:
        raise
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise Refusal(f"{options.paths[0]}: a field of the report is damaged: {error!r}") from error
