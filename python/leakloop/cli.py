"""The command line of the package: `leakloop watch`, `leakloop report`, and the way to the C++ program."""

from __future__ import annotations

import os
import sys

from leakloop import program
from leakloop.commands import report, watch
from leakloop.reporting.formats import printable
from leakloop.reporting.record import Refusal

EXIT_USAGE = 2
OTHER_COMMANDS = {"check", "prop", "fuzz", "shrink", "replay", "corpus", "defects", "sweep"}


def become_program(arguments: list[str]) -> None:
    # The frameworks to test are those of the Python that leakloop is installed in.
    os.environ.setdefault("LEAKLOOP_PYTHON", sys.executable)
    command = program.launcher()
    os.execv(command[0], [*command, *arguments])


def main() -> int:
    arguments = sys.argv[1:]
    command = arguments[0] if arguments and not os.path.isfile(arguments[0]) else None
    try:
        if command in OTHER_COMMANDS or (
            program.built_program() and arguments in ([], ["-h"], ["--help"], ["--version"])
        ):
            become_program(arguments)
        if command == "report":
            return report.main(arguments[1:])
        return watch.main(arguments[1:] if arguments[:1] == ["watch"] else arguments)
    except Refusal as refusal:
        print(f"leakloop: {printable(str(refusal))}", file=sys.stderr)
        return EXIT_USAGE
