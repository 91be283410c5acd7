from datetime import timedelta
from pathlib import Path

import pytest

from scheduler_core import Explainer, build_engine, read_config
from scheduler_core.framework.clock import VirtualClock
from scheduler_core.framework.scheduler import Scheduler
from scheduler_core.framework.trace import decode_trace
from scheduler_core.model.errors import InputError
from scheduler_core.model.metrics import NodeMetrics
from scheduler_core.simulate.sandbox import Sandbox
from scheduler_core.simulate.simulation import settle, simulate
from scheduler_core.simulate.writer import SimulatedWriter
from scheduler_core.state import Delete, Put
from tests.support.build import NOW, engine_of, node, object_of, pod, state_of
from tests.support.builders.metrics import ago, node_use, pod_use, running
from tests.support.builders.plugins import ask, blockers_on, cases, scores_of, web
from tests.support.builders.what_if import daemon, member

ENGINE = build_engine(read_config(Path(__file__).parents[3] / "deploy/profiles/load-aware.yaml"))
NODES = [node("n1"), node("n2")]
WEB = web(requests={"cpu": "1", "memory": "1Gi"})


def configured(args=None, **plugins):
    plugins = plugins or {"multiPoint": {"enabled": [{"name": "LoadAware"}]}}
    given = [{"name": "LoadAware", "args": args}] if args else []
    return engine_of(profiles=[{"plugins": plugins, "pluginConfig": given}])


def reports(explanation):
    return [report.text for report in explanation.decision.reports]


def test_a_hot_node_is_filtered_with_its_figures():
    found = ask(*NODES, WEB, node_use("n1", "2"), node_use("n2", "1750m"), engine=configured())
    figures = "CPU 72% of 4 (2 measured + 0.85 for this pod)"
    assert blockers_on(found) == [
        (
            "CPU use would be above 65%",
            f"{figures}, above the threshold of 65%; sampled 10 seconds earlier",
        )
    ]
    assert (found.decision.node, reports(found)) == ("n2", [])


def test_measured_use_outweighs_requests():
    idle = pod("idle", on="n2", requests={"cpu": "2"}, status=running())
    found = ask(*NODES, WEB, idle, node_use("n1", "1700m"), node_use("n2", "150m"), engine=ENGINE)
    assert found.decision.node == "n2"
    # (4 - 0.15 - 0.85) / 4 and (8 - 1 - 0.7) / 8 are free.
    assert scores_of(found, "LoadAware")["n2"][0] == (75 + 78) // 2


READY_LATE = {"type": "ContainersReady", "status": "True", "lastTransitionTime": ago(15)}


@cases(
    ("status", "counted"),
    {
        "long running": (running(), False),
        "written by hand": ({}, False),
        "started after the sample": (running(5), True),
        "started within its window": (running(25), True),
        "pulling its image": (running() | {"phase": "Pending"}, True),
        "slow to get going": (running() | {"conditions": [READY_LATE]}, True),
    },
)
def test_pods_that_the_sample_missed_are_added(status, counted):
    other = pod("other", on="n1", requests={"cpu": "2"}, status=status)
    found = ask(node("n1"), WEB, other, node_use("n1", "1"), engine=ENGINE)
    assert ("1.7 for 1 pod not yet measured" in str(blockers_on(found))) == counted


@cases(
    ("samples", "source", "report"),
    {
        "one missing": (
            [node_use("n2", "0")],
            "no usage sample",
            "n1 has no usage sample, so LoadAware judges it by requests.",
        ),
        "one stale": (
            [node_use("n1", "4", age=181), node_use("n2", "0")],
            "stale (3 minutes old)",
            "n1 has no usage sample newer than 3 minutes, so",
        ),
        "all stale": ([node_use("n1", "4", age=7200)], "stale", "the newest is 2 hours old."),
        "none": ([], "no usage sample", "metrics.k8s.io is absent"),
    },
)
def test_without_a_fresh_sample_requests_are_used_and_it_says_so(samples, source, report):
    full = pod("full", on="n1", requests={"cpu": "3"}, status=running())
    found = ask(*NODES, WEB, full, *samples, engine=ENGINE)
    inputs = scores_of(found, "LoadAware")["n1"][1]
    assert "CPU 85% of 4 (2.55 estimated from requests + 0.85 for this pod)" in inputs
    assert source in inputs
    [text] = reports(found)
    assert report in text


def test_a_large_pod_still_fits_a_cool_node():
    large = web(requests={"cpu": "3900m"})
    found = ask(*NODES, large, node_use("n1", "1400m"), node_use("n2", "300m"), engine=ENGINE)
    assert found.decision.node == "n2"
    assert "half the threshold at most" in blockers_on(found)[0][1]


def test_a_daemon_goes_to_its_node_however_hot():
    agent = daemon(None) | {"metadata": daemon(None)["metadata"] | {"name": "web"}}
    assert ask(node("n1"), agent, node_use("n1", "4"), engine=ENGINE).decision.node == "n1"


@pytest.mark.parametrize(("cpu", "outcome"), [("3", "unschedulable"), ("1", "preempts")])
def test_nobody_is_preempted_on_a_hot_node(cpu, outcome):
    low = pod("low", on="n1", requests={"cpu": "4"}, status=running())
    urgent = web(requests={"cpu": "1"}, priority=10)
    found = ask(node("n1"), low, urgent, node_use("n1", cpu), engine=ENGINE)
    assert found.decision.outcome == outcome


def test_a_nominated_pod_keeps_its_node_and_counts_against_others():
    nominated = {"nominatedNodeName": "n1"}
    hot = [node("n1"), node_use("n1", "3")]
    assert ask(*hot, web(status=nominated), engine=ENGINE).decision.node == "n1"
    nominee = pod("nominee", requests={"cpu": "2"}, status=nominated)
    found = ask(node("n1"), node_use("n1", "1"), nominee, WEB, engine=ENGINE)
    assert "only because of default/nominee" in blockers_on(found)[0][1]


def test_a_placed_pod_is_not_held_against_its_own_node():
    placed = web(on="n1", requests={"cpu": "1"}, status=running())
    found = ask(node("n1"), placed, node_use("n1", "3"), pod_use("web", "2500m"), engine=ENGINE)
    assert found.decision.node == "n1"


def test_a_burst_does_not_pile_onto_the_coolest_node():
    burst = [pod(f"p{i}", requests={"cpu": "500m"}) for i in range(8)]
    state = state_of(*NODES, *burst, node_use("n1", "0"), node_use("n2", "2"))
    result = simulate(state, ENGINE, NOW)
    assert sorted(result.placements.values()) == ["n1"] * 6 + ["n2"]
    [(key, message)] = result.unschedulable.items()
    assert "2 node(s) cpu usage exceeds the threshold" in message
    stored = result.decision(key)
    assert [blocker.caption for blocker in stored.blockers] == ["CPU use would be above 65%"]


def test_a_stored_decision_gets_its_figures_back_however_much_later():
    state = state_of(*NODES, WEB, node_use("n1", "3"), node_use("n2", "0", age=500))
    stored = decode_trace(*simulate(state, ENGINE, NOW, traced=True).sandbox.traces[0])
    found = Explainer(state, ENGINE, NOW + timedelta(days=1)).replay(stored, "recorded")
    assert "(3 measured + 0.85 for this pod)" in blockers_on(found)[0][1]
    assert reports(found)[0].startswith("n2 has no usage sample newer")


def test_displaced_pods_count_where_they_land_and_a_new_node_has_no_sample():
    pods = [member(f"app{i}-1", "n1", status=running()) for i in range(3)]
    state = state_of(*NODES, *pods, node_use("n1", "3"), node_use("n2", "500m"))

    def drained(*added):
        sandbox = Sandbox(state, ENGINE, NOW)
        for each in (node("n1", unschedulable=True), *added):
            sandbox.put(object_of(each))
        for each in sandbox.pods_on("n1"):
            sandbox.evict(each)
        return settle(sandbox)

    alone = drained()
    assert (list(alone.placements.values()), len(alone.unschedulable)) == (["n2", "n2"], 1)
    assert alone.state.objects.get(NodeMetrics, "n1").used("cpu") == 0
    assert not drained(node("a-new")).unschedulable


@cases(
    ("change", "wakes"),
    {
        "it cooled": (Put(object_of(node_use("n1", "1", age=0))), True),
        "its sample is gone": (Delete(NodeMetrics, "n1"), True),
        "its sample expired": (Put(object_of(node_use("n1", "3"))), True),
        "it is still hot": (Put(object_of(node_use("n1", "2", age=0))), False),
        "a node that was cool anyway": (Put(object_of(node_use("n2", "0", age=0))), False),
        "a pod's sample": (Put(object_of(pod_use("other", "1"))), False),
    },
)
def test_only_a_sample_that_can_help_wakes_the_pod(change, wakes):
    nodes = [node("n1"), node("n2", unschedulable=True)]
    state = state_of(*nodes, WEB, node_use("n1", "3"), node_use("n2", "1"))
    writer = SimulatedWriter(state.apply, print)
    scheduler = Scheduler(ENGINE, state, writer, lambda _: None, clock=VirtualClock(NOW))
    scheduler.step()
    scheduler.apply(change)
    assert (scheduler.queue.get("default/web").place != "unschedulable") == wakes


def test_it_can_only_score_or_have_other_limits():
    cluster = [*NODES, WEB, node_use("n1", "3"), node_use("n2", "2", age=500)]
    for engine in (
        configured(score={"enabled": [{"name": "LoadAware"}]}),
        configured({"usageThresholds": {"cpu": 0}}),
    ):
        found = ask(*cluster, engine=engine)
        assert (len(scores_of(found, "LoadAware")), len(reports(found))) == (2, 1)
    patient = configured({"nodeMetricExpirationSeconds": 600})
    assert ask(*cluster, engine=patient).decision.node is None


@cases(
    ("args", "problem"),
    {
        "not measured": ({"usageThresholds": {"gpu": 5}}, "usageThresholds.gpu: is not measured"),
        "above 100": ({"usageThresholds": {"cpu": 101}}, "usageThresholds"),
        "no weight": ({"resourceWeights": {"cpu": 0, "memory": 0}}, "must not all be 0"),
    },
)
def test_bad_arguments_are_named(args, problem):
    with pytest.raises(InputError, match=problem):
        configured(args)
