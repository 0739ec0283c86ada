"""Lets a trial run a changed text in place of a user's file, which stays as it is."""

from __future__ import annotations

import importlib.util
import linecache
from pathlib import Path

_texts: dict[str, bytes] = {}


def install(file: str, text: bytes) -> None:
    _texts[file] = text
    # An entry without a time is never compared with the file.
    linecache.cache[file] = (len(text), None, importlib.util.decode_source(text).splitlines(keepends=True), file)


def read(file: str) -> bytes:
    return _texts[file] if file in _texts else Path(file).read_bytes()
