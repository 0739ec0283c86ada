"""Says whether a figure grows, from its value at the end of each iteration."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

MIN_SAMPLES = 5
MIN_RISES = 3
MIN_RESIDENT_RISE = 4 * 2**20
"""In each of the last two quarters of the run."""
MIN_RESIDENT_RATE = 4 * 2**10
"""An iteration. A list of numbers for a plot stays far below this."""


class Trend(NamedTuple):
    rate: float = 0
    """For each sample; zero unless it grows."""
    period: int = 1
    exact: bool = True
    shape: str = "flat"
    """Of one that does not grow: flat, sawtooth, step, filled or noisy."""
    start: int = 0
    """The last sample before it grew, if it was level until then."""


def _repeating_span(values: Sequence[int], period: int) -> int:
    """How many of the last values rise by the same amount over that period."""
    rise = values[-1] - values[-1 - period]
    start = len(values) - 1
    while start >= period and values[start] - values[start - period] == rise:
        start -= 1
    matches = len(values) - 1 - start
    needed = max(MIN_RISES, period // 2 if rise <= 0 else 2 * period - 1)
    return matches + period if matches >= needed else 0


def _shape_before_flat(values: Sequence[int]) -> str:
    # The first iteration allocates gradients and optimizer state, and the second meets the first's variables.
    rises = sum(after > before for before, after in zip(values[1:], values[2:]))
    return "flat" if rises == 0 or values[-1] <= values[1] else "step" if rises < MIN_RISES else "filled"


def _has_levelled_off(values: Sequence[int]) -> bool:
    """Whether it has stayed under its record for much longer than it ever did between two rises."""
    records = [0]
    for index, value in enumerate(values):
        if value > values[records[-1]]:
            records.append(index)
    gaps = [after - before for before, after in zip(records, records[1:])]
    return len(gaps) < MIN_RISES or len(values) - 1 - records[-1] > max(2 * max(gaps), MIN_RISES)


def judge(values: Sequence[int]) -> Trend:
    whole = _judge_whole(values)
    start = next((index for index in range(2, len(values) - 1) if values[index + 1] != values[2]), 0)
    # Level for longer than a period that could show afterwards, so it is no step of a stair.
    if whole.rate > 0 and start > 2 * MIN_RISES and len(values) - start >= MIN_SAMPLES:
        late = _judge_whole(values[start:])
        if late.rate > 0 and late.exact and 2 * late.period < start:
            return late._replace(start=start)
    return whole


def _judge_whole(values: Sequence[int]) -> Trend:
    """The period that explains most of the series wins, so that one tooth of a saw is not taken for a slope."""
    count = len(values)
    span, period = 0, 1
    for candidate in range(1, max(2 * count // 3, 2)):
        if (found := _repeating_span(values, candidate)) > span + (candidate > 1):
            span, period = found, candidate
        if span >= count - 2:
            break
    if 2 * span >= count and span >= MIN_SAMPLES - 1:
        rise = values[-1] - values[-1 - period]
        if rise > 0:
            return Trend(rise / period, period)
        return Trend(0, period, shape="sawtooth" if period > 1 else _shape_before_flat(values))

    settled = values[max(count // 4, 1) :]
    if all(before <= after for before, after in zip(settled, settled[1:])):
        if _has_levelled_off(settled):
            return Trend(shape=_shape_before_flat(values))
        # A constant rise, with a step or two on top.
        rise, times = Counter(after - before for before, after in zip(settled, settled[1:])).most_common(1)[0]
        if rise > 0 and 3 * times >= 2 * (len(settled) - 1):
            return Trend(rise)
        return Trend((settled[-1] - settled[0]) / (len(settled) - 1), exact=False)
    # Amid noise, the floor must rise all the way, and end above everything at the start and before it.
    size = len(settled) // 3
    first, middle, last = settled[:size], settled[size : len(settled) - size], settled[len(settled) - size :]
    before_last = values[1 : count - size]
    if size >= 2 and min(first) < min(middle) < min(last) and min(last) > max(first) and max(last) > max(before_last):
        return Trend((sum(last) - sum(first)) / size / (len(settled) - size), exact=False)
    falls = sum(after < before for before, after in zip(settled, settled[1:]))
    return Trend(exact=False, shape="sawtooth" if 3 * falls < len(settled) - 1 else "noisy")


def judge_resident(iterations: Sequence[int], values: Sequence[int]) -> float:
    """The rate at which a process's memory grows, or zero. Allocators keep what is freed for a while, so only the
    floor of each quarter counts. The first quarter is warm-up, and so is a rise that is dying away."""
    quarter = len(values) // 4
    if quarter < 2:
        return 0
    ends = [len(values) - quarter * later for later in (3, 2, 1, 0)]
    floors = [min(values[end - quarter : end]) for end in ends]
    first, second, last = (after - before for before, after in zip(floors, floors[1:]))
    # One step on top of steady growth must not make what follows look like a rise that is dying away.
    has_slowed = 3 * last < (min(first, second) if first >= MIN_RESIDENT_RISE else second)
    # A cache that fills up slows the rise too, but what goes on rising within the last quarter is still growth.
    is_dying_away = has_slowed and 2 * (min(values[-(quarter // 2) :]) - floors[-1]) < MIN_RESIDENT_RISE
    rate = 2 * min(second, last) / (iterations[-quarter] - iterations[-3 * quarter])
    return rate if min(second, last) >= MIN_RESIDENT_RISE and rate >= MIN_RESIDENT_RATE and not is_dying_away else 0


def late_rise(values: Sequence[int]) -> float:
    """From the floor of the second quarter to that of the last, which is the rise that `judge_resident` judges."""
    quarter = len(values) // 4
    return min(values[-quarter:]) - min(values[-3 * quarter : -2 * quarter])
