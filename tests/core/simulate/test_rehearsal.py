"""Where chance decides, enough orders are tried, and the bad one is reported."""

from tests.support.build import ZONE, node
from tests.support.builders.what_if import (
    TWO,
    app,
    applying,
    member,
    outcome,
    rehearsal,
    running,
    workload,
)
from tests.support.manifests import spread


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
