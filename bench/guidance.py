"""What guidance is worth: how soon it finds deep defects of the engine, and how many bugs of PyTorch."""

import math
import re
import sys
import tempfile
from argparse import Namespace
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, median

from bench.programs import leakloop, print_heading, print_row

# See Note [Held-out defects] in engine/core/defects.h.
HELD_OUT = [
    "saved-view-of-output",
    "function-error-zeros",
    "hooks-inside-checkpoint",
    "function-hook-graph",
    "data-under-view",
    "piece-assigned",
    "output-as-gradient",
    "retained-hook-in-place",
]
SEEDS = range(1, 6)
LIMIT_SECONDS = 60
RAPIDCHECK_LIMIT_SECONDS = 150
CAMPAIGN_SECONDS = 600


@dataclass(frozen=True)
class Outcome:
    """How long a search took to find a defect; or, for a miss, how long it ran in vain."""

    seconds: float
    loops: int
    missed: bool = False


def search(command: list[str], planted: list[str], seed: int, limit: int) -> dict[str, Outcome]:
    with tempfile.TemporaryDirectory() as out:
        options = ["--device", "cpu", "--seed", seed, "--time", limit, "--max-findings", len(planted), "--out", out]
        result = leakloop(*command, *options, *(f"--defect={name}" for name in planted))
        if result["errors"]:
            raise RuntimeError(result["errors"][0])
        outcomes = dict.fromkeys(planted, Outcome(limit, result["loops"], missed=True))
        for finding in reversed(result["findings"]):
            repro = Path(finding["file"]).read_text()
            (name,) = (name for name in planted if f"# defect: {name}\n" in repro)
            outcomes[name] = Outcome(finding["found_after_seconds"], finding["found_after_loops"])
        print(*command, "seed", seed, outcomes, file=sys.stderr)
        return outcomes


def cells(outcomes: Sequence[Outcome]) -> list[str]:
    """The median seconds and loops, and the misses. A median that is a miss is only a lower bound."""
    misses = sum(each.missed for each in outcomes)
    bound = "over " if 2 * misses > len(outcomes) else ""
    seconds, loops = median(each.seconds for each in outcomes), median(each.loops for each in outcomes)
    return [f"{bound}{seconds:.1f}", f"{bound}{loops:,.0f}", str(misses)]


def deep_defects(options: Namespace) -> None:
    """The time to each held-out defect with libFuzzer, with RapidCheck, and with libFuzzer's feedback off."""
    names = options.defect or HELD_OUT
    with ThreadPoolExecutor(options.jobs) as pool:
        guided = {
            name: [pool.submit(search, ["fuzz"], [name], seed, LIMIT_SECONDS) for seed in SEEDS] for name in names
        }
        # Without feedback, the loops do not depend on what is planted, so one campaign serves for all the defects.
        unguided = {
            title: [pool.submit(search, command, names, seed, limit) for seed in SEEDS]
            for title, command, limit in [
                ("RapidCheck", ["prop"], RAPIDCHECK_LIMIT_SECONDS),
                ("No feedback", ["fuzz", "--no-feedback"], LIMIT_SECONDS),
            ]
        }
    results = {
        name: {
            title: [run.result()[name] for run in runs]
            for title, runs in {"libFuzzer": guided[name], **unguided}.items()
        }
        for name in names
    }

    columns = [f"{title} {what}" for title in ["libFuzzer", *unguided] for what in ("seconds", "loops", "misses")]
    print_heading("Defect", *columns, "libFuzzer's slowest")
    for name, by_search in results.items():
        figures = [cell for outcomes in by_search.values() for cell in cells(outcomes)]
        slowest = max(each.seconds for each in by_search["libFuzzer"])
        print_row([f"`{name}`", *figures, f"{slowest:.1f}"])

    def mean_seconds(title: str) -> float:
        return geometric_mean(median(each.seconds for each in results[name][title]) for name in names)

    print()
    for title in unguided:
        print(f"libFuzzer's speed over {title}: {mean_seconds(title) / mean_seconds('libFuzzer'):.1f}")


def cause_of(signature: str) -> str:
    """Some leaks are signed by their step's forms, so one bug has many signatures. Each such kind counts once."""
    return re.sub(r".*, (a lost reference|through a cycle that could not be traced)$", r"\1", signature)


def causes_on_pytorch(options: Namespace) -> None:
    """The causes that ten minutes find on $LEAKLOOP_PYTHON's PyTorch, with and without feedback side by side."""

    def campaign(seed: int, flags: list[str]) -> list[str]:
        with tempfile.TemporaryDirectory() as out:
            result = leakloop(
                "fuzz", "--target=torch", "--seed", seed, "--time", CAMPAIGN_SECONDS, "--out", out, *flags
            )
        if result["errors"]:
            raise RuntimeError(result["errors"][0])
        confirmed = [each for each in result["findings"] if not each["unconfirmed"]]
        print("seed", seed, *flags, confirmed, file=sys.stderr)
        counts = [
            len({cause_of(each["signature"]) for each in confirmed if each["found_after_seconds"] <= seconds})
            for seconds in (CAMPAIGN_SECONDS / 10, CAMPAIGN_SECONDS / 2, math.inf)
        ]
        return [f"{result['loops']:,}", *map(str, counts)]

    print_heading("Seed", "Feedback", "Loops", "Causes after 1 minute", "After 5", "After 10")
    with ThreadPoolExecutor(2) as pool:
        for seed in range(1, options.seeds + 1):
            runs = {"on": pool.submit(campaign, seed, []), "off": pool.submit(campaign, seed, ["--no-feedback"])}
            for feedback, run in runs.items():
                print_row([seed, feedback, *run.result()])
