"""An outcome in the look and the JSON of `leakloop check`."""

from __future__ import annotations

import json
import os
from typing import Any

from leakloop.memory.site import Site
from leakloop.watch.advice import advise
from leakloop.watch.classify import Kind, Outcome
from leakloop.watch.finding import Finding, Role

EXIT_CODES = {"steady": 0, "grows": 1, "error": 3, "undecided": 4}
PLOT_COLUMNS = 40
MAX_KEPT_SHOWN = 4
MAX_CHAIN_SHOWN = 16
NOT_HOST = "but not the memory of the process, which needs psutil"
PATTERNS = {
    "sawtooth": "a sawtooth: memory rises, and falls back again",
    "step": "a one-time step, after which memory stays level",
    "filled": "memory rose for a while, as when a buffer fills, and then stayed level",
    "rising peak": "a rising peak: later iterations need more memory, but keep nothing of earlier ones",
    "allowed growth": "only what was allowed to grow does",
}
KINDS = {
    Kind.FILLING: "a bounded container that is not yet full; the growth ends when it is",
    Kind.COLLECTABLE: "garbage that waits for Python's collector, which does not see how large tensors are",
    Kind.RELEASED: "graphs pile up through each run of the loop, and are dropped without a backward pass through them",
}
PARTS = {
    Role.PARAMETER: "parameters",
    Role.GRADIENT: "gradients",
    Role.OPTIMIZER_STATE: "optimizer state",
    Role.ACTIVATION: "activations",
    Role.OTHER: "other",
}
MAX_PEAK_TENSORS_SHOWN = 3


def number(value: float, decimals: int = 0) -> str:
    text = f"{value:,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def format_bytes(amount: float) -> str:
    units = ["B", "KiB", "MiB", "GiB", "TiB"]
    # MiB stretch to four digits: that is how GPU tools print them.
    while len(units) > 1 and amount >= (10_000 if units[0] == "MiB" else 1024):
        amount /= 1024
        del units[0]
    return f"{number(amount, 4 if amount < 1 else int(amount < 100))} {units[0]}"


def printable(text: str) -> str:
    return "".join(each if each.isprintable() else "\ufffd" for each in text.replace("\t", "    "))


def short_path(file: str) -> str:
    relative = os.path.relpath(file)
    return file.split(f"site-packages{os.sep}")[-1] if relative.startswith("..") else relative


def plot(name: str, values: list[int]) -> str:
    low, high = min(values), max(values)
    columns = min(len(values), PLOT_COLUMNS)
    highest = [max(values[i * len(values) // columns : (i + 1) * len(values) // columns]) for i in range(columns)]
    bars = "".join("▁▂▃▄▅▆▇█"[7 * (value - low) // (high - low)] for value in highest)
    show = number if name == "nodes" else format_bytes
    return f"{bars}  {name}: {show(low)} to {show(high)}"


class _Text:
    def __init__(self, name: str, result: Outcome, colour: bool) -> None:
        self._name = name
        self._result = result
        self._colour = colour
        self._tone = {"steady": "1;32", "grows": "1;31"}.get(result.verdict, "1;33")
        self._lines: list[str] = []

    def write(self) -> str:
        result = self._result
        if result.error is not None:
            iteration = result.error["iteration"]
            self._headline("error" + ("" if iteration is None else f" in iteration {iteration:,}"))
            if result.error["file"]:
                self._quote(
                    Site(result.error["file"], result.error["line"]),
                    "{type}: {message}".format(**result.error),
                )
        if result.finding is not None and result.kind is not None:
            self._growth(result.finding, result.kind)
        elif result.message:
            self._headline(f"undecided: {result.message}")
        else:
            self._steady()
        self._peak()
        if result.loop is not None:
            self._row("loop", f"{self._place(result.loop.site)}, {result.loop.iterations:,} iterations")
            figures = {"live": result.loop.values("bytes"), "nodes": result.loop.values("nodes")}
            if "borrowed" in result.loop.rising():
                figures["borrowed"] = result.loop.values("borrowed")
            if result.memory in ("host", "children"):
                figures = {result.memory: result.loop.values(result.memory)}
            plots = [plot(name, values) for name, values in figures.items() if len(set(values)) > 1]
            for index, text in enumerate(plots):
                self._row("" if index else "plot", text)
        if result.tried_fix is not None and result.tried_fix.patch:
            self._lines += ["", *map(printable, result.tried_fix.patch.splitlines())]
        return "\n".join(self._lines).rstrip()

    def _painted(self, tone: str, text: str) -> str:
        return f"\x1b[{tone}m{printable(text)}\x1b[0m" if self._colour else printable(text)

    def _headline(self, text: str) -> None:
        prefix = "until then, " if self._lines else f"{printable(self._name)}: "
        self._lines += [prefix + self._painted(self._tone, text), ""]

    def _row(self, label: str, text: str) -> None:
        self._lines.append(f"{self._painted('1', f'{label:<9}')} {printable(text)}")

    def _is_elsewhere(self, site: Site) -> bool:
        return site.file != os.path.abspath(self._name)

    def _place(self, site: Site) -> str:
        return f"{short_path(site.file)}:{site.line}" if self._is_elsewhere(site) else f"line {site.line}"

    def _quote(self, site: Site, note: str) -> None:
        text = printable(site.text())
        if self._is_elsewhere(site):
            self._lines.append(f"   in {printable(short_path(site.file))}")
        indent = " " * (len(text) - len(text.lstrip()))
        self._lines += [
            f"{site.line:>5} | {text}",
            f"      | {indent}{self._painted(self._tone, '^ ' + note)}",
            "",
        ]

    def _steady(self) -> None:
        result = self._result
        self._headline("steady" + (f", repeating every {result.period} iterations" if result.period > 1 else ""))
        if result.pattern is not None:
            self._row("pattern", PATTERNS[result.pattern] + (f": {result.finding.place}" if result.finding else ""))
        self._row("live", f"{format_bytes(result.live_bytes)} at the end of an iteration")
        measured = "tensor bytes and graph nodes"
        others = "and the memory of the process and its children" if result.evidence.has_host else NOT_HOST
        self._row("measured", f"{measured}, {others}")

    def _peak(self) -> None:
        evidence = self._result.evidence
        peak = evidence.peak
        if not peak.tensors:
            return
        total = sum(peak.parts.values()) if evidence.has_run_out else evidence.peak_bytes
        where = f" at {self._place(peak.site)}" if peak.site else ""
        if evidence.has_run_out:
            self._row("alive", f"{format_bytes(total)} when memory ran out{where}")
        else:
            self._row("peak", format_bytes(total) + (where if peak.is_exact else f"; the most that was seen{where}:"))
        self._row("", ", ".join(f"{PARTS[role]} {format_bytes(size)}" for role, size in peak.parts.items() if size))
        for index, tensor in enumerate(peak.tensors):
            is_wasted = tensor.is_never_read and 20 * tensor.bytes >= total
            if index < MAX_PEAK_TENSORS_SHOWN or is_wasted:
                made = f", made at {self._place(tensor.made)}" if tensor.made else ""
                text = f"{format_bytes(tensor.bytes)}, {tensor.holder or 'unnamed'} ({tensor.role.value}){made}"
                advice = f"; it is never read again, so `del {tensor.holder}` before this line" * is_wasted
                self._row("" if index else "largest", text + advice)

    def _growth(self, finding: Finding, kind: Kind) -> None:
        result = self._result
        size, nodes = self._result.bytes_per_iteration, self._result.nodes_per_iteration
        parts = [format_bytes(size)] * (size > 0) + [f"{number(nodes, 2)} node{'s' * (nodes != 1)}"] * (nodes > 0)
        where = {"host": " of host memory", "children": " in child processes"}.get(result.memory or "", "")
        self._headline(f"grows by {' and '.join(parts)}{where} an iteration" if parts else "grows")
        if finding.keeper is not None:
            verb = "closes" if finding.is_cycle else "keeps" if finding.chain else "makes"
            self._quote(finding.keeper, f"{verb} {finding.cause.value}")
        else:
            self._row("cause", finding.cause.value)
        self._row("kind", f"{kind.value}: {KINDS[kind]}" if kind in KINDS else kind.value)
        if result.released_bytes > 0:
            self._row("adds", f"{format_bytes(result.released_bytes)} by the end of a run")
        chain, half = finding.chain, MAX_CHAIN_SHOWN // 2
        if chain:
            shown = chain if len(chain) <= MAX_CHAIN_SHOWN else [*chain[:half], "...", *chain[-half:]]
            self._row("cycle" if finding.is_cycle else "held by", " -> ".join(shown))
        if size == 0 and not finding.kept and finding.made is not None:
            self._row("keeps", f"no tensor data, but host memory for what {self._place(finding.made)} makes")
        for index, kept in enumerate(finding.kept[:MAX_KEPT_SHOWN]):
            amount = format_bytes(kept.bytes)
            if kept.shown_bytes < kept.bytes:
                amount = f"a view of {format_bytes(kept.shown_bytes)} that pins a base of {amount}"
            made = f", made at {self._place(kept.made)}" if kept.made else ""
            self._row("" if index else "keeps", f"{kept.what}, {amount}{made}")
        if len(finding.kept) > MAX_KEPT_SHOWN:
            self._row("", f"and {len(finding.kept) - MAX_KEPT_SHOWN} more")
        for index, other in enumerate(finding.others):
            where = f", at {self._place(other.keeper)}" if other.keeper else ""
            keeper = "" if other.is_cycle else f"{other.place} keeps "
            self._row("" if index else "also", f"{keeper}{other.cause.value}{where}")
        tried = result.tried_fix
        if tried is not None and tried.patch:
            self._row("fix", tried.change)
            self._row("", "re-run with this change: steady, with the same first losses and gradients")
        elif advice := advise(result):
            self._row("fix", advice)
        if tried is not None and not tried.patch:
            self._row("tried", tried.change)


def to_text(name: str, result: Outcome, colour: bool = False) -> str:
    return _Text(name, result, colour).write()


def to_json(name: str, result: Outcome) -> str:
    grows = result.kind is not None
    finding = (result.finding if grows or result.pattern == "sawtooth" else None) or Finding()
    evidence, tried, advice = result.evidence, result.tried_fix, advise(result)
    fix = {"change": tried.change, "patch": tried.patch} if tried and tried.patch else advice and {"change": advice}

    def rate(value: float) -> float:
        return int(value) if value == int(value) else value

    def place(prefix: str, site: Site | None) -> dict[str, Any]:
        return {f"{prefix}line": site and site.line, f"{prefix or 'line_'}file": site and site.file}

    raised_at = Site(result.error["file"], result.error["line"]) if result.error and not grows else None
    return json.dumps(
        {
            "file": name,
            "verdict": result.verdict,
            "kind": result.kind and result.kind.value,
            "memory": result.memory,
            "measured": ["tensors", "host", "children"] if evidence.has_host else ["tensors"],
            "pattern": result.pattern,
            "bytes_per_iteration": rate(result.bytes_per_iteration),
            "nodes_per_iteration": rate(result.nodes_per_iteration),
            "period": result.period,
            "live_bytes": result.live_bytes,
            "released_bytes": result.released_bytes,
            "peak_bytes": evidence.peak_bytes,
            **place("peak_", evidence.peak.site),
            "peak_parts": {role.value: size for role, size in evidence.peak.parts.items()},
            "peak_tensors": [
                {
                    "bytes": each.bytes,
                    "holder": each.holder,
                    **place("made_", each.made),
                    "role": each.role.value,
                    "never_read_again": each.is_never_read,
                }
                for each in evidence.peak.tensors
            ],
            "out_of_memory": evidence.has_run_out,
            "holder": finding.holder,
            **place("", raised_at or (finding.keeper if grows else None)),
            **place("made_", finding.made),
            "chain": finding.chain,
            "holders": [
                {"holder": each.holder, "chain": each.chain, **place("", each.keeper)}
                for each in [finding, *finding.others]
                if each.chain
            ],
            "error": result.error,
            "message": finding.cause.value if grows else result.message or None,
            "fix": fix,
            **place("loop_", result.loop.site if result.loop else None),
            "iterations": result.loop.iterations if result.loop else 0,
        }
    )
