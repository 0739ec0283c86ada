"""The command line of the package: `leakloop watch` and `leakloop report`."""

from __future__ import annotations

import os
import sys

from leakloop.commands import report, watch
from leakloop.reporting.formats import printable
from leakloop.reporting.record import Refusal

EXIT_USAGE = 2
OTHER_COMMANDS = {"check", "prop", "fuzz", "shrink", "replay", "corpus", "defects", "sweep"}


def main() -> int:
    arguments = sys.argv[1:]
    command = arguments[0] if arguments and not os.path.isfile(arguments[0]) else None
    try:
        if command in OTHER_COMMANDS:
            raise Refusal(f"`{command}` is part of the C++ program; this package has only `watch` and `report`")
        if command == "report":
            return report.main(arguments[1:])
        return watch.main(arguments[1:] if arguments[:1] == ["watch"] else arguments)
    except Refusal as refusal:
        print(f"leakloop: {printable(str(refusal))}", file=sys.stderr)
        return EXIT_USAGE
