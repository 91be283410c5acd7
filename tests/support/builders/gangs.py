"""GPU nodes, gangs and tenants in a few lines."""

from pathlib import Path

from scheduler_core import build_engine, read_config
from scheduler_core.model.pod import Pod
from tests.support.build import engine_of, node, pod
from tests.support.builders.explain import owned_by
from tests.support.manifests import container, manifest
from tests.support.rig import Rig

GPU = "nvidia.com/gpu"
LABEL = "scheduling.x-k8s.io/pod-group"
DEPLOY = Path(__file__).parents[3] / "deploy"


def profile(name):
    return str(DEPLOY / "profiles" / f"{name}.yaml")


def engine(name):
    return build_engine(read_config(profile(name)))


RELEASING = {
    "plugins": {"multiPoint": {"enabled": [{"name": "Coscheduling"}]}},
    "pluginConfig": [{"name": "Coscheduling", "args": {"releasePartialGangs": True}}],
}


def releasing():
    return engine_of([], profiles=[RELEASING])


def gpu_node(name, gpus, **fields):
    return node(name, cpu="64", memory="64Gi", extra={GPU: str(gpus)}, **fields)


def worker(name, gpus=1, *, on=None, namespace="default", meta=None, **fields):
    limits = {GPU: str(gpus)} if gpus else {}
    resources = {"requests": {"cpu": "1"} | limits, "limits": limits}
    meta = {"namespace": namespace} | (meta or {})
    return pod(
        name, on=on, containers=[container() | {"resources": resources}], meta=meta, **fields
    )


def group(name, minimum, meta=None, **spec):
    spec = {"minMember": minimum} | spec
    return manifest("scheduling.x-k8s.io/v1alpha1", "PodGroup", name, meta, spec=spec)


def members(name, count, gpus=1, *, on=(), first=0, owned=False, meta=None, **fields):
    """The first of them are placed on the nodes `on`."""
    meta = (owned_by("Job", name, "batch/v1") if owned else {}) | (meta or {})
    nodes = [*on, *[None] * count]
    return [
        worker(f"{name}-{first + i}", gpus, on=nodes[i], labels={LABEL: name}, meta=meta, **fields)
        for i in range(count)
    ]


def gang(name, count, gpus=1, **fields):
    meta = {"namespace": fields.get("namespace", "default")}
    return [group(name, count, meta), *members(name, count, gpus, **fields)]


def job(name):
    return manifest("batch/v1", "Job", name, spec={"backoffLimit": 6})


def quota(namespace, least, most=None):
    spec = {"min": {GPU: least}} | ({"max": {GPU: most}} if most is not None else {})
    meta = {"namespace": namespace}
    return manifest("scheduling.x-k8s.io/v1alpha1", "ElasticQuota", "gpus", meta, spec=spec)


def running(name, *manifests):
    return Rig(*manifests, engine=engine(name)).run()


def placed(rig):
    """The names of the pods that hold a node."""
    return sorted(each.name for each in rig.state.objects.of(Pod).values() if each.spec.node_name)


def victims(rig):
    return sorted(eviction.pod.partition("/")[2] for eviction in rig.cluster.evictions)
