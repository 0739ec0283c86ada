"""Running what the build made."""

import contextlib
import json
import os
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PROGRAMS = Path(os.environ.get("LEAKLOOP", ROOT / "build/bin/leakloop")).parent
PATTERNS = ROOT / "corpus/patterns"
ONE_THREAD = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}


def run_program(name: str, *arguments: object) -> str:
    """Its output. Exit code 2 is a failure; the others are verdicts."""
    command = [str(PROGRAMS / name), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, env=ONE_THREAD)
    if result.returncode == 2 and not result.stdout or result.returncode < 0:
        raise RuntimeError(f"{' '.join(command)} failed:\n{result.stderr}")
    return result.stdout


def leakloop(*arguments: object) -> Any:
    return json.loads(run_program("leakloop", *arguments, "--json"))


def timed(*arguments: object) -> tuple[Any, float]:
    """With the seconds that the whole process took."""
    start = time.perf_counter()
    return leakloop(*arguments), time.perf_counter() - start


@contextlib.contextmanager
def one_core() -> Iterator[None]:
    """For this process, and all that it starts."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def shallow_defects() -> list[str]:
    lines = run_program("leakloop", "defects").splitlines()
    return [line.split()[0] for line in lines if not line.endswith(("(deep)", "(waste)"))]


def print_row(cells: Iterable[object]) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_heading(*cells: str) -> None:
    print_row(cells)
    print("|" + "---|" * len(cells))


def map_in_forks(function: Callable[[Any], Any], items: list[Any]) -> list[Any]:
    """For work that may crash or exit. That item's result is None, and a new fork goes on with the next."""
    results: list[Any] = []
    while len(results) < len(items):
        reading, writing = os.pipe()
        if os.fork() == 0:
            try:
                for descriptor in (1, 2):
                    os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
                for item in items[len(results) :]:
                    os.write(writing, f"{json.dumps(function(item))}\n".encode())
            finally:
                os._exit(0)
        os.close(writing)
        with open(reading) as pipe:
            results += map(json.loads, pipe)
        os.wait()
        results += [None] * (len(results) < len(items))
    return results
