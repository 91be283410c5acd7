"""cluster-autoscaler's status, and the nodes of its groups, in a few lines."""

from datetime import timedelta

import yaml

from scheduler_core.model.node import INSTANCE_TYPE
from tests.support.build import NOW, node
from tests.support.manifests import manifest


def ago(minutes):
    return (NOW - timedelta(minutes=minutes)).strftime("%Y-%m-%dT%H:%M:%SZ")


def group(name="general", nodes=1, *, target=None, least=0, most=10, minutes=60, **more):
    """One group's status. `more` has `health`, `scale_up`, `error`, `lost` and `candidates`."""
    target = nodes if target is None else target
    counts = {"registered": {"total": nodes}, "longUnregistered": more.get("lost", 0)}
    health = {"status": more.get("health", "Healthy"), "nodeCounts": counts}
    activity = more.get("scale_up", "InProgress" if target > nodes else "NoActivity")
    scale_up = {"status": activity, "lastTransitionTime": ago(minutes)}
    if "error" in more:
        code, message = more["error"]
        scale_up |= {"status": "Backoff"}
        scale_up |= {"backoffInfo": {"errorCode": code, "errorMessage": message}}
    return {
        "name": name,
        "health": health | {"cloudProviderTarget": target, "minSize": least, "maxSize": most},
        "scaleUp": scale_up,
        "scaleDown": {"status": "NoCandidates", "candidates": more.get("candidates", 0)},
    }


def status(*groups, health="Healthy", text=None):
    """The ConfigMap, with these groups or with any text."""
    fields = {"autoscalerStatus": "Running", "clusterWide": {"health": {"status": health}}}
    text = yaml.safe_dump(fields | {"nodeGroups": list(groups)}) if text is None else text
    meta = {"namespace": "kube-system"}
    return manifest("v1", "ConfigMap", "cluster-autoscaler-status", meta, data={"status": text})


def group_node(name, pool="general", kind="medium", zone="a", labels=None, meta=None, **fields):
    """It belongs to the group that is called `pool`, or `pool-<zone>`."""
    own = {"pool": pool, INSTANCE_TYPE: kind}
    made = node(name, zone=zone, labels=own | (labels or {}), **fields)
    made["metadata"] |= meta or {}
    return made
