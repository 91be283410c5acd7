"""Time kscheduler, beside the real kube-scheduler wherever that does the same work."""

import argparse
import json
import tempfile
from dataclasses import asdict
from importlib import import_module
from pathlib import Path

from benchmarks.speed.figures import RELEASE, Row, Setup
from benchmarks.speed.workloads import WORKLOADS

# Each is a module with `measure(setup) -> Iterator[Figure | Row]`.
PARTS = (
    "race",
    "growth",
    "slow_paths",
    "large",
    "pages",
    "start",
    "autoscale",
    "questions",
    "clicks",
)


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--nodes", type=int, default=5_000, help="the targets are for 5,000")
    parser.add_argument("--workload", action="append", choices=WORKLOADS, help="of race and growth")
    parser.add_argument("--question", action="append", default=[], help="of questions")
    parser.add_argument("--runs", type=int, default=1, help="of each question, for their median")
    parser.add_argument("--seed", type=int, default=1, help="of the questions' cluster")
    parser.add_argument("--release", default=RELEASE, help="the git revision to compare with")
    parser.add_argument(
        "--race-release", action="store_true", help="race the release, not kube-scheduler"
    )
    parser.add_argument("--keep", type=Path, help="a folder in which to keep generated input")
    parser.add_argument("--json", type=Path, help="also write the figures to this file")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)!r}: choose from {', '.join(PARTS)}")
    if args.runs < 1:
        parser.error("--runs must be at least 1")
    # `varied` mixes the other four, and filling an API server for each takes minutes.
    workloads = args.workload or (["varied"] if args.race_release else WORKLOADS)
    figures, header = [], ""
    with tempfile.TemporaryDirectory() as scratch:
        setup = Setup(
            args.keep or Path(scratch),
            args.nodes,
            tuple(workloads),
            tuple(args.question),
            args.release,
            args.race_release,
            args.runs,
            args.seed,
        )
        setup.folder.mkdir(parents=True, exist_ok=True)
        for part in args.parts or PARTS:
            print(f"\n== {part}", flush=True)
            for found in import_module(f"benchmarks.speed.{part}").measure(setup):
                if isinstance(found, Row) and found.header != header:
                    print(f"\n{(header := found.header)}")
                print(found, flush=True)
                figures += found.figures if isinstance(found, Row) else [found]
                if args.json:
                    args.json.write_text(json.dumps([asdict(each) for each in figures], indent=1))
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
