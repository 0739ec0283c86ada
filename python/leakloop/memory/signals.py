"""A job's signal handler raises in whatever code is running. Where that is leakloop's, the error must get through."""

from __future__ import annotations

import os
import traceback

PACKAGE = os.path.abspath(os.path.join(__file__, os.pardir, os.pardir)) + os.sep


def is_from_signal_handler(error: BaseException) -> bool:
    """A handler is known by its argument, which is the frame that it has interrupted."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    for interrupted, handler in zip(frames, frames[1:]):
        values = (each if type(each) is tuple else (each,) for each in handler.f_locals.values())
        is_given_frame = any(value is interrupted for each in values for value in each)
        if is_given_frame and not handler.f_code.co_filename.startswith(PACKAGE):
            return True
    return False
