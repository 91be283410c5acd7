"""How many of the descheduler's evictions a plan leaves out, and why.

Takes recorded runs of the descheduler: gzipped JSON with the cluster's objects as `served`, and
`runs` that each have a `policy` and the `count` of pods that it evicted.
"""

import gzip
import json
import sys
from collections import Counter, defaultdict
from pathlib import Path

from scheduler_core import build_engine
from scheduler_core.analysis.context import AnalysisContext
from scheduler_core.explain.explainer import time_of
from scheduler_core.rebalance.planner import make_plan
from scheduler_core.rebalance.policy import policy_from
from scheduler_core.snapshot import loads
from scheduler_core.state import ClusterState

COLUMNS = ("candidates", "move", "remove", "returns", "noPlace", "noHelp", "budget", "unsafe")


def main(paths: list[str]) -> None:
    tallies: dict[str, Counter[str]] = defaultdict(Counter)
    for path in paths:
        case = json.loads(gzip.decompress(Path(path).read_bytes()))
        snapshot = loads(json.dumps(case["served"]).encode())
        state = ClusterState(snapshot.objects)
        for run in case["runs"]:
            plan = make_plan(
                policy_from(run["policy"]),
                AnalysisContext(state, build_engine(), time_of(snapshot)),
            )
            if len(plan.candidates) != run["count"]:
                sys.exit(f"{path}: {len(plan.candidates)} candidates, not {run['count']}")
            for entry in plan.candidates:
                tallies[entry.strategy].update(["candidates", entry.obstacle or entry.verdict])
    print("| Strategy |", " | ".join(COLUMNS), "|")
    for name, tally in [*sorted(tallies.items()), ("All", sum(tallies.values(), Counter()))]:
        print(f"| {name} |", " | ".join(f"{tally[column]:,}" for column in COLUMNS), "|")


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit(__doc__))
