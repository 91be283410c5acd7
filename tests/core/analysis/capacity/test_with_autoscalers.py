"""Resilience and replicas on a cluster that has an autoscaler."""

import pytest
from msgspec.structs import replace

from scheduler_core.analysis.capacity import replicas
from scheduler_core.analysis.capacity.replicas import ReplicasQuestion, count_replicas
from scheduler_core.analysis.capacity.resilience import ResilienceQuestion, assess
from scheduler_core.model.node import ARCHITECTURE
from tests.support.build import ZONE
from tests.support.builders.autoscalers import instance_types, node_pool, pool_node, rule
from tests.support.builders.capacity import trials_of
from tests.support.builders.what_if import TWO, member, quota
from tests.support.manifests import priority_class

NODES = [pool_node("n1"), pool_node("n2", zone="b")]
ONE = [*NODES, member("web-1", "n1", "3"), instance_types()]
FULL = [*ONE, member("web-2", "n2", "3")]
UNKNOWN = [*NODES, FULL[2], FULL[4], node_pool("general", rule(ARCHITECTURE, "arm64"))]
UNHEALTHY = {"conditions": [{"type": "NodeRegistrationHealthy", "status": "False"}]}


@pytest.fixture(autouse=True)
def _small_first_round(monkeypatch):
    monkeypatch.setattr(replicas, "MAX_ON_NEW_NODES", 8)


def limited(cpu, *rules, **fields):
    return node_pool("general", *rules, limits={"cpu": str(cpu)}, **fields)


def losses(trials):
    result = assess(trials, ResilienceQuestion())
    return result, {failure.name: failure.fits for failure in result.failures}


def count(*cluster, steps=(), **question):
    return count_replicas(trials_of(*cluster, steps=steps), ReplicasQuestion("web", **question))


def test_a_loss_that_new_nodes_make_good_is_no_outage():
    result, fits = losses(trials_of(*FULL, pool_node("n3", zone="b", cpu="1"), node_pool()))
    assert fits == dict.fromkeys(["a", "b", "n1", "n2"], "withNewNodes") | {"n3": "now"}
    assert result.ok
    assert "1 new node (medium), at a price of 0.2, with 1 pod down until then" in result.verdict
    zone = next(each for each in result.failures if each.name == "a")
    assert (zone.price, zone.waiting[0].left) == (0.2, 1)
    assert zone.launches[0].zone != "a"


def test_a_pool_of_one_zone_replaces_a_node_but_not_the_zone():
    result, fits = losses(trials_of(*FULL, node_pool("general", rule(ZONE, "a"))))
    assert (fits["n1"], fits["a"], result.ok) == ("withNewNodes", "never", False)
    assert "No new node would come (general: the pod needs a node in a, which" in result.verdict


def test_the_switch_makes_it_an_outage_again():
    trials = trials_of(*FULL, node_pool())
    trials.scenario = replace(trials.scenario, no_autoscaling=True)
    assert set(losses(trials)[1].values()) == {"never"}
    assert count_replicas(trials, ReplicasQuestion("web")).with_new_nodes is None


def test_pending_pods_take_their_share_of_the_limit_first():
    assert losses(trials_of(*FULL, limited(16)))[0].ok
    assert not losses(trials_of(*FULL, limited(16), member("big-1", None, "7")))[0].ok
    assert count(*FULL, limited(24), member("big-1", None, "7")).with_new_nodes.fit == 2


def test_an_unknown_type_is_not_judged():
    assert losses(trials_of(*UNKNOWN))[0].doubtful
    assert count(*UNKNOWN).doubtful


def test_placeholders_are_not_stranded():
    spare = [member(f"spare-{n}", n, "2", priorityClassName="balloon") for n in ("n1", "n2")]
    web = [member(f"web-{n}", n, "2") for n in ("n1", "n2")]
    result, _ = losses(trials_of(*TWO, *spare, *web, priority_class("balloon", -1)))
    assert result.ok
    assert "Up to 2 placeholder pods would give way" in result.verdict


def test_replicas_are_counted_up_to_the_limit():
    result = count(*ONE, limited(24), at_least=3)
    assert (result.ok, result.fit, result.with_new_nodes.fit) == (True, 1, 4)
    assert result.verdict == (
        "1 more replica of default/web fits now. Room for 3 replicas takes 1 new node (large), at "
        "a price of 0.4. With new nodes, 4 more would fit: that takes 2 new nodes (large), at a "
        "price of 0.8. No further node would come (general: it is at its limit of 24 CPUs)."
    )
    assert not count(*ONE, limited(24), at_least=6).ok


def test_counting_goes_on_towards_a_limit_but_not_without_one():
    far = count(*ONE, limited(88)).with_new_nodes
    assert (far.fit, far.open_ended) == (20, False)
    endless = count(*ONE, node_pool()).with_new_nodes
    assert (endless.fit, endless.open_ended) == (8, True)


def test_a_quota_stops_them_on_new_nodes_too():
    more = count(*ONE, node_pool(), quota(pods=4)).with_new_nodes
    assert more.fit == 2
    assert "ResourceQuota" in more.cause


def test_a_zone_that_the_scenario_took_away_stays_lost():
    pool = limited(99, rule(ZONE, "b"))
    assert count(*ONE, pool, steps=[{"loseZone": "b"}]).with_new_nodes.fit == 0


def test_a_doubt_about_new_nodes_counts_only_if_they_are_needed():
    cluster = *ONE, limited(24, status=UNHEALTHY)
    assert count(*cluster).ok
    assert count(*cluster, at_least=2).doubtful
