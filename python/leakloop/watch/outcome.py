"""The verdict on a whole run."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from leakloop.memory.site import Site
from leakloop.watch import instrument, source
from leakloop.watch.finding import Finding
from leakloop.watch.loops import Loop
from leakloop.watch.series import MIN_SAMPLES

if TYPE_CHECKING:
    from leakloop.watch.session import Session


@dataclass
class Outcome:
    verdict: str = "undecided"
    message: str = ""
    loop: Loop | None = None
    finding: Finding | None = None
    pattern: str | None = None
    """Of steady memory that might be taken for a leak."""
    bytes_per_iteration: float = 0
    nodes_per_iteration: float = 0
    period: int = 1
    live_bytes: int = 0
    peak_bytes: int = 0
    error: dict[str, Any] | None = None


def _keeper_from_text(finding: Finding, loop: Loop) -> Site | None:
    """For when no trace saw it: a line that stores to one of the names on the way, best in the loop itself."""
    sites = [loop.site, finding.made, *instrument.sites]
    files = dict.fromkeys(site.file for site in sites if site and source.is_user_file(site.file))
    body = source.loop_around(loop.site)
    inside = range(body.lineno, (body.end_lineno or 0) + 1) if body else range(0)
    for name in reversed(finding.names()):
        for file in files:
            if stores := source.stores_to(name, file):
                return max(stores, key=lambda site: (file == loop.site.file and site.line in inside, site.line))
    return None


def _steady(result: Outcome, loop: Loop) -> None:
    result.verdict = "steady"
    trends = [loop.trend("bytes"), loop.trend("nodes")]
    result.period = max(trend.period for trend in trends)
    result.pattern = next((trend.shape for trend in trends if trend.shape not in ("flat", "noisy")), None)
    if result.pattern is None and loop.trend("peak").rate > 0:
        result.pattern = "rising peak"


def _grows(result: Outcome, loop: Loop, finding: Finding) -> None:
    result.verdict = "grows"
    result.finding = finding
    size = loop.size_trend()
    result.bytes_per_iteration = size.rate if size.exact or finding.rate is None else finding.rate
    result.nodes_per_iteration = loop.trend("nodes").rate
    result.period = max(loop.trend(figure).period for figure in loop.rising())
    finding.keeper = finding.keeper or _keeper_from_text(finding, loop) or finding.made
    is_container = "item" in dict(finding.route) or bool(finding.sizes)
    if finding.kind == "unbounded" and finding.keeper and is_container and not finding.is_chained:
        if any(source.is_bounded_by_hand(name, finding.keeper) for name in finding.names()):
            finding.kind = "filling"


def conclude(session: Session) -> Outcome:
    session.examiner.stop_tracing()
    loop = session.chosen()
    result = Outcome(loop=loop, peak_bytes=session.peak)
    if loop is None:
        result.message = "no loop that makes tensors has run; name one with --loop FILE:LINE"
        return result
    result.live_bytes = max(loop.values("bytes")[-loop.trend("bytes").period :], default=0)
    if not loop.is_decided:
        result.message = f"a verdict needs {MIN_SAMPLES} iterations, and the loop finished {loop.iterations}"
    elif not loop.rising():
        _steady(result, loop)
    else:
        # A library's loop ends unannounced, so its last examination may be old, or lack the lines.
        is_stale = loop.finding is None or (loop.runs == 0 and loop.finding.made is None)
        finding = session.examiner.examine(loop) if is_stale or loop.finding is None else loop.finding
        if finding.kind not in ("allowed", "temporaries"):
            _grows(result, loop, finding)
        else:
            result.verdict = "steady"
            result.pattern = "rising peak" if finding.kind == "temporaries" else "allowed growth"
            result.finding = finding if finding.kind == "allowed" else None
    return result
