"""What both commands do with a finished report."""

from __future__ import annotations

import argparse
import json
import os
from typing import TextIO

from leakloop.reporting import record, saving, text
from leakloop.reporting.record import Record, Refusal


def add_options(parser: argparse.ArgumentParser, json_help: str) -> None:
    parser.add_argument("--json", action="store_true", help=json_help)
    parser.add_argument("--output", metavar="FILE", help="write the JSON report to this file")
    parser.add_argument("--html", metavar="FILE", help="write the report as a page that needs nothing else")


def check_files(options: argparse.Namespace, names: list[str]) -> None:
    """Makes the paths of those options absolute, and refuses any that cannot be written or is given twice."""
    given = [name for name in names if getattr(options, name)]
    for name in given:
        setattr(options, name, record.writable(getattr(options, name)))
    if len({os.path.realpath(getattr(options, name)) for name in given}) < len(given):
        raise Refusal(f"{' and '.join('--' + name for name in given)} must be different files")


def show(report: Record, options: argparse.Namespace, stream: TextIO) -> None:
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
