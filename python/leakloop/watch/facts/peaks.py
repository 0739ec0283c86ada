"""What was alive at the peak, as plain data."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import NamedTuple

from leakloop.memory.site import Site


class Activity(enum.Enum):
    """What the job is doing. Each value is a report's `peak_phase`."""

    SETUP = "the setup"
    FORWARD = "a forward pass"
    BACKWARD = "a backward pass"
    FIRST_STEP = "the optimizer's first step"
    STEP = "an optimizer step"
    EVALUATION = "evaluation"
    BETWEEN = "an iteration"


class Role(enum.Enum):
    PARAMETER = "parameter"
    GRADIENT = "gradient"
    OPTIMIZER_STATE = "optimizer state"
    ACTIVATION = "activation"
    OPTIMIZER_TEMPORARY = "optimizer temporary"
    WORKSPACE = "workspace"
    OTHER = "other"


class Layout(NamedTuple):
    dtype: str
    shape: tuple[int, ...]


class PeakTensor(NamedTuple):
    bytes: int
    role: Role
    holder: str | None
    made: Site | None
    is_never_read: bool
    """Whether only variables hold it that the script does not read again."""
    variable: str | None = None
    """The one that the holder begins with."""
    layout: Layout | None = None
    module: str | None = None
    """The innermost one whose forward pass has made it."""
    function: str | None = None
    """The library's function, or the node of a backward pass, that has made it."""
    saved_by: str | None = None
    is_gathered: bool = False
    """Whether an evaluation has kept it from one batch for later."""
    number: int = 0
    """A tensor that was made later has a higher one."""


@dataclass
class Peak:
    """What was alive when the most was, or when memory ran out."""

    site: Site | None = None
    parts: dict[Role, int] = field(default_factory=dict)
    tensors: list[PeakTensor] = field(default_factory=list)
    """The largest come first."""
    borrowed: int = 0
    """The bytes of its tensors that the counter does not see, such as memory-mapped ones."""
    is_exact: bool = True
    """Otherwise it is of the fullest moment that was seen, before a backward pass or after an iteration."""
    device: str | None = None
    """The one that it is of. Without one, it is of all together."""
    bytes: int = 0
    activity: Activity | None = None
    records_graph: bool = False
    """Whether gradients were enabled then."""

    @property
    def unexplained(self) -> int:
        """The bytes of which neither a holder nor a maker is known."""
        known = (
            each for each in self.tensors if each.holder or each.made or each.saved_by or each.role is Role.WORKSPACE
        )
        return sum(self.parts.values()) - sum(each.bytes for each in known)
