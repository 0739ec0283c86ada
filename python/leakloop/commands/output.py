"""What both commands do with a finished report."""

from __future__ import annotations

import argparse
import json
import os
from pathlib import Path
from typing import TextIO

from leakloop.reporting import gate, record, saving, text
from leakloop.reporting.record import Record, Refusal


def add_options(parser: argparse.ArgumentParser, json_help: str) -> None:
    parser.add_argument("--json", action="store_true", help=json_help)
    parser.add_argument("--output", metavar="FILE", help="write the JSON report to this file")
    parser.add_argument("--html", metavar="FILE", help="write the report as a page that needs nothing else")
    parser.add_argument("--max-peak", metavar="SIZE", help="exit with 1 if the peak is above this, such as 8GiB")
    parser.add_argument("--baseline", metavar="REPORT", help="show what has changed since this saved JSON report")


def read_gate(options: argparse.Namespace) -> None:
    """Replaces those options by their values now, because `--output` may write over the baseline."""
    options.max_peak = None if options.max_peak is None else gate.size_of(options.max_peak)
    options.baseline = None if options.baseline is None else record.load(Path(options.baseline))


def check_files(options: argparse.Namespace, names: list[str]) -> None:
    """Makes the paths of those options absolute, and refuses any that cannot be written or is given twice."""
    given = [name for name in names if getattr(options, name)]
    for name in given:
        setattr(options, name, record.writable(getattr(options, name)))
    if len({os.path.realpath(getattr(options, name)) for name in given}) < len(given):
        raise Refusal(f"{' and '.join('--' + name for name in given)} must be different files")


def show(report: Record, options: argparse.Namespace, stream: TextIO) -> int:
    """Gives the exit code that the report calls for."""
    report = gate.judged(report, options.max_peak, options.baseline)
    colour = stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    try:
        print(json.dumps(report) if options.json else text.to_text(report, colour), file=stream, flush=True)
    except BrokenPipeError:
        # A reader such as `head` has left. The files are still wanted, and closing the stream would raise again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    try:
        saving.save(report, options.output, options.html)
    except OSError as error:
        raise Refusal(f"cannot save the report: {error}") from error
    return gate.exit_code(report)
