"""Which rank of a distributed job this process is."""

from __future__ import annotations

import os
import sys
import types

LAUNCHERS = [
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
]
"""The variables in which torchrun, Open MPI, MPICH and Slurm give the rank and the number of ranks."""

_noted: dict[int, tuple[int, int | None]] = {}


def from_launcher() -> tuple[int, int] | None:
    """The rank and the number of ranks, if a launcher has started several."""
    for names in LAUNCHERS:
        rank, size = (os.environ.get(name, "") for name in names)
        if rank.isdecimal() and size.isdecimal() and int(size) > 1:
            return int(rank), int(size)
    return None


def _from_spawn() -> int | None:
    """`torch.multiprocessing.spawn` passes its child an index, and sets no variable."""
    frame: types.FrameType | None = sys._getframe()
    while frame is not None:
        if frame.f_code.co_name == "_wrap" and frame.f_globals.get("__name__") == "torch.multiprocessing.spawn":
            return frame.f_locals.get("i")
        frame = frame.f_back
    return None


def note() -> None:
    """Call this while the job runs, because its process group is gone by the end."""
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        _noted[os.getpid()] = distributed.get_rank(), distributed.get_world_size()
    elif os.getpid() not in _noted and from_launcher() is None and (index := _from_spawn()) is not None:
        _noted[os.getpid()] = index, None


def of_this_process() -> tuple[int | None, int | None]:
    return _noted.get(os.getpid()) or from_launcher() or (None, None)
