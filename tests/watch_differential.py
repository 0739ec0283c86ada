"""Holds what `watch` says of generated loops against what the model says by PyTorch's rules.

    python tests/watch_differential.py [COUNT [FIRST_SEED]]

$LEAKLOOP is the program leakloop, and leakloop-sample is beside it."""

import contextlib
import gc
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

with contextlib.suppress(ImportError):
    import torch._dynamo  # noqa: F401  once here, rather than by the optimizer in each fork

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "python"))

from leakloop.memory.counters import counter  # noqa: E402
from leakloop.memory.site import Site  # noqa: E402
from leakloop.watch.answer import report  # noqa: E402, F401
from leakloop.watch.process import progress, script  # noqa: E402, F401

PROGRAM = Path(os.environ.get("LEAKLOOP", ROOT / "build/bin/leakloop"))
VERDICT_TARGET, CULPRIT_TARGET = 0.995, 0.95
SECONDS_FOR_A_LOOP = 20


def output_of(*command):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True).stdout


def on_cpu(loop):
    loop = loop.replace("torch.cuda.synchronize()", "pass").replace(".cuda(", ".cpu(")
    return re.sub(r"""(?<=['"])cuda(:0)?""", "cpu", loop)


def watch(file, loop=None):
    """In a fork, which spares the seconds of importing PyTorch. It is None if PyTorch crashes."""
    result = file.with_suffix(".json")
    if (child := os.fork()) == 0:
        try:
            for descriptor in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
            # A graph that doubles in each iteration would fill any memory, so the loop is interrupted as by Ctrl-C.
            signal.signal(signal.SIGALRM, signal.default_int_handler)
            signal.alarm(SECONDS_FOR_A_LOOP)
            result.write_text(report.to_json(file.name, script.watch([str(file)], loop, None, [])[0]))
        finally:
            os._exit(0)
    has_crashed = os.waitpid(child, 0)[1] != 0
    return None if has_crashed else json.loads(result.read_text())


def classify(model, found):
    if found is None or "INTERNAL ASSERT" in str(found["error"]):
        return "not compared: PyTorch crashes"
    if model["verdict"] == "undecided":
        return "not compared: the model is undecided"
    if model["verdict"] != found["verdict"]:
        return f"verdict: {found['verdict']}, where the model says {model['verdict']}"
    if model["verdict"] != "grows":
        return f"agree: {model['verdict']}"
    # Where several holders grow, the model names one of them.
    culprits = {(each["holder"], each["line"]) for each in [found, *found["holders"]]}
    if (model["holder"], model["line"]) in culprits:
        return "agree: grows, with holder and line"
    return "culprit: another " + ("line" if model["holder"] in {holder for holder, _ in culprits} else "holder")


def compare(first, count):
    """Yields, for each loop, how the two compare, the sample, and both reports."""
    counter()
    gc.freeze()
    with tempfile.TemporaryDirectory() as folder:
        for sample in map(json.loads, output_of(PROGRAM.with_name("leakloop-sample"), first, count).splitlines()):
            if sample["verdict"] == "undecided" or "import torch" not in sample["loop"]:
                continue  # `watch` begins to measure when a script imports PyTorch.
            file = Path(folder, f"loop_{sample['seed']}.py")
            file.write_text(text := on_cpu(sample["loop"]))
            model, found = json.loads(output_of(PROGRAM, "check", "--json", file)), watch(file)
            if found and found["loop_line"] is None:  # The loop allocates nothing, and `watch` asks for `--loop`.
                found = watch(file, Site(str(file), text[: text.rfind("\nfor ")].count("\n") + 2))
            yield classify(model, found), sample, model, found


def shares(tally):
    """Of the right verdicts among the loops that were compared, and of the right culprits among those that grow."""
    count = lambda *starts: sum(times for kind, times in tally.items() if kind.startswith(starts))  # noqa: E731
    return (
        count("agree", "culprit") / count("agree", "culprit", "verdict"),
        count("agree: grows") / count("agree: grows", "culprit"),
    )


if __name__ == "__main__":
    count, first = map(int, [*sys.argv[1:], *["500", "0"][len(sys.argv) - 1 :]])
    tally = Counter()
    for kind, sample, model, found in compare(first, count):
        tally[kind] += 1
        if kind.startswith(("verdict", "culprit")):
            print(json.dumps({"kind": kind, **sample, "model": model, "watch": found}), flush=True)
    for kind, times in sorted(tally.items()):
        print(f"| {kind} | {times:,} |", file=sys.stderr)
    verdicts, culprits = shares(tally)
    print(f"verdicts {verdicts:.2%}, culprits {culprits:.1%}", file=sys.stderr)
    sys.exit(
        verdicts < VERDICT_TARGET or culprits < CULPRIT_TARGET or "verdict: grows, where the model says steady" in tally
    )
