"""What the audit tells the C++ program, which words it."""

from __future__ import annotations

import dataclasses
import enum
from typing import Any

MUCH_LARGER = 4
"""A storage is much larger than what it shows if it is more than this many times as large."""


class Kind(enum.IntEnum):
    """properties/trace/waste.h has the same order, and explains each."""

    UNUSED = 0
    ONLY_SHAPE = 1
    SECOND_DERIVATIVE = 2
    PINS_BASE = 3
    OUTLIVES = 4
    LARGE_RESULT = 5


@dataclasses.dataclass
class Waste:
    kind: Kind
    node: str
    tensor: str
    layout: str
    requires_grad: list[bool]
    bytes: int
    beside: list[str] = dataclasses.field(default_factory=list)
    saved_bytes: int = 0
    wasted_bytes: int = 0
    measured_bytes: int = 0
    layers: list[dict[str, Any]] = dataclasses.field(default_factory=list)

    @property
    def cause(self) -> tuple[Kind, str, str]:
        """Whether the shape is used does not make another cause."""
        return Kind.UNUSED if self.kind is Kind.ONLY_SHAPE else self.kind, self.node, self.tensor


def layout_of(tensor: Any) -> str:
    return f"{str(tensor.dtype).removeprefix('torch.')}{list(tensor.shape)}"
