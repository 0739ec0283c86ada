"""A line of source."""

import linecache
from typing import NamedTuple


class Site(NamedTuple):
    file: str
    line: int

    def text(self) -> str:
        return linecache.getline(self.file, self.line).rstrip()
