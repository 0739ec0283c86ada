"""The command line of `leakloop watch`."""

from __future__ import annotations

import argparse
import importlib.util
import os
import shutil
import sys
from pathlib import Path

from leakloop.memory.site import Site
from leakloop.watch import report, script, trials

EXIT_USAGE = 2
OTHER_COMMANDS = {"check", "prop", "fuzz", "shrink", "replay", "corpus", "defects", "sweep"}


def positive(text: str) -> int:
    if not text.isdigit() or int(text) == 0:
        raise argparse.ArgumentTypeError("must be a positive whole number")
    return int(text)


def site(text: str) -> Site:
    file, _, line = text.rpartition(":")
    if not file or not line.isdigit():
        raise argparse.ArgumentTypeError("must be FILE:LINE, such as train.py:40")
    return Site(file, int(line))


def parser() -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(
        prog="leakloop watch",
        description="Run a PyTorch script as it is, and say whether its memory grows, who holds it and what to change.",
        epilog="Example: leakloop watch --iterations 50 train.py --batch-size 8",
        allow_abbrev=False,
    )
    add = result.add_argument
    add("--iterations", type=positive, metavar="N", help="stop the script after this many")
    add("--loop", type=site, metavar="FILE:LINE", help="the loop to measure (default: the training loop)")
    add(
        "--allow",
        action="append",
        default=[],
        metavar="HOLDER",
        help="a name that is meant to grow; may be repeated",
    )
    add(
        "--json",
        action="store_true",
        help="write JSON to standard output, and the script's output to standard error",
    )
    add("--try-fix", action="store_true", help="run the script again with each usual fix, until one works")
    add("--patch", metavar="FILE", help="save the fix that --try-fix has found, as a unified diff")
    add("--python", metavar="PATH", help="run the script with this Python")
    add("script", help="leakloop's options come before it")
    add("arguments", nargs=argparse.REMAINDER, help="the script's own")
    return result


def hand_over(python: str, arguments: list[str]) -> None:
    """Returns if that is the Python that is running."""
    found = shutil.which(python)
    if found is None:
        raise script.Refusal(f"there is no program '{python}'")
    if os.environ.pop("LEAKLOOP_HANDED_OVER", None) is None:
        os.environ["LEAKLOOP_HANDED_OVER"] = "1"
        os.execv(found, [found, str(Path(__file__).with_name("start.py")), "watch", *arguments])


def save(file: Path, patch: str) -> None:
    try:
        file.write_bytes(patch.encode(errors="surrogateescape"))
    except OSError as error:
        raise script.Refusal(f"{file}: cannot write the patch: {error.strerror}") from error


def main() -> int:
    arguments = sys.argv[1:]
    try:
        if arguments and arguments[0] in OTHER_COMMANDS and not os.path.exists(arguments[0]):
            raise script.Refusal(f"`{arguments[0]}` is part of the C++ program; this package has only `watch`")
        arguments = arguments[1:] if arguments[:1] == ["watch"] else arguments
        options = parser().parse_args(arguments)
        if options.python:
            hand_over(options.python, arguments)
        if importlib.util.find_spec("torch") is None:
            raise script.Refusal(f"{sys.executable} has no PyTorch; install it, or give --python")
        # argparse would take a `--` away from the script.
        own = arguments[len(arguments) - len(options.arguments) :]
        if arguments[: len(arguments) - len(own)][-2:] == [options.script, "--"]:
            own = ["--", *own]

        if options.patch and not options.try_fix:
            raise script.Refusal("--patch needs --try-fix")
        if options.patch and options.patch.endswith(".py"):
            raise script.Refusal(f"--patch would write over {options.patch}, which is named as a script")
        # The script may change the folder and the environment.
        launch = trials.Launch([options.script, *own], options.loop, options.iterations, options.allow)
        patch_file = options.patch and Path(options.patch).absolute()

        sys.stdout.flush()
        with os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors="replace") as output:
            if options.json:
                os.dup2(2, 1)
            result, code = script.watch([options.script, *own], options.loop, options.iterations, options.allow)
            if options.try_fix and result.kind is not None and code == 0:
                result.tried_fix = trials.try_fixes(result, launch)
            colour = output.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
            if options.json:
                print(report.to_json(options.script, result), file=output)
            else:
                print("\n" + report.to_text(options.script, result, colour), file=output)
        if patch_file and result.tried_fix is not None and result.tried_fix.patch:
            save(patch_file, result.tried_fix.patch)
        return code or report.EXIT_CODES[result.verdict]
    except script.Refusal as refusal:
        print(f"leakloop: {refusal}", file=sys.stderr)
        return EXIT_USAGE
