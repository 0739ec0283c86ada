"""Answers each line of JSON on descriptor 3 with one line.

This process imports PyTorch and runs nothing. Loops run in a forked child, so a crash costs milliseconds, and a
new child is a process in which no loop has ever run."""

from __future__ import annotations

import contextlib
import faulthandler
import gc
import json
import os
import platform
import re
import resource
import signal
import sys
import tempfile
import warnings
from typing import IO, Any, NoReturn

CHANNEL = 3
MAX_GROWTH_KIB = 256 * 1024


def send(message: dict[str, Any]) -> None:
    rest = json.dumps(message).encode() + b"\n"
    while rest:
        rest = rest[os.write(CHANNEL, rest) :]


def receive() -> dict[str, Any] | None:
    """The other side waits for each answer, so nothing is ever read ahead."""
    line = b""
    while not line.endswith(b"\n"):
        piece = os.read(CHANNEL, 1 << 16)
        if not piece:
            return None
        line += piece
    return dict(json.loads(line))


def prepare(device: str) -> dict[str, Any]:
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # otherwise asking starts CUDA, which no child could use then
    warnings.simplefilter("ignore")
    import torch
    import torch.utils.checkpoint

    if tuple(map(int, re.findall(r"\d+", torch.__version__)[:2])) < (1, 13):
        return {"refusal": f"PyTorch {torch.__version__} is too old: leakloop needs 1.13 or later"}
    if device == "cuda" and not torch.cuda.device_count():
        return {"refusal": f"cannot use cuda: PyTorch {torch.__version__} sees no GPU"}

    import leakloop.worker.runner  # noqa: F401
    from leakloop.memory.counters import counter
    from leakloop.worker.runner import ignore_cuda_calls

    counter()
    torch.set_num_threads(1)
    with contextlib.suppress(ImportError):
        import torch._dynamo  # optimizers and checkpoints would import it in every child
    if device == "cpu":
        ignore_cuda_calls()
    return {
        "version": str(torch.__version__),
        "python": platform.python_version(),
        "system": platform.platform(),
    }


def serve_loops(device: str) -> NoReturn:
    """Exits with 0 to be replaced, and with 1 when there is no more to do."""
    import torch

    from leakloop.worker.runner import Run

    if device == "cuda":
        torch.set_default_tensor_type(torch.cuda.FloatTensor)
    limit = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss + MAX_GROWTH_KIB
    while (request := receive()) is not None:
        if request.get("renew"):
            send({})
            os._exit(0)
        signal.alarm(request["seconds"])
        reply = Run(request, device).execute()
        # What this loop leaked is hidden from the next, and collections stay short.
        gc.collect()
        gc.freeze()
        signal.alarm(0)
        send(reply)
        if resource.getrusage(resource.RUSAGE_SELF).ru_maxrss > limit:
            os._exit(0)
    os._exit(1)


def describe_death(number: int, stack: IO[str]) -> dict[str, Any]:
    stack.seek(0)
    frames = re.findall(r'File "(.*)", line (\d+) in (.*)', stack.read())
    stack.seek(0)
    stack.truncate()
    lines = [int(line) for file, line, _ in frames if file == "<loop>"]
    if not lines:
        place = "freeing or measuring a loop"
    else:
        place = "backward" if any("backward" in name or name == "grad" for _, _, name in frames) else "an operation"
    hung = number == signal.SIGALRM
    what = "a hang" if hung else signal.Signals(number).name
    return {"figures": [], "crash": f"{what} in {place}", "hung": hung, "line": lines[0] if lines else 0}


def main(device: str) -> int:
    try:
        greeting = prepare(device)
    except (ImportError, OSError) as error:
        greeting = {"refusal": f"{sys.executable} cannot import PyTorch ({error}); install it, or give --python"}
    send(greeting)
    if "refusal" in greeting:
        return 2
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    gc.disable()
    gc.collect()
    gc.freeze()
    with tempfile.TemporaryFile("a+") as stack:
        while True:
            if (child := os.fork()) == 0:
                faulthandler.enable(stack, all_threads=False)
                faulthandler.register(signal.SIGALRM, stack, all_threads=False, chain=True)
                serve_loops(device)
            status = os.waitpid(child, 0)[1]
            if os.WIFSIGNALED(status):
                send(describe_death(os.WTERMSIG(status), stack))
            elif status != 0:
                return 0
