"""A dump like a busy cluster's: 30 pods a node, of several KB each, and all that owns them."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import count, cycle
from pathlib import Path
from random import Random
from uuid import UUID

from benchmarks.speed.figures import Setup
from benchmarks.speed.realistic_pods import image, managed_fields, pod_spec, pod_status
from benchmarks.speed.workloads import Manifest
from scheduler_core.model.node import HOSTNAME, ZONE

_PODS_PER_NODE = 30
_DAEMONS = ("network-agent", "log-shipper", "node-exporter")
_ZONES = ("east-1a", "east-1b", "east-1c")
_PRIORITIES = {"batch": -10, "standard": 0, "important": 1000}
_DRIVER = "disk.csi.example.test"
_START = datetime(2026, 1, 1, tzinfo=UTC)


def dump(setup: Setup) -> Path:
    path = setup.folder / f"realistic-{setup.nodes}.json"
    if not path.exists():
        unfinished = path.with_suffix(".unfinished")
        with unfinished.open("w") as file:
            file.write('{"apiVersion":"v1","items":[')
            for number, manifest in enumerate(manifests(setup)):
                file.write(("," if number else "") + json.dumps(manifest, separators=(",", ":")))
            file.write('],"kind":"List","metadata":{"resourceVersion":""}}')
        unfinished.rename(path)
    return path


def manifests(setup: Setup) -> Iterator[Manifest]:
    return _Cluster(setup).manifests()


def node_name(number: int) -> str:
    return f"ip-10-{number // 250}-{number % 250}-17.east-1.compute.internal"


@dataclass
class _App:
    name: str
    namespace: str
    labels: dict[str, str]
    spec: Manifest
    owner: Manifest

    def __post_init__(self) -> None:
        self.managed = managed_fields(self.spec, self.labels)


class _Cluster:
    def __init__(self, setup: Setup) -> None:
        self.setup, self.random, self.versions = setup, Random(1), count(1000)
        self.namespaces = [f"team-{number}" for number in range(setup.scaled(200))]
        # Neighbours are in different zones, so an app that takes a run of them is well spread.
        self.next_node = cycle(n for n in range(setup.nodes) if not _is_tainted(n))

    def manifests(self) -> Iterator[Manifest]:
        nodes, random = self.setup.nodes, self.random
        for name in ("kube-system", *self.namespaces):
            yield self.object("v1", "Namespace", name, labels={"kubernetes.io/metadata.name": name})
        for name, value in _PRIORITIES.items():
            yield self.object("scheduling.k8s.io/v1", "PriorityClass", name, value=value)
        late = {"provisioner": _DRIVER, "volumeBindingMode": "WaitForFirstConsumer"}
        yield self.object("storage.k8s.io/v1", "StorageClass", "ssd", **late)
        yield from map(self.node, range(nodes))
        for number, name in enumerate(_DAEMONS):
            yield from self.daemon_set(name, number)
        left, pending = (_PODS_PER_NODE - len(_DAEMONS)) * nodes, self.setup.scaled(300)
        for number in count():
            if not left:
                break
            replicas = min(left, max(1, nodes // 3), random.choice((2, 3, 3, 6, 9, 12, 30, 90)))
            left -= replicas
            waiting = int(pending > 0 and number % 10 < 3)
            pending -= waiting
            yield from self.workload(number, replicas, waiting)

    def object(
        self,
        version: str,
        kind: str,
        name: str,
        namespace: str = "",
        labels: dict[str, str] | None = None,
        **body: object,
    ) -> Manifest:
        meta = {"creationTimestamp": self.time(), "labels": labels or {}, "name": name}
        meta |= {"namespace": namespace} if namespace else {}
        meta |= {"resourceVersion": str(next(self.versions))}
        meta |= {"uid": str(UUID(int=self.random.getrandbits(128)))}
        return {"apiVersion": version, "kind": kind, "metadata": meta, **body}

    def time(self) -> str:
        return f"{_START + timedelta(seconds=self.random.randrange(3_000_000)):%Y-%m-%dT%H:%M:%SZ}"

    def node(self, number: int) -> Manifest:
        random, name = self.random, node_name(number)
        cores = random.choice((16, 32, 32, 48, 64))
        labels = {
            HOSTNAME: name,
            ZONE: _ZONES[number % 3],
            "topology.kubernetes.io/region": "east-1",
            "kubernetes.io/arch": "amd64",
            "kubernetes.io/os": "linux",
            "node.kubernetes.io/instance-type": f"general-{cores}",
            "example.test/pool": "gpu" if _is_tainted(number) else f"pool-{number % 7}",
            "example.test/capacity-type": random.choice(("spot", "on-demand")),
        }
        capacity = {"cpu": str(cores), "memory": f"{4 * cores}Gi", "pods": "110"}
        capacity |= {"ephemeral-storage": "209702892Ki", "hugepages-2Mi": "0"}
        memory = f"{(4 * cores - 3 << 20) - 4 * random.randrange(50)}Ki"
        conditions = [
            {
                "lastHeartbeatTime": self.time(),
                "lastTransitionTime": self.time(),
                "message": f"the kubelet reports on {kind}",
                "reason": f"Kubelet{kind}",
                "status": str(kind == "Ready"),
                "type": kind,
            }
            for kind in ("MemoryPressure", "DiskPressure", "PIDPressure", "Ready")
        ]
        images = [
            {
                "names": [f"{image(app).split(':')[0]}@sha256:{app:064x}", image(app)],
                "sizeBytes": 40_000_000 + 1_700_003 * app,
            }
            for app in random.sample(range(400), 40)
        ]
        status = {
            "addresses": [{"address": _address(number), "type": "InternalIP"}],
            "allocatable": capacity | {"cpu": f"{1000 * cores - 110}m", "memory": memory},
            "capacity": capacity,
            "conditions": conditions,
            "images": images,
            "nodeInfo": {"kubeletVersion": "v1.34.1", "bootID": f"{random.getrandbits(128):x}"},
        }
        spec: Manifest = {"providerID": f"cloud:///i-{random.getrandbits(64):x}"}
        if _is_tainted(number):
            spec["taints"] = [{"effect": "NoSchedule", "key": "example.test/gpu", "value": "true"}]
        elif number % 11 == 0:
            spec["taints"] = [{"effect": "PreferNoSchedule", "key": "example.test/retiring"}]
        return self.object("v1", "Node", name, labels=labels, spec=spec, status=status)

    def controller(
        self, kind: str, name: str, namespace: str, labels: Manifest, pod: Manifest, **more: object
    ) -> Manifest:
        template = {"metadata": {"labels": labels}, "spec": pod}
        spec = {"selector": {"matchLabels": labels}, "template": template, **more}
        return self.object("apps/v1", kind, name, namespace, labels, spec=spec)

    def daemon_set(self, name: str, number: int) -> Iterator[Manifest]:
        labels, spec = {"app": name}, pod_spec(self.random, name, number)
        spec["containers"][0]["resources"] = {"requests": {"cpu": "50m", "memory": "96Mi"}}
        spec |= {"tolerations": [{"operator": "Exists"}], "priority": 2_000_001_000}
        yield (owner := self.controller("DaemonSet", name, "kube-system", labels, spec))
        app = _App(name, "kube-system", labels, spec, _reference(owner))
        for node in range(self.setup.nodes):
            pod = self.pod(app, f"{name}-{node:05x}", node)
            field = {"key": "metadata.name", "operator": "In", "values": [node_name(node)]}
            terms = {"nodeSelectorTerms": [{"matchFields": [field]}]}
            pinned = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
            pod["spec"]["affinity"] = pinned
            yield pod

    def workload(self, number: int, replicas: int, waiting: int) -> Iterator[Manifest]:
        random, name = self.random, f"service-{number}"
        namespace, total = random.choice(self.namespaces), replicas + waiting
        labels = {"app": name, "app.kubernetes.io/part-of": namespace, "tier": f"t{number % 4}"}
        selector, priority = {"matchLabels": {"app": name}}, random.choice(list(_PRIORITIES))
        spec = pod_spec(random, name, number) | _rules(random, selector)
        spec |= {"priority": _PRIORITIES[priority], "priorityClassName": priority}
        own = name, namespace, labels
        yield self.object("v1", "Service", *own, spec={"selector": {"app": name}})
        if number % 2:
            budget = {"selector": selector, "maxUnavailable": 1}
            status = {"currentHealthy": replicas, "disruptionsAllowed": 1, "expectedPods": total}
            yield self.object("policy/v1", "PodDisruptionBudget", *own, spec=budget, status=status)
        stateful = number % 25 == 24
        if stateful:
            yield (owner := self.controller("StatefulSet", *own, spec, replicas=total))
        else:
            yield (deployment := self.controller("Deployment", *own, spec, replicas=total))
            labels = labels | {"pod-template-hash": (digest := f"{random.getrandbits(40):010x}")}
            name = f"{name}-{digest}"
            owner = self.controller("ReplicaSet", name, namespace, labels, spec, replicas=total)
            owner["metadata"]["ownerReferences"] = [_reference(deployment)]
            yield owner
        app = _App(name, namespace, labels, spec, _reference(owner))
        for replica in range(replicas):
            node = next(self.next_node)
            suffix = replica if stateful else f"{random.getrandbits(12):03x}{replica:02x}"
            pod = self.pod(app, f"{name}-{suffix}", node)
            if stateful:
                yield from self.storage(pod, node)
            yield pod
        if waiting:
            pod = self.pod(app, f"{name}-waits", None)
            if number % 50 == 1:
                pod["spec"]["nodeSelector"] = {"example.test/pool": "retired"}
            elif number % 50 == 2:
                huge = {"resources": {"requests": {"cpu": "96", "memory": "64Gi"}}}
                pod["spec"]["containers"] = [spec["containers"][0] | huge]
            yield pod

    def pod(self, app: _App, name: str, node: int | None) -> Manifest:
        random = self.random
        token = f"kube-api-access-{random.getrandbits(20):05x}"
        sources = [{"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}}]
        volume = {"name": token, "projected": {"defaultMode": 420, "sources": sources}}
        spec = app.spec | {"volumes": [*app.spec["volumes"], volume]}
        pod = self.object("v1", "Pod", name, app.namespace, app.labels, spec=spec)
        meta, created = pod["metadata"], pod["metadata"]["creationTimestamp"]
        meta["annotations"] = {"example.test/config-checksum": f"{random.getrandbits(256):x}"}
        meta |= {"generateName": f"{app.name}-", "ownerReferences": [app.owner]}
        meta["managedFields"] = [entry | {"time": created} for entry in app.managed]
        if node is None:
            pod["status"] = {"phase": "Pending", "qosClass": "Burstable"}
        else:
            spec["nodeName"] = node_name(node)
            addresses = _address(node), _address(int(meta["resourceVersion"]) + 65_536)
            pod["status"] = pod_status(random, spec, created, *addresses)
        return pod

    def storage(self, pod: Manifest, node: int) -> Iterator[Manifest]:
        meta = pod["metadata"]
        claim, volume, size = f"data-{meta['name']}", f"pvc-{meta['uid']}", {"storage": "50Gi"}
        meta["labels"] = meta["labels"] | {"statefulset.kubernetes.io/pod-name": meta["name"]}
        mounted = {"name": "data", "persistentVolumeClaim": {"claimName": claim}}
        pod["spec"]["volumes"].append(mounted)
        both = {"accessModes": ["ReadWriteOnce"], "storageClassName": "ssd"}
        bound = {"status": {"phase": "Bound"}}
        spec = both | {"resources": {"requests": size}, "volumeName": volume}
        made = self.object("v1", "PersistentVolumeClaim", claim, meta["namespace"], spec=spec)
        made["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
        yield made | bound
        zone = {"key": ZONE, "operator": "In", "values": [_ZONES[node % 3]]}
        spec = both | {
            "capacity": size,
            "claimRef": {"name": claim, "namespace": meta["namespace"]},
            "csi": {"driver": _DRIVER, "volumeHandle": f"vol-{meta['uid']}"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [zone]}]}},
        }
        yield self.object("v1", "PersistentVolume", volume, spec=spec) | bound


def _is_tainted(node: int) -> bool:
    return node % 150 >= 147


def _address(number: int) -> str:
    return f"10.{number >> 16}.{number >> 8 & 255}.{number & 255}"


def _reference(owner: Manifest) -> Manifest:
    named = {key: owner["metadata"][key] for key in ("name", "uid")}
    flags = {"blockOwnerDeletion": True, "controller": True}
    return {"apiVersion": owner["apiVersion"], "kind": owner["kind"], **named, **flags}


def _rules(random: Random, selector: Manifest) -> Manifest:
    by_node, by_zone = ({"labelSelector": selector, "topologyKey": key} for key in (HOSTNAME, ZONE))
    rules, affinity = {}, {}
    if random.random() < 0.5:
        hard = by_zone | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
        soft = by_node | {"maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}
        rules["topologySpreadConstraints"] = random.choice(([hard], [soft], [hard, soft]))
    if (chance := random.random()) < 0.25:
        affinity["podAntiAffinity"] = {"requiredDuringSchedulingIgnoredDuringExecution": [by_node]}
    elif chance < 0.5:
        terms = [{"podAffinityTerm": by_node, "weight": 100}]
        affinity["podAntiAffinity"] = {"preferredDuringSchedulingIgnoredDuringExecution": terms}
    if random.random() < 0.3:
        spot = {"key": "example.test/capacity-type", "operator": "In", "values": ["spot"]}
        terms = [{"preference": {"matchExpressions": [spot]}, "weight": 50}]
        affinity["nodeAffinity"] = {"preferredDuringSchedulingIgnoredDuringExecution": terms}
    return rules | ({"affinity": affinity} if affinity else {})
