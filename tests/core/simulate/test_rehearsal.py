"""Where chance decides, enough orders are tried, and the bad one is reported."""

from functools import partial
from itertools import islice, product
from random import Random

import pytest

from scheduler_core import build_engine
from scheduler_core.simulate import simulate
from scheduler_core.simulate.rehearsal import in_enough_orders, rehearse_on
from scheduler_core.simulate.scenario import scenario_from
from tests.support.build import NOW, ZONE, node, pod, state_of
from tests.support.builders.tight_clusters import READY
from tests.support.builders.what_if import (
    TWO,
    app,
    applying,
    budget,
    member,
    outcome,
    rehearsal,
    running,
    scale,
    workload,
)
from tests.support.manifests import spread

ENGINE = build_engine()


def test_a_drain_that_works_in_some_orders_fails_and_says_how_often():
    # Only if the large pod goes first is the roomier node still whole for it.
    nodes = [node("old"), node("roomy", cpu="3"), node("small", cpu="1")]
    cluster = [*nodes, member("a-1", "old", "3"), member("b-1", "old", "1")]
    assert outcome(cluster, {"drain": "old"}).ok
    found = rehearsal(cluster, {"drain": "old"})
    orders = found.outcome.orders
    assert 0 < orders.failed < orders.tried
    assert [each.pod for each in found.outcome.casualties] == ["default/a-1"]
    assert found.verdict.endswith(
        f"it failed in {orders.failed} of {orders.tried} orders of events."
    )


def test_a_rollout_that_can_break_its_spread_says_so_and_passes():
    def web(cpu, **rule):
        rules = [spread(topologyKey=ZONE, labelSelector=app("web"), **rule)]
        return workload("web", 2, cpu, topologySpreadConstraints=rules)

    cluster = running(*TWO, node("n3", zone="b"), web("100m"))
    found = rehearsal(cluster, applying(web("101m")))
    assert (found.outcome.ok, found.outcome.orders.skewed > 0) == (True, True)
    assert "although its maxSkew by zone is 1." in found.verdict
    keyed = web("101m", matchLabelKeys=["pod-template-hash"])
    assert rehearsal(cluster, applying(keyed)).outcome.orders.skewed == 0


def test_one_order_is_enough_where_there_is_room_for_any():
    cluster = [
        *(node(f"n{number}") for number in range(5)),
        member("web-1", "n0"),
        member("web-2", "n0"),
    ]
    assert rehearsal(cluster, {"drain": "n0"}).outcome.orders.tried == 1


def test_a_failure_in_every_order_is_not_called_chance():
    found = rehearsal(TWO, applying(workload("web", 3, "3")))
    assert (found.outcome.orders.failed, found.outcome.orders.tried) == (10, 10)
    assert "chance" not in found.verdict


def test_a_costly_scenario_is_not_tried_again_once_it_has_failed(monkeypatch):
    monkeypatch.setattr("scheduler_core.simulate.rehearsal.MAX_WORK_ONCE_FAILED", 1)
    assert rehearsal(TWO, applying(workload("web", 3, "3"))).outcome.orders.tried == 1
    nodes = [node("old"), node("roomy", cpu="3"), node("small", cpu="1")]
    cluster = [*nodes, member("a-1", "old", "3"), member("b-1", "old", "1")]
    by_chance = rehearsal(cluster, {"drain": "old"}).outcome.orders
    assert by_chance.tried > by_chance.failed == 1


def can_be_shut_out(sizes, rooms):
    """Whether the smaller pods can be placed so that the largest fits nowhere."""
    *others, largest = sorted(sizes)
    for homes in product(range(len(rooms)), repeat=len(others)):
        left = list(rooms)
        for size, home in zip(others, homes, strict=True):
            left[home] -= size if size <= left[home] else 0
        if max(left) < largest:
            return True
    return False


def test_further_orders_are_left_out_only_if_none_could_fail():
    only_one = at_risk = 0
    for seed in range(100):
        random = Random(seed)
        rooms = [random.randint(6, 11) for _ in range(2)]
        sizes = [random.randint(3, 6), *(random.randint(1, 2) for _ in range(random.randint(2, 5)))]
        cluster = [node(f"n{i}", cpu=str(room)) for i, room in enumerate([64, *rooms])]
        cluster += [member(f"w{i}-1", "n0", str(size)) for i, size in enumerate(sizes)]
        scenario = scenario_from({"steps": [{"drain": "n0"}]})
        orders = in_enough_orders(partial(simulate, state_of(*cluster), ENGINE, NOW, scenario), 0)
        at_risk += (risky := can_be_shut_out(sizes, rooms))
        if len(list(islice(orders, 2))) == 1:
            only_one += 1
            assert not risky, seed
    assert only_one > 15
    assert at_risk > 10


@pytest.mark.parametrize(
    ("steps", "is_sure"),
    [
        ([], True),
        ([scale("etl", 3)], False),
        ([{"reschedule": {"pod": "etl-1"}}], False),
        ([applying(pod("bare"))], False),
        ([{"taint": {"nodes": ["n1"], "add": ["full:NoSchedule"]}}], False),
    ],
)
def test_sums_vouch_for_a_drain_but_not_for_other_steps(steps, is_sure):
    cluster = [*(node(name, cpu="16") for name in ("old", "n1", "n2")), member("etl-1", "n1")]
    cluster += [member(f"web-{i}", "old") for i in range(4)]
    scenario = scenario_from({"steps": [*steps, {"drain": "old"}]})
    orders = in_enough_orders(partial(simulate, state_of(*cluster), ENGINE, NOW, scenario), 0)
    assert (len(list(islice(orders, 2))) == 1) is is_sure


def down(name):
    key = "node.kubernetes.io/unreachable"
    taints = [{"key": key, "effect": effect} for effect in ("NoSchedule", "NoExecute")]
    return node(name, taints=taints, status={"conditions": [{"type": "Ready", "status": "False"}]})


def db(replicas, **toleration):
    rule = {"tolerations": [{"operator": "Exists", **toleration}]} if toleration else {}
    return [member(f"db-{i}", "old", "100m", status=READY, **rule) for i in range(replicas)]


@pytest.mark.parametrize(
    ("more", "steps"),
    [
        pytest.param(
            db(1, effect="NoExecute"),
            [{"drain": "old"}, {"loseNodes": "n1"}],
            id="it stays on a node that dies later",
        ),
        pytest.param(
            [*db(1), budget("db", maxUnavailable=0)],
            [{"loseNodes": "old"}, {"drain": "n1"}],
            id="a PDB holds it on a node that is drained later",
        ),
        pytest.param(
            [down("n4"), *db(2, key=""), budget("db", maxUnavailable=1)],
            [{"drain": "old"}],
            id="the drain waits for it on a node that is down",
        ),
    ],
)
@pytest.mark.parametrize("others", [0, 6], ids=["few pods move", "many do"])
def test_room_for_all_is_not_enough_if_it_matters_where_a_pod_goes(
    more, steps, others, monkeypatch
):
    monkeypatch.setattr("scheduler_core.simulate.rehearsal.MAX_ORDERS", 10)
    cluster = [*(node(name) for name in ("old", "n1", "n2", "n3")), *more]
    cluster += [member(f"web-{i}", "old", "100m") for i in range(others)]
    state, scenario = state_of(*cluster), scenario_from({"steps": steps})
    for seed in range(3):
        orders = rehearse_on(state, ENGINE, NOW, scenario, seed=seed).outcome.orders
        assert 0 < orders.failed < orders.tried
