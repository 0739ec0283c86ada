"""The steps of ci/gpu.sh that hold leakloop against PyTorch on a GPU.

    python tests/on_gpu.py allocator|watch|fake

With $LEAKLOOP_FAKE_GPU they rehearse on the fake GPU, and the last then compares that only with itself."""

import ast
import json
import multiprocessing
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

# The libraries' workspaces would come from PyTorch's allocator, and meta leaves them out.
os.environ.update(CUBLAS_WORKSPACE_CONFIG=":0:0", CUBLASLT_WORKSPACE_SIZE="0", PYTORCH_NVML_BASED_CUDA_CHECK="1")

from leakloop import fake_gpu  # noqa: E402  # isort: skip

fake_gpu.use_if_wanted()

import torch  # noqa: E402
from command import CORPUS  # noqa: E402
from watch_test import DATA, rows  # noqa: E402

from leakloop.watch.answer import report  # noqa: E402  # isort: skip
from leakloop.watch.process import script  # noqa: E402  # isort: skip
from leakloop.worker.runner import ignore_moves, on_device  # noqa: E402  # isort: skip

DEVICE = "cuda"


def on_meta(file):
    """Gives the iterations that `check` runs, and then the allocated and reserved bytes."""
    with tempfile.TemporaryDirectory() as folder:
        snapshot = Path(folder, "snapshot")
        command = [os.environ["LEAKLOOP"], "check", "--json", "--snapshot", snapshot, file]
        iterations = json.loads(subprocess.run(command, capture_output=True).stdout)["iterations"]
        segments = pickle.loads(snapshot.read_bytes())["segments"]
    return iterations, tuple(sum(each[name] for each in segments) for name in ("allocated_size", "total_size"))


def allocator(row):
    file = CORPUS / "patterns" / row["file"]
    iterations, expected = on_meta(file)
    tree = ast.parse(file.read_text())
    tree.body[-1].iter = ast.parse(f"range({iterations})", mode="eval").body
    ignore_moves(DEVICE)
    torch.set_default_device(DEVICE)
    torch.backends.cudnn.enabled = False
    variables = {"print": lambda *values: None}
    exec(on_device(compile(ast.fix_missing_locations(tree), file, "exec"), DEVICE), variables)
    found = torch.cuda.memory_allocated(), torch.cuda.memory_reserved()
    return found == expected, f"allocated and reserved: {expected} on meta, {found} on PyTorch"


def watch(row):
    def move():
        torch.set_default_device(DEVICE)

    file = str(DATA / "scripts" / row["file"])
    found = json.loads(report.to_json(file, script.watch([file], None, None, [], move)[0]))
    if found["error"] is not None and raises_when_moved(file):
        return None, "it cannot be moved: " + found["error"]["message"]
    agrees = found["verdict"] == row["verdict"] and str(found["line"] or "") in row["line"].split(",")
    return agrees, f"{found['verdict']} at line {found['line']}, and on the cpu {row['verdict']} at {row['line']}"


def fake(row):
    """The fake counts no workspace of cuDNN's, so these scripts have no convolution. cuBLAS's are switched off."""

    def figures(*options):
        command = [os.environ["LEAKLOOP"], "watch", "--json", *options, DATA / "devices" / row["file"]]
        found = json.loads(subprocess.run(command, capture_output=True).stdout)
        names = ("allocated_bytes", "reserved_bytes", "peak_allocated_bytes", "peak_reserved_bytes", "outside_bytes")
        return [found["verdict"], found["bytes_per_iteration"], *(found["devices"][0][name] for name in names)]

    real, faked = figures(), figures("--fake-gpu", str(torch.cuda.get_device_properties(0).total_memory))
    return real == faked, f"{real} on the GPU, {faked} on the fake"


def raises_when_moved(file):
    move = "import leakloop; leakloop.fake_gpu.use_if_wanted()\n"
    move += f"import runpy, sys, torch; torch.set_default_device('{DEVICE}')\n"
    move += "runpy.run_path(sys.argv.pop(), run_name='__main__')"
    environment = {name: value for name, value in os.environ.items() if name != "LEAKLOOP_JOB"}
    return subprocess.run([sys.executable, "-c", move, file], env=environment, capture_output=True).returncode != 0


def in_fork(step, row, results):
    """A fork of its own gives each an allocator with no history."""
    for descriptor in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    try:
        results.send(step(row))
    except Exception as error:
        results.send((False, repr(error)))


def run(step, cases):
    forks, outcomes, width = multiprocessing.get_context("fork"), [], min(os.cpu_count(), 8)
    for first in range(0, len(cases), width):
        running = []
        for row in cases[first : first + width]:
            reading, writing = forks.Pipe(duplex=False)
            (process := forks.Process(target=in_fork, args=(step, row, writing))).start()
            running.append((row, process, reading))
        for row, process, reading in running:
            process.join()
            agrees, told = reading.recv() if reading.poll() else (False, f"it ended with {process.exitcode}")
            outcomes.append(agrees)
            if not agrees:
                print(f"{row['file']}: {told}", flush=True)
    print(f"{outcomes.count(True)} agree, {outcomes.count(False)} differ, {outcomes.count(None)} are left out")
    return False in outcomes or True not in outcomes


if __name__ == "__main__":
    if torch.cuda.device_count() == 0:
        sys.exit(f"PyTorch {torch.__version__} sees no GPU")
    patterns = [row for row in rows("patterns.tsv") if row["match"] == "exact" and row["verdict"] != "error"]
    scripts = [row for row in rows("devices.tsv") if row["command"] == "watch"]
    steps = {"allocator": (allocator, patterns), "watch": (watch, rows("scripts.tsv")), "fake": (fake, scripts)}
    sys.exit(run(*steps[sys.argv[1]]))
