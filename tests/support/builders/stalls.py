"""Workloads in the middle of a rollout."""

from tests.support.build import ZONE, node, owned_by
from tests.support.builders.what_if import apart, member, stateful, workload
from tests.support.manifests import SERVED, manifest

ZONES = [node(f"n{number}", zone=zone) for number, zone in enumerate("abc", 1)]
BY_ZONE = {"affinity": apart("web", ZONE)}
ROLLING = {"type": "RollingUpdate"}


def served(obj):
    return obj | {"metadata": obj["metadata"] | SERVED}


def replica_set(version, replicas, cpu, **pod_spec):
    made = workload("web", replicas, cpu, "ReplicaSet", **pod_spec)
    made["metadata"] |= {"name": f"web-{version}"} | owned_by("Deployment", "web")
    return served(made)


def running(nodes=("n1", "n2", "n3"), cpu="1", spec=None, **pod_spec):
    """The Deployment `web`, with a pod on each of those nodes."""
    return [
        served(
            workload("web", len(nodes), cpu, spec={"strategy": ROLLING} | (spec or {}), **pod_spec)
        ),
        replica_set("v1", len(nodes), cpu, **pod_spec),
        *(member(f"web-{number}", on, cpu, **pod_spec) for number, on in enumerate(nodes)),
    ]


def surging(
    nodes=("n1", "n2", "n3"), cpu="1", new_cpu="1100m", pending=True, spec=None, **pod_spec
):
    """The same after a change of its request, with one new pod asked for."""
    _, *old = running(nodes, cpu, **pod_spec)
    new = running(nodes, new_cpu, spec, **pod_spec)[0]
    surge = [member("web-new", None, new_cpu, version="v2", **pod_spec)] * pending
    return [new, *old, replica_set("v2", 1, new_cpu, **pod_spec), *surge]


def quota(**hard):
    return manifest("v1", "ResourceQuota", "team", spec={"hard": hard})


def stale_stateful_set(cpu="1", **pod_spec):
    """`db-0` asks for 64 CPUs, and the template has been corrected since."""
    db = workload("db", 2, cpu, "StatefulSet", {"updateStrategy": ROLLING}, **pod_spec)
    pod = stateful("db-0", None, "64")
    pod["metadata"]["labels"]["controller-revision-hash"] = "db-1"
    return [served(db) | {"status": {"currentRevision": "db-1", "updateRevision": "db-2"}}, pod]
