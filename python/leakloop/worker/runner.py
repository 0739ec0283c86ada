"""Executes the text of one loop, and measures it at the end of each iteration."""

from __future__ import annotations

import ast
import builtins
import gc
import itertools
import re
import sys
import traceback
import types
from collections.abc import Iterator
from typing import Any

import torch

from leakloop.memory.census import Birth, Census
from leakloop.memory.counters import counter
from leakloop.worker.crashes import FILE_NAME, PYTORCH_ASSERTION, Unmeasured, assertion_in, report_caught_errors
from leakloop.worker.ownership_causes import explain


class Finished(BaseException):
    """Ends a loop that has run for long enough."""


def ignore_moves(device: str = "cpu") -> None:
    """In the loop language, moving a tensor changes nothing. This makes it so for a PyTorch that runs on one device."""
    other = "cuda" if device == "cpu" else "cpu"
    for owner in (torch.Tensor, torch.nn.Module):
        setattr(owner, other, lambda self, *arguments, **options: self)
    if device == "cpu":
        torch.cuda.synchronize = lambda *arguments: None


def on_device(code: types.CodeType, device: str = "cpu") -> types.CodeType:
    """In the loop language, naming a device changes nothing."""

    def replaced(value: Any) -> Any:
        if isinstance(value, types.CodeType):
            return on_device(value, device)
        return device if isinstance(value, str) and re.fullmatch(r"cpu|cuda(:\d+)?", value) else value

    return code.replace(co_consts=tuple(map(replaced, code.co_consts)))


def start_cuda() -> None:
    """Tensors are made there from now on. What the libraries take at their first use is taken now, or it would count
    as a loop's own: cuBLAS's workspace for each thread, and the host memory of their code."""
    torch.set_default_tensor_type(torch.cuda.FloatTensor)
    layers = torch.nn.Sequential(torch.nn.Conv2d(1, 2, 2), torch.nn.Flatten(), torch.nn.Linear(8, 8))
    result = layers(torch.rand(2, 1, 3, 3))
    (result @ result.T).sum().backward()


def without_exits(block: list[Any]) -> list[Any]:
    """In the loop language, a branch that would `break` the main loop is never taken."""
    result = []
    for statement in block:
        if isinstance(statement, (ast.If, ast.With, ast.Try, ast.ExceptHandler)):
            for part in {"body", "orelse", "handlers"} & set(statement._fields):
                setattr(statement, part, without_exits(getattr(statement, part)))
        branches = [statement.body, statement.orelse] if isinstance(statement, ast.If) else []
        leaves = [any(isinstance(each, ast.Break) for each in branch) for branch in branches]
        if any(leaves):
            result += [ast.copy_location(ast.Expr(statement.test), statement), *branches[leaves[0]]]
        else:
            result.append(statement)
    return result


class MainLoop(ast.NodeTransformer):
    """Makes the loop in that line a `for` over `_for_ever`. People's own scripts may have it anywhere."""

    def __init__(self, line: int) -> None:
        self._line = line

    def visit_For(self, node: ast.For | ast.While) -> ast.AST:
        if node.lineno != self._line:
            return self.generic_visit(node)
        target = node.target if isinstance(node, ast.For) else ast.Name("_iteration", ast.Store())
        counted = [node.iter] if isinstance(node, ast.For) else []
        call = ast.Call(ast.Name("_for_ever", ast.Load()), counted, [])
        return ast.copy_location(ast.For(target, call, without_exits(node.body), []), node)

    visit_While = visit_For


class Run:
    def __init__(self, request: dict[str, Any], device: str) -> None:
        self._request = request
        self._device = device
        self._census = Census()
        self._figures: list[tuple[int, int, int]] = []
        self._iteration = -1
        self._reply: dict[str, Any] = {"figures": self._figures}
        # A generated loop is not parsed, for speed, so its own `range` is where it is measured and stopped.
        environment = {**vars(builtins), "range": self._range, "print": lambda *values, **options: None}
        environment["_for_ever"] = self._for_ever
        environment["_caught"] = lambda: self._note_assertion(sys.exc_info()[1])
        self._variables: dict[str, Any] = {"__name__": "__main__", "__builtins__": environment}

    def execute(self) -> dict[str, Any]:
        counter().start()
        try:
            code = self._compile(self._request["text"])
            names_another = ("cuda" if self._device == "cpu" else "cpu") in self._request["text"]
            exec(on_device(code, self._device) if names_another else code, self._variables)
        except Finished:
            pass
        except Exception as error:
            self._note(error)
        self._variables.clear()
        self._variables = {}
        self._census = Census()
        # A backward pass that raised holds memory until the next one.
        if "error" in self._reply or "except" in self._request["text"]:
            with torch.enable_grad():
                torch.zeros((), requires_grad=True).backward()
        self._reply["left"] = counter().read().bytes
        return self._reply

    def _compile(self, text: str) -> types.CodeType:
        if "except" not in text and not self._request.get("is_as_written"):
            return compile(text, FILE_NAME, "exec", dont_inherit=True)
        tree = ast.parse(text, FILE_NAME)
        report_caught_errors(tree)
        if self._request.get("is_as_written"):
            tree = ast.fix_missing_locations(MainLoop(self._request["line"]).visit(tree))
            self._variables["__builtins__"]["range"] = range
        return compile(tree, FILE_NAME, "exec", dont_inherit=True)

    def _range(self, *arguments: int) -> range | Iterator[int]:
        caller = sys._getframe(1)
        asked = range(*arguments)
        if self._iteration >= 0 or caller.f_code.co_name != "<module>" or caller.f_lineno < self._request["line"]:
            return asked
        return self._for_ever(asked)

    def _for_ever(self, counted: Any = range(1)) -> Iterator[int]:
        asked = getattr(counted, "iterable", counted)  # A progress bar has its range there.
        self._iteration = 0
        for value in itertools.islice(itertools.count(asked.start, asked.step), self._request["iterations"]):
            yield value
            is_measured = self._iteration >= self._request["measured_from"]
            try:
                self._figures.append(self._measure() if is_measured else (0, 0, 0))
                self._iteration += 1
                if self._request["explain"] and self._iteration == self._request["iterations"]:
                    self._explain()
            except Exception as error:
                raise Unmeasured from error
        raise Finished

    def _measure(self) -> tuple[int, int, int]:
        now = Birth(self._iteration)
        reading = counter().read()
        self._census.find_tensors(now)
        return reading.bytes, self._census.count_nodes(now), reading.peak

    def _explain(self) -> None:
        count = self._iteration
        blames = explain(self._variables, self._census, range(count // 2, count // 2 + max(count // 4, 1)))
        gc.collect()
        self._reply["blames"] = blames
        self._reply["collected"] = (counter().read().bytes, self._census.count_nodes(Birth(count)))

    def _note(self, error: Exception) -> None:
        lines = [
            line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == FILE_NAME
        ]
        message = str(error).strip().split("\n")[0]
        # The language knows only Python's own exceptions.
        kind = next(base for base in type(error).__mro__ if base.__module__ == "builtins")
        self._reply["error"] = [lines[-1] if lines else 0, self._iteration, kind.__name__, message]
        self._note_assertion(error)

    def _note_assertion(self, error: BaseException | None) -> None:
        if failed := assertion_in(str(error).strip(), PYTORCH_ASSERTION):
            self._reply.setdefault("crash", failed)
