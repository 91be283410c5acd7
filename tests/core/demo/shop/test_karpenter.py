from collections import defaultdict
from datetime import UTC, datetime, timedelta
from itertools import groupby
from typing import NamedTuple

import pytest

from scheduler_core.analysis.autoscale import forecast
from scheduler_core.analysis.context import AnalysisContext
from scheduler_core.controllers.autoscalers.common.catalog import catalog_of
from scheduler_core.controllers.autoscalers.karpenter.pools import nodes_of, usage
from scheduler_core.demo.world import DemoWorld
from scheduler_core.model.event import Event
from scheduler_core.model.karpenter import NodeClaim
from scheduler_core.model.metrics import NodeMetrics
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.storage import CSINode
from scheduler_core.state import ClusterState

NOW = datetime(2026, 3, 5, 14, 30, 7, tzinfo=UTC)


class Wave(NamedTuple):
    world: DemoWorld
    states: list[ClusterState]
    """One for every three seconds, until the nodes have come and gone."""


@pytest.fixture(scope="module")
def wave():
    world = DemoWorld(NOW)
    states = [world.cluster.state.fork()]
    while len(states) < 40 or len(states[-1].objects.of(NodeClaim)) > 1:
        assert len(states) < 120
        world.advance_to(NOW + timedelta(seconds=3 * len(states)))
        states.append(world.cluster.state.fork())
    return Wave(world, states)


def transcoders(pods):
    return [pod for pod in pods.values() if "transcoder" in pod.name]


def said_about(state, pod):
    events = state.objects.of(Event).values()
    return [e.message for e in events if e.from_autoscaler and e.involved_object.name == pod.name]


def test_a_claim_goes_through_every_stage_and_its_node_leaves_nothing_behind(wave):
    first, last = wave.states[0].objects, wave.states[-1].objects
    stages = defaultdict(list)
    for state in wave.states:
        for name in state.objects.of(NodeClaim).keys() - first.of(NodeClaim).keys():
            claim = state.objects.get(NodeClaim, name)
            reached = claim.status.conditions[-1].type if claim.status.conditions else "new"
            stages[name].append("going" if claim.metadata.deletion_timestamp else reached)
    assert len(stages) == 5
    for seen in stages.values():
        order = [stage for stage, _ in groupby(seen)]
        assert order == ["new", "Launched", "Registered", "Initialized", "going"]
    for kind in (Node, CSINode, NodeMetrics, NodeClaim):
        assert last.of(kind).keys() == first.of(kind).keys()
    assert {pod.spec.node_name for pod in last.of(Pod).values()} <= {"", *last.of(Node)}


def test_at_the_peak_the_limit_refuses_pods_and_karpenter_says_so(wave):
    def running(state):
        return [p for p in transcoders(state.objects.of(Pod)) if p.status.phase == "Running"]

    peak = max(wave.states, key=lambda state: len(running(state)))
    assert max(usage(state)["burst"]["cpu"] for state in wave.states) == 40_000
    assert (len(running(peak)), len(transcoders(peak.waiting))) == (8, 2)
    for pod in transcoders(peak.waiting):
        assert "exceed limits for nodepool (NodePool=burst)" in said_about(peak, pod)[0]
    nominated = {said_about(peak, pod)[0] for pod in running(peak)}
    assert any(each.startswith("Pod should schedule on: nodeclaim/burst-") for each in nominated)
    for node in nodes_of(peak, "burst"):
        assert sum(info.pod.is_daemon for info in peak.pods.on_node(node.name)) == 4


def test_no_pool_helps_the_pods_of_the_past_and_every_node_has_a_price(wave):
    state = wave.states[0]
    found = forecast(AnalysisContext(state, wave.world.cluster.engine, NOW, 0))
    assert (found.launches, found.not_judged) == ([], [])
    told = {key for key, pod in state.waiting.items() if said_about(state, pod)}
    assert told == {each.pod for each in found.refused} != set()
    assert all(map(catalog_of(state).price_of, state.nodes.objects))


def test_a_forecast_launches_nothing_more_for_pods_whose_claims_are_new(wave):
    state = next(each for each in wave.states if len(each.objects.of(NodeClaim)) > 1)
    found = forecast(AnalysisContext(state, wave.world.cluster.engine, NOW, 0))
    assert (found.launches, found.later) == ([], [])
    assert sum(len(node.pods) for node in found.incoming) == len(transcoders(state.waiting)) == 3


def test_the_seed_decides_the_nodes(wave):
    again = DemoWorld(NOW)
    for step in range(1, 16):
        again.advance_to(NOW + timedelta(seconds=3 * step))
    assert len(again.cluster.of(Node)) > len(wave.states[0].nodes.names)
    assert dict(again.cluster.of(Node)) == dict(wave.states[15].objects.of(Node))
