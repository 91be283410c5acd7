"""Clusters in which every waiting pod must preempt, or needs volumes or devices."""

import random
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, NamedTuple

from scheduler_core.framework.decision import Decision
from scheduler_core.model.decoding import decode_object
from scheduler_core.model.devices import ResourceClaim
from scheduler_core.model.meta import KubeObject
from scheduler_core.model.node import ZONE
from scheduler_core.model.pod import Pod
from scheduler_core.model.storage import (
    BIND_COMPLETED,
    SELECTED_NODE,
    PersistentVolume,
    PersistentVolumeClaim,
)
from scheduler_core.state import ClusterState

Json = dict[str, Any]

NOW = datetime(2026, 1, 1, tzinfo=UTC)
HOST = "kubernetes.io/hostname"
STORAGE, DEVICES = "storage.k8s.io/v1", "resource.k8s.io/v1"
DISKS, GPUS = "disks.example.com", "gpu.example.com"
NODE_MILLICORES = 32_000
ATTACH_LIMIT = 12


class Cluster:
    def __init__(self, nodes: int, waiting: int) -> None:
        self.objects: list[KubeObject] = []
        self.random = random.Random(1)
        self.waiting = waiting
        self.zone_of = {f"node-{n:04}": f"zone-{n % 3}" for n in range(nodes)}
        self.nodes = list(self.zone_of)
        room = {"cpu": f"{NODE_MILLICORES}m", "memory": "128Gi", "pods": "110"}
        for node, zone in self.zone_of.items():
            self.add(
                "v1",
                "Node",
                node,
                {"labels": {HOST: node, ZONE: zone}},
                status={"allocatable": room},
            )

    def add(self, api: str, kind: str, name: str, meta: Json | None = None, **body: Any) -> None:
        metadata = {"name": name, "uid": name, **(meta or {})}
        manifest = {"apiVersion": api, "kind": kind, "metadata": metadata, **body}
        self.objects.append(decode_object(manifest))

    def pod(
        self,
        name: str,
        millicores: int = 100,
        app: str = "app",
        status: Json | None = None,
        **spec: Any,
    ) -> None:
        requests = {"cpu": f"{millicores}m", "memory": f"{2 * millicores}Mi"}
        spec["containers"] = [{"name": "main", "resources": {"requests": requests}}]
        self.add("v1", "Pod", name, {"labels": {"app": app}}, spec=spec, status=status or {})


def _selecting(app: str) -> Json:
    return {"matchLabels": {"app": app}}


def _only(key: str, value: str) -> Json:
    return {
        "nodeSelectorTerms": [
            {"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}
        ]
    }


def _fill_nodes(cluster: Cluster, pods_each: int, top_priority: int = 400) -> list[str]:
    """Pods of uneven size take all the CPU. There are as many apps as nodes, which are returned."""
    draw = cluster.random
    apps = {f"app-{n}": draw.randrange(0, top_priority + 1, 100) for n in range(len(cluster.nodes))}
    names = list(apps)
    for node in cluster.nodes:
        shares = [draw.randint(1, 4) for _ in range(pods_each)]
        for number, share in enumerate(shares):
            app, started = draw.choice(names), NOW - timedelta(minutes=draw.randint(1, 9999))
            status = {"phase": "Running", "startTime": started.isoformat()}
            size = NODE_MILLICORES * share // sum(shares)
            cluster.pod(
                f"{app}-{node}-{number}", size, app, status, nodeName=node, priority=apps[app]
            )
    return names


def _preemptors(cluster: Cluster, **spec: Any) -> None:
    for number in range(cluster.waiting):
        size = cluster.random.randrange(6000, 9000, 500)
        cluster.pod(f"urgent-{number}", size, "urgent", priority=1000, **spec)


def _preempting(cluster: Cluster, pods_each: int) -> None:
    _fill_nodes(cluster, pods_each)
    for number in range(cluster.waiting):
        # More than any earlier preemptor's victims can have left over.
        size = 28_000 if pods_each < 10 else cluster.random.randrange(4000, 9000, 500)
        cluster.pod(f"urgent-{number}", size, "urgent", priority=1000)


def _budgeted(cluster: Cluster, allowances: tuple[int, ...]) -> None:
    for app in _fill_nodes(cluster, 30):
        status = {"disruptionsAllowed": cluster.random.choice(allowances)}
        cluster.add(
            "policy/v1",
            "PodDisruptionBudget",
            app,
            spec={"selector": _selecting(app)},
            status=status,
        )
    _preemptors(cluster)


def _keeping_apart(cluster: Cluster) -> None:
    apps = _fill_nodes(cluster, 30)
    for number in range(cluster.waiting):
        app, rival = cluster.random.sample(apps, 2)
        spread = {
            "maxSkew": 5,
            "topologyKey": ZONE,
            "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": _selecting(app),
        }
        terms = [{"topologyKey": HOST, "labelSelector": _selecting(each)} for each in (app, rival)]
        affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
        cluster.pod(
            f"urgent-{number}",
            6000,
            app,
            priority=1000,
            affinity=affinity,
            topologySpreadConstraints=[spread],
        )


def _among_nominated(cluster: Cluster) -> None:
    apps = _fill_nodes(cluster, 30)
    _preemptors(cluster)
    # Made last and of equal priority, so that they stay behind the others in the queue.
    for number, node in enumerate(cluster.nodes[::7]):
        cluster.pod(
            f"waiting-{number}", 4000, apps[number], {"nominatedNodeName": node}, priority=1000
        )


def _beyond_help(cluster: Cluster) -> None:
    _fill_nodes(cluster, 30)
    for node in cluster.nodes:
        cluster.pod(f"agent-{node}", 10, "agent", nodeName=node, priority=2000)
    for number in range(cluster.waiting):
        cluster.pod(f"whole-node-{number}", NODE_MILLICORES, priority=150 + number)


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


_MODELS = {"a100": 40, "h100": 80, "l4": 24, "h200": 141}


def _gpus(cluster: Cluster, taken_share: float) -> None:
    draw = cluster.random
    cluster.add(
        DEVICES,
        "DeviceClass",
        "gpu",
        spec={"selectors": [{"cel": {"expression": f'device.driver == "{GPUS}"'}}]},
    )
    for node in cluster.nodes:
        model = draw.choice(list(_MODELS))
        devices = [
            {
                "name": f"gpu-{n}",
                "attributes": {
                    "model": {"string": model},
                    "uuid": {"string": f"{node}-{n}"},
                    "index": {"int": n},
                    "numa": {"int": n // 4},
                    "link": {"string": f"{node}-{n // 2}"},
                },
                "capacity": {"memory": {"value": f"{_MODELS[model]}Gi"}},
            }
            for n in range(8)
        ]
        spec = {"driver": GPUS, "pool": {"name": node}, "nodeName": node, "devices": devices}
        cluster.add(DEVICES, "ResourceSlice", node, spec=spec)
        for n in range(8):
            if draw.random() < taken_share:
                held = {"request": "gpu", "driver": GPUS, "pool": node, "device": f"gpu-{n}"}
                cluster.add(
                    DEVICES,
                    "ResourceClaim",
                    f"{node}-{n}",
                    status={"allocation": {"devices": {"results": [held]}}},
                )


def _asking(cluster: Cluster, number: int, count: int, expression: str, same: str = "") -> None:
    wish = {
        "deviceClassName": "gpu",
        "count": count,
        "selectors": [{"cel": {"expression": expression}}],
    }
    devices = {
        "requests": [{"name": "gpu", "exactly": wish}],
        "constraints": [{"matchAttribute": f"{GPUS}/{same}"}] if same else [],
    }
    name = f"train-{number}"
    cluster.add(DEVICES, "ResourceClaim", name, spec={"devices": devices})
    cluster.pod(name, resourceClaims=[{"name": "gpu", "resourceClaimName": name}])


def _with_memory(mebibytes: int) -> str:
    return f'device.capacity["{GPUS}"].memory.compareTo(quantity("{mebibytes}Mi")) >= 0'


def _like_claims(cluster: Cluster, taken_share: float) -> None:
    _gpus(cluster, taken_share)
    for number in range(cluster.waiting):
        _asking(cluster, number, 2, f'device.attributes["{GPUS}"].model == "h100"', "numa")


def _unlike_claims(cluster: Cluster) -> None:
    _gpus(cluster, 0.5)
    draw, attributes = cluster.random, f'device.attributes["{GPUS}"]'
    for number in range(cluster.waiting):
        more = draw.choice(["", f' && {attributes}.model != "l4"', f" && {attributes}.index < 6"])
        expression = _with_memory(draw.randint(1, 80_000)) + more
        same = draw.choice(["", "numa", "link"])
        _asking(cluster, number, draw.randint(1, 2 if same == "link" else 3), expression, same)


def _impossible_claims(cluster: Cluster) -> None:
    _gpus(cluster, 0.3)
    for number in range(cluster.waiting):
        _asking(cluster, number, 3, _with_memory(1000 + number), "link")


def _preempted(decision: Decision, state: ClusterState) -> bool:
    return decision.preemption is not None


def _broke_a_budget(decision: Decision, state: ClusterState) -> bool:
    return decision.preemption is not None and decision.preemption.chosen.violations > 0


def _failed_with(words: str, decision: Decision, state: ClusterState) -> bool:
    return (
        decision.outcome == "unschedulable"
        and words in decision.message.split("preemption")[words.startswith("Insuff")]
    )


def _got_volumes(decision: Decision, state: ClusterState) -> bool:
    pod, objects = state.objects.of(Pod)[decision.pod], state.objects
    claims = [objects.of(PersistentVolumeClaim)[f"default/{v.name}"] for v in pod.spec.volumes]
    on_node = (objects.get(PersistentVolume, f"{decision.node}-disk-{n}") for n in range(4))
    local = {each.spec.claim_ref.name for each in on_node if each and each.spec.claim_ref}
    return bool(decision.node and claims) and all(
        claim.spec.volume_name or SELECTED_NODE in claim.metadata.annotations or claim.name in local
        for claim in claims
    )


def _got_devices(decision: Decision, state: ClusterState) -> bool:
    return state.objects.of(ResourceClaim)[decision.pod].status.allocation is not None


class Workload(NamedTuple):
    name: str
    fill: Callable[[Cluster], None]
    took_its_path: Callable[[Decision, ClusterState], bool]


WORKLOADS = (
    Workload("preemption, 3 pods a node", partial(_preempting, pods_each=3), _preempted),
    Workload("preemption, 30 pods a node", partial(_preempting, pods_each=30), _preempted),
    Workload("preemption, budgets", partial(_budgeted, allowances=(0, 1, 2)), _preempted),
    Workload(
        "preemption, every budget spent", partial(_budgeted, allowances=(0,)), _broke_a_budget
    ),
    Workload("preemption, spread and anti-affinity", _keeping_apart, _preempted),
    Workload("preemption, among nominated pods", _among_nominated, _preempted),
    Workload("preemption, with volumes", _preempting_with_volumes, _preempted),
    Workload("preemption, cannot help", _beyond_help, partial(_failed_with, "Insufficient cpu")),
    Workload("volumes, bound in a zone", _zonal, _got_volumes),
    Workload("volumes, provisioned within capacity", _provisioned, _got_volumes),
    Workload("volumes, local", _local, _got_volumes),
    Workload("volumes, near the attach limit", _near_the_limit, _got_volumes),
    Workload("devices, all free", partial(_like_claims, taken_share=0), _got_devices),
    Workload("devices, half taken", partial(_like_claims, taken_share=0.5), _got_devices),
    Workload("devices, no two claims alike", _unlike_claims, _got_devices),
    Workload(
        "devices, fit nowhere",
        _impossible_claims,
        partial(_failed_with, "cannot allocate all claims"),
    ),
)
