"""Breaks ownership at each place in engine/ that releases, resets or weakly holds something, one at a time,
and reports which of these mutants the properties catch. It works on a copy of the sources, in build/mutants."""

import argparse
import json
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bench.programs import ONE_THREAD, ROOT, print_heading, print_row

COPY = ROOT / "build/mutants"
HARMLESS = Path(__file__).with_name("harmless_mutants.json")
HANG_SECONDS = 90

OPERAND = r"(?:[\w:]+(?:\([^()]*\)|\[[^\]]*\])?(?:\.|->))*"
RELEASES = r"reset|clear|erase|erase_if|pop_back|release|free|empty_cache|destroy|remove_object|forget|cleanup"
ARGUMENTS = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
STATEMENT_START = r"(?:^\s*|(?<=\) )|(?<=\{ ))"
# Each pattern, and what takes its place.
MUTATIONS = [
    (rf"{STATEMENT_START}(?:std::)?{OPERAND}(?:\w+::)?(?:{RELEASES}){ARGUMENTS};", "{}"),
    (rf"{STATEMENT_START}{OPERAND}\w+ = \{{\}};", "{}"),
    (r"\bdelete \w+;", "{}"),
    (r"std::exchange\(([^,]+), \{\}\)", r"(\1)"),
    (r"\bWeak<(\w+)> (\w+;)", r"Strong<\1> \2"),
]
STRONG = """
template <class T>
struct Strong : Weak<T> {
  Strong() = default;
  Strong(const Object& object) : Weak<T>(object), held(const_cast<Object*>(&object)) {}
  Strong(const Weak<T>& weak) : Weak<T>(weak), held(this->find()) {}
  AnyRef held;
};
"""


@dataclass
class Mutant:
    path: Path
    line: int
    before: str
    after: str

    @property
    def name(self) -> str:
        """Without the line number, so that it outlasts edits nearby."""
        return f"{self.path.name}: {self.before}"


def mutants() -> Iterator[Mutant]:
    for path in sorted((COPY / "engine").rglob("*")):
        # cuda.cu needs a GPU, and a line with a planted defect only runs with that.
        lines = path.read_text().splitlines() if path.suffix in (".h", ".cpp") else []
        for number, line in enumerate(lines):
            if re.search(r"\(\w+(\.|->)planted\(|^\s*//", line):
                continue
            for pattern, replacement in MUTATIONS:
                if found := re.search(pattern, line):
                    after = line[: found.start()] + found.expand(replacement) + line[found.end() :]
                    yield Mutant(path, number, found[0].strip(), after)


def copy_sources() -> None:
    for name in ["engine", "properties", "steps", "fuzz", "cli", "cmake", "include", "python"]:
        shutil.rmtree(COPY / name, ignore_errors=True)
        # The copies get new times, or the build would keep the last mutant of an earlier run.
        shutil.copytree(ROOT / name, COPY / name, copy_function=shutil.copy)
    shutil.copy2(ROOT / "CMakeLists.txt", COPY)
    header = COPY / "engine/core/object.h"
    end = "}  // namespace leakloop::engine"
    header.write_text(header.read_text().replace(end, STRONG + end))
    compiler = re.findall(r"CMAKE_CXX_COMPILER:\w+=(.*)", (ROOT / "build/CMakeCache.txt").read_text())[0]
    options = [f"-DLEAKLOOP_{part}=OFF" for part in ("CUDA", "TESTS", "INSTALL")]
    options += [
        "-DLEAKLOOP_SANITIZED=ON",
        f"-DCMAKE_CXX_COMPILER={compiler}",
        "-DCMAKE_CXX_FLAGS_RELEASE=-O1",
        "--no-warn-unused-cli",
    ]
    subprocess.run(["cmake", "-GNinja", "-B", "out", *options], cwd=COPY, check=True, stdout=subprocess.DEVNULL)


def build(target: str) -> None:
    result = subprocess.run(["ninja", "-C", "out", target], cwd=COPY, capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(result.stdout + result.stderr)


def run(command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command.split(), cwd=COPY, capture_output=True, text=True, env=ONE_THREAD, timeout=HANG_SECONDS
    )


def outcome_of(campaign: subprocess.CompletedProcess[str]) -> str:
    """What a campaign has found; empty if it has passed."""
    if campaign.returncode == 1:
        return f"`{json.loads(campaign.stdout)['findings'][0]['signature']}`"
    if campaign.returncode == 0:
        return ""
    return next(iter(re.findall(r"ERROR: (\w+Sanitizer)", campaign.stderr)), "a crash")


def build_and_search(runs: int) -> str:
    """How the properties catch what is in the copy now, or else `fuzz`; empty if neither does."""
    try:
        build("leakloop")
        result = run(f"out/bin/leakloop prop --device cpu --seed 1 --runs {runs} --max-findings 1 --json")
        if outcome := outcome_of(result):
            return outcome
        build("fuzzers")
        for command, share in [("fuzz", 4), ("fuzz --sanitize", 40)]:
            result = run(f"out/bin/leakloop {command} --seed 1 --runs {runs // share} --max-findings 1 --json")
            if outcome := outcome_of(result):
                return f"{outcome} in `{command}`"
    except subprocess.TimeoutExpired:
        return "a hang"
    return ""


def try_mutant(mutant: Mutant, runs: int) -> str:
    original = mutant.path.read_text()
    lines = original.splitlines()
    lines[mutant.line] = mutant.after
    mutant.path.write_text("\n".join(lines) + "\n")
    try:
        return build_and_search(runs)
    finally:
        mutant.path.write_text(original)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m bench.mutants", description=__doc__)
    parser.add_argument("only", nargs="*", help="parts of the names of the mutants to try (default: all)")
    parser.add_argument("--runs", type=int, default=20_000, help="loops for each mutant (default: 20000)")
    parser.add_argument("--list", action="store_true", help="only name them")
    options = parser.parse_args()
    copy_sources()
    chosen = [each for each in mutants() if any(part in each.name for part in options.only or [""])]
    if options.list:
        print("\n".join(mutant.name for mutant in chosen))
        return 0
    if alarm := build_and_search(options.runs):
        sys.exit(f"the unchanged engine already fails, by {alarm}")

    harmless = json.loads(HARMLESS.read_text())
    caught = gaps = 0
    print_heading("Mutant", "Result")
    for mutant in chosen:
        how = try_mutant(mutant, options.runs)
        caught += bool(how)
        gaps += not how and mutant.name not in harmless
        survival = f"harmless: {harmless[mutant.name]}" if mutant.name in harmless else "**survived**"
        print_row([f"`{mutant.name}`", f"caught by {how}" if how else survival])
    print(f"\n{len(chosen)} mutants: {caught} caught, {len(chosen) - caught - gaps} harmless, {gaps} survived")
    return 1 if gaps else 0


if __name__ == "__main__":
    sys.exit(main())
