"""Work and memory, counted: neither grows with the number of pods or of questions."""

import gc
import sys

import numpy as np
import pytest

from scheduler_core import build_engine
from scheduler_core.model.node import Toleration
from scheduler_core.model.selectors import equalities
from scheduler_core.state import Put
from scheduler_core.state.cluster import on_node
from scheduler_core.state.datastructures import LRUCache
from tests.support.build import HOSTNAME, NOW, ZONE, node, object_of, pod, state_of
from tests.support.manifests import anti_affinity, container, manifest, spread

NODES = [node(f"n{i}", zone=f"z{i % 3}", extra={"pods": "1000"}) for i in range(6)]


def rules(app):
    selector = {"matchLabels": {"app": app}}
    near = {"weight": 5, "podAffinityTerm": {"topologyKey": ZONE, "labelSelector": selector}}
    rival = {"matchLabels": {"app": f"rival-of-{app}"}}
    affinity = anti_affinity(topologyKey=HOSTNAME, labelSelector=rival)
    affinity["podAffinity"] = {"preferredDuringSchedulingIgnoredDuringExecution": [near]}
    return {
        "labels": {"app": app},
        "affinity": affinity,
        "topologySpreadConstraints": [spread(topologyKey=ZONE, labelSelector=selector)],
    }


def lines_run(work):
    """Python lines, so that a loop counts whether or not it calls anything."""
    count = 0

    def trace(frame, event, arg):
        nonlocal count
        count += event == "line"
        return trace

    before = sys.gettrace()
    gc.collect()
    sys.settrace(trace)
    try:
        work()
    finally:
        sys.settrace(before)
    return count


def cost_of_a_cycle(pods):
    running = [pod(f"p{i}", on=f"n{i % 6}", **rules("web")) for i in range(pods)]
    service = manifest("v1", "Service", "web", spec={"selector": {"app": "web"}})
    state, engine = state_of(*NODES, service, *running), build_engine()

    def schedule(new):
        state.apply(Put(on_node(new, engine.decide(state, new, NOW).node)))

    ports = [container({"cpu": "1"}, ports=[{"containerPort": 80, "hostPort": 80}])]
    first, second = (object_of(pod(name, containers=ports, **rules("web"))) for name in "ab")
    schedule(first)
    return lines_run(lambda: schedule(second))


def test_deciding_and_binding_cost_the_same_with_a_hundred_times_the_pods():
    few = cost_of_a_cycle(24)
    assert few > 100
    # A few lines depend on which node wins. One line a pod would be 2,376 more.
    assert cost_of_a_cycle(2400) < few + 50


def test_count_columns_are_bounded():
    state, engine = state_of(*NODES), build_engine()
    state.pods.max_count_columns, state.pods.few_pods = 8, -1
    for index in range(40):
        engine.decide(state, object_of(pod("new", **rules(f"app-{index}"))), NOW)
    assert len(state.pods._counts) == 8
    assert len(list(state.pods._counted._by_label)) <= 8


def test_answers_about_nodes_are_bounded():
    state = state_of(node("n1"))
    nodes = state.nodes
    for index in range(9000):
        nodes.labels.matching(equalities({f"key-{index}": "value"}))
        nodes.untolerated((Toleration(key=f"key-{index}"),))
        state.namespaces_matching(equalities({"team": str(index)}))
    memos = nodes.labels._masks, nodes.labels._topologies, nodes._by_tolerations, state._derived
    assert [len(memo) for memo in memos] == [8192, 256, 512, 1024]


def test_a_memo_drops_what_was_used_longest_ago():
    memo, computed = LRUCache(2), []
    for key in "abacab":
        memo.get(key, lambda key=key: computed.append(key))
    assert computed == list("abcb")


def test_pods_that_left_leave_nothing_behind():
    running = [pod(f"p{i}", on="n0", **rules(f"app-{i}")) for i in range(5)]
    pods = state_of(*NODES, *running).pods
    for info in list(pods):
        pods.remove(info.key)
    indexes = pods._by_node, pods._by_identity, pods._by_mark, pods._by_label, pods._by_namespace
    assert [list(index) for index in (*indexes, pods._terms._by_label)] == [[]] * 6
    assert not np.any(pods.per_node)


def test_shared_columns_cannot_be_written():
    with pytest.raises(ValueError, match="read-only"):
        state_of(*NODES).nodes.allocatable("cpu")[0] = 1
