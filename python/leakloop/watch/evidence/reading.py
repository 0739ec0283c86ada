"""Adds to a finding what only the text of the user's files can say."""

from __future__ import annotations

from leakloop.memory.site import Site
from leakloop.watch.facts import source
from leakloop.watch.facts.finding import Finding
from leakloop.watch.facts.loops import Loop
from leakloop.watch.measure import roots


def _keeper_from_text(finding: Finding, loop: Loop) -> Site | None:
    """For when no trace saw it: a line that stores to one of the names on the way, best in the loop itself."""
    near = [site.file for site in (loop.site, finding.made) if site and source.is_user_file(site.file)]
    files = dict.fromkeys(near + roots.user_files())
    body = source.loop_around(loop.site)
    inside = range(body.lineno, (body.end_lineno or 0) + 1) if body else range(0)
    for name in reversed(finding.names()):
        for file in files:
            if stores := source.stores_to(name, file):
                return max(stores, key=lambda site: (file == loop.site.file and site.line in inside, site.line))
    return None


def _handed_over_at(finding: Finding, loop: Loop) -> Site | None:
    """A library's container grows in the library's own time. The user has given it the memory under some key."""
    if not finding.is_private or finding.last_key is None:
        return None
    near = [site.file for site in (finding.keeper, loop.site) if site and source.is_user_file(site.file)]
    found = (source.calls_with_key(finding.last_key, file) for file in near + roots.user_files())
    sites = next(filter(None, found), [])
    return sites[0] if len(sites) == 1 else None


def may_become_full(finding: Finding) -> bool:
    keeper = finding.keeper or finding.made
    is_cut = keeper is not None and any(source.is_bounded_by_hand(name, keeper) for name in finding.names())
    return finding.has_room or (is_cut and not finding.is_chained)


def read_source(finding: Finding, loop: Loop) -> None:
    for other in finding.others:
        other.keeper = other.keeper or _keeper_from_text(other, loop) or finding.keeper
    keeper = _handed_over_at(finding, loop) or finding.keeper or _keeper_from_text(finding, loop) or finding.made
    finding.keeper = keeper
    if keeper is not None and ("item" in dict(finding.route) or finding.sizes):
        finding.is_bounded_by_hand = any(source.is_bounded_by_hand(name, keeper) for name in finding.names())
        entries = finding.entry_fate
        may_be_differentiated = entries.is_differentiated if entries else loop.feeds_backward or loop.calls_grad
        is_read_back = any(source.is_read_back(name, keeper) for name in finding.names()[-1:])
        finding.is_read_back = is_read_back and (may_be_differentiated or finding.fate.is_differentiated)
