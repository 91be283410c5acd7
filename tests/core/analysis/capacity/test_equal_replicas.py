"""Replicas that are placed as copies must come to the same answer as those that take the queue."""

import re
from dataclasses import replace
from random import Random

import msgspec
import pytest

from scheduler_core.analysis.capacity.replicas import ReplicasQuestion, count_replicas
from scheduler_core.controllers.replicaset import ReplicaSetController
from scheduler_core.framework.engine import Engine
from scheduler_core.model.pod import Pod
from tests.support.build import node
from tests.support.builders.autoscalers import instance_types, node_pool, pool_node
from tests.support.builders.capacity import even, replica, trials_of
from tests.support.builders.tight_clusters import random_cluster
from tests.support.builders.what_if import quota


def answer(trials, question):
    """Where every node ends up full, which replica is on which is not worked out."""
    text = msgspec.json.encode(count_replicas(replace(trials), question)).decode()
    return re.sub(r"-new-\d+", "-new", text)


def assert_the_same_both_ways(trials, question, monkeypatch):
    quick = answer(trials, question)
    with monkeypatch.context() as patch:
        patch.setattr(ReplicaSetController, "numbers_equal_pods", False)
        assert quick == answer(trials, question), trials.seed


def test_copies_go_where_the_scheduler_puts_replicas(monkeypatch):
    for seed in range(45):
        trials = random_cluster(seed)
        if not trials.state.objects.of(Pod)["default/app0-0"].is_daemon:
            question = ReplicasQuestion("default/app0", most=Random(seed).choice([5, 12, 99]))
            assert_the_same_both_ways(trials, question, monkeypatch)


NODES = [node(f"n{i}", cpu=str(2 + i), zone="ab"[i % 2]) for i in range(4)]


@pytest.mark.parametrize("pods", [2, 9, 27, 28, 29])
def test_a_quota_stops_copies_too(pods, monkeypatch):
    trials = trials_of(*NODES, replica("web-1", "n0", "500m", "1Mi"), quota(pods=pods))
    assert_the_same_both_ways(trials, ReplicasQuestion("default/web"), monkeypatch)


def test_replicas_that_spread_are_not_counted_node_by_node(monkeypatch):
    roomy = [node(f"b{i}", zone="b") for i in range(4)]
    cluster = *roomy, node("a", cpu="1", zone="a"), replica("web-1", "a", **even("web"))
    assert_the_same_both_ways(trials_of(*cluster), ReplicasQuestion("default/web"), monkeypatch)


@pytest.mark.parametrize("rule", [{}, even("web")])
def test_the_autoscaler_sees_the_same_pods(rule, monkeypatch):
    pool = node_pool("general", limits={"cpu": "16"}), instance_types()
    cluster = pool_node("n1"), pool_node("n2", zone="b"), replica("web-1", "n1", **rule)
    trials, question = trials_of(*pool, *cluster), ReplicasQuestion("default/web", most=20)
    assert count_replicas(trials, question).with_new_nodes.fit
    assert_the_same_both_ways(trials, question, monkeypatch)


def test_a_name_that_is_taken_is_skipped():
    cluster = *NODES, replica("web-1", "n0"), replica("web-new-3", "n1")
    assert count_replicas(trials_of(*cluster), ReplicasQuestion("default/web")).fit == 12


def test_filling_every_node_takes_no_attempt_for_each_replica(monkeypatch):
    tried, attempt = [], Engine.attempt
    monkeypatch.setattr(Engine, "attempt", lambda *args: tried.append(args) or attempt(*args))
    trials = trials_of(*NODES, replica("web-1", "n0", "10m", "1Mi"))
    assert count_replicas(trials, ReplicasQuestion("default/web")).fit == 439
    assert len(tried) < 20


@pytest.mark.parametrize(
    ("rule", "sure"), [({}, "7 more replicas"), (even("web"), "1 more replica")]
)
def test_what_is_sure_to_fit_is_told_early(rule, sure):
    told = []
    trials = trials_of(*NODES, replica("web-1", "n0", **rule), so_far=told.append)
    assert count_replicas(trials, ReplicasQuestion("default/web", most=7)).fit == 7
    assert told[0].startswith(f"At least {sure} of default/web fit")
