"""A report for the terminal, in the look of `leakloop check`."""

from __future__ import annotations

from collections.abc import Iterator

from leakloop.reporting.formats import format_bytes, number, printable, thinned
from leakloop.reporting.record import COUNTED_SERIES, EXIT_CODES, Record
from leakloop.reporting.wording import Row, Statement, Wording, word

PLOT_COLUMNS = 40


def _plots(wording: Wording) -> Iterator[str]:
    record, series = wording.record, wording.series
    names = [record["memory"]] if record["memory"] in series else ["live", "nodes", "borrowed", "reserved"]
    for name in ["peak"] if wording.is_about_peak else names:
        if len(set(values := series.get(name, []))) > 1:
            low, high = min(values), max(values)
            bars = "".join("▁▂▃▄▅▆▇█"[7 * (value - low) // (high - low)] for value in thinned(values, PLOT_COLUMNS))
            show = number if name in COUNTED_SERIES else format_bytes
            yield f"{bars}  {name}: {show(low)} to {show(high)}"


class _Text:
    def __init__(self, wording: Wording, colour: bool) -> None:
        self._wording = wording
        self._colour = colour
        self._tone = {0: "1;32", 1: "1;31"}.get(EXIT_CODES[wording.tone], "1;33")

    def lines(self) -> Iterator[str]:
        wording = self._wording
        for index, statement in enumerate(wording.statements):
            prefix = wording.link if index else f"{printable(wording.name)}: "
            yield from [prefix + self._painted(self._tone, statement.headline), ""]
            yield from self._quote(statement)
        plots = [Row("" if index else "plot", text) for index, text in enumerate(_plots(wording))]
        for label, text, _ in [*wording.rows, *plots]:
            yield f"{self._painted('1', f'{label:<9}')} {printable(text)}"
        if wording.patch:
            yield from ["", *map(printable, wording.patch.splitlines())]

    def _painted(self, tone: str, text: str) -> str:
        return f"\x1b[{tone}m{printable(text)}\x1b[0m" if self._colour else printable(text)

    def _quote(self, statement: Statement) -> Iterator[str]:
        _, file, line, note = statement
        if file is None or line is None:
            return
        text = printable(self._wording.source_line(file, line) or "")
        if name := self._wording.file_name(file):
            yield f"   in {printable(name)}"
        indent = " " * (len(text) - len(text.lstrip()))
        yield from [f"{line:>5} | {text}", f"      | {indent}{self._painted(self._tone, '^ ' + note)}", ""]


def to_text(report: Record, colour: bool = False) -> str:
    return "\n\n".join("\n".join(_Text(each, colour).lines()).rstrip() for each in word(report))
