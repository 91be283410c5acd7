"""Small clusters with measured use."""

from datetime import timedelta

from scheduler_core.analysis.usage.profiles import Profiles
from scheduler_core.analysis.usage.samples import FileSamples
from tests.support.build import NOW, node, snapshot_of
from tests.support.builders.capacity import replica, workload
from tests.support.manifests import manifest

API = "metrics.k8s.io/v1beta1"


def ago(now=NOW, **span):
    return (now - timedelta(**span)).isoformat()


def member(name, on, cpu="3", memory="1Gi", kind="StatefulSet", limits=None, **fields):
    """`web-1` belongs to `web`. Its one container is `main`."""
    resources = {"requests": {"cpu": cpu, "memory": memory}, "limits": limits or {}}
    containers = [{"name": "main", "image": "app", "resources": resources}]
    return replica(name, on, kind=kind, **{"containers": containers} | fields)


def pod_sample(name, cpu="500m", memory="800Mi", at=None, containers=("main",)):
    used = [{"name": each, "usage": {"cpu": cpu, "memory": memory}} for each in containers]
    meta = {"namespace": "default"}
    return manifest(API, "PodMetrics", name, meta, timestamp=at or ago(), containers=used)


def node_sample(name, cpu, memory, at=None):
    usage = {"cpu": cpu, "memory": memory}
    return manifest(API, "NodeMetrics", name, timestamp=at or ago(), usage=usage)


def moment(manifests, hours_ago=0, **use):
    """With a sample of each placed pod. `use` gives a workload's CPU and memory."""
    pods = [m for m in manifests if m["kind"] == "Pod" and m["spec"].get("nodeName")]
    samples = [
        pod_sample(name, *use.get(name.rpartition("-")[0], ()), at=ago(hours=hours_ago))
        for name in (pod["metadata"]["name"] for pod in pods)
    ]
    return [*manifests, *samples]


def profiles_of(manifests, hours=range(24), **use):
    samples = FileSamples()
    for hour in hours:
        objects = snapshot_of(*moment(manifests, hour, **use)).objects
        samples.read(objects, NOW - timedelta(hours=hour))
    return Profiles(samples.rollup())


# Each pod fills a node and uses a sixth of it. The fourth node is spare already.
NODES = [node(f"n{i}") for i in range(4)]
WEB = workload("StatefulSet", "web", containers=member("web-0", None)["spec"]["containers"])
OVERSIZED = [*NODES, WEB, *(member(f"web-{i}", f"n{i}") for i in range(3))]
