"""A week of usage profiles at 5,000 nodes, in CPU time: python -m benchmarks.usage_profiles"""

import time
from contextlib import contextmanager

import numpy as np

from scheduler_core.analysis.capacity.trials import Trials
from scheduler_core.analysis.usage.colocation import ColocationQuestion, colocate
from scheduler_core.analysis.usage.profiles import Profiles
from scheduler_core.analysis.usage.rollup import (
    DAY_SECONDS,
    WorkloadContainer,
    decode_rollup,
    encode_rollup,
    merged,
    roll_up,
)
from scheduler_core.state import ClusterState
from tests.support.build import NOW, node, state_of
from tests.support.builders.capacity import ENGINE
from tests.support.builders.usage import member, node_sample

PODS_PER_NODE, REPLICAS, SAMPLES_PER_DAY = 30, 15, 48


@contextmanager
def timed(title):
    start = time.process_time()
    yield
    print(f"{title}: {time.process_time() - start:.2f} s")


def cluster(nodes) -> ClusterState:
    pods = [
        member(f"w{i // REPLICAS}-{i % REPLICAS}", f"n{i % nodes}", "900m", "2Gi")
        for i in range(nodes * PODS_PER_NODE)
    ]
    machines = [node(f"n{i}", cpu="32", memory="128Gi") for i in range(nodes)]
    return state_of(*machines, *(node_sample(f"n{i}", "10", "30Gi") for i in range(nodes)), *pods)


def week(nodes):
    random, workloads = np.random.default_rng(0), nodes * PODS_PER_NODE // REPLICAS
    series = [
        WorkloadContainer("default", "StatefulSet", f"w{i}", "main") for i in range(workloads)
    ]
    rows = np.repeat(np.arange(workloads), REPLICAS * SAMPLES_PER_DAY)
    for day in range(7):
        seconds = (
            int(NOW.timestamp()) - day * DAY_SECONDS - random.integers(0, DAY_SECONDS, len(rows))
        )
        use = random.lognormal(5.5, 0.5, len(rows)), random.normal(2**30, 2**26, len(rows))
        yield encode_rollup(roll_up(series, rows, seconds, *(u.astype(np.int64) for u in use)))


if __name__ == "__main__":
    days, state = list(week(5000)), cluster(5000)
    print(f"a week: {sum(map(len, days)) / 2**20:.1f} MiB")
    with timed("reading it"):
        profiles = Profiles(merged([decode_rollup(day) for day in days]))
    with timed("colocation, 5,000 nodes"):
        print(colocate(Trials(state, ENGINE, NOW), profiles, ColocationQuestion()).verdict)
