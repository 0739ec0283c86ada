"""Lets a trial run a changed text in place of a user's file, which stays as it is."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import linecache
import types
from pathlib import Path

_texts: dict[str, bytes] = {}


def install(file: str, text: bytes) -> None:
    _texts[file] = text
    # An entry without a time is never compared with the file.
    linecache.cache[file] = (len(text), None, importlib.util.decode_source(text).splitlines(keepends=True), file)
    get_code = importlib.machinery.SourceFileLoader.get_code

    def get_changed_code(loader: importlib.machinery.SourceFileLoader, name: str) -> types.CodeType | None:
        return compiled(file) if loader.path == file else get_code(loader, name)

    importlib.machinery.SourceFileLoader.get_code = get_changed_code  # type: ignore[method-assign, assignment]


def compiled(file: str) -> types.CodeType:
    return compile(_texts[file] if file in _texts else Path(file).read_bytes(), file, "exec", dont_inherit=True)
