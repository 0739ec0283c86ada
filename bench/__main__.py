"""leakloop's benchmarks. docs/benchmarks.md has the current figures."""

import argparse

from bench import against_pytorch, closed_steps, guidance, native_coverage, power, published, scaling, waste

PARTS = {
    "defects": power.first_findings,
    "deep": guidance.deep_defects,
    "feedback": guidance.causes_on_pytorch,
    "searches": scaling.searches,
    "throughput": against_pytorch.throughput,
    "jobs": scaling.jobs,
    "signatures": power.signatures,
    "memory": scaling.campaign_memory,
    "cpu": against_pytorch.cpu_device,
    "gpu": against_pytorch.gpu,
    "published": published.published,
    "check": scaling.check_cost,
    "worker": against_pytorch.worker,
    "steps": closed_steps.steps,
    "coverage": native_coverage.coverage,
    "waste": waste.waste,
    "watch": against_pytorch.watch_overhead,
    "replay": scaling.replay,
}
DEFAULT_PARTS = ["defects", "searches", "throughput", "jobs"]

parser = argparse.ArgumentParser(
    prog="bench/run",
    description=__doc__,
    epilog="parts:\n" + "\n".join(f"  {name:12}{part.__doc__}" for name, part in PARTS.items()),
    formatter_class=argparse.RawDescriptionHelpFormatter,
)
parser.add_argument("parts", nargs="*", help=f"default: {' '.join(DEFAULT_PARTS)}")
parser.add_argument("--seeds", type=int, default=10, help="for each defect, or for the part `feedback` (default: 10)")
parser.add_argument("--defect", action="append", help="only this one; may be repeated")
parser.add_argument("--jobs", type=int, default=1, help="searches at once, each on one core (default: 1)")
parser.add_argument("--against", help="another build's `leakloop`, which the part `searches` measures too")
options = parser.parse_args()
if unknown := set(options.parts) - set(PARTS):
    parser.error(f"there is no part '{unknown.pop()}'")
for name in options.parts or DEFAULT_PARTS:
    print(f"\n## {PARTS[name].__doc__}\n", flush=True)
    PARTS[name](options)
