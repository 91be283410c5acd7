"""Each short cut of the search for a node plan, against the plain way to the same answer."""

from functools import cache
from itertools import product
from random import Random

import numpy as np
import pytest

from scheduler_core.analysis.capacity.argued_plans import ArguedPlans
from scheduler_core.analysis.capacity.argument import Argument
from scheduler_core.analysis.capacity.demand import Demand
from scheduler_core.analysis.capacity.goal import Goal
from scheduler_core.analysis.capacity.lower_bounds import LowerBounds
from scheduler_core.analysis.capacity.market import Market
from scheduler_core.analysis.capacity.nodes import plan_nodes
from scheduler_core.analysis.capacity.packing import NodeCounts, cost, steps_of
from tests.support.build import HOSTNAME, ZONE, node
from tests.support.builders.capacity import (
    DATA,
    DISKS,
    apart,
    even,
    of,
    replica,
    shape,
    shapes,
    trials_of,
    workload,
)
from tests.support.manifests import anti_affinity, manifest

SSD = {"disk": "ssd"}


def case(seed):
    """Up to six Pending pods of several sizes, with selectors, anti-affinity and host ports."""
    random, pods = Random(seed), []
    for app in ("one", "two", "three"):
        rule = random.choice([{}, {}, {}, apart(app), {"nodeSelector": SSD}])
        size = random.choice(["500m", "1", "2", "2500m", "3"]), f"{random.choice((1, 2, 3, 5))}Gi"
        own = [replica(f"{app}-{i}", None, *size, **rule) for i in range(random.randint(1, 2))]
        for each in own if random.random() < 0.2 else ():
            each["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
        pods += own
    old = node("old", cpu=random.choice("123"), labels=random.choice([{}, SSD]))
    offered = shapes(
        shape("plain", random.choice((2, 3)), random.choice((3, 4)), random.choice(("6Gi", "9Gi"))),
        shape("ssd", random.choice((3, 5)), random.choice((4, 6)), "8Gi", labels=SSD),
    )
    daemon = [workload("DaemonSet", "agent", "500m", nodeSelector=SSD)] * random.randint(0, 1)
    return trials_of(old, *daemon, *pods), offered


def demand_of(trials, offered):
    market, state = Market(trials, offered, trials.backlog), trials.state
    return Demand(market.try_out(state, ()), state.waiting, state.nodes.names), market


def endings(demand, plan):
    """Whether all pods have a node, for each way to place them until no more fit."""
    offers = len(demand.offers)
    places = [*np.repeat(range(offers), demand.vector(plan)), *range(offers, len(demand.room))]
    requests, suits = demand.requests.tolist(), demand.suits.tolist()

    @cache
    def ends(counts, nodes):
        found = set()
        for row, index in product(np.flatnonzero(counts), range(len(nodes))):
            place, room = nodes[index]
            left = tuple(free - asked for free, asked in zip(room, requests[row], strict=True))
            if suits[row][place] and min(left) >= 0:
                fewer = (*counts[:row], counts[row] - 1, *counts[row + 1 :])
                others = *nodes[:index], *nodes[index + 1 :]
                found |= ends(fewer, tuple(sorted([*others, (place, left)])))
        return found or {not any(counts)}

    nodes = tuple((place, tuple(demand.room[place].tolist())) for place in places)
    return ends(tuple(demand.counts.tolist()), nodes)


@pytest.mark.parametrize("seed", range(30))
def test_the_argument_and_the_bounds_agree_with_every_way_to_place_the_pods(seed):
    demand, market = demand_of(*case(seed))
    argument = Argument(demand, [demand.counts], existing=True)
    bounds = LowerBounds(demand, demand.counts, existing=True)
    assert endings(demand, ArguedPlans(demand, market.limits).cheapest(argument)) == {True}
    for counts in product(range(3), repeat=2):
        plan = +NodeCounts(dict(zip(demand.offers, counts, strict=True)))
        found = endings(demand, plan)
        assert found == {True} or not argument.proves(plan)
        assert found == {False} or (bounds.allow(plan) and cost(plan) >= bounds.least_cost)


@pytest.mark.parametrize("seed", range(40))
def test_the_numbers_say_what_the_engine_says_whatever_is_placed(seed):
    trials, offered = case(seed)
    random, (demand, market) = Random(seed), demand_of(trials, offered)
    assert demand.is_whole_story
    templates, room = market.try_out(trials.state, ()), demand.room.copy()
    names = [*templates.nodes.values(), "old"][: len(room)]
    for pod in random.sample(list(trials.state.waiting.values()), len(demand.class_of)):
        row = demand.classes.index(demand.class_of[pod.key])
        fits = np.flatnonzero(demand.suits[row] & (room >= demand.requests[row]).all(axis=1))
        decision = templates.decide(pod)
        assert {names[p] for p in fits} == set(np.array(decision.nodes)[decision.feasible])
        assert not (len(fits) and templates.lacks_room(pod))
        if len(fits):
            templates.bind(pod, names[place := random.choice(fits)])
            room[place] -= demand.requests[row]


@pytest.mark.parametrize(
    "rule",
    [
        even("web"),
        {"affinity": anti_affinity(topologyKey=ZONE, labelSelector=of("web"))},
        {"affinity": anti_affinity(topologyKey=HOSTNAME, labelSelector=of("other"))},
        {"volumes": DATA},
    ],
)
def test_no_argument_is_made_about_other_rules(rule):
    wanted = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    pvc = manifest(
        "v1", "PersistentVolumeClaim", "data", spec=wanted | {"storageClassName": "disk"}
    )
    pods = replica("web-0", **rule), replica("other-0")
    trials = trials_of(node("old", cpu="100m", zone="a"), DISKS, pvc, *pods)
    assert not demand_of(trials, shapes(shape("m", 1, 4)))[0].is_whole_story


@pytest.mark.parametrize("seed", range(10))
def test_placing_directly_is_what_the_queue_does(seed):
    trials, offered = case(seed)
    plan = NodeCounts(dict.fromkeys(Market(trials, offered, trials.backlog).offers, 1 + seed % 2))
    queued, direct = Goal(trials), Goal(trials)
    direct.directly = set(trials.state.waiting)
    for order in (1, 2, 4, 5):
        one, other = (goal.simulate(trials.state, plan, order) for goal in (queued, direct))
        assert one.placements == other.placements
    # The controllers make these DaemonSet pods, where the other orders copy them.
    plain = trials.run(trials.state, steps_of(plan), order=3)
    direct_too = direct.simulate(trials.state, plan, 3)
    assert plain.placements == direct_too.placements
    assert (plain.state.pods.requested("cpu") == direct_too.state.pods.requested("cpu")).all()
    left = direct.left_without_nodes(direct.directly, 7)
    assert set(left) == trials.run(trials.state, (), order=7).unschedulable.keys()


def test_offers_are_tried_once_unless_a_pod_can_tell_them_apart():
    zones = [node(zone, cpu="100m", zone=zone) for zone in "abc"]

    def zones_tried(**rule):
        trials = trials_of(*zones, replica("any-0"), replica("web-0", **rule))
        demand, _ = demand_of(trials, shapes(shape("m", 1, 4)))
        return "".join(offer.zone for offer in demand.distinct(demand.offers))

    assert zones_tried() == "a"
    assert zones_tried(nodeSelector={ZONE: "c"}) == "ac"
    assert zones_tried(**even("web")) == "abc"


def test_replicas_that_meet_the_lower_bound_take_one_simulation():
    pods = [replica(f"web-{number}", cpu="1500m") for number in range(41)]
    result = plan_nodes(trials_of(node("old"), *pods), shapes(shape("m", 1, 4), shape("l", 3, 8)))
    assert (result.cost, result.certain, result.simulations) == (20, True, 1)
