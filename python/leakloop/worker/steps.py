"""The service that runs closed steps and saved scripts on the framework of a target file."""

from __future__ import annotations

import ast
import builtins
import contextlib
import functools
import importlib
import io
import itertools
import json
import os
import platform
import re
import sys
import sysconfig
import traceback
import types
import zlib
from collections.abc import Callable, Iterator
from typing import Any

from leakloop.worker import libraries
from leakloop.worker.crashes import FILE_NAME, CrashLog, assertion_in, report_caught_errors
from leakloop.worker.meter import OUTSIDE_RUNS, Meter, Tracer, counts_the_heap, preloaded_library
from leakloop.worker.probe import borrowed_setups, describe, missing_name_in, syntax_error_in
from leakloop.worker.references import References, references_in
from leakloop.worker.server import Message, Refusal
from leakloop.worker.survivors import Survivors

RAISED = 2
"""The flag of a statement that has raised; steps/runner.h has the flags."""

OUR_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
PYTHONS_FOLDER, PACKAGES_FOLDER = (sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib"))


def new_main_module() -> dict[str, Any]:
    """Code runs in a real `__main__`, as in a script, because `pickle` looks its classes up there."""
    sys.modules["__main__"] = types.ModuleType("__main__")
    return vars(sys.modules["__main__"])


def restore_preloads() -> None:
    """The programs that a step starts get only the user's own libraries."""
    os.environ.pop("LD_PRELOAD", None)
    if preloads := os.environ.get("LEAKLOOP_USERS_PRELOAD"):
        os.environ["LD_PRELOAD"] = preloads


def last_loop(statements: list[ast.stmt]) -> ast.For | None:
    """The last `for ... in range(...)` at the top level, or within a `with` there."""
    for statement in reversed(statements):
        if isinstance(statement, ast.For) and ast.unparse(statement.iter).startswith("range("):
            return statement
        if isinstance(statement, ast.With) and (inner := last_loop(statement.body)):
            return inner
    return None


def enclose_body(loop: ast.For) -> None:
    """Puts the loop's body into `with _around_step():`."""
    around = ast.With([ast.withitem(ast.Call(ast.Name("_around_step", ast.Load()), [], []), None)], loop.body)
    loop.body = [ast.fix_missing_locations(ast.copy_location(around, loop.body[0]))]


class Run:
    """One request. Its methods are what the text of a step calls."""

    def __init__(self, request: Message, meter: Meter, tracer: Tracer, target: Message) -> None:
        self._request = request
        self._meter = meter
        self._tracer = tracer
        self._assertion = target["assertion"]
        self._marks = bytearray(request.get("statements", 0))
        self._errors: dict[int, str] = {}
        self._graph_features: list[int] = []
        self._reply: Message = {}
        self.features_of: Callable[[Any], Any] | None = None
        self.survivors: Survivors | None = None
        self.waste: Any = None
        """What the target's `waste_audit` has made, if the request is for waste."""

    def execute(self, code: str | ast.Module | types.CodeType, names: dict[str, Any]) -> Message:
        names.update(_runs=self._runs, _marks=self._marks, _caught=self._caught)
        names.update(_context=self._tracer.context, _observe=self._observe)
        if self.waste is not None:
            names.update(_around_step=self.waste.around_step)
        try:
            exec(
                code if isinstance(code, types.CodeType) else compile(code, FILE_NAME, "exec", dont_inherit=True), names
            )
        except (Exception, SystemExit) as error:
            self._meter.tag[0] = OUTSIDE_RUNS
            self._note_assertion(error)
            frames = traceback.walk_tb(error.__traceback__)
            lines = [line for frame, line in frames if frame.f_code.co_filename == FILE_NAME]
            self._reply["error"] = [lines[-1] if lines else 0, describe(error)]
        finally:
            self._tracer.stop()
        if not self._request["fresh"]:
            # Python attaches blocks to code that it runs, which are no survivors of the step.
            for name in re.findall(r"(?m)^def (\w+)", self._request["text"]):
                names.pop(name, None)
        if self._request["traced"] and self._meter.has_begun:
            self._reply["features"] = self._tracer.features() + self._graph_features
            self._reply.update(self._tracer.native_coverage())
        self._reply = {**self._meter.finish(), **self._reply}
        if self.waste is not None:
            self._reply.update(self.waste.reply())
        return {**self._reply, "marks": list(self._marks), "errors": list(self._errors.items())}

    def _runs(self, asked: range) -> Iterator[int]:
        if self.waste is not None and self._request["fresh"]:
            self._reply["has_loop"] = True
            runs = self.waste.calls()
        else:
            runs = self._meter.runs(self._tracer if self._request["traced"] else None, self.survivors)
        return (number for _, number in zip(runs, itertools.count(asked.start, asked.step)))

    def _caught(self, statement: int | None = None) -> None:
        error = sys.exc_info()[1]
        assert error is not None
        tag, self._meter.tag[0] = self._meter.tag[0], OUTSIDE_RUNS
        if statement is None:
            self._meter.caught += 1
            self._reply["last_caught"] = describe(error)
            self._note_assertion(error)
        elif not isinstance(error, UnboundLocalError) and not self._marks[statement] & RAISED:
            self._marks[statement] |= RAISED
            self._errors[statement] = describe(error)
            self._note_assertion(error)
        self._meter.tag[0] = tag

    def _note_assertion(self, error: BaseException) -> None:
        if self._assertion and "assertion" not in self._reply:
            if failed := assertion_in(str(error).strip(), self._assertion):
                self._reply["assertion"] = failed

    def _observe(self, variables: dict[str, Any], names: list[str]) -> None:
        if not self._tracer.is_on or self.features_of is None:
            return
        self._tracer.stop()
        tag, self._meter.tag[0] = self._meter.tag[0], OUTSIDE_RUNS
        for name in names:
            # A step's tensor may be in a state in which even asking for its history raises.
            with contextlib.suppress(Exception):
                self._graph_features += [zlib.crc32(each.encode()) for each in self.features_of(variables[name])]
        self._meter.tag[0] = tag


class Steps:
    """The parent runs only the target's `preload`, because not every framework survives a fork once it has worked."""

    def __init__(self, channel: io.BufferedIOBase) -> None:
        self._target = json.loads(channel.readline())
        self.device: str = self._target["device"]
        restore_preloads()
        self._library = preloaded_library()
        if not counts_the_heap(self._library):
            raise Refusal(f"{sys.executable} does not allocate through glibc's malloc, so its heap cannot be counted")
        sys.path[:0] = self._target["folders"]
        self._tools: dict[str, Any] = {}
        if not self._target["extends"] and not self._target["is_built_in"]:
            libraries.note_base()
        for code in self._target["preloads"]:
            try:
                exec(code["text"], self._tools)
            except Exception as error:
                raise Refusal(self._complaint(code, error)) from error
            libraries.note_base()
        libraries.note_base()
        for name in self._target["imports"]:
            try:
                importlib.import_module(name)
            except Exception as error:
                raise Refusal(f"{self._target['path']}: cannot import {name}: {describe(error)}") from error
        if not self._target["is_built_in"]:
            references_in(self._library).watch_modules()
        self.greeting: Message = {"python": platform.python_version(), "system": platform.platform()}
        modules = [each for each in self._tools.values() if isinstance(each, types.ModuleType)]
        self._framework = tuple(path + os.sep for each in modules for path in getattr(each, "__path__", []))
        self._tracer = Tracer(self._library, self._tracing_rules())
        self._is_set_up = False

    def _complaint(self, code: Message, error: BaseException) -> str:
        complaint = f"{code['place']}: {describe(error)}"
        if "__asan_" in complaint:
            return f"{complaint}; a library that was built with ASan needs --sanitize"
        if self.device == "cuda" and re.search("(?i)no nvidia driver|no cuda gpus|not compiled with cuda", complaint):
            return f"{complaint}; without a GPU, give --fake-gpu 24GiB"
        if isinstance(error, ImportError):
            name = self._target["title"]
            return f"{complaint}; {sys.executable} cannot import {name} or what it needs: install it, or give --python"
        return complaint

    def _tracing_rules(self) -> list[str]:
        """The lines of a base target would drown those of a file that extends it, so they are left out."""
        untraced = [f"-{path}" for path in [*(self._framework if self._target["extends"] else ()), OUR_FOLDER]]
        return ["+<own", "-<", *untraced, f"+{PACKAGES_FOLDER}", f"-{PYTHONS_FOLDER}"]

    def _origin_of(self, file: str) -> str:
        """Whose code a file is. Generated code has no name that lasts, so it counts as Python's."""
        if file == FILE_NAME:
            return "script"
        if file.startswith(self._framework):
            return "base"
        is_pythons = file.startswith(PYTHONS_FOLDER) and not file.startswith(PACKAGES_FOLDER)
        # This backport of the standard library wraps a framework's deprecated functions.
        is_pythons |= file.endswith("/typing_extensions.py")
        return "python" if is_pythons or file.startswith(("<", OUR_FOLDER)) else "own"

    def enter_child(self, crashes: CrashLog) -> None:
        self._crashes = crashes
        self._names = new_main_module()
        self._executed: dict[int, str | None] = {}
        self._bound: dict[int, set[str]] = {}
        self._is_watched = False
        self._references: References | None = None
        # Buffered output would look like a leak, and nobody reads it.
        # numba, which PyTorch imports if it is there, looks `print` up by its module and name.
        builtins.print = functools.wraps(print)(lambda *values, **options: None)
        for descriptor in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)

    def _execute(self, number: int) -> str | None:
        """Runs a piece of set-up unless this child has done so, and returns its error."""
        if number not in self._executed:
            code = self._target["setups"][number]
            self._executed[number] = None
            before = set(self._names)
            try:
                name = f"<own {number}>" if code["is_own"] else f"<setup {number}>"
                exec(compile(code["text"], name, "exec", dont_inherit=True), self._names)
            except (Exception, SystemExit) as error:
                self._executed[number] = describe(error)
                if number in self._target["common"]:
                    raise Refusal(self._complaint(code, error)) from error
            self._bound[number] = set(self._names) - before
            self._is_watched &= not code["is_own"]
            self._crashes.arm()
        return self._executed[number]

    def _function(self, code: Message) -> Callable[[], Any]:
        """Makes a function of an expression in the target file, and tries it."""
        try:
            function: Callable[[], Any] = eval(f"lambda: ({code['text'] or None}\n)", {**self._tools, **self._names})
            function()
        except Exception as error:
            raise Refusal(self._complaint(code, error)) from error
        return function

    def _set_up(self) -> None:
        for number in self._target["common"]:
            self._execute(number)
        self._state = self._function(self._target["state"])
        self._ownership = self._function(self._target["ownership"])() or {}
        self._features_of = self._function(self._target["features"])()
        self._keep_to_thread = self._function(self._target["keep_to_thread"])()
        if self._target["live_bytes"]["text"]:
            self._live_tensors = self._function(self._target["live_bytes"])
            if not isinstance(value := self._live_tensors(), int):
                raise Refusal(f"{self._target['live_bytes']['place']}: live_bytes gives {value!r}, not an integer")
        else:
            # Each instance holds a reference to its class, so this rises with the number of tensors.
            kind = type(self._function(self._target["tensor"])())
            self._live_tensors = lambda: sys.getrefcount(kind)
        self._clean_state = self._state()
        self._is_set_up = True

    def _watch_references(self) -> References | None:
        """Only native code can take a reference and keep nothing, so the counts matter only if there is some."""
        if not self._is_watched and libraries.own():
            self._references = references_in(self._library)
            self._references.watch_modules()
            self._references.watch_script(vars(sys.modules["__main__"]))
        self._is_watched = True
        return self._references

    def answer(self, request: Message) -> Message:
        try:
            if not self._is_set_up:
                self._set_up()
            if "forms" in request:
                return self._probe(request["forms"])
        except Refusal as refusal:
            return {"refusal": str(refusal)}
        meter = Meter(self._library, self._live_tensors, self._target["counts_any_garbage"], request)
        if not request.get("waste"):
            meter.references = self._watch_references
        meter.is_on_device = self.device == "cuda"
        meter.keep_to_thread = self._keep_to_thread if meter.is_on_device else None
        run = Run(request, meter, self._tracer, self._target)
        if request.get("waste"):
            # The audit has features of its own, and its lines would drown the step's.
            request["traced"] = False
            run.waste = self._function(self._target["waste_audit"])()(self._live_tensors, request["fresh"])
        try:
            return self._run_script(run, request) if "script" in request else self._run_step(run, request)
        except Exception:
            # On a damaged heap this is the step's crash and not our failure. Even asking may fail there.
            is_damaged = True
            with contextlib.suppress(Exception):
                is_damaged = meter.has_seen_overrun()
            if is_damaged:
                os.abort()
            raise

    def _run_step(self, run: Run, request: Message) -> Message:
        for number in request["setups"]:
            self._execute(number)
        run.features_of = self._features_of
        if run.waste is None:
            return run.execute(request["text"], self._names)
        tree = ast.parse(request["text"], FILE_NAME)
        enclose_body([each for each in ast.walk(tree.body[-1]) if isinstance(each, ast.For)][0])
        return run.execute(tree, self._names)

    def _run_script(self, run: Run, request: Message) -> Message:
        try:
            tree = ast.parse(request["script"], FILE_NAME)
        except (SyntaxError, ValueError) as error:
            line, cause = getattr(error, "lineno", None) or 1, getattr(error, "msg", error)
            return {"figures": [], "is_not_python": True, "error": [line, f"syntax error: {cause}"]}
        report_caught_errors(tree)
        if loop := last_loop(tree.body):
            call = ast.Call(ast.Name("_runs", ast.Load()), [loop.iter], [])
            loop.iter = ast.fix_missing_locations(ast.copy_location(call, loop.iter))
            if run.waste is not None:
                enclose_body(loop)
        if path := request["path"]:
            sys.path.insert(0, os.path.dirname(path))
        sys.argv = [path]
        names = new_main_module()
        names["__file__"] = path or FILE_NAME  # Without one, `inspect` takes the module for a built-in one.
        if request["scan"]:
            run.survivors = Survivors(self._library, self._origin_of, self._ownership.get("attributes", []))
        if device := request["device"]:
            from leakloop.worker.runner import ignore_moves, on_device

            ignore_moves(device)
            return run.execute(on_device(compile(tree, FILE_NAME, "exec", dont_inherit=True), device), names)
        return run.execute(tree, names)

    def _probe(self, forms: list[Message]) -> Message:
        """Says why each form cannot run, if it cannot. A syntax error is a mistake in the target file."""
        needed = {*self._target["common"], *(number for form in forms for number in form["setups"])}
        for number, code in enumerate(self._target["setups"]):
            if (code["is_own"] or number in needed) and (problem := syntax_error_in(code["text"])):
                raise Refusal(f"{code['place']}: syntax error in line {problem[0]} of this code: {problem[1]}")
        for form in forms:
            for sample in form["samples"]:
                if problem := syntax_error_in(sample):
                    raise Refusal(f"{form['place']}: syntax error in the form '{form['name']}': {problem[1]}")
            for number in form["setups"]:
                self._execute(number)
        probed = []
        for form in forms:
            borrowed = borrowed_setups(form, self._target, self._bound)
            failures = filter(None, map(self._execute, [*borrowed, *form["setups"]]))
            error = next(failures, None) or missing_name_in(form["samples"][0], self._names) or ""
            probed.append({"error": error, "borrows": borrowed, "operands": []})
            try:
                probed[-1]["operands"] = [] if error else list(map(self._describe_operand, form["examples"]))
            except Exception as failure:
                probed[-1]["error"] = describe(failure)
        files = [str(getattr(module, "__dict__", {}).get("__file__")) for module in list(sys.modules.values())]
        imported = {os.path.dirname(file.removesuffix("/__init__.py")) for file in files}
        version = re.sub(r"\s+", " ", str(self._function(self._target["version"])() or ""))
        return {
            "forms": probed,
            "has_native_code": bool(libraries.own()),
            "is_sanitized": any(map(libraries.is_built_with_asan, libraries.own())),
            "import_folders": list(dict.fromkeys(folder for folder in self._target["folders"] if folder in imported)),
            "ownership": self._ownership,
            "version": version,
            "more_forms": self._function(self._target["more_forms"])(),
        }

    def _describe_operand(self, expression: str) -> Any:
        """An integer has no expression. In one, `t0` stands for any tensor that the step has."""
        if not expression:
            return {}
        example = eval(expression, {**self._names, "t0": self._function(self._target["tensor"])()})
        return self._function(self._target["describe_operand"])()(example)

    def is_spoilt(self) -> bool:
        """A step that raises can leave a mode or a transform open."""
        try:
            return self._is_set_up and bool(self._state() != self._clean_state)
        except Exception:
            return True
