"""Numbers and users' text, as every report shows them."""

from __future__ import annotations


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


def format_seconds(seconds: float) -> str:
    units = [("days", 86400), ("hours", 3600), ("minutes", 60)]
    unit, size = next(((unit, size) for unit, size in units if seconds >= 2 * size), ("seconds", 1))
    return f"{number(seconds / size)} {unit}" if seconds >= 1.5 else "a second"


def printable(text: str) -> str:
    return "".join(each if each.isprintable() else "\ufffd" for each in text.replace("\t", "    "))


def thinned(values: list[int], count: int) -> list[int]:
    """The highest value in each of at most `count` equal stretches."""
    count = min(len(values), count)
    return [max(values[i * len(values) // count : (i + 1) * len(values) // count]) for i in range(count)]
