"""Clusters in a few lines. Objects are manifests, and go through the real loader."""

import json
from datetime import UTC, datetime

from scheduler_core import Explainer, build_engine
from scheduler_core.framework.config import parse_config
from scheduler_core.snapshot import loads
from scheduler_core.state import ClusterState
from tests.support.manifests import container, listing, manifest

NOW = datetime(2025, 6, 1, 12, tzinfo=UTC)
ZONE = "topology.kubernetes.io/zone"
HOSTNAME = "kubernetes.io/hostname"


def node(name, *, cpu="4", memory="8Gi", zone=None, labels=None, extra=None, status=None, **spec):
    labels = {HOSTNAME: name} | ({ZONE: zone} if zone else {}) | (labels or {})
    room = {"cpu": cpu, "memory": memory, "pods": "110"} | (extra or {})
    status = {"allocatable": room} | (status or {})
    return manifest("v1", "Node", name, {"labels": labels}, spec=spec, status=status)


def pod(name, *, on=None, requests=None, labels=None, meta=None, status=None, **spec):
    """A pod in the namespace `default`, placed if `on` names a node."""
    meta = {"namespace": "default", "uid": f"uid-{name}", "labels": labels or {}} | (meta or {})
    spec = {"containers": [container(requests)]} | ({"nodeName": on} if on else {}) | spec
    return manifest("v1", "Pod", name, meta, spec=spec, status=status or {})


def config(**fields):
    """A KubeSchedulerConfiguration, as a manifest."""
    kind = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    return kind | fields


def engine_of(plugins=(), trusted=True, **fields):
    parsed = parse_config(json.dumps(config(**fields)).encode())
    return build_engine(parsed, plugins=plugins, trusted=trusted)


def snapshot_of(*manifests):
    return loads(json.dumps(listing(*manifests)).encode())


def object_of(one):
    return snapshot_of(one).objects[0]


def state_of(*manifests):
    return ClusterState(snapshot_of(*manifests).objects)


def explain(name, *manifests, engine=None):
    """The explanation of the pod `default/<name>`, which is among the manifests."""
    explainer = Explainer(state_of(*manifests), engine or build_engine(), NOW)
    return explainer.explain(f"default/{name}")


def owned_by(kind, name):
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": name, "controller": True}
    return {"ownerReferences": [owner]}
