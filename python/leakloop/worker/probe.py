"""Finds out which of a target's forms are broken, or use something that this release of the framework lacks."""

from __future__ import annotations

import re
import types
from typing import Any

DOTTED_NAME = re.compile(r"(?<![\w.\"'])[A-Za-z_]\w*(?:\.\w+)+")


def describe(error: BaseException) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}" if first_line else type(error).__name__


def syntax_error_in(text: str) -> tuple[int, str] | None:
    """The line and the cause."""
    try:
        compile(text, "<form>", "exec", dont_inherit=True)
    except SyntaxError as error:
        return error.lineno or 1, error.msg
    return None


def missing_name_in(text: str, names: dict[str, Any]) -> str | None:
    """The error from the first attribute that the text takes from a module that does not have it."""
    for dotted in DOTTED_NAME.findall(text):
        first, *attributes = dotted.split(".")
        value = names.get(first)
        for attribute in attributes:
            if not isinstance(value, types.ModuleType):
                break
            try:
                value = getattr(value, attribute)
            except Exception as error:
                return describe(error)
    return None
