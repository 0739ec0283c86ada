"""Attaches a Python that the job has started. startup/sitecustomize.py calls this before anything else runs."""

from __future__ import annotations

import atexit
import os
import sys

from leakloop.watch.answer.report import Subject
from leakloop.watch.process.attachment import Attachment
from leakloop.watch.process.job import Job


def attach() -> None:
    job = Job.inherited()
    path = os.path.abspath(sys.argv[0]) if os.path.isfile(sys.argv[0]) and not sys.argv[0].startswith("-") else None
    attachment = Attachment(job, Subject(sys.argv[0], path, job.command))
    atexit.register(attachment.end_as_child)
    attachment.install()
