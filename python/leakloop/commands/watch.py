"""`leakloop watch` runs a script, a module or any command, and reports on its memory."""

from __future__ import annotations

import argparse
import contextlib
import importlib.util
import json
import os
import shutil
import sys
from pathlib import Path
from typing import TextIO

from leakloop import fake_gpu
from leakloop.commands import output
from leakloop.memory.site import Site
from leakloop.reporting.record import Record, Refusal
from leakloop.watch.answer.report import Subject, to_record
from leakloop.watch.facts import ranks
from leakloop.watch.process import command, script, trials
from leakloop.watch.process.attachment import Abrupt
from leakloop.watch.process.exits import Program
from leakloop.watch.process.job import VARIABLE, Job
from leakloop.watch.verdict.classify import Outcome

USAGE = """leakloop watch [options] SCRIPT [arguments]
       leakloop watch [options] -m MODULE [arguments]
       leakloop watch [options] -- COMMAND [arguments]"""
FOR_NOTEBOOKS = (
    "{0} is a notebook. In it, run `%load_ext leakloop`, and begin the cell that trains with `%%leakloop`. "
    "Or watch it as a script: `jupyter nbconvert --to script {0}`"
)
START = str(Path(__file__).parents[1] / "start.py")
NO_PROCESS = "no Python of the job imported PyTorch; one that is started with -E, -I or -S is not followed"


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
        usage=USAGE,
        description="Run a PyTorch job as it is, and say whether its memory grows, who holds it and what to change.",
        epilog="Example: leakloop watch --iterations 50 -- torchrun --nproc-per-node 2 train.py",
        allow_abbrev=False,
    )
    add = result.add_argument
    add("--iterations", type=positive, metavar="N", help="stop the script after this many")
    add("--loop", type=site, metavar="FILE:LINE", help="the loop to measure (default: the training loop)")
    add("--allow", action="append", default=[], metavar="HOLDER", help="a name that is meant to grow; may be repeated")
    output.add_options(result, "write JSON to standard output, and the job's output to standard error")
    add("--folder", help="each process reports into this folder, which `leakloop report` merges across machines")
    add("--try-fix", action="store_true", help="run the script again with each usual fix, until one works")
    add("--patch", metavar="FILE", help="save the fix that --try-fix has found, as a unified diff")
    add("--fake-gpu", metavar="SIZE", help="run on a GPU that computes nothing, such as 24GiB or 8x80GiB")
    add("--python", metavar="PATH", help="run the script with this Python")
    return result


def split(arguments: list[str]) -> tuple[argparse.Namespace, list[str]]:
    """Gives leakloop's options, and the rest as it was typed. argparse would take a `--` away from the script."""
    options, end = parser(), 0
    takes_value = {name for action in options._actions if action.nargs != 0 for name in action.option_strings}
    while end < len(arguments) and arguments[end].startswith("-") and arguments[end] not in ("--", "-m"):
        end += 2 if arguments[end] in takes_value else 1
    parsed, rest = options.parse_args(arguments[:end]), arguments[end:]
    if rest in ([], ["--"], ["-m"]):
        options.error("give a script, -m and a module, or -- and a command")
    # A file after `--` that is no program is a script.
    is_script = rest[0] == "--" and os.path.isfile(rest[1]) and shutil.which(rest[1]) is None
    return parsed, rest[1:] if is_script else rest


def hand_over(python: str, arguments: list[str]) -> None:
    """Returns if that is the Python that is running."""
    found = shutil.which(python)
    if found is None:
        raise Refusal(f"there is no program '{python}'")
    if os.environ.pop("LEAKLOOP_HANDED_OVER", None) is None:
        os.environ["LEAKLOOP_HANDED_OVER"] = "1"
        os.execv(found, [found, START, "watch", *arguments])


def check(options: argparse.Namespace, target: list[str]) -> None:
    if VARIABLE in os.environ:
        raise Refusal("this process is already part of a job that is watched")
    if target[0].endswith(".ipynb"):
        raise Refusal(FOR_NOTEBOOKS.format(target[0]))
    if target[0] == "--" and (options.try_fix or options.python):
        raise Refusal(f"{'--try-fix' if options.try_fix else '--python'} needs a script or -m, not a command")
    if options.try_fix and (options.fake_gpu or fake_gpu.wanted()):
        raise Refusal("--try-fix compares losses and gradients, which --fake-gpu does not compute")
    if options.patch and not options.try_fix:
        raise Refusal("--patch needs --try-fix")
    output.check_files(options, ["output", "html", "patch"])
    output.read_gate(options)


def job_of(options: argparse.Namespace, target: list[str]) -> Job:
    folder = options.folder and os.path.abspath(options.folder)
    try:
        if folder:
            os.makedirs(folder, exist_ok=True)
    except OSError as error:
        raise Refusal(f"{options.folder}: cannot make the folder: {error.strerror}") from error
    argv = target[1:] if target[0] == "--" else [os.path.basename(sys.executable), *target]
    is_whole = not folder and ranks.from_launcher() is None
    return Job(argv, options.loop, options.iterations, options.allow, options.output, options.html, folder, is_whole)


def run_here(options: argparse.Namespace, target: list[str], job: Job, abrupt: Abrupt) -> tuple[Record, int]:
    if importlib.util.find_spec("torch") is None:
        raise Refusal(f"{sys.executable} has no PyTorch; install it, or give --python")
    fake_gpu.use_if_wanted()
    # The script may change the folder and the environment.
    launch = trials.Launch(target, options.loop, options.iterations, options.allow)
    subject, result, code = script.run(target, job, abrupt=abrupt)
    if options.try_fix and result.kind is not None and code == 0:
        result.tried_fix = trials.try_fixes(result, launch)
    return to_record(subject, result), code


def save_patch(file: str, patch: str) -> None:
    try:
        Path(file).write_bytes(patch.encode(errors="surrogateescape"))
    except OSError as error:
        raise Refusal(f"{file}: cannot write the patch: {error.strerror}") from error


class Ending:
    """Reports on the job, in whichever way it ends."""

    def __init__(self, options: argparse.Namespace, job: Job, descriptor: int, is_resumed: bool = False) -> None:
        self._options = options
        self._job = job
        self._stream: TextIO = os.fdopen(descriptor, "w", encoding=sys.stdout.encoding, errors="replace")
        self.undo = contextlib.ExitStack()
        self.undo.enter_context(job.running(is_resumed))

    def report(self, own: Record | None, code: int) -> int:
        """`own` is the report of this process. The result is leakloop's exit code."""
        options, job = self._options, self._job
        with self.undo:
            nothing = to_record(Subject(job.command[0], None, job.command), Outcome(message=NO_PROCESS))
            report = job.end(own, otherwise=nothing)
        with self._stream as stream:
            stream.write("" if options.json else "\n")
            verdict = output.show(report, options, stream)
        if options.patch and (patch := (report["fix"] or {}).get("patch")):
            save_patch(options.patch, patch)
        # A launcher that has started this as one rank of many would end the others if it failed.
        return code or (verdict if job.is_whole else 0)

    def around(self, program: Program) -> Program:
        """The script's `exec` must free its memory, so a fresh leakloop takes its place and runs that program."""
        os.set_inheritable(self._stream.fileno(), True)
        state = json.dumps([vars(self._options), self._job.to_json(), self._stream.fileno(), program.path])
        return Program(
            sys.executable, [sys.executable, START, "resume", state, *program.arguments], program.environment
        )


def resume(state: str, arguments: list[str]) -> int:
    options, job, descriptor, path = json.loads(state)
    os.set_inheritable(descriptor, False)
    ending = Ending(argparse.Namespace(**options), Job.from_json(job), descriptor, is_resumed=True)
    with ending.undo:
        return ending.report(None, command.wait_for(arguments, path))


def main(arguments: list[str]) -> int:
    options, target = split(arguments)
    check(options, target)
    if options.python:
        hand_over(options.python, arguments)
    if options.fake_gpu is not None:
        os.environ[fake_gpu.VARIABLE] = str(fake_gpu.Machine.parse(options.fake_gpu))
    job = job_of(options, target)
    sys.stdout.flush()
    ending = Ending(options, job, os.dup(1))
    with ending.undo:
        if options.json:
            os.dup2(2, 1)
        if target[0] == "--":
            return ending.report(None, command.run(job))
        return ending.report(*run_here(options, target, job, Abrupt(ending.report, ending.around)))
