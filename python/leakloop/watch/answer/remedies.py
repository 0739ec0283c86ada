"""What would lower the peak, each with the bytes that it would save. It is a pure function of the outcome."""

from __future__ import annotations

import collections
import re
from collections.abc import Iterator
from typing import NamedTuple

from leakloop.watch.facts.peaks import Activity, Peak, Role
from leakloop.watch.verdict.classify import Outcome

MIN_SHARE = 0.05
"""Of the peak. A smaller saving is not worth a line."""
WAYS_NOT_TO_GATHER = {
    "transformers": "in `Trainer`, set `preprocess_logits_for_metrics=lambda logits, labels: logits.argmax(-1)`"
}


class Remedy(NamedTuple):
    kind: str
    change: str
    bytes: int
    """Of what is alive at this peak. Another moment may then be the peak."""
    cost: str | None = None


def _delete(peak: Peak) -> Iterator[Remedy]:
    sizes: collections.Counter[str | None] = collections.Counter()
    for each in peak.tensors:
        sizes[each.variable] += each.bytes * each.is_never_read
    for name, size in sizes.items():
        yield Remedy("del", f"`del {name}` before the line of the peak, since it is never read again", size)


def _do_not_gather(peak: Peak) -> Iterator[Remedy]:
    gathered = [each for each in peak.tensors if each.is_gathered and not each.is_never_read]
    if gathered:
        way = WAYS_NOT_TO_GATHER.get((gathered[0].function or "").partition(".")[0], "as by `argmax`")
        change = f"evaluation gathers the outputs of every batch, such as all logits; reduce each batch's first: {way}"
        yield Remedy("gathering", change, sum(each.bytes for each in gathered), "the metrics get the reduced outputs")


def _make_no_graph(peak: Peak) -> Remedy:
    """Without a graph, a layer still needs its input and its output, for which the two largest stand."""
    activations = [each for each in peak.tensors if each.role is Role.ACTIVATION and not each.is_gathered]
    unseen = [
        each.bytes
        for each in activations
        if peak.records_graph and each.module and not each.holder and not each.saved_by
    ]
    size = sum(each.bytes for each in activations if each.saved_by) + sum(unseen[2:])
    return Remedy("no_grad", "run the model there under `torch.no_grad()`", size)


def _checkpoint(peak: Peak) -> Iterator[Remedy]:
    """Each layer of a stack still keeps its output, for the next. One layer is alive again while it is recomputed."""
    stacks: dict[str, dict[str, list[int]]] = collections.defaultdict(lambda: collections.defaultdict(list))
    for each in sorted(peak.tensors, key=lambda each: each.number):
        layer = re.match(r"(.*?)\[\d+\]", each.module or "")
        if layer and each.role is Role.ACTIVATION and (each.saved_by or not each.holder):
            stacks[layer[1]][layer[0]].append(each.bytes)
    for stack, layers in stacks.items():
        inner = [sum(sizes[:-1]) for sizes in layers.values()]
        change = f"call each layer of `{stack}` through `torch.utils.checkpoint.checkpoint`"
        yield Remedy("checkpoint", change, sum(inner) - max(inner), "their forward passes run twice")


def _halve_the_batch(peak: Peak, trains: bool) -> Remedy:
    gradients = peak.parts[Role.GRADIENT] - peak.parts[Role.PARAMETER]
    gathered = sum(each.bytes for each in peak.tensors if each.is_gathered and each.role is Role.ACTIVATION)
    size = (peak.parts[Role.ACTIVATION] - gathered + max(gradients, 0)) // 2
    if trains:
        return Remedy(
            "batch", "halve the batch, and accumulate gradients over two", size, "there are twice as many passes"
        )
    return Remedy("batch", "halve the batch", size, "there are twice as many passes")


def _all(result: Outcome) -> Iterator[Remedy]:
    peak, loops = result.evidence.peak, result.evidence.loops
    yield from _delete(peak)
    yield from _do_not_gather(peak)
    in_pass = peak.activity in (Activity.FORWARD, Activity.BACKWARD, Activity.EVALUATION)
    has_ended_untrained = result.error is None and bool(loops) and not result.evidence.has_differentiated
    trains = peak.activity is not Activity.EVALUATION and not has_ended_untrained
    if in_pass and not trains and not any(each.calls_grad for each in loops):
        yield _make_no_graph(peak)
    if in_pass and trains:
        yield from _checkpoint(peak)
    if in_pass and result.kind is None:
        yield _halve_the_batch(peak, trains)
    if peak.activity in (Activity.FIRST_STEP, Activity.STEP):
        change = "give the optimizer `fused=True`, which needs no temporaries"
        yield Remedy("optimizer", change, peak.parts[Role.OPTIMIZER_TEMPORARY], "its results may differ by rounding")


def remedies(result: Outcome) -> list[Remedy]:
    """The largest saving comes first."""
    total = sum(result.evidence.peak.parts.values())
    worthwhile = (each for each in _all(result) if each.bytes > MIN_SHARE * total) if total else ()
    return sorted(worthwhile, key=lambda each: -each.bytes)
