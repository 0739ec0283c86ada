"""Times leakloop and eager PyTorch side by side, on one thread. Run it with a Python that has PyTorch."""

import argparse
import ast
import json
import os
import subprocess
import time
import warnings
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parent.parent
PROGRAMS = ROOT / "build/bin"
REPEATS = 3


def run_program(name: str, *arguments: object) -> str:
    command = [str(PROGRAMS / name), *map(str, arguments)]
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, env=environment, check=True).stdout


def time_on_pytorch(source: str, iterations: int) -> float:
    """Of the set-up and that many iterations; compiling the text is not counted."""
    tree = ast.parse(source)
    loop = tree.body[-1]
    assert isinstance(loop, ast.For)
    loop.iter = ast.parse(f"range({iterations})", mode="eval").body
    code = compile(ast.fix_missing_locations(tree), "loop", "exec")
    start = time.perf_counter()
    exec(code, {"print": lambda *values: None})
    return time.perf_counter() - start


def compare_cpu_device(name: str) -> None:
    """leakloop's time is that of the whole process, with parsing and the model."""
    path = ROOT / "corpus/patterns" / name
    ours, theirs = [], []
    for _ in range(REPEATS):
        start = time.perf_counter()
        report = json.loads(run_program("leakloop", "check", "--json", "--device", "cpu", path))
        ours.append(time.perf_counter() - start)
        theirs.append(time_on_pytorch(path.read_text(), report["iterations"]))
    ratio = min(ours) / min(theirs)
    print(f"{name}: leakloop {min(ours):.3f} s, PyTorch {min(theirs):.3f} s, ratio {ratio:.2f}")


def compare_generated_loops(count: int) -> None:
    samples = [json.loads(line) for line in run_program("leakloop-sample", 0, count).splitlines()]
    ours = theirs = 0.0
    compared = 0
    for sample in samples:
        if sample["verdict"] not in ("steady", "grows"):
            continue
        try:
            time_on_pytorch(sample["loop"], 1)  # the first use of an op loads code
            theirs += time_on_pytorch(sample["loop"], len(sample["bytes"]))
        except RuntimeError:
            continue
        ours += sample["seconds"]
        compared += 1
    print(
        f"{compared} generated loops: leakloop generates, runs and checks {compared / ours:.0f} a second, "
        f"PyTorch runs {compared / theirs:.0f}, ratio {theirs / ours:.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--loops", type=int, default=2000, help="how many loops to generate")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    print(f"PyTorch {torch.__version__}")
    for name in ["gru_detached.py", "function_applied_twice.py"]:
        compare_cpu_device(name)
    compare_generated_loops(arguments.loops)


if __name__ == "__main__":
    main()
