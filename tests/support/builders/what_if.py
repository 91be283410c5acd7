"""Workloads in a few lines, and a scenario's result in a few words."""

from datetime import timedelta
from functools import partial

from scheduler_core import build_engine
from scheduler_core.controllers.api_server import REPLACES
from scheduler_core.model.decoding import to_manifest
from scheduler_core.model.pod import Pod
from scheduler_core.simulate import simulate
from scheduler_core.simulate.outcome import harmed_pods, outcome_of
from scheduler_core.simulate.rehearsal import rehearse_on
from scheduler_core.simulate.scenario import scenario_from
from tests.support.build import HOSTNAME, NOW, ZONE, node, pod, state_of
from tests.support.builders.explain import owned_by
from tests.support.builders.plugins import bound
from tests.support.manifests import anti_affinity, container, manifest

N1, N2 = node("n1", zone="a"), node("n2", zone="b")
TWO = [N1, N2]
EVERYTHING = [{"operator": "Exists"}]
UNREADY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "False"}]}
LEAVING = {"deletionTimestamp": "2025-06-01T11:59:00Z"}


def app(name):
    return {"matchLabels": {"app": name}}


def apart(name, key=HOSTNAME, **term):
    return anti_affinity(topologyKey=key, labelSelector=app(name), **term)


def member(name, on, cpu="1", kind="Deployment", meta=None, version="v1", **fields):
    """A pod of the workload that its name begins with: `web-1` is of `web`."""
    workload = name.rpartition("-")[0]
    labels, owner = {"app": workload}, owned_by(kind, workload)
    if kind == "Deployment":
        labels["pod-template-hash"] = version
        owner = owned_by("ReplicaSet", f"{workload}-{version}")
    return pod(
        name, on=on, requests={"cpu": cpu}, labels=labels, meta=owner | (meta or {}), **fields
    )


def stateful(name, on, cpu="1", **fields):
    return member(name, on, cpu, "StatefulSet", **fields)


def daemon(on, cpu="1", **fields):
    return member(f"agent-{on}", on, cpu, "DaemonSet", **fields)


def static(on, cpu="1"):
    mirror = {"annotations": {"kubernetes.io/config.mirror": "x"}} | owned_by("Node", on, "v1")
    return pod(f"etcd-{on}", on=on, requests={"cpu": cpu}, meta=mirror)


def workload(name, replicas=None, cpu="1", kind="Deployment", spec=None, **pod_spec):
    labels = {"labels": {"app": name}}
    template = {"metadata": labels, "spec": {"containers": [container({"cpu": cpu})]} | pod_spec}
    spec = {"template": template} | (spec or {})
    spec |= {} if kind == "Job" else {"selector": app(name)}
    spec |= {} if replicas is None else {"replicas": replicas}
    return manifest("batch/v1" if kind == "Job" else "apps/v1", kind, name, spec=spec)


def budget(of, status=None, name=None, **spec):
    spec = {"selector": app(of)} | spec
    return manifest("policy/v1", "PodDisruptionBudget", name or of, spec=spec, status=status or {})


def disk(zone, name="data"):
    """A claim, and its volume in that zone."""
    term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}
    return bound(name, nodeAffinity={"required": {"nodeSelectorTerms": [term]}})


def scale(name, replicas):
    return {"scale": {"workload": name, "replicas": replicas}}


def requesting(name, **requests):
    return {"setRequests": {"workload": name, "requests": requests}}


def rehearsed(cluster, *steps, traced=False):
    scenario = scenario_from({"steps": list(steps)})
    return simulate(state_of(*cluster), build_engine(), NOW, scenario, traced=traced)


def outcome(cluster, *steps):
    return outcome_after(rehearsed(cluster, *steps), scenario_from({"steps": list(steps)}))


def fates(cluster, *steps):
    """By pod name: where it came from, and where it went or what became of it."""
    result = outcome(cluster, *steps)
    ends = [(each, each.to) for each in result.placements]
    for end in ("unschedulable", "lost", "blocked"):
        ends += [(each, end) for each in getattr(result, end)]
    found = {p.pod.partition("/")[2]: f"{p.source or p.origin} > {end}" for p, end in ends}
    assert len(found) == len(ends), "a pod has two fates"
    return found


def pods_after(cluster, *steps):
    pods = rehearsed(cluster, *steps).state.objects.of(Pod).values()
    return {each.name: each.spec.node_name for each in pods}


def outcome_after(run, scenario=None):
    """The outcome of one simulation, in one order."""
    sandbox = run.sandbox
    unchanged = partial(simulate, sandbox.before, sandbox.engine, sandbox.now)
    return outcome_of(run, harmed_pods(run, unchanged if scenario and scenario.steps else None))


def applying(*manifests):
    return {"apply": list(manifests)}


def running(*manifests):
    """The cluster once these manifests have rolled out, as if an API server had served it."""
    nodes = [each for each in manifests if each["kind"] == "Node"]
    run = rehearsed(nodes, applying(*(each for each in manifests if each["kind"] != "Node")))
    return served(run)


def served(run):
    """A simulation's last state, as manifests with resource versions and creation times."""
    found = [to_manifest(obj) for obj in run.state.objects.all()]
    for number, each in enumerate(found, 1):
        created = (NOW - timedelta(days=1) + timedelta(seconds=number)).isoformat()
        each["metadata"] |= {"resourceVersion": str(number), "creationTimestamp": created}
        each["metadata"].get("annotations", {}).pop(REPLACES, None)
    return found


def rehearsal(cluster, *steps, traced=False, **fields):
    """In as many orders as the product tries."""
    scenario = scenario_from({"steps": list(steps)} | fields)
    return rehearse_on(state_of(*cluster), build_engine(), NOW, scenario, traced=traced)


def ending(cluster, *steps):
    """The one rollout's outcome, and its updated, old and Pending pods."""
    (rollout,) = outcome(cluster, *steps).rollouts
    return rollout.outcome, rollout.updated, rollout.old, rollout.pending


def rolling(field="strategy", **limits):
    return {field: {"type": "RollingUpdate", "rollingUpdate": limits}}


def quota(name="limit", scopes=(), selector=(), **hard):
    """`requests_cpu` stands for `requests.cpu`."""
    spec = {"hard": {key.replace("_", "."): str(value) for key, value in hard.items()}}
    spec |= {"scopes": list(scopes), "scopeSelector": {"matchExpressions": list(selector)}}
    return manifest("v1", "ResourceQuota", name, spec=spec)


def hpa(of, least, most, kind="Deployment"):
    spec = {"scaleTargetRef": {"kind": kind, "name": of}, "minReplicas": least, "maxReplicas": most}
    return manifest("autoscaling/v2", "HorizontalPodAutoscaler", of, spec=spec)
