"""How often the observer agrees with the real kube-scheduler: `python -m benchmarks.agreement`.

Each run is recorded once, and then observed under the scheduler's config and under two wrong ones.
"""

import argparse
from collections import Counter

import numpy as np

from scheduler_core import build_engine
from scheduler_core.plugins.presets import PRESETS
from tests.support.build import engine_of
from tests.support.cluster.control_plane import control_plane
from tests.support.cluster.observing import mixed_pods, priority_classes, unlike_nodes, watching

# title, nodes, pods, and the Watcher's method that creates them
CASES = [
    ("One at a time", 50, 300, "one_at_a_time"),
    ("Burst", 50, 300, "burst"),
    ("Backlog", 50, 300, "backlog"),
    ("One at a time", 500, 300, "one_at_a_time"),
    ("Burst", 500, 1000, "burst"),
]
UNBALANCED = {"score": {"disabled": [{"name": "NodeResourcesBalancedAllocation"}]}}
ENGINES = {
    "right": build_engine(),
    "one plugin off": engine_of(profiles=[{"plugins": UNBALANCED}]),
    "bin-packing": build_engine(PRESETS["bin-packing"]),
}


def measure(api, nodes, pods, manner, seed):
    with api.scratch(), watching(api, unlike_nodes(nodes, seed) + priority_classes()) as watcher:
        getattr(watcher, manner)(mixed_pods(pods, seed))
    return {
        name: [record for record in watcher.observe(engine) if record.context.bound_to]
        for name, engine in ENGINES.items()
    }


def summary(runs):
    records = [record for run in runs for record in run]
    counts, total = Counter(record.agreement for record in records), len(records)
    worst = min(sum(record.agreement == "best" for record in run) / len(run) for run in runs)
    unique = sum(len(record.decision.best_rows) == 1 for record in records)
    ranks = [record.rank for record in records if record.rank]
    median, ninetieth = np.percentile(ranks, [50, 90], method="higher")
    return (
        f"best {counts['best']}/{total} ({counts['best'] / total:.1%}, worst run {worst:.1%}), "
        f"feasible {counts['best'] + counts['lower']}/{total}, one winner {unique / total:.0%}, "
        f"rank: median {median}, 90th percentile {ninetieth}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5, help="runs of each case, each with its seed")
    seeds = range(101, 101 + parser.parse_args().runs)
    with control_plane() as api:
        for title, nodes, pods, manner in CASES:
            results = [measure(api, nodes, pods, manner, seed) for seed in seeds]
            print(f"{title}, {pods} pods on {nodes} nodes")
            for name in ENGINES:
                print(f"  {name}: {summary([result[name] for result in results])}", flush=True)


if __name__ == "__main__":
    main()
