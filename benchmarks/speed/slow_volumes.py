"""Clusters in which every waiting pod needs one to four volumes."""

from typing import Any

from benchmarks.speed.slow_cluster import HOST, NODE_MILLICORES, Cluster, Json, Workload
from benchmarks.speed.slow_preemption import preempted
from scheduler_core.framework.decision import Decision
from scheduler_core.model.node import ZONE
from scheduler_core.model.pod import Pod
from scheduler_core.model.storage import (
    BIND_COMPLETED,
    SELECTED_NODE,
    PersistentVolume,
    PersistentVolumeClaim,
)
from scheduler_core.state import ClusterState

STORAGE = "storage.k8s.io/v1"
DISKS = "disks.example.com"
ATTACH_LIMIT = 12


def _only(key: str, value: str) -> Json:
    return {
        "nodeSelectorTerms": [
            {"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}
        ]
    }


def _storage_class(cluster: Cluster, provisioner: str) -> None:
    cluster.add(
        STORAGE,
        "StorageClass",
        "fast",
        provisioner=provisioner,
        volumeBindingMode="WaitForFirstConsumer",
    )


def _volume(cluster: Cluster, name: str, gibibytes: int, reach: Json, **spec: Any) -> None:
    spec |= {
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": f"{gibibytes}Gi"},
        "storageClassName": "fast",
        "nodeAffinity": {"required": reach},
    }
    phase = "Bound" if "claimRef" in spec else "Available"
    cluster.add("v1", "PersistentVolume", name, spec=spec, status={"phase": phase})


def _claim(cluster: Cluster, name: str, zone: str = "") -> Json:
    """Bound to a volume in the zone, if one is given. Returns the pod's side of it."""
    size = cluster.random.randint(1, 200)
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": "fast",
        "resources": {"requests": {"storage": f"{size}Gi"}},
    }
    meta = {}
    if zone:
        spec["volumeName"], meta["annotations"] = f"pv-{name}", {BIND_COMPLETED: "yes"}
        csi, owner = {"driver": DISKS, "volumeHandle": name}, {"namespace": "default", "name": name}
        _volume(cluster, f"pv-{name}", size, _only(ZONE, zone), csi=csi, claimRef=owner)
    cluster.add("v1", "PersistentVolumeClaim", name, meta, spec=spec)
    return {"name": name, "persistentVolumeClaim": {"claimName": name}}


def _attach(cluster: Cluster, fewest: int, most: int, millicores: int = 100) -> None:
    _storage_class(cluster, DISKS)
    driver = {"name": DISKS, "allocatable": {"count": ATTACH_LIMIT}}
    for node, zone in cluster.zone_of.items():
        cluster.add(STORAGE, "CSINode", node, spec={"drivers": [driver]})
        for number in range(cluster.random.randint(fewest, most)):
            name = f"db-{node}-{number}"
            cluster.pod(name, millicores, nodeName=node, volumes=[_claim(cluster, name, zone)])
            source = {"persistentVolumeName": f"pv-{name}"}
            cluster.add(
                STORAGE,
                "VolumeAttachment",
                name,
                spec={"attacher": DISKS, "nodeName": node, "source": source},
            )


def _claimants(cluster: Cluster, *, bound: bool, **spec: Any) -> None:
    for number in range(cluster.waiting):
        zone = f"zone-{number % 3}" if bound else ""
        volumes = [_claim(cluster, f"data-{number}-{n}", zone) for n in range(1 + number % 4)]
        cluster.pod(f"new-{number}", volumes=volumes, **spec)


def _zonal(cluster: Cluster) -> None:
    _attach(cluster, 0, 4)
    _claimants(cluster, bound=True)


def _provisioned(cluster: Cluster) -> None:
    _attach(cluster, 0, 4)
    cluster.add(STORAGE, "CSIDriver", DISKS, spec={"storageCapacity": True})
    for node in cluster.nodes:
        cluster.add(
            STORAGE,
            "CSIStorageCapacity",
            node,
            storageClassName="fast",
            nodeTopology={"matchLabels": {HOST: node}},
            capacity=f"{cluster.random.randint(50, 500)}Gi",
        )
    _claimants(cluster, bound=False)


def _local(cluster: Cluster) -> None:
    _storage_class(cluster, "kubernetes.io/no-provisioner")
    for node in cluster.nodes:
        for number in range(4):
            size = cluster.random.choice((100, 200, 400, 800))
            _volume(cluster, f"{node}-disk-{number}", size, _only(HOST, node))
    _claimants(cluster, bound=False)


def _near_the_limit(cluster: Cluster) -> None:
    _attach(cluster, ATTACH_LIMIT - 4, ATTACH_LIMIT)
    _claimants(cluster, bound=False)


def _preempting_with_volumes(cluster: Cluster) -> None:
    _attach(cluster, 8, 8, NODE_MILLICORES // 8)
    _claimants(cluster, bound=True, millicores=8000, priority=1000)


def _got_volumes(decision: Decision, state: ClusterState) -> bool:
    pod, objects = state.objects.of(Pod)[decision.pod], state.objects
    claims = [objects.of(PersistentVolumeClaim)[f"default/{v.name}"] for v in pod.spec.volumes]
    on_node = (objects.get(PersistentVolume, f"{decision.node}-disk-{n}") for n in range(4))
    local = {each.spec.claim_ref.name for each in on_node if each and each.spec.claim_ref}
    return bool(decision.node and claims) and all(
        claim.spec.volume_name or SELECTED_NODE in claim.metadata.annotations or claim.name in local
        for claim in claims
    )


WORKLOADS = (
    Workload("volumes, bound in a zone", _zonal, _got_volumes),
    Workload("volumes, provisioned within capacity", _provisioned, _got_volumes),
    Workload("volumes, local", _local, _got_volumes),
    Workload("volumes, near the attach limit", _near_the_limit, _got_volumes),
    Workload("volumes, with preemption", _preempting_with_volumes, preempted),
)
