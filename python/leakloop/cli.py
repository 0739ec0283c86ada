"""The command line of the package: `leakloop watch`, `leakloop report`, and the way to the C++ program."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from leakloop.commands import report, watch
from leakloop.reporting.formats import printable
from leakloop.reporting.record import Refusal

EXIT_USAGE = 2
OTHER_COMMANDS = {"check", "prop", "fuzz", "shrink", "replay", "corpus", "defects", "sweep"}
PROGRAM = Path(__file__).with_name("native") / "bin/leakloop"
"""Only the wheel of ci/wheel.sh has it."""


def become_program(arguments: list[str]) -> None:
    if not PROGRAM.exists():
        raise Refusal(
            f"`{arguments[0]}` is part of the C++ program, and this installation has only `watch` and `report`. "
            "Install the Linux wheel that `ci/wheel.sh FOLDER` builds in a checkout, or run `./leakloop` there"
        )
    # The frameworks to test are those of the Python that leakloop is installed in.
    os.environ.setdefault("LEAKLOOP_PYTHON", sys.executable)
    os.execv(PROGRAM, [str(PROGRAM), *arguments])


def main() -> int:
    arguments = sys.argv[1:]
    command = arguments[0] if arguments and not os.path.isfile(arguments[0]) else None
    try:
        if command in OTHER_COMMANDS or (PROGRAM.exists() and arguments in ([], ["-h"], ["--help"], ["--version"])):
            become_program(arguments)
        if command == "report":
            return report.main(arguments[1:])
        return watch.main(arguments[1:] if arguments[:1] == ["watch"] else arguments)
    except Refusal as refusal:
        print(f"leakloop: {printable(str(refusal))}", file=sys.stderr)
        return EXIT_USAGE
