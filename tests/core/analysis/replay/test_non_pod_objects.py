"""Volumes, devices and images follow the replay's placements, not the recorded ones."""

from msgspec.structs import replace

from scheduler_core.model.devices import ResourceClaim
from scheduler_core.model.node import Image, Node
from scheduler_core.model.storage import (
    BIND_COMPLETED,
    BOUND_BY_CONTROLLER,
    SELECTED_NODE,
    PersistentVolume,
    PersistentVolumeClaim,
)
from tests.support.build import ZONE, node
from tests.support.builders.history import Past, nodes_of, task
from tests.support.manifests import claim, manifest, storage_class

LATE = storage_class("ssd") | {"volumeBindingMode": "WaitForFirstConsumer"}
SMALL = node("small", cpu="2", memory="4Gi", zone="a")
LARGE = node("large", cpu="16", memory="32Gi", zone="b")
MOUNT = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]


def data(volume="", **annotations):
    meta = {"namespace": "default", "uid": "c", "resourceVersion": "1", "annotations": annotations}
    return claim(meta=meta, storageClassName="ssd", volumeName=volume)


def disk(name, zone, *, taken=False, **annotations):
    rule = {"key": ZONE, "operator": "In", "values": [zone]}
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "1Gi"},
        "storageClassName": "ssd",
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [rule]}]}},
        "claimRef": {"namespace": "default", "name": "data", "uid": "c"} if taken else None,
    }
    status = {"phase": "Bound" if taken else "Available"}
    meta = {"annotations": annotations}
    return manifest("v1", "PersistentVolume", name, meta, spec=spec, status=status)


def provisioning():
    past = Past(SMALL, LARGE, node("spare", zone="b"), LATE)
    past.put(1, data(), task("db", 1, volumes=MOUNT), data(**{SELECTED_NODE: "small"}))
    past.put(2, disk("pv", "a", taken=True))
    past.put(2, data("pv", **{SELECTED_NODE: "small", BIND_COMPLETED: "yes"}))
    past.bind(2, "db", "small")
    return past


def test_a_volume_is_provisioned_where_the_replay_puts_its_pod():
    played = provisioning().play()
    assert nodes_of(played) == {"db": "large"}
    [volume] = played.state.objects.of(PersistentVolume).values()
    [term] = volume.spec.node_affinity.required.node_selector_terms
    assert [(rule.key, rule.values) for rule in term.match_expressions] == [(ZONE, ("b",))]


def test_that_volume_then_holds_its_pod_to_the_zone():
    past = provisioning()
    past.put(3, node("huge", cpu="64", memory="128Gi", zone="a"))
    past.delete(5, "large", Node)
    assert nodes_of(past.play()) == {"db": "spare"}


def test_the_volume_goes_with_its_claim():
    past = provisioning()
    past.delete(5, "db")
    past.delete(6, "default/data", PersistentVolumeClaim)
    assert not past.play().state.objects.of(PersistentVolume)


def test_an_existing_volume_is_chosen_anew():
    past = Past(SMALL, LARGE, LATE, disk("in-a", "a"), disk("in-b", "b"))
    past.put(1, data(), task("db", 1, volumes=MOUNT))
    past.put(2, disk("in-a", "a", taken=True, **{BOUND_BY_CONTROLLER: "yes"}))
    past.put(2, data("in-a", **{BIND_COMPLETED: "yes"}))
    objects = past.play().state.objects
    assert objects.of(PersistentVolumeClaim)["default/data"].spec.volume_name == "in-b"
    assert objects.of(PersistentVolume)["in-a"].spec.claim_ref is None


def test_a_volume_that_no_scheduler_chose_is_kept():
    past = Past(SMALL, LARGE, LATE)
    past.put(1, data(), disk("restored", "a", taken=True))
    past.put(1, data("restored", **{BIND_COMPLETED: "yes"}))
    past.put(2, task("db", 1, volumes=MOUNT))
    assert nodes_of(past.play()) == {"db": "small"}


def resource(kind, name, meta=None, **fields):
    return manifest("resource.k8s.io/v1", kind, name, meta, **fields)


def gpu_on(name):
    pool = {"name": name, "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": "gpu.test", "nodeName": name, "pool": pool, "devices": [{"name": "gpu-0"}]}
    return resource("ResourceSlice", name, spec=spec)


def gpu_claim(name, on=None):
    owner = {"kind": "Pod", "name": name, "uid": f"uid-{name}", "controller": True}
    meta = {"namespace": "default", "uid": f"claim-{name}", "ownerReferences": [owner]}
    spec = {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu"}}]}}
    result = {"request": "gpu", "driver": "gpu.test", "pool": on, "device": "gpu-0"}
    here = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [on]}]}
    allocation = {"devices": {"results": [result]}, "nodeSelector": {"nodeSelectorTerms": [here]}}
    status = {"allocation": allocation} if on else {}
    return resource("ResourceClaim", name, meta, spec=spec, status=status)


def gpu_task(name):
    wish = [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]
    made = {"resourceClaimStatuses": [{"name": "gpu", "resourceClaimName": name}]}
    return task(name, 1, f"Job/{name}", resourceClaims=wish, status=made)


def test_devices_are_allocated_anew_and_freed_with_their_pod():
    past = Past(SMALL, LARGE, gpu_on("large"), resource("DeviceClass", "gpu"))
    for name in ("first", "second"):
        past.put(1, gpu_claim(name), gpu_task(name), gpu_claim(name, "small"))
        past.bind(1, name, "small")
    for name in ("first", "second"):
        past.status(11, name, phase="Succeeded")
        past.delete(11, f"default/{name}", ResourceClaim)
    played = past.play()
    assert list(played.first_nodes.values()) == ["large", "large"]
    assert played.metrics.totals.waited_seconds == 600
    assert not played.state.objects.of(ResourceClaim)


def test_an_image_is_pulled_where_the_replay_puts_its_pod():
    past = Past(SMALL, LARGE)
    past.start(1, task("web", 1), "small")
    old, images = past.get("small", Node), (Image(("app:latest",), 2**30),)
    past.put(2, replace(old, status=replace(old.status, images=images)))
    nodes = past.play().state.objects.of(Node)
    assert (nodes["small"].status.images, nodes["large"].status.images) == ((), images)


def test_a_replacement_gets_devices_of_its_own():
    past = Past(SMALL, LARGE, gpu_on("large"), resource("DeviceClass", "gpu"))
    past.put(1, gpu_claim("first"), gpu_task("first"))
    past.put(2, gpu_on("small"))
    past.delete(3, "large", Node)
    played = past.play()
    [claim] = played.state.objects.of(ResourceClaim).values()
    assert nodes_of(played) == {"first": "small"}
    assert [user.name for user in claim.status.reserved_for] == ["first-new"]
