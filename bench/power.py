"""How soon each planted defect is found from an empty corpus, and how small its repro is."""

import ast
import json
import math
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

from bench.programs import leakloop, print_heading, print_row, run_program, shallow_defects

LIMIT_SECONDS = 60
COMMANDS = {"RapidCheck": "prop", "libFuzzer": "fuzz"}


@dataclass
class Search:
    """A miss takes for ever."""

    seconds: float = math.inf
    loops: float = math.inf
    statements: int = 0
    shrink_seconds: float = 0
    minimal: bool = True


def without_each_statement(source: str) -> Iterator[str]:
    lines = source.splitlines()
    for node in ast.walk(ast.parse(source)):
        if not isinstance(node, ast.stmt) or isinstance(node, ast.Import | ast.ImportFrom | ast.Pass):
            continue
        blank = [" " * node.col_offset + "pass"]
        if not hasattr(node, "body"):
            yield "\n".join(lines[: node.lineno - 1] + blank + lines[node.end_lineno :]) + "\n"


def is_minimal(repro: Path, defect: str, signature: str) -> bool:
    files = []
    for number, text in enumerate(without_each_statement(repro.read_text())):
        files.append(repro.with_name(f"without_{number}.py"))
        files[-1].write_text(text)
    thorough = ["--thorough"] if signature.startswith(("allocation-failure", "gradients")) else []
    # The repro itself goes first, so that there is output even if all the others are refused.
    output = run_program("leakloop", "check", "--json", "--defect", defect, *thorough, repro, *files)
    return [json.loads(line)["signature"] for line in output.splitlines()].count(signature) == 1


def search(command: str, defect: str, seed: int) -> Search:
    with tempfile.TemporaryDirectory() as out:
        limits = ["--time", LIMIT_SECONDS, "--max-findings", 1]
        result = leakloop(command, "--device", "cpu", "--defect", defect, "--seed", seed, "--out", out, *limits)
        if not result["findings"]:
            return Search()
        (found,) = result["findings"]
        return Search(
            found["found_after_seconds"],
            found["found_after_loops"],
            found["statements"],
            found["shrink_seconds"],
            is_minimal(Path(found["file"]), defect, found["signature"]),
        )


def summarise(searches: list[Search]) -> list[str]:
    return [
        f"{median(each.seconds for each in searches):.2f} / {max(each.seconds for each in searches):.2f}",
        f"{median(each.loops for each in searches):,.0f}",
        str(sum(math.isinf(each.seconds) for each in searches)),
    ]


def sizes(searches: list[Search]) -> str:
    counts = [each.statements for each in searches if each.statements] or [0]
    return f"{median(counts):g} / {max(counts)}"


def first_findings(options: Namespace) -> None:
    """For each defect, the time and loops to its first finding, and the size of the repro."""
    columns = [f"{name} {what}" for name in COMMANDS for what in ("seconds", "loops", "misses")]
    print(f"Medians over {options.seeds} seeds; after a slash, the worst. A miss is {LIMIT_SECONDS} s without.\n")
    print_heading("Defect", *columns, "Statements", "Slowest shrink")
    by_command: dict[str, list[Search]] = {command: [] for command in COMMANDS.values()}
    with ThreadPoolExecutor(options.jobs) as pool:
        for defect in options.defect or shallow_defects():
            cells, both = [], []
            for command, searches in by_command.items():
                found = list(pool.map(partial(search, command, defect), range(1, options.seeds + 1)))
                cells += summarise(found)
                searches += found
                both += found
            print_row([f"`{defect}`", *cells, sizes(both), f"{max(each.shrink_seconds for each in both):.2f}"])
    everything = [each for searches in by_command.values() for each in searches]
    totals = [cell for searches in by_command.values() for cell in summarise(searches)]
    print_row(["**All**", *totals, sizes(everything), f"{max(each.shrink_seconds for each in everything):.2f}"])
    reducible = sum(not each.minimal for each in everything)
    print(f"\nRepros that keep their signature without one of their statements: {reducible}")


def signatures(options: Namespace) -> None:
    """How many findings one defect gives in a campaign of a minute."""

    def campaign(defect: str) -> list[str]:
        with tempfile.TemporaryDirectory() as out:
            result = leakloop("fuzz", "--defect", defect, "--seed", 1, "--time", LIMIT_SECONDS, "--out", out)
        return [f"`{defect}`", "; ".join(found["signature"] for found in result["findings"])]

    print_heading("Defect", "Signatures")
    with ThreadPoolExecutor(options.jobs) as pool:
        for row in pool.map(campaign, options.defect or shallow_defects()):
            print_row(row)
