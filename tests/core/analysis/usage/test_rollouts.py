from random import Random

import pytest

from scheduler_core.analysis.capacity import proof_limits, spare_search
from scheduler_core.analysis.capacity.spare import SpareQuestion
from scheduler_core.analysis.usage import rollouts as module
from scheduler_core.analysis.usage.rollouts import Rollouts
from scheduler_core.simulate import node_steps, rehearsal
from scheduler_core.simulate.sandbox import Sandbox
from scheduler_core.simulate.scenario import scenario_from
from tests.support.build import node
from tests.support.builders import what_if
from tests.support.builders.capacity import apart, budget, replica, trials_of


def resized(seed):
    random, apps = Random(seed), ("web", "api", "db")
    workloads = [
        what_if.workload(app, 3, kind=kind, **apart(app))
        for app, kind in zip(apps, ("Deployment", "Deployment", "StatefulSet"), strict=True)
    ]
    cluster = what_if.running(*(node(f"n{i}") for i in range(6)), *workloads)
    sizes = ({"cpu": f"{random.randint(2, 9)}00m"} for _ in apps)
    steps = [
        {"setRequests": {"workload": f"default/{app}", "requests": requests}}
        for app, requests in zip(apps, sizes, strict=True)
    ]
    trials = trials_of(*cluster, budget("web", maxUnavailable=1), seed=seed)
    return trials, Rollouts(trials, scenario_from({"steps": steps}).steps)


@pytest.fixture(autouse=True)
def few_orders(monkeypatch):
    monkeypatch.setattr(rehearsal, "MAX_WORK", 40)


@pytest.mark.parametrize("seed", range(3))
def test_a_drain_that_goes_on_from_the_rollouts_ends_as_the_whole_scenario(seed):
    trials, rollouts = resized(seed)
    assert len(list(rollouts.in_enough_orders())) > 1
    for nodes in (["n0", "n1"], ["n2"]):
        steps = rollouts.followed_by_drain(nodes)
        first = trials.run(trials.state, steps)
        whole = trials.in_enough_orders(first, trials.state, steps, preempting=False)
        assert [each.journal for each in rollouts.in_enough_orders(nodes)] == [
            each.journal for each in whole
        ]


def test_nodes_that_the_scenario_cannot_drain_are_put_back(monkeypatch):
    _, rollouts = resized(0)
    monkeypatch.setattr(module, "spare_names", lambda *_: ["n0", "n1", "n2", "n3"])
    assert len(rollouts.emptied(SpareQuestion(), [], grows=False)) == 3


def test_looking_only_at_rollouts_that_have_stirred_misses_no_moment(monkeypatch):
    def timelines():
        runs = resized(1)[1].in_enough_orders(["n0"])
        return [[each.timeline for each in run.sandbox.rollouts.values()] for run in runs]

    def at_all(sandbox):
        sandbox.controllers.stirred.update(sandbox.controllers.running)
        caught_up(sandbox)

    quick, caught_up = timelines(), Sandbox.caught_up
    monkeypatch.setattr(Sandbox, "caught_up", at_all)
    assert quick == timelines()
    assert all(len(each) > 3 for each in quick[0])


@pytest.mark.parametrize("ignore_zones", [False, True])
def test_on_a_large_cluster_the_scenario_is_the_only_drain(ignore_zones, monkeypatch):
    def emptied():
        drains.clear()
        nodes = [node(f"n{i}", zone="abc"[i % 3]) for i in range(9)]
        pods = [replica(f"app{i % 4}-{i}", f"n{i % 9}", "200m", "1Mi") for i in range(54)]
        step = {"setRequests": {"workload": "default/app0", "requests": {"cpu": "150m"}}}
        rollouts = Rollouts(trials_of(*nodes, *pods), scenario_from({"steps": [step]}).steps)
        return rollouts.emptied(SpareQuestion(ignore_zones), [], grows=False)

    def counting(sandbox, selection):
        drains.append(selection)
        return cordon(sandbox, selection)

    drains, cordon = [], node_steps.cordon
    monkeypatch.setattr(node_steps, "cordon", counting)
    monkeypatch.setattr(spare_search, "MIN_PODS_FOR_SUMS", 0)
    plain = emptied()
    monkeypatch.setattr(proof_limits, "LARGE_PODS", 0)
    assert sorted(emptied()) == sorted(plain)
    assert drains == [tuple(sorted(plain))]
    # A guess that is too bold fails in that drain, or in the loss of a zone after it.
    bold = [*plain, next(f"n{i}" for i in range(9) if f"n{i}" not in plain)]
    monkeypatch.setattr(spare_search.SpareSearch, "_guess", lambda *_: (bold, True))
    assert len(emptied()) == len(plain)
