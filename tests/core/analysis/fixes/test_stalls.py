"""Workloads that are stalled now: what `explain` says, and which fixes it offers."""

import json

import pytest

from tests.support.build import node, pod
from tests.support.builders.events import event
from tests.support.builders.stalls import (
    BY_ZONE,
    ZONES,
    quota,
    running,
    stale_stateful_set,
    surging,
)
from tests.support.builders.what_if import UNREADY, budget, member
from tests.support.cli import run
from tests.support.manifests import listing

SET_ONE = "Set maxUnavailable: 1"


def explained(cluster, *argv):
    return run("explain", "-f", "-", *argv, stdin=json.dumps(listing(*cluster)))


def report(cluster):
    return json.loads(explained(cluster, "--pending", "--fixes", "-o", "json").stdout)


def fixes(cluster):
    [decision] = report(cluster)["decisions"]
    return decision["fixes"]


def titles(found):
    return [fix["title"] for fix in found]


@pytest.mark.parametrize("argv", [["--pending"], ["web-new"]])
def test_the_old_revision_is_named(argv):
    result = explained([*ZONES, *surging(**BY_ZONE)], *argv)
    assert result.exit_code == 1
    assert (
        "The rollout of Deployment default/web is stalled, with 0 of 3 updated: the old "
        "revision's pods fill every zone"
    ) in " ".join(result.stdout.split())


def test_max_unavailable_comes_with_its_command_and_what_it_costs():
    [fix] = fixes([*ZONES, *surging(**BY_ZONE), budget("web", minAvailable=3)])
    assert (fix["title"], fix["endsStall"], fix["outage"]) == (SET_ONE, True, False)
    assert fix["commands"] == [
        "kubectl patch deployment/web -n default -p "
        """'{"spec":{"strategy":{"rollingUpdate":{"maxUnavailable":1}}}}'"""
    ]
    assert "as few as 2 of 3 pods" in fix["sideEffects"][0]
    assert "below the 3 pods that the PDB web asks for" in fix["sideEffects"][1]


def test_it_comes_before_changes_to_the_pod():
    found = titles(fixes([*ZONES, *surging(cpu="3", new_cpu="3100m")]))
    assert found[0] == SET_ONE
    assert len(found) > 1


def test_an_outage_is_named_and_does_not_lead():
    found = fixes([ZONES[0], *surging(["n1"], cpu="2", new_cpu="2100m")])
    assert found[0]["title"] == "Lower the CPU request from 2100m to 2"
    [drastic] = (fix for fix in found if fix["title"] == SET_ONE)
    assert drastic["outage"]
    assert drastic["sideEffects"][0].startswith("This is an outage")


def test_no_old_pod_is_let_go_for_a_template_that_fits_nowhere():
    assert not any(fix["endsStall"] for fix in fixes([*ZONES, *surging(new_cpu="5")]))


def test_no_old_pod_is_let_go_if_another_pending_pod_would_take_its_room():
    rival = pod("rival", requests={"cpu": "3"}, priority=5, preemptionPolicy="Never")
    [stall] = report([*ZONES, *surging(cpu="3", new_cpu="3100m"), rival])["stalled"]
    assert stall["fixes"] == []


def test_no_old_pod_is_let_go_for_a_revision_that_does_not_become_ready():
    strategy = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 2}}
    *rest, new_set, waiting = surging(spec={"strategy": strategy}, **BY_ZONE)
    new_set["spec"]["replicas"] = 2
    placed = member("web-first", "n4", "1100m", version="v2", status=UNREADY, **BY_ZONE)
    cluster = [*ZONES, node("n4", zone="d"), *rest, new_set, waiting, placed]
    assert report(cluster)["stalled"][0]["fixes"] == []


def test_a_paused_deployment_is_resumed_last():
    [fix] = fixes([*ZONES, *surging(spec={"paused": True}, **BY_ZONE)])
    assert fix["title"] == f"{SET_ONE} and resume Deployment web"
    assert fix["commands"][1] == "kubectl rollout resume deployment/web -n default"


NOT_STALLED = {
    "its pod fits": [*ZONES, node("n4", zone="d"), *surging(**BY_ZONE)],
    "an old pod may still go": [
        *ZONES,
        *surging(
            spec={"strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 1}}},
            **BY_ZONE,
        ),
    ],
    "its strategy was not stored": [*ZONES, *surging(spec={"strategy": {}}, **BY_ZONE)],
    "it has one revision": [*ZONES, *running(["n1", "n2", "n3", None], **BY_ZONE)],
    "its quota has room": [*ZONES, *surging(pending=False), quota(cpu="5")],
    "its scheduler is unknown": [*ZONES, *surging(schedulerName="other", **BY_ZONE)],
}


@pytest.mark.parametrize("cluster", NOT_STALLED.values(), ids=NOT_STALLED)
def test_no_stall_is_claimed(cluster):
    assert report(cluster)["stalled"] == []


def test_a_stale_pod_is_deleted_and_the_template_left_alone():
    [fix] = fixes([*ZONES, *stale_stateful_set()])
    assert fix["commands"] == [
        "kubectl delete pods -n default --field-selector=metadata.name=db-0,status.phase=Pending"
    ]


def test_a_new_template_that_is_wrong_too_is_fixed_for_its_own_fault():
    [fix] = fixes([*ZONES, *stale_stateful_set(nodeSelector={"disk": "ssd"})])
    assert fix["title"] == "Remove disk=ssd from the nodeSelector"
    assert "cpu" not in fix["commands"][0]


def test_a_rollout_that_only_a_quota_holds_fails_and_gets_its_fixes():
    cluster = [*ZONES, *surging(new_cpu="1500m", pending=False), quota(cpu="4")]
    result = explained(cluster, "--pending", "--fixes")
    assert result.exit_code == 1
    assert "the ResourceQuota team has no room" in result.stdout
    assert "kubectl patch resourcequota/team" in result.stdout
    # The third new pod must be admitted beside the last old one.
    assert titles(report(cluster)["stalled"][0]["fixes"]) == [
        "Raise cpu from 4 to 5500m in the quota team"
    ]
    assert explained(cluster, "--pending", "-n", "other").exit_code == 0


def test_a_refusal_fails_even_if_the_input_has_no_quotas():
    said = (
        'Error creating: pods "web-v2-x" is forbidden: exceeded quota: team, requested: pods=1, '
        "used: pods=3, limited: pods=3"
    )
    refusal = event("FailedCreate", "ReplicaSet", "web-v2", message=said)
    cluster = [*ZONES, *surging(pending=False), refusal]
    assert explained(cluster, "--pending").exit_code == 1
