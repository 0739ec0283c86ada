"""The variables from which a search for a holder starts."""

from __future__ import annotations

import ctypes
import inspect
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any

from leakloop.memory.links import Link
from leakloop.memory.signals import PACKAGE
from leakloop.watch.facts.source import is_user_file


def running_frames(innermost: types.FrameType | None = None) -> Iterator[types.FrameType]:
    """Innermost first, without leakloop's own. They are this thread's, unless another's innermost frame is given."""
    frame: types.FrameType | None = innermost or sys._getframe()
    while frame is not None:
        if not frame.f_code.co_filename.startswith(PACKAGE):
            yield frame
        frame = frame.f_back


def stack_key() -> list[object]:
    """Tells this thread's stack from any other. It has no line numbers, because those are slow to compute."""
    key: list[object] = []
    frame: types.FrameType | None = sys._getframe()
    while frame is not None:
        key += frame.f_code.co_filename, frame.f_code.co_firstlineno, frame.f_lasti
        frame = frame.f_back
    return key


def _is_function(frame: types.FrameType) -> bool:
    return bool(frame.f_code.co_flags & inspect.CO_OPTIMIZED)


def _drop_snapshot(frame: types.FrameType) -> None:
    """Before Python 3.13, reading `f_locals` leaves a copy in the frame, which would keep tensors alive.

    After a trace function, Python writes that copy back. Before 3.11 it always does, and makes a new one each line."""
    if (3, 11) <= sys.version_info < (3, 13):
        snapshot = frame.f_locals
        ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), 0)  # It is then not written back again.
        snapshot.clear()
    elif sys.version_info < (3, 11) and frame.f_trace is None:
        frame.f_locals.clear()


def drop_snapshots(innermost: types.FrameType | None = None) -> None:
    for frame in filter(_is_function, running_frames(innermost)):
        _drop_snapshot(frame)


def variable_in(frame: types.FrameType, name: str) -> Any:
    """The frame must be a function's."""
    value = frame.f_locals[name]
    _drop_snapshot(frame)
    return value


def local_variables(frames: Iterable[types.FrameType]) -> list[Link]:
    return [link for frame in frames if _is_function(frame) for link in _variables(frame.f_locals)]


def _file_of(module: object) -> str:
    return str(vars(module).get("__file__") or "") if type(module) is types.ModuleType else ""


def user_files() -> list[str]:
    return list(filter(is_user_file, map(_file_of, list(sys.modules.values()))))


def is_users(thing: object) -> bool:
    """Of a module or a class."""
    module = sys.modules.get(vars(thing).get("__module__", "")) if issubclass(type(thing), type) else thing
    return is_user_file(_file_of(module))


def _variables(namespace: Any, prefix: str = "") -> list[Link]:
    entries = list(namespace.items())
    return [Link("variable", prefix + name, value) for name, value in entries if not name.startswith(("__", "@", "."))]


def user_frames(innermost: types.FrameType | None = None) -> list[types.FrameType]:
    """Outermost first, since `model` says more than `self`."""
    return [frame for frame in running_frames(innermost) if is_user_file(frame.f_code.co_filename)][::-1]


def user_variables(in_modules: bool = True, frames: list[types.FrameType] | None = None) -> list[Link]:
    frames = user_frames() if frames is None else frames
    found = local_variables(frames)
    namespaces = {id(frame.f_globals): frame.f_globals for frame in frames}
    for module in list(sys.modules.values()) if in_modules else ():
        if is_user_file(_file_of(module)):
            namespaces[id(vars(module))] = vars(module)
    return [link for namespace in namespaces.values() for link in _variables(namespace)] + found


def value_of(name: str) -> Any:
    """Of a variable that `user_variables` gives, or of a library module's; or None."""
    module, _, attribute = name.rpartition(".")
    if module in sys.modules:
        return vars(sys.modules[module]).get(attribute)
    return next((link.target for link in user_variables(in_modules=False) if link.key == name), None)


def library_locals() -> list[Link]:
    return local_variables(frame for frame in running_frames() if not is_user_file(frame.f_code.co_filename))


def library_variables() -> list[Link]:
    found = library_locals()
    for name, module in list(sys.modules.items()):
        if type(module) is types.ModuleType and not _file_of(module).startswith(PACKAGE):
            found += _variables(vars(module), name + ".")
    return found
