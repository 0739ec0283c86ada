"""Carries an example's objects into another Python: by their names where they have any, and otherwise as a pickle."""

from __future__ import annotations

import base64
import builtins
import functools
import gc
import importlib
import io
import operator
import os
import sys
import types
from pathlib import Path
from typing import Any, Callable

import cloudpickle
import torch

from leakloop.ops.campaign import INSTALLED

OPERATORS = (torch._ops.OpOverload, torch._ops.OpOverloadPacket)
PYTHONS = os.path.dirname(os.path.dirname(os.__file__))


def module_named(name: str) -> types.ModuleType | None:
    """`cpp_extension.load` may leave its module out of `sys.modules`."""
    if name in sys.modules:
        return sys.modules[name]
    return next((each for each in gc.get_objects() if type(each) is types.ModuleType and each.__name__ == name), None)


def attribute_at(owner: Any, path: str) -> Any:
    return functools.reduce(lambda each, name: getattr(each, name, None), path.split("."), owner)


def folder_of(module: types.ModuleType) -> str | None:
    """The folder from which another Python can import it. That is empty for a module without a file of its own."""
    name, file = module.__name__, vars(module).get("__file__")
    # Importing a module that is still being imported would come back here.
    if name == "__main__" or getattr(module.__spec__, "_initializing", False):
        return None
    if file is None:
        return "" if module.__spec__ is not None or name.rpartition(".")[0] in sys.modules else None
    path = Path(os.path.abspath(file))
    parts = [*path.parts[:-1], *({path.name.partition(".")[0]} - {"__init__"})]
    depth = name.count(".") + 1
    if parts[-depth:] == name.split("."):
        return str(Path(*parts[:-depth]))
    return "" if str(path).startswith((*INSTALLED, PYTHONS)) else None


def custom_op_reduction(op: Any) -> tuple[Any, ...]:
    """Its two functions are local, so they go into the pickle, which then needs nothing of leakloop."""

    def define(name: str, function: Any, mutated: list[str], schema: str) -> Any:
        known = torch._library.custom_ops.OPDEFS.get(name)
        return known or torch.library.custom_op(name, function, mutates_args=mutated, schema=schema)

    def register(op: Any, functions: tuple[Any, Any, Any]) -> None:
        fake, backward, setup_context = functions
        if fake is not None:
            op.register_fake(fake)
        if backward is not None:
            op.register_autograd(backward, setup_context=setup_context)

    arguments = op._opoverload._schema.arguments
    mutated = [each.name for each in arguments if each.alias_info is not None and each.alias_info.is_write]
    functions = (op._abstract_fn, op._backward_fn, op._setup_context_fn)
    return define, (op._qualname, op._init_fn, mutated, op._schema), functions, None, None, register


def is_custom_op(value: Any) -> bool:
    """Releases before 2.4 lack the class."""
    return type(value).__name__ == "CustomOpDef"


def custom_ops() -> dict[str, Any]:
    return dict(getattr(sys.modules.get("torch._library.custom_ops"), "OPDEFS", {}))


class Transport:
    """`caller` is the module that has the example. Its imports have registered whatever operators that calls."""

    def __init__(self, caller: types.ModuleType | None) -> None:
        self.modules: dict[str, str] = {}
        """Each module that the example needs, with its folder."""
        self.named_modules: set[str] = set()
        self.values: dict[str, Any] = {}
        """What must be pickled, by the name that it gets."""
        self._caller = caller
        self._namespaces: set[str] = set()
        self._by_value: list[types.ModuleType] = []

    def expression_for(self, value: Any, name: str) -> str:
        """The name is used if the value has none of its own."""
        if isinstance(value, OPERATORS):
            self._need_operators({str(value).partition(".")[0]})
            return f"torch.ops.{value}"
        owner = getattr(value, "__self__", None)
        if isinstance(owner, type) and isinstance(value, (types.MethodType, types.BuiltinMethodType)):
            return f"{self.expression_for(owner, name)}.{value.__name__}"
        if place := self._place_of(value):
            # A package may export it, and may have given its inner module's name to something else.
            parts = place[0].__name__.split(".")
            for module in (".".join(parts[:count]) for count in range(1, len(parts) + 1)):
                top, _, path = f"{module}.{place[1]}".partition(".")
                if attribute_at(module_named(top), path) is value:
                    self.named_modules.add(module)
                    return f"{top}.{path}"
        self.values[name] = value
        return name

    def _place_of(self, value: Any) -> tuple[types.ModuleType, str] | None:
        defined = value._init_fn if is_custom_op(value) else value
        if not isinstance(defined, (type, types.FunctionType, types.BuiltinFunctionType)):
            return None
        module = module_named(defined.__module__) if isinstance(defined.__module__, str) else None
        if module is None or not self._need(module):
            return None
        for name in (defined.__qualname__, defined.__name__):
            if attribute_at(module, name) is value:
                return module, name
        return None

    def _need(self, module: types.ModuleType) -> bool:
        """Returns whether it can be imported."""
        folder = folder_of(module)
        if folder is not None:
            self.modules[module.__name__] = folder
        elif sys.modules.get(module.__name__) is module and module not in self._by_value:
            self._by_value.append(module)
        return folder is not None

    def _need_operators(self, names: set[str]) -> None:
        registered = {each.partition("::")[0] for each in torch._C._dispatch_get_all_op_names()}
        for namespace in (names & registered) - self._namespaces - {"aten", "prims"}:
            self._namespaces.add(namespace)
            modules = [sys.modules.get(namespace), self._caller]
            if self._caller is not None and folder_of(self._caller) is None:
                modules += vars(self._caller).values()
            for module in modules:
                if type(module) is types.ModuleType and self._need(module):
                    self.named_modules.add(module.__name__)
            for name, op in custom_ops().items():
                if name.startswith(f"{namespace}::") and not self._place_of(op):
                    self.values[name.replace("::", "_")] = op

    def _reduce(self, value: Any) -> Any:
        """For what cloudpickle does not know, or would not tell of."""
        if isinstance(value, (*OPERATORS, torch._ops._OpNamespace)):
            path = value.name if isinstance(value, types.ModuleType) else str(value)
            self._need_operators({path.partition(".")[0]})
            return operator.attrgetter(f"ops.{path}"), (torch,)
        if isinstance(value, types.ModuleType) and self._need(value):
            return importlib.import_module, (value.__name__,)
        if isinstance(value, types.FunctionType) and "ops" in value.__code__.co_names:
            self._need_operators(set(value.__code__.co_names))
        place = self._place_of(value)
        if is_custom_op(value):
            return (getattr, place) if place else custom_op_reduction(value)
        # A function of pybind11's poses as a method of an object that cannot be pickled.
        if place and isinstance(value, types.BuiltinFunctionType) and place[0] is not builtins:
            return getattr, place
        if isinstance(value, (torch.jit.ScriptModule, torch.jit.ScriptFunction)):
            torch.jit.save(value, saved := io.BytesIO())
            return torch.jit.load, (io.BytesIO(saved.getvalue()),)
        return NotImplemented

    def _pickle(self) -> bytes:
        reduce: Callable[[Any], Any] = self._reduce

        class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
            def reducer_override(self, value: Any) -> Any:
                reduction = reduce(value)
                return super().reducer_override(value) if reduction is NotImplemented else reduction

        by_value = [each for each in self._by_value if each.__name__ not in cloudpickle.list_registry_pickle_by_value()]
        try:
            for module in by_value:
                cloudpickle.register_pickle_by_value(module)
            Pickler(stream := io.BytesIO()).dump(dict(self.values))
        finally:
            for module in by_value:
                cloudpickle.unregister_pickle_by_value(module)
        return stream.getvalue()

    def module_text(self) -> str:
        """The source of a module that has the `values`."""
        # Pickling finds further values to carry, and modules that cannot be imported.
        sizes = None
        while sizes != (sizes := (len(self.values), len(self._by_value))):
            data = self._pickle()
        encoded = base64.encodebytes(data).decode()
        return (
            f'"""The parts of an example that have no name to be imported by: {", ".join(self.values)}.\n\n'
            f'They are a pickle of cloudpickle\'s, for Python {sys.version_info[0]}.{sys.version_info[1]}."""\n\n'
            f'import base64\nimport pickle\n\nglobals().update(pickle.loads(base64.b64decode("""\n{encoded}""")))\n'
        )

    def libraries(self) -> list[str]:
        """Those with operators that lie outside any package, which would load its own."""
        files = sorted(filter(os.path.exists, torch.ops.loaded_libraries))
        return [
            file for file in files if not any((each / "__init__.py").exists() for each in list(Path(file).parents)[:2])
        ]

    def import_path(self) -> list[str]:
        """What this process has added to the import path, and the folders of the modules that are needed."""
        folders = [*map(os.path.abspath, sys.path), *filter(None, self.modules.values())]
        # Any Python of this installation has its packages and its standard library.
        usual = (*INSTALLED, os.path.join(PYTHONS, "python"))
        wanted = [each for each in dict.fromkeys(folders) if not os.path.join(each, "").startswith(usual)]
        return [each for each in wanted if os.path.isdir(each) and Path(each) != Path(__file__).parents[2]]
