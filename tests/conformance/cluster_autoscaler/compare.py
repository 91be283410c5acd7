"""Compares a recorded answer of cluster-autoscaler with ours."""

from collections import Counter
from functools import partial
from pathlib import Path

from scheduler_core import build_engine
from scheduler_core.controllers.autoscalers import scale_up
from scheduler_core.explain.explainer import time_of
from scheduler_core.simulate.packing import Packing
from scheduler_core.simulate.sandbox import Sandbox
from scheduler_core.state import ClusterState
from tests.support.build import HOSTNAME, snapshot_of

COMMITTED = Path(__file__).parents[1] / "recordings" / "cluster-autoscaler.json.gz"
ORDERS = 20


def theirs(case):
    return dict(case["refused"]), dict(case["launches"])


def plan_for(objects, seed=0):
    """A seed above 0 lets the expander take any group."""
    for meta in (each["metadata"] for each in objects if each["kind"] == "Node"):
        meta["labels"][HOSTNAME] = meta["name"]  # KWOK's new nodes have no kubelet to set it.
    snapshot = snapshot_of(*objects)
    state = ClusterState(snapshot.objects)
    sandbox = Sandbox(state, build_engine(), time_of(snapshot), seed, shuffled=bool(seed))
    return scale_up(sandbox, list(state.waiting.values()), partial(Packing.beside, sandbox))


def ours(case, seed=0):
    """The refused pods by workload, and the new nodes by group."""
    plan = plan_for(case["served"], seed)
    keys = (key for key, why in plan.refused.items() if "priority below" not in why[0].why)
    refused = Counter(key.partition("/")[2].rpartition("-")[0] for key in keys)
    return dict(refused), dict(Counter(each.pool for each in plan.launches))


def verdict(case):
    """`agrees`, `chance` if it takes another choice of the expander to agree, or `differs`."""
    if theirs(case) == ours(case):
        return "agrees"
    by_chance = any(theirs(case) == ours(case, seed) for seed in range(1, ORDERS))
    return "chance" if by_chance else "differs"
