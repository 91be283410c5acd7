"""Compares a recorded answer of Karpenter with ours."""

import gzip
import json
from collections import Counter
from pathlib import Path

from scheduler_core import build_engine
from scheduler_core.explain.explainer import time_of
from scheduler_core.simulate.autoscaling import start_autoscalers
from scheduler_core.simulate.sandbox import Sandbox
from scheduler_core.state import ClusterState
from tests.conformance.karpenter.generator import TYPES
from tests.support.build import snapshot_of
from tests.support.builders.autoscalers import instance_types

COMMITTED = Path(__file__).parents[1] / "recordings" / "karpenter.json.gz"
ORDERS = 20


def load(path):
    """By seed."""
    return json.loads(gzip.decompress(path.read_bytes()))


def save(path, cases):
    path.write_bytes(gzip.compress(json.dumps(cases, separators=(",", ":")).encode(), mtime=0))


def theirs(case):
    return case["refused"], round(sum(each["price"] for each in case["launches"]), 5)


def ours(case, seed=0):
    """The refused pods by workload, and the price. A seed above 0 shuffles the order."""
    snapshot = snapshot_of(*case["served"], instance_types(*TYPES))
    state = ClusterState(snapshot.objects)
    sandbox = Sandbox(state, build_engine(), time_of(snapshot), seed, shuffled=bool(seed))
    start_autoscalers(sandbox)
    sandbox.run()
    if not sandbox.scale_ups:
        return {}, 0
    first = sandbox.scale_ups[0]
    refused = Counter(key.partition("/")[2].rpartition("-")[0] for key in first.refused)
    return dict(refused), round(sum(each.price for each in first.launches), 5)


def agree(real, own):
    return real[0] == own[0] and abs(real[1] - own[1]) <= real[1] / 10


def verdict(case):
    """`agrees`, `chance` if it takes another of our orders to agree, or `differs`."""
    if agree(theirs(case), ours(case)):
        return "agrees"
    by_chance = any(agree(theirs(case), ours(case, seed)) for seed in range(1, ORDERS))
    return "chance" if by_chance else "differs"
