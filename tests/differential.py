"""Holds what plain `check` says of generated loops against PyTorch, and requires a rule for every disagreement.

    python tests/differential.py [COUNT [FIRST_SEED]]

$LEAKLOOP_SAMPLE is the program leakloop-sample. The rules are those of docs/pytorch.md."""

import json
import os
import re
import socket
import subprocess
import sys
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
RULES = [
    "fresh_gradients",
    "copied_seeds",
    "clean_failures",
    "composite_products",
    "newer_leaves_first",
    "separate_pieces",
    "checked_shapes",
]
# What these keep is an engine's own choice, so only errors and the verdict are compared.
OWN_CHOICES = {"create_graph": "second derivatives", "checkpoint(": "checkpoints", "GRUCell": "GRU cells"}


class Worker:
    def __init__(self):
        ours, theirs = socket.socketpair()
        self.process = subprocess.Popen(
            [sys.executable, ROOT / "python/leakloop/start.py", "worker", "cpu"],
            preexec_fn=lambda: os.dup2(os.dup(theirs.fileno()), 3),
            close_fds=False,
            env={**os.environ, "PYTHONPATH": str(ROOT / "tests")},
        )
        theirs.close()
        self.channel = ours.makefile("rw")
        ours.close()
        self.version = json.loads(self.channel.readline())["version"]

    def close(self):
        self.channel.close()
        self.process.wait()

    def ask(self, **request):
        print(json.dumps(request), file=self.channel, flush=True)
        return json.loads(self.channel.readline())

    def run(self, loop, iterations, rules=(), explain=False):
        text = f"__import__('pytorch_rules').follow(*{list(rules)})\n{loop}"
        line = text[: text.rfind("\nfor ")].count("\n") + 2
        return self.ask(text=text, line=line, iterations=iterations, measured_from=0, explain=explain, seconds=60)


def rises(figures, cycle):
    """Over the last two cycles, in bytes or in nodes."""
    ends = figures[::-cycle][:3]
    return len(ends) == 3 and any(ends[0][k] > ends[1][k] > ends[2][k] for k in (0, 1))


def agrees(sample, reply):
    figures = reply["figures"]
    if "crash" in reply or len(figures) != len(sample["bytes"]):
        return False
    if (sample["error"] or "").partition(":")[0] != reply.get("error", [""] * 3)[2]:
        return False
    if not any(form in sample["loop"] for form in OWN_CHOICES) and [each[0] for each in figures] != sample["bytes"]:
        return False
    ours = list(zip(sample["bytes"], sample["nodes"], strict=True))
    return sample["error"] is not None or rises(figures, sample["cycle"]) == rises(ours, sample["cycle"])


def classify(sample, worker):
    """Why the two agree or differ; or None."""
    if sample["verdict"] in ("leak", "fault"):
        return None
    if sample["verdict"] == "undecided":
        return "beyond a campaign's budget"
    iterations = len(sample["bytes"]) + (sample["error"] is not None)
    reply = worker.run(sample["loop"], iterations)
    if "crash" in reply:
        worker.ask(renew=True)
        reply = worker.run(sample["loop"], iterations)
        if "crash" in reply:
            return "PyTorch crashes, or fails an assertion"
    if agrees(sample, reply):
        choice = next((name for form, name in OWN_CHOICES.items() if form in sample["loop"]), None)
        return f"agree, but for the bytes of {choice}" if choice else "agree to the byte"
    if sample["verdict"] == "steady" and rises(reply["figures"], sample["cycle"]):
        worker.ask(renew=True)
        if rises(worker.run(sample["loop"], iterations + 32 * sample["cycle"])["figures"], 16 * sample["cycle"]):
            sample["pytorch"] = "grows"
            return None  # No rule excuses a wrong `steady`.
    for rules in [*([rule] for rule in [*RULES, "stale_views_count"]), RULES]:
        if agrees(sample, worker.run(sample["loop"], iterations, rules)):
            return f"rule {rules[0]}" if len(rules) == 1 else "several rules"
    silent = re.sub(r"(?m)^( *)print\(.*", r"\1pass", sample["loop"])
    if any(agrees(sample, worker.run(silent, iterations, rules)) for rules in ([], RULES)):
        return "rule: the arguments of print are not evaluated"
    # This unpack hook turns a mask into integers. The engine refuses that at once; PyTorch only if an op minds.
    if "p[0] + 0" in silent and ("came back" in str(sample["error"]) or "boolean tensor" in str(reply.get("error"))):
        return "rule: an unpack hook must give back the type that was packed"
    sample["pytorch"] = worker.run(sample["loop"], iterations, RULES)
    return None


def compare(first, count):
    """Gives the tally, and the samples that nothing explains."""
    program = os.environ.get("LEAKLOOP_SAMPLE", ROOT / "build/bin/leakloop-sample")
    worker, tally, unexplained = Worker(), Counter(), []
    with subprocess.Popen([program, str(first), str(count)], stdout=subprocess.PIPE) as samples:
        for sample in map(json.loads, samples.stdout):
            reason = classify(sample, worker)
            tally[reason or "unexplained"] += 1
            if reason is None:
                unexplained.append(sample)
    worker.close()
    return tally, unexplained


if __name__ == "__main__":
    count, first = map(int, [*sys.argv[1:], *["2000", "0"][len(sys.argv) - 1 :]])
    tally, unexplained = compare(first, count)
    for sample in unexplained:
        print(json.dumps(sample))
    for reason, times in tally.most_common():
        print(f"| {reason} | {times:,} |", file=sys.stderr)
    sys.exit(bool(unexplained))
