"""Time kscheduler, beside the real kube-scheduler wherever that does the same work."""

import argparse
import json
import tempfile
from dataclasses import asdict
from importlib import import_module
from pathlib import Path

from benchmarks.speed.figures import Setup
from benchmarks.speed.workloads import WORKLOADS

# Each is a module with `measure(setup) -> Iterator[Figure]`.
PARTS = ("race", "growth", "slow_paths", "large", "pages", "start", "autoscale")


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--nodes", type=int, default=5_000, help="the targets are for 5,000")
    parser.add_argument("--workload", action="append", choices=WORKLOADS, help="of race and growth")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep generated input")
    parser.add_argument("--json", type=Path, help="also write the figures to this file")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)!r}: choose from {', '.join(PARTS)}")
    figures = []
    with tempfile.TemporaryDirectory() as scratch:
        setup = Setup(args.keep or Path(scratch), args.nodes, tuple(args.workload or WORKLOADS))
        setup.folder.mkdir(parents=True, exist_ok=True)
        for part in args.parts or PARTS:
            print(f"\n== {part}", flush=True)
            for figure in import_module(f"benchmarks.speed.{part}").measure(setup):
                print(figure, flush=True)
                figures.append(figure)
                if args.json:
                    args.json.write_text(json.dumps([asdict(each) for each in figures], indent=1))
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
