"""What follows a pod that has to move, and what it must not be blamed for."""

import pytest

from tests.support.build import ZONE, node, pod
from tests.support.builders import devices
from tests.support.builders.explain import filler, mounting
from tests.support.builders.plugins import csi_node, late_class
from tests.support.builders.what_if import (
    N1,
    TWO,
    daemon,
    disk,
    fates,
    member,
    outcome,
    scale,
    stateful,
    static,
    workload,
)
from tests.support.manifests import claim, manifest, storage_class, without_kind

DRAIN = {"drain": "n1"}
DB = stateful("db-0", "n1", volumes=mounting("data"))
CLAIM, VOLUME = disk("a")
SCRATCH = {"volumeClaimTemplate": without_kind(claim(storageClassName="late"))}
EPHEMERAL = stateful("db-0", "n1", volumes=[{"name": "tmp", "ephemeral": SCRATCH}])
ONLY_A = [{"matchLabelExpressions": [{"key": ZONE, "values": ["a"]}]}]

GPUS = [devices.device_class(), *(devices.device_slice(n, devices.gpus(1)) for n in ("n1", "n2"))]
HELD = devices.held("n1", "gpu-0", by=["db-0"])
SHARING = {"resourceClaims": [{"name": "gpu", "resourceClaimName": "held"}]}
TEMPLATE = manifest(
    devices.DRA, "ResourceClaimTemplate", "gpu", spec={"spec": devices.claim(devices.ask())["spec"]}
)
TEMPLATED = stateful(
    "db-0",
    "n1",
    resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": "gpu"}],
    status={"resourceClaimStatuses": [{"name": "gpu", "resourceClaimName": "held"}]},
)
BUSY = devices.held("n2", "gpu-0", name="busy")

MOVES, STAYS = "n1 > n2", "n1 > unschedulable"
UNKNOWN = "not judged: the input does not describe"

# What there is besides two nodes, the fate of db-0 when n1 is drained, and any note or doubt.
DRAINS = {
    "a volume pins it": ([DB, CLAIM, VOLUME], STAYS, ""),
    "also if the claim lacks the mark of its binding": (
        [DB, claim(volumeName="pv-data"), VOLUME],
        STAYS,
        "",
    ),
    "a volume that both nodes reach": ([DB, CLAIM, VOLUME | {"spec": {}}], MOVES, ""),
    "no claim in the input": ([DB], MOVES, UNKNOWN),
    "no volume in the input": ([DB, CLAIM], MOVES, UNKNOWN),
    "a claim that does not say how it is bound": ([DB, claim()], MOVES, UNKNOWN),
    "an ephemeral volume is made anew": (
        [EPHEMERAL, *disk("a", "db-0-tmp"), late_class()],
        MOVES,
        "",
    ),
    "also with no class in the input": ([EPHEMERAL], MOVES, "input has no StorageClasses"),
    "also if its class does not wait": ([EPHEMERAL, storage_class("late")], MOVES, "assumed"),
    "but only where its class allows": (
        [EPHEMERAL, storage_class("late") | {"allowedTopologies": ONLY_A}],
        STAYS,
        "assumed",
    ),
    "a device is asked for anew": ([TEMPLATED, TEMPLATE, HELD, *GPUS], MOVES, ""),
    "and may not be there": ([TEMPLATED, TEMPLATE, HELD, BUSY, *GPUS], STAYS, ""),
    "no template: the old claim tells": ([TEMPLATED, HELD, *GPUS], MOVES, ""),
    "no template, and no device": ([TEMPLATED, HELD, BUSY, *GPUS], STAYS, ""),
    "neither template nor claim": ([TEMPLATED, *GPUS], MOVES, UNKNOWN),
    "no devices in the input": ([TEMPLATED, TEMPLATE, HELD], MOVES, UNKNOWN),
    "a shared claim is let go by its last user": (
        [stateful("db-0", "n1", **SHARING), HELD, *GPUS],
        MOVES,
        "",
    ),
    "and held by a daemon that stays": (
        [
            stateful("db-0", "n1", **SHARING),
            daemon("n1", **SHARING),
            devices.held("n1", "gpu-0", by=["db-0", "agent-n1"]),
            *GPUS,
        ],
        STAYS,
        "",
    ),
    "a controller of an unknown kind": (
        [member("db-0", "n1", kind="Cluster")],
        MOVES,
        "not judged: its controller",
    ),
    "a scheduler with no profile": (
        [stateful("db-0", "n1", schedulerName="volcano")],
        MOVES,
        "not judged: its scheduler volcano has no profile",
    ),
    "a template with a nodeName": (
        [stateful("db-0", "n1"), workload("db", kind="StatefulSet", nodeName="n1")],
        "n1 > n1",
        "nodeName",
    ),
}


@pytest.mark.parametrize("name", DRAINS)
def test_a_drain(name):
    cluster, fate, words = DRAINS[name]
    assert fates([*TWO, *cluster], DRAIN) == {"db-0": fate}
    result = outcome([*TWO, *cluster], DRAIN)
    notes = [*result.notes, *(f"not judged: {each.why}" for each in result.not_judged)]
    assert words in notes[0] if words else notes == []


def test_a_missing_claim_is_held_against_a_pod_that_never_had_a_node():
    waiting = pod("web", volumes=mounting("data"))
    again = {"reschedule": {"pod": "web"}}
    assert fates([N1, waiting], again) == {"web": "pending > unschedulable"}


def test_more_replicas_are_not_blamed_either():
    placed = member("web-1", "n1", volumes=mounting("data"), schedulerName="volcano")
    assert fates([N1, placed], scale("web", 2)) == {"web-new-1": "new > n1"}


def test_a_volume_is_detached_and_does_not_count_twice():
    spec = {"attacher": "csi.test", "nodeName": "n1", "source": {"persistentVolumeName": "pv-data"}}
    attached = manifest("storage.k8s.io/v1", "VolumeAttachment", "a", spec=spec)
    cluster = [N1, DB, CLAIM, VOLUME, csi_node(limit=1), attached]
    assert fates(cluster, {"reschedule": {"pod": "db-0"}}) == {"db-0": "n1 > n1"}


URGENT = filler("urgent", None, priority=9)
SMALL = node("small", cpu="2")
TOOK_N1 = {"urgent": "pending > n1"}

PREEMPTIONS = {
    "a victim needs a new place": (
        [N1, SMALL, member("web-1", "n1"), URGENT],
        [],
        TOOK_N1 | {"web-1": "n1 > small"},
    ),
    "and may preempt in turn": (
        [N1, SMALL, member("web-1", "n1", priority=5), member("etl-1", "small", "2"), URGENT],
        [],
        TOOK_N1 | {"web-1": "n1 > small", "etl-1": "small > unschedulable"},
    ),
    "a bare one is lost": ([N1, filler("bare", "n1"), URGENT], [], TOOK_N1 | {"bare": "n1 > lost"}),
    "a daemon waits for its own node": (
        [N1, SMALL, daemon("n1"), URGENT],
        [],
        TOOK_N1 | {"agent-n1": "n1 > unschedulable"},
    ),
    "a static pod is never moved": (
        [N1, SMALL, static("n1"), URGENT],
        [],
        TOOK_N1 | {"etcd-n1": "n1 > lost"},
    ),
    "a displaced pod preempts": (
        [*TWO, member("web-1", "n1", priority=5), member("etl-1", "n2", "4")],
        [DRAIN],
        {"web-1": "n1 > n2", "etl-1": "n2 > unschedulable"},
    ),
    "two victims let go of one claim": (
        [
            N1,
            *GPUS,
            devices.held("n1", "gpu-0", by=["a", "b"]),
            *(filler(name, "n1", "2", **SHARING) for name in "ab"),
            devices.claim(devices.ask()),
            filler("urgent", None, priority=9),
            devices.user(),
        ],
        [],
        TOOK_N1 | {"a": "n1 > lost", "b": "n1 > lost", "web": "pending > n1"},
    ),
}


@pytest.mark.parametrize("name", PREEMPTIONS)
def test_preemption(name):
    cluster, steps, expected = PREEMPTIONS[name]
    assert fates(cluster, *steps) == expected
