"""Deployments and Argo Rollouts. tests/conformance compares the same with the real controllers."""

import pytest

from scheduler_core.controllers.deployment import rollout_limits
from tests.support.build import ZONE, node, object_of
from tests.support.builders.explain import filler
from tests.support.builders.what_if import (
    N1,
    TWO,
    apart,
    applying,
    ending,
    member,
    outcome,
    pods_after,
    rehearsed,
    rolling,
    running,
    scale,
    served,
    workload,
)
from tests.support.manifests import container, manifest

APART = {"affinity": apart("web", ZONE)}
BY_REVISION = {"affinity": apart("web", ZONE, matchLabelKeys=["pod-template-hash"])}
RECREATE = {"strategy": {"type": "Recreate"}}


def web(replicas=2, mode="one", cpu="1", spec=None, **fields):
    main = container({"cpu": cpu}) | {"env": [{"name": "MODE", "value": mode}]}
    return workload("web", replicas, spec=spec, containers=[main], **fields)


@pytest.mark.parametrize(
    ("replicas", "limits", "expected"),
    [
        (3, {}, (1, 0)),
        (4, {}, (1, 1)),
        (10, {"maxSurge": "11%", "maxUnavailable": "19%"}, (2, 1)),
        (3, {"maxSurge": 0, "maxUnavailable": "10%"}, (0, 1)),
        (2, {"maxSurge": 0, "maxUnavailable": 5}, (0, 2)),
    ],
)
def test_the_surge_rounds_up_and_unavailability_down(replicas, limits, expected):
    assert rollout_limits(object_of(web(replicas, spec=rolling(**limits))).spec) == expected


STALLED, DONE = ("stalls", 0, 2, 1), ("completes", 2, 0, 0)

# The fields of both manifests, what else the second has, and how the rollout ends.
ROLLOUTS = {
    "with room for the surge": ({}, {}, DONE),
    "no zone is free for the surge": (APART, {}, STALLED),
    "no node has room for it": ({"cpu": "3"}, {}, STALLED),
    "one may go first": (APART, {"spec": rolling(maxUnavailable=1)}, DONE),
    "all go first": (APART, {"spec": RECREATE}, DONE),
    "revisions do not repel each other": (BY_REVISION, {}, DONE),
    "but the old pods' own rule still does": (APART, BY_REVISION, STALLED),
    "Recreate, into no room": ({}, {"spec": RECREATE, "cpu": "5"}, ("stalls", 0, 0, 2)),
    "paused on purpose": ({}, {"spec": {"paused": True}}, ("completes", 0, 2, 0)),
    "the old ReplicaSet grows first": ({"cpu": "2"}, {"replicas": 5}, ("stalls", 0, 4, 3)),
}


@pytest.mark.parametrize("name", ROLLOUTS)
def test_a_change_to_env_alone(name):
    both, changes, expected = ROLLOUTS[name]
    cluster = running(*TWO, web(**both))
    assert ending(cluster, applying(web(mode="two", **both | changes))) == expected


def test_an_unchanged_manifest_touches_no_pod():
    result = outcome(running(*TWO, web(**APART)), applying(web(**APART)))
    assert (result.rollouts[0].revised, result.placements, result.notes) == (False, [], [])
    assert result.ok


def test_a_template_that_cannot_be_compared_is_taken_to_have_changed():
    result = outcome([*TWO, member("web-1", "n1")], applying(web(1)))
    assert result.rollouts[0].revised
    assert "does not tell whether the template of default/Deployment/web" in result.notes[0]


def test_a_pause_that_the_manifest_does_not_mention_holds_the_rollout():
    paused = served(rehearsed(running(*TWO, web()), applying(web(spec={"paused": True}))))
    (rollout,) = outcome(paused, applying(web(mode="two"))).rollouts
    assert (rollout.outcome, rollout.why) == (
        "stalls",
        "it is paused, until `kubectl rollout resume`",
    )
    assert ending(paused, applying(web(mode="two", spec={"paused": False}))) == DONE


def test_a_stalled_rollout_is_rolled_back_or_goes_on_with_a_new_node():
    stalled = served(rehearsed(running(*TWO, web(**APART)), applying(web(mode="two", **APART))))
    assert ending(stalled, applying(web(**APART))) == DONE
    assert not outcome(stalled, applying(web(**APART))).placements
    assert outcome(stalled, applying(web(mode="two", **APART))).fails
    after = served(rehearsed(stalled, {"addNodes": {"like": "n1", "zone": "c"}}))
    assert not outcome(after, applying(web(mode="two", **APART))).placements
    assert ending(after, applying(web(mode="two", **APART))) == DONE


def test_the_timeline_keeps_to_the_limits():
    spec = rolling(maxSurge=2, maxUnavailable=1)
    cluster = running(node("n1", cpu="64"), web(8, spec=spec))
    (rollout,) = outcome(cluster, applying(web(8, "two", spec=spec))).rollouts
    steps = rollout.timeline
    assert (steps[0].old, steps[0].updated, steps[-1].old, steps[-1].updated) == (8, 0, 0, 8)
    assert max(step.old + step.updated + step.pending for step in steps) == 10
    assert min(step.available for step in steps) == 7


def test_a_terminating_pod_holds_its_room():
    spec = rolling(maxSurge=0, maxUnavailable=1)
    cluster = running(N1, web(1, cpu="4", spec=spec))
    (rollout,) = outcome(cluster, applying(web(1, "two", "4", spec))).rollouts
    assert [(step.old, step.pending, step.updated) for step in rollout.timeline][:3] == [
        (1, 0, 0),
        (0, 1, 0),
        (0, 0, 1),
    ]


def test_a_pod_that_waited_takes_the_room_that_a_rollout_frees():
    spec = rolling(maxSurge=0, maxUnavailable=1)
    cluster = [*running(N1, web(1, cpu="4", spec=spec)), filler("waits", None, priority=0)]
    assert ending(cluster, applying(web(1, "two", "4", spec))) == ("stalls", 0, 0, 1)


def test_the_deletion_cost_comes_before_crowding():
    cheap = {"annotations": {"controller.kubernetes.io/pod-deletion-cost": "-1"}}
    pods = [member("web-1", "n1"), member("web-2", "n1"), member("web-3", "n2", meta=cheap)]
    assert pods_after([*TWO, *pods], scale("web", 2)).keys() == {"web-1", "web-2"}


@pytest.mark.parametrize(("created", "kept"), [("11:59:59", "web-1"), ("10:00:01", "web-2")])
def test_the_younger_pod_goes_unless_they_are_about_as_old(created, kept):
    def made(name, time):
        return member(name, "n1", meta={"creationTimestamp": f"2025-06-01T{time}Z"})

    pods = made("web-1", "10:00:00"), made("web-2", created)
    assert list(pods_after([N1, *pods], scale("web", 1))) == [kept]


def test_a_selector_cannot_be_changed():
    changed = web()
    changed["spec"]["selector"] = {"matchLabels": {"app": "web", "tier": "front"}}
    changed["spec"]["template"]["metadata"]["labels"]["tier"] = "front"
    (rollout,) = outcome(running(*TWO, web()), applying(changed)).rollouts
    assert rollout.fails
    assert rollout.why.endswith("spec.selector cannot be changed")


ROUTED = {"trafficRouting": {"istio": {}}, "dynamicStableScale": True}
SHUNS_OLD = {"antiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {}}}


def argo(strategy, **fields):
    spec = web(4, cpu="1500m", **fields)["spec"] | {"strategy": strategy}
    return manifest("argoproj.io/v1alpha1", "Rollout", "web", spec=spec)


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [
        ({"canary": {"steps": [{"setWeight": 20}]}}, ("completes", 4, 0, 0)),
        ({"canary": {"trafficRouting": {"istio": {}}}}, ("stalls", 2, 4, 2)),
        ({"blueGreen": {"activeService": "web"}}, ("stalls", 2, 4, 2)),
        (
            {"canary": ROUTED | {"steps": [{"setWeight": 50}, {"pause": {}}]}},
            ("completes", 4, 0, 0),
        ),
        ({"blueGreen": SHUNS_OLD}, ("stalls", 0, 4, 4)),
    ],
)
def test_an_argo_rollout_runs_at_its_peak(strategy, expected):
    cluster = running(*TWO, node("n3"), argo(strategy))
    assert not outcome(cluster, applying(argo(strategy))).placements
    assert ending(cluster, applying(argo(strategy, mode="two"))) == expected


def test_a_canary_that_shifts_traffic_lets_no_old_pod_go_first():
    full = running(*TWO, argo({"canary": ROUTED}))
    assert ending(full, applying(argo({"canary": ROUTED}, mode="two")))[:3] == ("stalls", 0, 4)
    assert ending(full, applying(argo({"canary": {}}, mode="two")))[0] == "completes"


def test_a_deployment_that_may_hold_a_rollouts_template_is_not_judged():
    (doubt,) = outcome(running(*TWO, argo({})), applying(web(0, cpu="99"))).not_judged
    assert doubt.object == "default/Rollout/web"
