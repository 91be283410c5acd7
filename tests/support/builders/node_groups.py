"""cluster-autoscaler's status, and the nodes of its groups, in a few lines."""

from collections import Counter
from datetime import timedelta

import yaml

from scheduler_core import build_engine
from scheduler_core.model.node import INSTANCE_TYPE
from scheduler_core.simulate.autoscaling import start_autoscalers
from scheduler_core.simulate.sandbox import Sandbox
from tests.support.build import NOW, node, state_of
from tests.support.builders.autoscalers import forecast_of
from tests.support.builders.what_if import member
from tests.support.manifests import manifest

DATA = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]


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


def full(name, pool="general", cpu="4", **fields):
    """A node of a group, and a pod that takes all of its CPUs."""
    return group_node(name, pool, cpu=cpu, **fields), member(f"hog-{name}", name, cpu)


def zoned(zones):
    """A group with one full node in each zone."""
    nodes = (each for zone in zones for each in full(f"n-{zone}", zone=zone))
    return status(*(group(f"general-{zone}") for zone in zones)), *nodes


def pending(count=1, cpu="1", name="web", **spec):
    return [member(f"{name}-{number}", None, cpu, **spec) for number in range(count)]


def said(pod, reason, message, minutes=2):
    """An event of cluster-autoscaler's about a pod."""
    about = {"kind": "Pod", "namespace": "default", "name": pod}
    fields = {"reason": reason, "message": message, "lastTimestamp": ago(minutes)}
    meta = {"namespace": "default"}
    return manifest("v1", "Event", f"{pod}.{reason}", meta, involvedObject=about, **fields)


def plan_of(*objects, closed=()):
    """What the autoscalers decide first."""
    sandbox = Sandbox(state_of(*objects), build_engine(), NOW)
    sandbox.closed_zones.update(closed)
    start_autoscalers(sandbox)
    sandbox.run()
    return sandbox.scale_ups[0]


def reasons(*objects, **options):
    """For the first pod that is refused."""
    obstacles = next(iter(plan_of(*objects, **options).refused.values()))
    return [(each.kind, each.why) for each in obstacles]


def outcomes(*objects):
    return Counter(each.outcome for each in forecast_of(*objects).pods)
