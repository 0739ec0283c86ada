"""What a forked process needs to know about itself."""

from __future__ import annotations

import os
import sys
import traceback
from collections.abc import Callable


def in_each_child(action: Callable[[], None]) -> None:
    if hasattr(os, "register_at_fork"):  # Windows does not fork.
        os.register_at_fork(after_in_child=action)


def is_a_loaders() -> bool:
    """Whether a `DataLoader` has forked this process. `get_worker_info` tells that only later."""
    modules = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(sys._getframe()))
    return "torch.utils.data.dataloader" in modules
