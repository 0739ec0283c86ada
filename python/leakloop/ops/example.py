"""Writes one call of an op as a target file, whose operands the fuzzer varies."""

from __future__ import annotations

import dataclasses
import inspect
import itertools
import json
import math
import os
import re
import types
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, cast

import torch
import torch.utils._pytree

from leakloop.ops import OpNotChecked
from leakloop.ops.transport import Transport

TRAITS = ("shape", "dtype", "layout", "holding", "requires_grad", "integers")
MAX_ELEMENTS_IN_TEXT = 32
PLACEHOLDERS = ("a", "b", "out", "fn", "block")

LIFE_CYCLES = """
backward backward_retained grad backward_from_varied second_derivative_from_varied exp detach retain_grad
node_prehook checkpoint checkpoint_reentrant no_grad inference_mode autocast saved_tensors_hooks
dual_tensor func_grad func_vmap
""".split()
"""The forms of targets/torch that ordinary training has, and that take a tensor of any shape."""


def in_toml(value: Any) -> str:
    """A string, a number and a list of those are written as in JSON."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def name_of(op: Any) -> str:
    owner = getattr(op, "__self__", None)
    named = owner if isinstance(owner, type) else getattr(op, "func", op)
    name = getattr(named, "_name", None) or getattr(named, "__name__", type(named).__name__)
    return str(name)


def parameters_of(op: Any) -> list[str]:
    """The names of the leading positional parameters, as far as they can be told."""
    if hasattr(op, "_schema") and not isinstance(op._schema, str):
        return [each.name for each in op._schema.arguments]
    owner = getattr(op, "__self__", None)
    is_function = isinstance(owner, type) and issubclass(owner, torch.autograd.Function)
    described = getattr(owner if is_function else op, "forward", getattr(op, "_init_fn", op))
    try:
        parameters = inspect.signature(described).parameters.values()
    except (TypeError, ValueError):
        return []
    names = [each.name for each in itertools.takewhile(lambda each: each.kind < each.VAR_POSITIONAL, parameters)]
    return names[1:] if is_function and names[:1] in (["ctx"], ["self"]) else names


def literal_of(tensor: torch.Tensor, names_device: bool) -> str | None:
    """Only a small, plain tensor has one."""
    is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout == torch.strided
    if not is_plain or tensor.is_nested or tensor.is_quantized or tensor.device.type != "cpu":
        return None
    if not 0 < tensor.numel() <= MAX_ELEMENTS_IN_TEXT or not tensor.is_contiguous() or not tensor.isfinite().all():
        return None
    options = ", requires_grad=True" * tensor.requires_grad + ", device='cpu'" * names_device
    return f"torch.tensor({tensor.tolist()}, dtype={tensor.dtype}{options})"


class Example:
    """Describes the call as it is now, so the caller may go on to change its arguments."""

    def __init__(
        self,
        op: Any,
        args: Any,
        kwargs: Mapping[str, Any] | None,
        caller: types.ModuleType | None,
        vary: Iterable[str] | None = None,
        name: str | None = None,
        moves_to_cuda: bool = False,
        for_waste: bool = False,
    ) -> None:
        """With `moves_to_cuda`, an example that is wholly on the cpu is moved to the GPU. `for_waste` writes
        it so that only the graph holds its inputs and its result, as in the middle of a network."""
        if isinstance(op, type) and issubclass(op, torch.autograd.Function):
            op = cast(Any, op).apply
        if isinstance(op, str):
            op = torch._library.utils.lookup_op(op)
        if not callable(op):
            raise TypeError(f"the op must be a function, a Function, a module or a registered op, not {op!r}")
        self._vary = None if vary is None else [vary] if isinstance(vary, str) else list(vary)
        self._for_waste = for_waste
        self._parameters: list[str] = []
        if unknown := set(self._vary or ()) - set(TRAITS):
            raise ValueError(f"cannot vary {min(unknown)!r}; there are {', '.join(TRAITS)}")
        self.name = re.sub(r"\W+", "_", name or name_of(op), flags=re.ASCII).strip("_") or "op"
        self.identity: list[object] = [op]
        """Two examples have the same if they differ only in the values in their tensors."""
        self._transport = Transport(caller)
        self.operands: dict[str, str | int] = {}
        self._names: set[str] = set(PLACEHOLDERS)
        self._literals: list[str] = []
        self._is_linked = False
        self._default_dtype = torch.get_default_dtype()

        values = torch.utils._pytree.tree_flatten((args, dict(kwargs or {})))[0]
        values += list(op.parameters()) if isinstance(op, torch.nn.Module) else []
        self._has_cuda = any(isinstance(each, torch.Tensor) and each.is_cuda for each in values)
        self._moves = moves_to_cuda and not self._has_cuda
        self.device = "cuda" if self._has_cuda or self._moves else "cpu"

        self._callee = self._transport.expression_for(op, "op")
        if self._moves and isinstance(op, torch.nn.Module):
            self._literals.append(f"{self._callee}.cuda()")
        positional = args if type(args) in (tuple, list) else [args]
        names = itertools.chain(parameters_of(op), itertools.repeat(None))
        texts = [
            self._text_of(each, name or f"arg{place}") for place, (each, name) in enumerate(zip(positional, names))
        ]
        texts += [f"{key}={self._text_of(each, key)}" for key, each in (kwargs or {}).items()]
        self._arguments = ", ".join(texts)
        try:
            self._pickled = self._transport.module_text() if self._transport.values else ""
        except Exception as error:
            raise OpNotChecked(f"{self.name} cannot be carried into another process: {error}") from error
        self.imports = sorted(self._transport.modules.keys() - {"builtins"})
        self.path = self._transport.import_path()

    def _new_name(self, wanted: str) -> str:
        wanted = re.sub(r"\W", "_", wanted, flags=re.ASCII)
        name = next(each for count in itertools.count() if (each := wanted + "_" * count) not in self._names)
        self._names.add(name)
        return name

    def _text_of(self, value: Any, name: str) -> str:
        """The argument in the syntax of a form. Its tensors and integers become operands."""
        if isinstance(value, torch.Tensor):
            return self._text_of_tensor(value, self._new_name(name))
        if type(value) in (tuple, list, torch.Size) or hasattr(value, "_fields"):
            parts = ", ".join(self._text_of(each, f"{name}_{place}") for place, each in enumerate(value))
            if hasattr(value, "_fields"):
                return f"{self._constant(type(value), name)}({parts})"
            return f"[{parts}]" if type(value) is list else f"({parts}{',' * (len(value) == 1)})"
        if type(value) is dict:
            items = [
                f"{self._constant(key, name)}: {self._text_of(each, f'{name}_{key}')}" for key, each in value.items()
            ]
            return f"{{{', '.join(items)}}}"
        if dataclasses.is_dataclass(value) and any(map(torch.is_tensor, getattr(value, "__dict__", {}).values())):
            fields = {each.name: getattr(value, each.name) for each in dataclasses.fields(value) if each.init}
            parts = ", ".join(f"{key}={self._text_of(each, f'{name}_{key}')}" for key, each in fields.items())
            return f"{self._constant(type(value), name)}({parts})"
        self.identity.append(repr(value) if isinstance(value, (int, float, str)) else id(value))
        if type(value) is bool and self._vary is None:
            return f"$({value}|{not value})"
        if type(value) is int and abs(value) < 1 << 31:
            self.operands[name := self._new_name(name)] = value
            return f"${name}"
        return self._constant(value, name)

    def _constant(self, value: Any, name: str) -> str:
        is_literal = type(value) in (type(None), bool, int, torch.dtype, torch.layout, torch.memory_format)
        is_literal |= type(value) is float and math.isfinite(value)
        is_literal |= type(value) is str and re.fullmatch(r"[\w .,>-]*", value) is not None
        return repr(value) if is_literal else self._transport.expression_for(value, f"example_{self._new_name(name)}")

    def _text_of_tensor(self, tensor: torch.Tensor, name: str) -> str:
        self.identity.append((tensor.is_nested or tensor.shape, tensor.dtype, tensor.layout, tensor.requires_grad))
        self.operands[name] = variable = f"example_{name}"
        if literal := literal_of(tensor, self._has_cuda):
            self._literals.append(f"{variable} = {literal}")
        else:
            # A view would bring the whole of its base along.
            self._transport.values[variable] = tensor.detach().clone().requires_grad_(tensor.requires_grad)
            if self._moves:
                self._literals.append(f"{variable} = {variable}.detach().cuda().requires_grad_({tensor.requires_grad})")
        if self._for_waste and isinstance(tensor, torch.nn.Parameter):  # A parameter lives on in any case.
            self._parameters.append(f"held_{name} = ${name}")
            return f"held_{name}"
        if self._for_waste:
            return f"${name}.clone()"
        text = f"${name}" if tensor.is_leaf else f"${name}.clone()"
        if self._is_linked or not tensor.is_floating_point():
            return text
        # Through this the op follows the step's other statements, and is batched, traced and chained with them.
        self._is_linked = True
        return f"{text}$(| + 0 * $a.sum())"

    def write(self, file: Path, is_portable: bool = False) -> None:
        """A portable file names the folders that it needs relative to its own."""
        setup = [f"import {name}" for name in sorted(self._transport.named_modules - {"torch"})]
        setup += [f"torch.ops.load_library({each!r})" for each in self._transport.libraries()]
        if self._default_dtype != torch.float32:
            setup.append(f"torch.set_default_dtype({self._default_dtype})")
        if self._pickled:
            module = re.sub(r"\W", "_", f"example_{file.stem}", flags=re.ASCII)
            file.with_name(f"{module}.py").write_text(self._pickled, encoding="utf-8")
            setup.append(f"from {module} import {', '.join(self._transport.values)}")
        path = [os.path.relpath(each, file.parent.resolve()) if is_portable else each for each in self.path]
        result = f"tensor_of({self._callee}({self._arguments})$(||, slice(1)|, slice(-1, None)))"
        lines = [
            "leakloop = 1",
            'extends = "torch"',
            f"path = {in_toml(path)}",
            f"imports = {in_toml(self.imports)}",
            'setup = """\n' + "".join(f"{in_toml(each)[1:-1]}\n" for each in [*setup, *self._literals]) + '"""',
            "small_garbage = false",
            "# Without these two lines, the op meets all of PyTorch's features, which is worth it in a long campaign.",
            f"base_forms = {in_toml([] if self._for_waste else LIFE_CYCLES)}",
            "regions = false",
        ]
        if self._for_waste:
            vary = ["requires_grad"] if self._vary is None else self._vary
            backward = "\nif result.requires_grad:\n    result.backward(torch.ones_like(result))"
            lines += self._form(self.form, f"result = {result}.clone(){backward}", vary)
            lines += [*self._form("result_held", f"result = {result}{backward}", []), "weight = 1"]
        else:
            lines += self._form(self.form, f"$out = {result}", self._vary)
        file.write_text("\n".join(lines) + "\n", encoding="utf-8")

    def _form(self, name: str, step: str, vary: list[str] | None) -> list[str]:
        return [
            "",
            f"[forms.{in_toml(name)}]",
            "step = " + in_toml("\n".join([*self._parameters, step])),
            *([] if vary is None else [f"vary = {in_toml(vary)}"]),
            *(f"operands.{operand} = {in_toml(example)}" for operand, example in self.operands.items()),
        ]

    @property
    def form(self) -> str:
        """A form with the name of one of the base's would take its place."""
        return f"{self.name}()"
