"""What can be read from the text of the user's files."""

from __future__ import annotations

import ast
import csv
import functools
import gc
import importlib.metadata
import linecache
import os
import re
import sys
import sysconfig
import types
from collections.abc import Iterator
from typing import Union

from leakloop.memory.quiet import ignoring_warnings
from leakloop.memory.signals import PACKAGE
from leakloop.memory.site import Site

AnyLoop = Union[ast.For, ast.While]
# Asked now, because asking imports a module, and `is_user_file` runs within imports.
STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep
STORING_METHODS = {
    "append",
    "appendleft",
    "extend",
    "insert",
    "add",
    "update",
    "setdefault",
    "put",
    "add_",
    "copy_",
}
SHRINKING_METHODS = {"pop", "popleft", "popitem", "clear"}


@functools.cache
def is_user_file(file: str) -> bool:
    """Not part of Python, of an installed package or of leakloop."""
    if cell_name(file) is not None:
        return True
    path = os.path.abspath(file)
    if path.startswith((PACKAGE, STANDARD_LIBRARY)) or not os.path.isfile(path):
        return False
    if {"site-packages", "dist-packages"} & set(path.split(os.sep)):
        return False
    return not any(path.startswith(folder + os.sep) and path in _installed_in(folder) for folder in _import_folders())


def cell_name(file: str) -> str | None:
    """IPython makes up a file name for each cell, and knows the cell's number."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    name = getattr(getattr(shell, "compile", None), "format_code_name", lambda file: None)(file)
    return None if name is None else " ".join(name)


def _import_folders() -> Iterator[str]:
    return (os.path.abspath(each) for each in sys.path if isinstance(each, str))


@functools.cache
def _installed_in(folder: str) -> frozenset[str]:
    """The files that pip has put there, as `pip install --target` does in any folder."""
    records = (each.read_text("RECORD") or "" for each in importlib.metadata.distributions(path=[folder]))
    rows = csv.reader(line for record in records for line in record.splitlines())
    return frozenset(os.path.normpath(os.path.join(folder, row[0])) for row in rows if row)


@functools.lru_cache(maxsize=256)
def _tree_of(file: str) -> ast.AST:
    collects = gc.isenabled()
    try:
        gc.disable()  # A finalizer could lead here again, and Python 3.11 cannot parse while it parses.
        with ignoring_warnings():  # Python has warned of this text when it compiled it.
            return ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError, RecursionError):
        return ast.Module([], [])
    finally:
        if collects:
            gc.enable()


@functools.lru_cache(maxsize=256)
def nodes_of(file: str) -> list[ast.AST]:
    """Every node of the file's syntax tree, each before those in it."""
    return list(ast.walk(_tree_of(file)))


def nodes_around(site: Site) -> list[ast.stmt]:
    """The statements that the line is in, outermost first."""
    found = [_tree_of(site.file)]
    for node in found:
        inner = (each for each in ast.iter_child_nodes(node) if not isinstance(each, ast.expr))
        found += [
            each for each in inner if getattr(each, "lineno", 0) <= site.line <= getattr(each, "end_lineno", site.line)
        ]
    return [node for node in found if isinstance(node, ast.stmt)]


def class_around(site: Site) -> Site:
    classes = [node for node in nodes_around(site) if isinstance(node, ast.ClassDef)]
    return Site(site.file, classes[-1].lineno) if classes else site


def _scope_of(name: str, site: Site) -> ast.AST | None:
    """The function whose variable that name is in that line; or None for a global."""
    for node in reversed(nodes_around(site)):
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
            parts = list(ast.walk(node))
            if any(isinstance(each, (ast.Global, ast.Nonlocal)) and name in each.names for each in parts):
                continue
            bound = {each.arg for each in parts if isinstance(each, ast.arg)}
            bound |= {each.id for each in parts if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}
            if name in bound:
                return node
    return None


def loop_around(site: Site) -> AnyLoop | None:
    """The innermost one, within the same function."""
    scopes = (ast.For, ast.While, ast.FunctionDef, ast.AsyncFunctionDef)
    around = [node for node in nodes_around(site) if isinstance(node, scopes)]
    innermost = max(around, key=lambda node: node.lineno, default=None)
    return innermost if isinstance(innermost, (ast.For, ast.While)) else None


def is_in_loop(site: Site, loop: Site) -> bool:
    return site.file == loop.file and any(each.lineno == loop.line for each in nodes_around(site))


def _in_order(node: ast.AST) -> Iterator[tuple[str, bool]]:
    """Each name as it is evaluated, and whether it is only written."""
    if isinstance(node, ast.Name):
        yield node.id, isinstance(node.ctx, ast.Store)
    elif isinstance(node, ast.FunctionDef):
        yield node.name, True
    elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
        yield node.target.id, False
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, (ast.Assign, ast.AnnAssign)):
        children.reverse()
    for child in children:
        yield from _in_order(child)


def temporaries_of(site: Site) -> set[str]:
    """The variables that the loop at `site` writes before it reads them, so that they carry nothing over."""
    loop = loop_around(site)
    first: dict[str, bool] = {}
    for name, is_written in _in_order(loop) if loop else ():
        first.setdefault(name, is_written)
    return {name for name, is_written in first.items() if is_written}


def name_of(node: ast.AST) -> str | None:
    while isinstance(node, ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else None


def _method_called_on(node: ast.AST, name: str) -> str | None:
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and name_of(node.func.value) == name:
        return node.func.attr
    return None


def stores_to(name: str, file: str, form: type[ast.AST] = ast.AST) -> list[Site]:
    """The lines that put something other than a literal in a variable or attribute of that name.

    `form` narrows what is assigned to, as to `ast.Attribute`."""
    lines = set()
    for node in nodes_of(file):
        if isinstance(node, (ast.Assign, ast.AugAssign, ast.AnnAssign)):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            targets = [part for each in targets for part in getattr(each, "elts", [each])]
            is_literal = isinstance(node.value, ast.Constant) or getattr(node.value, "elts", None) == []
            if not is_literal and any(
                name_of(each) == name and isinstance(each, (form, ast.Subscript)) for each in targets
            ):
                lines.add(node.lineno)
        elif isinstance(node, ast.Call) and _method_called_on(node, name) in STORING_METHODS:
            lines.add(node.lineno)
        elif isinstance(node, ast.FunctionDef) and node.name == name and form is ast.Name:
            lines.add(node.lineno)
    return [Site(file, line) for line in sorted(lines)]


def hook_registrations(file: str, hook: types.CodeType | None = None) -> list[Site]:
    """The lines that register a hook; or those that register this function, by its name or as a lambda."""

    def is_that_hook(node: ast.AST) -> bool:
        assert hook is not None
        return node.lineno == hook.co_firstlineno if isinstance(node, ast.Lambda) else name_of(node) == hook.co_name

    calls = (node for node in nodes_of(file) if isinstance(node, ast.Call))
    calls = (call for call in calls if re.fullmatch("register_.*hook", name_of(call.func) or ""))
    return [Site(file, call.lineno) for call in calls if hook is None or any(map(is_that_hook, call.args))]


def assigns(name: str, site: Site) -> bool:
    """Whether the statement there binds that variable or attribute, rather than change the tensor in it."""
    parts = (part for node in nodes_around(site)[-1:] for part in ast.walk(node))
    targets = (part for part in parts if isinstance(part, (ast.Name, ast.Attribute)))
    return any(isinstance(target.ctx, ast.Store) and name_of(target) == name for target in targets)


def _is_length_checked(node: ast.AST, name: str, keeper: Site) -> bool:
    """Whether this test of `len(name)` guards the line that adds to it, or one that takes from it."""

    def measures(part: ast.AST) -> bool:
        return isinstance(part, ast.Call) and name_of(part.func) == "len" and name in map(name_of, part.args)

    def shrinks(part: ast.AST) -> bool:
        targets = part.targets if isinstance(part, (ast.Delete, ast.Assign)) else []
        return name in map(name_of, targets) or _method_called_on(part, name) in SHRINKING_METHODS

    if not isinstance(node, (ast.If, ast.While)) or not isinstance(node.test, ast.Compare):
        return False
    guards = node.lineno <= keeper.line <= (node.end_lineno or 0) and isinstance(node.test.ops[0], ast.Lt)
    return any(map(measures, ast.walk(node.test))) and (guards or any(map(shrinks, ast.walk(node))))


def _is_window(node: ast.AST, name: str) -> bool:
    """As in `name = name[-n:]`, `del name[:-n]` and `name[i % n] = value`."""
    if not isinstance(node, (ast.Delete, ast.Assign)) or name_of(node.targets[0]) != name:
        return False
    index = getattr(node.targets[0], "slice", None)
    if isinstance(node, ast.Delete):
        bound = getattr(index, "upper", None)
    else:
        bound = index or getattr(getattr(node.value, "slice", None), "lower", None)
    return isinstance(getattr(bound, "op", None), ast.Mod if bound is index else ast.USub)


def is_bounded_by_hand(name: str, keeper: Site) -> bool:
    """Binding a variable of that name in another scope bounds nothing, but taking entries out of one may."""

    def rebinds_another(node: ast.AST) -> bool:
        if not isinstance(node, ast.Assign) or not isinstance(node.targets[0], ast.Name):
            return False
        return _scope_of(name, Site(keeper.file, node.lineno)) is not _scope_of(name, keeper)

    nodes = (node for node in nodes_of(keeper.file) if not rebinds_another(node))
    return any(_is_length_checked(node, name, keeper) or _is_window(node, name) for node in nodes)


def is_read_back(name: str, keeper: Site) -> bool:
    """Whether the function or loop that stores in that container also takes entries from it."""
    scopes = [node for node in nodes_around(keeper) if isinstance(node, (ast.FunctionDef, ast.For, ast.While))]
    parts = ast.walk(scopes[-1]) if scopes else ()
    return any(isinstance(n, ast.Subscript) and isinstance(n.ctx, ast.Load) and name_of(n) == name for n in parts)


def calls_with_key(key: str, file: str) -> list[Site]:
    """The calls that have that string or keyword among their arguments."""

    def has_key(call: ast.Call) -> bool:
        constants = (each.value for part in call.args for each in ast.walk(part) if isinstance(each, ast.Constant))
        return key in constants or key in (each.arg for each in call.keywords)

    return [Site(file, node.lineno) for node in nodes_of(file) if isinstance(node, ast.Call) and has_key(node)]


def may_train_elsewhere(script: str, loop: Site) -> bool:
    """Whether the script goes on to something that looks like training, outside the loop at that place."""
    around = loop_around(loop) if loop.file == script else None
    own = range(around.lineno, (around.end_lineno or 0) + 1) if around else range(0)
    calls = (node for node in nodes_of(script) if isinstance(node, ast.Call) and node.lineno not in own)
    return any(name_of(call.func) in ("backward", "fit", "step", "train") for call in calls)
