"""A report as the page that `leakloop check` writes too."""

from __future__ import annotations

import functools
import html
import re
import shlex
from collections.abc import Iterable
from pathlib import Path

from leakloop.reporting.formats import format_bytes, number, printable
from leakloop.reporting.record import COUNTED_SERIES, Record
from leakloop.reporting.wording import Wording, word

REPEATS = " (more each iteration)"
CHARTS = {
    "live": "live bytes",
    "peak": "peak bytes since the iteration before",
    "threads": "threads",
    "descriptors": "open descriptors",
    "reserved": "reserved bytes",
    "nodes": "nodes",
    "borrowed": "borrowed bytes",
    "host": "host bytes",
    "children": "bytes of child processes",
    "device memory": "bytes outside PyTorch's allocator",
    "pinned memory": "pinned bytes",
    "private pools": "bytes of private pools",
    **{name: f"CUDA {name}" for name in ("events", "streams", "graphs")},
}


class Markup(str):
    """Everything else is escaped when it goes into the page."""


@functools.cache
def _templates() -> dict[str, str]:
    _, *pieces = re.split(r"<!-- (\w+) -->\n", Path(__file__).with_name("page.html").read_text("utf-8"))
    return dict(zip(pieces[::2], pieces[1::2]))


def _escaped(value: object) -> str:
    return value if isinstance(value, Markup) else html.escape("\n".join(map(printable, str(value).split("\n"))))


def _fill(template: str, /, **slots: object) -> Markup:
    return Markup(_templates()[template].format(**{name: _escaped(value) for name, value in slots.items()}))


def _joined(parts: Iterable[Markup]) -> Markup:
    return Markup("".join(parts))


def _items(texts: Iterable[str]) -> Markup:
    return _joined(_fill("item", text=text) for text in texts)


def _chart(series: dict[str, list[int]], name: str) -> Markup:
    iterations, values, high = series["iteration"], series[name], max(series[name])
    points = " ".join(f"{x - iterations[0]},{100 - 100 * max(y, 0) / high:.1f}" for x, y in zip(iterations, values))
    top = number(high) if name in COUNTED_SERIES else format_bytes(high)
    first, last = iterations[0], iterations[-1]
    return _fill(
        "chart", name=CHARTS[name], high=top, points=points, width=max(last - first, 1), first=first, last=last
    )


def _ownership(chain: list[str]) -> Markup:
    is_cycle = chain[-1].startswith("back to ")
    repeating = [index for index, owner in enumerate(chain) if owner.endswith(REPEATS)]
    names = [owner.removesuffix(REPEATS) for owner in (chain[:-1] if is_cycle else chain)]
    owners = _items(names)
    if repeating:
        first, end = repeating[0], repeating[-1] + 1
        owners = _joined(
            [_items(names[:first]), _fill("repeats", owners=_items(names[first:end])), _items(names[end:])]
        )
    return _fill("ownership", shape="cycle" * is_cycle, owners=owners)


def _listings(wording: Wording) -> Iterable[Markup]:
    record = wording.record
    marks = {(record["peak_file"], record["peak_line"]): ("", "the peak")}
    for each in [record, *record["kept"]] if record["kind"] else []:
        marks[each["made_file"], each["made_line"]] = ("made", "makes what is kept")
    for each in record["holders"][1:]:
        marks[each["line_file"], each["line"]] = ("guilty", "keeps more too")
    marks.update({(each.file, each.line): ("guilty", each.note) for each in wording.statements})
    for file, texts in record["source"].items():
        lines, last = [], 0
        for line, text in sorted((int(line), text) for line, text in texts.items()):
            lines += [_fill("line", number="...", mark="", text="", note="")] * (line > last + 1)
            mark, note = marks.get((file, line), ("", ""))
            lines.append(_fill("line", number=line, mark=mark, text=text, note=note))
            last = line
        yield _fill("source", title=wording.file_name(file) or "Source", lines=_joined(lines))


def _quotes(wording: Wording) -> Iterable[Markup]:
    for _, file, line, note in wording.statements:
        if file is not None and line is not None:
            text = (wording.source_line(file, line) or "").strip()
            yield _fill("quote", place=wording.place(file, line), text=text, note=note)


def _section(wording: Wording) -> Markup:
    record, series = wording.record, wording.series
    rows = [(row.label, row.text) for row in wording.rows if not row.is_drawn]
    rows += [("command", shlex.join(record["command"]))] * bool(record["command"])
    rows += [("versions", ", ".join(f"{name} {each}" for name, each in record["versions"].items()))] * bool(
        record["versions"]
    )
    parts = []
    if charts := [_chart(series, name) for name in CHARTS if max(series.get(name, []), default=0) > 0]:
        parts.append(_fill("charts", charts=_joined(charts)))
    if wording.parts:
        shares = (_fill("share", part=part, bytes=int(size)) for part, size in wording.parts.items())
        legend = (_fill("part", part=part, size=format_bytes(size)) for part, size in wording.parts.items())
        parts.append(_fill("peak", shares=_joined(shares), parts=_joined(legend)))
    if wording.chain:
        parts += [_ownership(wording.chain)] + [_fill("kept", items=_items(wording.kept))] * bool(wording.kept)
    if wording.patch:
        parts.append(_fill("patch", patch="\n".join(wording.patch.splitlines())))
    for each in wording.choices:
        parts.append(
            _fill("choice", change=each["change"], cost=each["cost"], patch="\n".join(each["patch"].splitlines()))
        )
    return _fill(
        "section",
        verdict=wording.tone,
        name=wording.name,
        headline=f"; {wording.link}".join(each.headline for each in wording.statements),
        quotes=_joined(_quotes(wording)),
        rows=_joined(_fill("row", label=label, text=text) for label, text in rows),
        parts=_joined([*parts, *_listings(wording)]),
    )


def to_html(report: Record) -> str:
    style = Markup(Path(__file__).with_name("page.css").read_text("utf-8"))
    return str(_fill("page", title=report["file"], style=style, sections=_joined(map(_section, word(report)))))


def to_frame(report: Record) -> str:
    """For a notebook, whose own style the page's must not touch."""
    style = "width: 100%; height: 44rem; border: 0; resize: vertical"
    return f'<iframe title="leakloop" sandbox style="{style}" srcdoc="{html.escape(to_html(report))}"></iframe>'
