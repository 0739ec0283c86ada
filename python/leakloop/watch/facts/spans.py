"""Which lines of a function belong to which of its loops."""

from __future__ import annotations

import ast
import dis
import sys
import types
from collections.abc import Iterator
from typing import NamedTuple

from leakloop.memory.site import Site
from leakloop.watch.facts.source import nodes_of

SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
BACKWARD_JUMPS = {code for name, code in dis.opmap.items() if "JUMP_BACKWARD" in name}
"""From Python 3.11 on, code without one has no loop, and its file need not be parsed."""
TOP = ("<module>", 0)
LOOPS = (ast.For, ast.AsyncFor, ast.While)


class Span(NamedTuple):
    site: Site
    header_end: int
    body: int
    """The first line of the body, which is the header's if the loop is written on one line."""


Table = dict[int, tuple[Span, ...]]
"""The loops that each line is in, outermost first."""
_by_file: dict[str, dict[tuple[str, int], Table]] = {}


def _first_line(statement: ast.stmt) -> int:
    return min(each.lineno for each in [statement, *getattr(statement, "decorator_list", [])])


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Each comes before those in it. Those of the functions and classes in it are left out."""
    pending = [node]
    for each in pending:
        inner = [child for child in ast.iter_child_nodes(each) if not isinstance(child, SCOPES)]
        pending += inner
        yield from inner


def _is_model_code(scope: ast.AST) -> bool:
    """A loop over layers is no training loop, and nor is a compiled one."""
    decorators = " ".join(map(ast.dump, getattr(scope, "decorator_list", [])))
    return getattr(scope, "name", "") in ("forward", "backward") or "jit'" in decorators or "'compile'" in decorators


def _can_be_followed(loop: ast.For | ast.AsyncFor | ast.While) -> bool:
    """The header's line must run once in each iteration. A loop that yields would not nest with its caller's."""
    kinds = set(map(type, _own_nodes(loop)))
    has_no_header = sys.version_info < (3, 10) and isinstance(getattr(loop, "test", None), ast.Constant)
    has_inline_loop = sys.version_info >= (3, 12) and ast.comprehension in kinds
    header_repeats = loop.body[0].lineno == loop.lineno and (has_inline_loop or loop.body[-1].end_lineno != loop.lineno)
    return not (kinds & {ast.Yield, ast.YieldFrom} or has_no_header or header_repeats)


def _table(scope: ast.AST, file: str) -> Table:
    table: Table = {}
    for loop in _own_nodes(scope):
        if isinstance(loop, LOOPS) and _can_be_followed(loop):
            body = _first_line(loop.body[0])
            around = (*table.get(loop.lineno, ()), Span(Site(file, loop.lineno), max(loop.lineno, body - 1), body))
            table.update(dict.fromkeys(range(loop.lineno, (loop.body[-1].end_lineno or 0) + 1), around))
    return table


def _tables(file: str) -> dict[tuple[str, int], Table]:
    nodes = nodes_of(file)
    scopes = (each for each in nodes if isinstance(each, SCOPES) and not _is_model_code(each))
    functions = {(each.name, _first_line(each)): _table(each, file) for each in scopes}
    return {TOP: _table(nodes[0], file), **functions}


def of(code: types.CodeType) -> Table | None:
    """It is None if that code has no loop that can be followed. IPython names the code of a cell in its own way."""
    tables = _by_file.get(code.co_filename)
    if tables is None:
        if BACKWARD_JUMPS and BACKWARD_JUMPS.isdisjoint(code.co_code[::2]):
            return None
        tables = _by_file[code.co_filename] = _tables(code.co_filename)
    is_top = code.co_name.startswith(("<module", "<cell"))
    return tables.get(TOP if is_top else (code.co_name, code.co_firstlineno)) or None
