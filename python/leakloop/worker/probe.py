"""Finds out which of a target's forms are broken, or use something that this release of the framework lacks."""

from __future__ import annotations

import builtins
import functools
import re
import symtable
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


@functools.cache
def global_names(text: str) -> tuple[set[str], set[str]]:
    """The global names that the text binds, and those that it only reads."""
    tables = [symtable.symtable(text, "<form>", "exec")]
    bound = {each.get_name() for each in tables[0].get_symbols() if each.is_assigned() or each.is_imported()}
    for table in tables:
        tables += table.get_children()
    read = {each.get_name() for table in tables for each in table.get_symbols() if each.is_global()}
    return bound, read - bound


def borrowed_setups(form: dict[str, Any], target: dict[str, Any], bound: dict[int, set[str]]) -> list[int]:
    """The set-up of other forms that binds a name which this one needs. Steps share a process, so there the form
    would work by luck, but its repro would not. `bound` has the names that running each set-up was seen to add."""
    texts = [each["text"] for each in target["setups"]]
    present = [*target["common"], *form["setups"]]
    borrowed: list[int] = []
    waiting = [*form["samples"], *(texts[number] for number in form["setups"])]
    while waiting:
        for name in sorted(global_names(waiting.pop())[1] - vars(builtins).keys()):
            binders = [
                number for number, added in bound.items() if name in added or name in global_names(texts[number])[0]
            ]
            if binders and not set(binders) & {*present, *borrowed}:
                borrowed.insert(0, binders[0])
                waiting.append(texts[binders[0]])
    return borrowed
