"""A line of source."""

from __future__ import annotations

import linecache
import types
from typing import NamedTuple


class Site(NamedTuple):
    file: str
    line: int

    @staticmethod
    def of(frame: types.FrameType) -> Site:
        return Site(frame.f_code.co_filename, frame.f_lineno)

    def text(self) -> str:
        return linecache.getline(self.file, self.line).rstrip()
