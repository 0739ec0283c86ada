"""A GPU that allocates and computes nothing, on which PyTorch's real CUDA build runs. docs/fake-gpu.md describes it.

It must be loaded before PyTorch is. A process that has `VARIABLE` in its environment is meant to use it."""

from __future__ import annotations

import atexit
import collections
import ctypes
import dataclasses
import os
import re
import sys
import threading
from typing import Any, NamedTuple

from leakloop.memory.site import Site
from leakloop.reporting.record import Refusal, parse_size

VARIABLE = "LEAKLOOP_FAKE_GPU"
MAX_DEVICES = 64
MAX_READS_LISTED = 20
Listener = ctypes.CFUNCTYPE(None, ctypes.c_char_p)


class Machine(NamedTuple):
    devices: int
    capacity: int
    """The bytes of each."""

    @staticmethod
    def parse(text: str) -> Machine:
        several = re.fullmatch(r"\s*(\d+)\s*[xX×*](.*)", str(text))
        count, size = several.groups() if several else ("1", str(text))
        if (capacity := parse_size(size)) is None:
            raise Refusal(f"--fake-gpu: '{text}' is not a size, such as 24GiB, or 8x80GiB for several devices")
        machine = Machine(int(count), capacity)
        if not 1 <= machine.devices <= MAX_DEVICES or not 2**21 <= machine.capacity <= 2**42:
            raise Refusal(
                f"--fake-gpu: '{text}' is not 1 to {MAX_DEVICES} devices of 2 MiB to 4 TiB; is its unit missing?"
            )
        return machine

    def __str__(self) -> str:
        return f"{self.devices}x{self.capacity}"


@dataclasses.dataclass
class FakeGpu:
    """That of this process, with all that makes its run less than a real one."""

    machine: Machine
    reads: collections.Counter[Site] = dataclasses.field(default_factory=collections.Counter)
    """How often each line has read a value back from the device."""
    refusals: dict[str, Site] = dataclasses.field(default_factory=dict)
    """Each call that could not be answered, with the first line that has made it."""

    def hear(self, refused: bytes | None) -> None:
        site = _calling_line()
        if refused is None:
            self.reads[site] += 1
        else:
            self.refusals.setdefault(refused.decode(), site)

    def clear(self) -> None:
        self.reads.clear()
        self.refusals.clear()

    def to_json(self) -> dict[str, Any]:
        reads = self.reads.most_common(MAX_READS_LISTED)
        return {
            "devices": self.machine.devices,
            "bytes": self.machine.capacity,
            "reads": [{"file": site.file, "line": site.line, "times": times} for site, times in reads],
            "refusals": [{"call": call, "file": site.file, "line": site.line} for call, site in self.refusals.items()],
        }


_loaded: FakeGpu | None = None


def _is_plumbing(file: str) -> bool:
    packages = (sys.modules.get(name) for name in ("torch", "leakloop"))
    is_pythons = file.startswith(os.path.dirname(os.__file__)) and "-packages" not in file
    return is_pythons or file.startswith(tuple(each.__path__[0] + os.sep for each in packages if each is not None))


def _calling_line() -> Site:
    """The innermost outside PyTorch and Python. Autograd's own threads have none, and work for the main thread."""
    for frame in (sys._getframe(), sys._current_frames().get(threading.main_thread().ident or 0)):
        while frame is not None and _is_plumbing(frame.f_code.co_filename):
            frame = frame.f_back
        if frame is not None:
            return Site.of(frame)
    return Site("<unknown>", 0)


def loaded() -> FakeGpu | None:
    return _loaded


def wanted() -> Machine | None:
    return Machine.parse(os.environ[VARIABLE]) if os.environ.get(VARIABLE) else None


def use_fake_gpu(size: str) -> None:
    """Gives this process a GPU of a size, such as "24GiB", on which no kernel runs. Call it before importing torch."""
    global _loaded
    from leakloop.fake_gpu import build

    machine = Machine.parse(size)
    if _loaded is not None and _loaded.machine == machine:
        return
    if _loaded is not None or "torch._C" in sys.modules:
        raise Refusal("the fake GPU must be chosen once, and before PyTorch is imported")
    folder = build.folder_of_fake()
    names = sorted(os.fsencode(each.name) for each in folder.glob("lib*") if each.is_symlink())
    library = ctypes.CDLL(str(folder / build.LIBRARY), ctypes.RTLD_GLOBAL)
    start = library.leakloop_fake_gpu_start
    start.restype = ctypes.c_char_p
    if taken := start(machine.devices, ctypes.c_size_t(machine.capacity), (ctypes.c_char_p * (len(names) + 1))(*names)):
        raise Refusal(f"the fake GPU cannot take the place of {taken.decode()}, which is already loaded")
    _loaded = FakeGpu(machine)
    listener = Listener(_loaded.hear)
    library.leakloop_fake_gpu_listen(listener)
    vars(library)["listener"] = listener  # It must live for as long as the library may call it.
    atexit.register(lambda: library.leakloop_fake_gpu_listen(None))
    os.environ[VARIABLE] = str(machine)
    # Kernels that were never compiled, and timings of kernels that never ran, must not reach a real GPU's caches.
    os.environ.update(USE_PYTORCH_KERNEL_CACHE="0", TRITON_LIBCUDA_PATH=str(folder))
    os.environ.update(TRITON_CACHE_DIR=str(folder / "triton"), TORCHINDUCTOR_CACHE_DIR=str(folder / "inductor"))


def use_if_wanted() -> None:
    if machine := wanted():
        use_fake_gpu(str(machine))


def adapt_pytorch() -> None:
    """A distribution checks its arguments by reading a verdict back, and on the fake each would fail."""
    if _loaded is not None:
        sys.modules["torch"].distributions.Distribution.set_default_validate_args(False)
