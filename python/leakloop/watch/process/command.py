"""Runs any command as a job, and waits for it."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess

from leakloop.reporting.record import Refusal
from leakloop.watch.process.job import Job
from leakloop.watch.process.script import resolve

FROM_THE_KEYBOARD = ["SIGINT", "SIGQUIT"]
PASSED_ON = [*FROM_THE_KEYBOARD, "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2"]


def _is_in_the_foreground() -> bool:
    with contextlib.suppress(OSError), open("/dev/tty") as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


def run(job: Job) -> int:
    job.loop = job.loop and resolve(job.loop)
    job.bequeath()
    return wait_for(job.command)


def wait_for(command: list[str], executable: str | None = None) -> int:
    """Gives the command's exit code, as a shell would."""
    try:
        child = subprocess.Popen(command, executable=executable, close_fds=False)
    except OSError as error:
        raise Refusal(f"cannot run '{command[0]}': {error.strerror}") from error

    def pass_on(number: int, _: object) -> None:
        # A terminal signals the command too, and a second Ctrl-C would cut its clean-up short.
        if signal.Signals(number).name not in FROM_THE_KEYBOARD or not _is_in_the_foreground():
            child.send_signal(number)

    for each in signal.Signals:
        if each.name in PASSED_ON:
            signal.signal(each, pass_on)
    code = child.wait()
    return code if code >= 0 else 128 - code
