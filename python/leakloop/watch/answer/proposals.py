"""Turns a finding into the edits that may cure it, the least intrusive first."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from leakloop.memory.site import Site
from leakloop.watch.answer.advice import is_inference, validating_call
from leakloop.watch.answer.edits import Change, Edit, Editor
from leakloop.watch.facts import source
from leakloop.watch.facts.finding import Cause, Finding
from leakloop.watch.verdict.classify import Kind, Outcome

ENTRIES_KEPT = 2
MAX_VALUES = 4
DISCARDS = "it discards what `{}` has collected"


def _stored_values(statement: ast.stmt, names: list[str]) -> list[ast.expr]:
    """The expressions whose values a statement stores, but for the holder itself."""

    def within(value: ast.expr) -> Iterator[ast.expr]:
        reads_holder = any(source.name_of(each) in names for each in ast.walk(value))
        if isinstance(value, (ast.Tuple, ast.List, ast.Dict)):
            for each in value.values if isinstance(value, ast.Dict) else value.elts:
                yield from within(each)
        elif isinstance(value, ast.BinOp) and reads_holder:
            yield from (*within(value.left), *within(value.right))
        elif isinstance(value, (ast.ListComp, ast.GeneratorExp)):
            yield from within(value.elt)
        elif not isinstance(value, (ast.Constant, ast.Lambda, ast.JoinedStr)) and source.name_of(value) not in names:
            yield value

    value = getattr(statement, "value", None)
    if isinstance(statement, ast.Expr) and isinstance(value, ast.Call):
        return [each for argument in value.args for each in within(argument)][:MAX_VALUES]
    return list(within(value))[:MAX_VALUES] if value is not None else []


def _container_of(statement: ast.stmt) -> ast.expr | None:
    """What a statement appends to or stores an item in."""
    if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Subscript):
        return statement.targets[0].value
    calls = (each.func for each in ast.walk(statement) if isinstance(each, ast.Call))
    methods = (each for each in calls if isinstance(each, ast.Attribute) and each.attr in source.STORING_METHODS)
    return next((each.value for each in methods), None)


class _Proposer:
    """Proposes edits to the file of the line that keeps the memory."""

    def __init__(self, result: Outcome, finding: Finding, keeper: Site) -> None:
        self._result = result
        self._finding = finding
        self._editor = Editor(keeper.file)
        self._around = source.nodes_around(keeper)
        self._statement = self._around[-1]
        self._nodes = source.nodes_of(keeper.file)
        site = result.loop.site if result.loop else keeper
        self._loop = source.loop_around(site) if site.file == keeper.file else None

    def changes(self) -> Iterator[Change]:
        cause = self._finding.cause
        if owner := self._finding.resettable:
            yield from self._at_end(f"{owner}.reset()", cost=DISCARDS.format(owner))
        if cause is Cause.CACHE:
            yield from self._drop_cache()
        if cause in (Cause.HOOKS, Cause.CYCLE_THROUGH_HOOK):
            yield from self._remove_hook()
        if cause is Cause.CYCLE_THROUGH_CTX:
            yield from self._cut_stored(".detach()")
        if cause in (Cause.GRAPHS_IN_GRADIENT, Cause.CYCLE_THROUGH_GRAD, Cause.SPARSE_GRADIENT):
            yield from self._clear_gradients()
        if cause is Cause.CYCLE_THROUGH_SAVED:
            yield from self._work_out_of_place()
        if cause is Cause.EXCEPTIONS:
            yield from self._keep_messages()
        if cause is Cause.GRAPHS:
            yield from self._cut_graphs()
        if cause in (Cause.TENSORS, Cause.VIEWS) and any(each.shown_bytes <= 8 for each in self._finding.kept):
            yield from self._cut_stored(".item()")
        if cause in (Cause.VIEWS, Cause.SHARED_TENSORS):
            yield from self._cut_stored(".clone()")
        if cause in (Cause.TENSORS, Cause.VIEWS, Cause.GRAPHS):
            yield from self._drop_field()
        if self._result.kind is Kind.COLLECTABLE:
            cost = "a full collection in each iteration slows the job"
            yield from self._at_end("gc.collect()", self._importing("gc"), cost)
        if not self._finding.is_cycle and not self._finding.is_private:
            yield from self._bound()

    def _change(self, description: str, edits: Iterable[Edit], cost: str | None = None) -> Change:
        return Change(description, self._editor.file, tuple(edits), cost)

    def _importing(self, module: str) -> list[Edit]:
        imports = [
            each for each in ast.iter_child_nodes(self._nodes[0]) if isinstance(each, (ast.Import, ast.ImportFrom))
        ]
        if any(
            isinstance(each, ast.Import) and module in (name.name for name in each.names if not name.asname)
            for each in imports
        ):
            return []
        usable = [each for each in imports if getattr(each, "module", "") != "__future__"]
        return [self._editor.insert_before(usable[0], f"import {module}")] if usable else []

    def _at_end(self, statement: str, edits: Iterable[Edit] = (), cost: str | None = None) -> Iterator[Change]:
        if self._loop is not None:
            last = self._editor.insert_after(self._loop.body[-1], statement)
            yield self._change(f"{statement} at the end of each iteration", [*edits, last], cost)

    def _cut_stored(self, call: str) -> Iterator[Change]:
        values = _stored_values(self._statement, self._finding.names())
        for chosen in [[each] for each in values] + [values] * (len(values) > 1):
            what = " and ".join(f"`{self._editor.text_of(each)}`" for each in chosen)
            yield self._change(f"call `{call}` on {what}", (self._editor.call_on(each, call) for each in chosen))

    def _without_grad(self, statement: ast.stmt | None, what: str) -> Iterator[Change]:
        if statement is not None:
            edits = [*self._importing("torch"), *self._editor.enclose(statement, "with torch.no_grad()")]
            yield self._change(f"run {what} under `torch.no_grad()`", edits)

    def _cut_graphs(self) -> Iterator[Change]:
        finding, place = self._finding, self._finding.place
        if is_inference(self._result):
            yield from self._without_grad(self._loop, "the loop")
        if (call := validating_call(self._result)) and call.file == self._editor.file:
            yield from self._without_grad(source.nodes_around(call)[-1], f"the call in line {call.line}")
        if finding.is_chained and finding.fate.is_differentiated:
            keywords = (each for each in self._nodes if isinstance(each, ast.keyword) and each.arg == "retain_graph")
            yield from self._at_end(
                f"{place} = {place}.detach()", [self._editor.replace(each.value, "False") for each in keywords]
            )
        if not finding.is_read_back:
            for method in (".detach()", ".item()") if finding.is_chained else (".item()", ".detach()"):
                yield from self._cut_stored(method)
        if finding.is_chained and not finding.is_private:
            yield from self._without_grad(self._statement, "this line")
            yield from self._at_end(f"{place} = {place}.detach()")
            yield from self._at_end(f"{place} = type({place})(each.detach() for each in {place})")

    def _drop_cache(self) -> Iterator[Change]:
        functions = (
            each for each in self._nodes if isinstance(each, ast.FunctionDef) and each.name in self._finding.names()
        )
        for decorator in (each for function in functions for each in function.decorator_list):
            if "cache" in (text := self._editor.text_of(decorator)):
                yield self._change(
                    f"take `@{text}` off", [self._editor.remove_lines(decorator)], "each call computes its result anew"
                )

    def _remove_hook(self) -> Iterator[Change]:
        statement = self._statement
        if not isinstance(statement, ast.Expr) or "register_" not in (text := self._editor.text_of(statement)):
            return
        edit = self._editor.replace(statement, f"handle = {text}")
        yield from self._at_end("handle.remove()", [edit])
        functions = [each for each in self._around if isinstance(each, ast.FunctionDef)]
        later = [each for each in functions[-1].body if each.lineno > statement.lineno] if functions else []
        for last in [each for each in later if not isinstance(each, ast.Return)][-1:]:
            edits = [edit, self._editor.insert_after(last, "handle.remove()")]
            yield self._change("remove the hook before the function returns", edits)

    def _clear_gradients(self) -> Iterator[Change]:
        finding = self._finding
        if finding.holder:
            yield from self._at_end(f"{finding.place.removesuffix('.grad')}.grad = None")
            yield from self._at_end(f"{finding.holder}.zero_grad()")
        assignments = (each for each in self._nodes if isinstance(each, ast.Assign))
        leaves = [
            self._editor.text_of(each.targets[0])
            for each in assignments
            if "requires_grad" in self._editor.text_of(each)
        ]
        for leaf in leaves[:MAX_VALUES]:
            yield from self._at_end(f"{leaf}.grad = None")

    def _work_out_of_place(self) -> Iterator[Change]:
        if isinstance(statement := self._statement, ast.AugAssign):
            target = self._editor.text_of(statement.target)
            text = f"{target} = {ast.unparse(ast.BinOp(statement.target, statement.op, statement.value))}"
            yield self._change(text, [self._editor.replace(statement, text)])

    def _keep_messages(self) -> Iterator[Change]:
        caught = {each.name for each in self._nodes if isinstance(each, ast.ExceptHandler)}
        kept = [each for each in ast.walk(self._statement) if isinstance(each, ast.Name) and each.id in caught]
        if kept:
            edits = (self._editor.call_on(each, ".with_traceback(None)") for each in kept)
            yield self._change("keep the exception without its traceback", edits)
            edits = (self._editor.replace(each, f"str({each.id})") for each in kept)
            yield self._change("keep the exception's text", edits, "it discards the exception's type and fields")

    def _drop_field(self) -> Iterator[Change]:
        key = self._finding.last_key
        for fields in (each for each in ast.walk(self._statement) if isinstance(each, ast.Dict)):
            for name, value in zip(fields.keys, fields.values):
                if key and isinstance(name, ast.Constant) and name.value == key:
                    edit = self._editor.replace(value, "None")
                    yield self._change(f"drop the field {key!r}", [edit], "it discards that one field")

    def _bound(self) -> Iterator[Change]:
        """These throw away what the script has collected, so they come last."""
        container = _container_of(self._statement)
        if container is not None:
            name = self._editor.text_of(container)
            is_list = not isinstance(self._statement, ast.Assign)
            trimming = (
                f"del {name}[:-{ENTRIES_KEPT}]"
                if is_list
                else f"while len({name}) > {ENTRIES_KEPT}: del {name}[next(iter({name}))]"
            )
            if not self._finding.is_read_back:
                edit = self._editor.insert_after(self._statement, trimming)
                yield self._change(
                    f"keep only the last {ENTRIES_KEPT} entries of `{name}`", [edit], DISCARDS.format(name)
                )
        if self._finding.cause is Cause.ENLARGED and isinstance(self._statement, ast.Assign):
            rows = f"[-{ENTRIES_KEPT * 8}:]"
            yield self._change(
                f"keep only the last {ENTRIES_KEPT * 8} rows",
                [self._editor.call_on(self._statement.value, rows)],
                DISCARDS.format(self._finding.place),
            )
        if self._finding.holder:
            yield from self._at_end(f"{self._finding.place}.clear()", cost=DISCARDS.format(self._finding.place))


def _changes_for(result: Outcome, finding: Finding) -> list[Change]:
    keeper = finding.keeper
    if keeper is None or not source.is_user_file(keeper.file) or not source.nodes_around(keeper):
        return []
    return list(_Proposer(result, finding, keeper).changes())


def propose(result: Outcome) -> list[Change]:
    """Where several holders grow, each change for the first is also tried with the like change for the others."""
    if result.finding is None:
        return []
    changes = _changes_for(result, result.finding)
    others = [_changes_for(result, each) for each in result.finding.others]
    for index, change in enumerate(list(changes)):
        like = [each[min(index, len(each) - 1)] for each in others if each]
        if like := [each for each in like if each.file == change.file and each != change]:
            edits = dict.fromkeys(edit for each in [change, *like] for edit in each.edits)
            description = ", and ".join(dict.fromkeys(each.description for each in [change, *like]))
            cost = ", and ".join(dict.fromkeys(each.cost for each in [change, *like] if each.cost)) or None
            changes.insert(changes.index(change) + 1, Change(description, change.file, tuple(edits), cost))
    return sorted(dict.fromkeys(changes), key=lambda each: each.cost is not None)
