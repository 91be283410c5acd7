"""Seeded clusters with node groups whose nodes are nearly full, and pods that have no node."""

from random import Random

from tests.conformance.karpenter.generator import (
    CAPACITY,
    TYPE,
    TYPES,
    ZONES,
    pending_pods,
    random_daemon,
    replica,
)
from tests.support.build import HOSTNAME, ZONE, owned_by
from tests.support.manifests import container, manifest, priority_class

GROUP = "pool"
_MAX = "cluster-autoscaler.kwok.nodegroup/max-count"
_PASSING_TAINTS = ("status-taint.cluster-autoscaler.kubernetes.io/busy", "NodeWithImpairedVolumes")


def generate(seed):
    """The objects, and a template node for each group."""
    random = Random(seed)
    teams = random.sample(("general", "batch", "edge"), random.randint(1, 2))
    apps = ["web", "api", "worker", "db"][: random.randint(1, 4)]
    daemons = [random_daemon(random, n) for n in range(random.randint(0, 2))]
    objects, templates = [*daemons, priority_class("expendable", -20)], []
    for team in teams:
        kind = random.choice([each for each in TYPES if each["capacity"]["cpu"] != "2"])
        taints = [{"key": "dedicated", "value": team, "effect": "NoSchedule"}]
        taints *= random.random() < 0.3
        for place, zone in enumerate(random.sample(ZONES, random.choice((1, 2, 3, 3)))):
            size = random.randint(1, 2)
            most = size + random.choice((0, 1, 3, 30, 30, 30))
            model = _node(f"{team}-{zone}", team, kind, zone, taints, most)
            templates.append(model)
            # Only a zone that has another group's node is known by its letter.
            empty = place and team != teams[0] and random.random() < 0.4
            empty = empty and any(_zone(each) == zone for each in objects if each["kind"] == "Node")
            for number in range(0 if empty else size):
                objects += _running(random, model, number, daemons, apps)
    for app in apps:
        pods = list(pending_pods(random, app, apps, teams))
        requests = {"cpu": random.choice(("600m", "1100m", "2200m", "5")), "memory": "3Gi"}
        expendable = random.random() < 0.1
        for spec in (each["spec"] for each in pods if each["kind"] == "Pod"):
            spec["containers"][0]["resources"]["requests"] = requests
            spec |= {"priorityClassName": "expendable"} if expendable else {}
        objects += pods
    return objects, templates


def _zone(node):
    return node["metadata"]["labels"][ZONE]


def _node(group, team, kind, zone, taints, most):
    """Its copies never become Ready, so they stay on their way."""
    labels = kind["labels"] | {TYPE: kind["name"], CAPACITY: "on-demand", ZONE: zone}
    meta = {"labels": labels | {GROUP: group, "team": team}, "annotations": {_MAX: str(most)}}
    status = {"capacity": kind["capacity"], "allocatable": kind["allocatable"]}
    status["conditions"] = [{"type": "Ready", "status": "False"}]
    return manifest("v1", "Node", group, meta, spec={"taints": taints}, status=status)


def _running(random, model, number, daemons, apps):
    group, labels = model["metadata"]["name"], model["metadata"]["labels"]
    name, taints = f"old{number}.{group}", model["spec"]["taints"]
    passing = [{"key": random.choice(_PASSING_TAINTS), "effect": "NoSchedule"}]
    spec = {"providerID": f"kwok:{name}", "taints": taints + passing * (random.random() < 0.15)}
    meta = {"labels": labels | {HOSTNAME: name}}
    meta["annotations"] = {"cluster-autoscaler.kwok.nodegroup/name": group}
    status = model["status"] | {"conditions": [{"type": "Ready", "status": "True"}]}
    yield manifest("v1", "Node", name, meta, spec=spec, status=status)
    for daemon in daemons:
        own, owner = daemon["spec"]["template"]["spec"], daemon["metadata"]["name"]
        if own.get("nodeSelector", {}).items() <= labels.items() and (
            "tolerations" in own or not taints
        ):
            meta = owned_by("DaemonSet", owner)
            meta["ownerReferences"][0]["uid"] = owner
            yield manifest("v1", "Pod", f"{owner}-{name}", meta, spec=own | {"nodeName": name})
    cpu = int(model["status"]["capacity"]["cpu"]) * 1000 - random.choice((900, 1700))
    app = random.choice([*apps, "other", "other"])
    spec = {"containers": [container({"cpu": f"{cpu}m"})], "nodeName": name}
    yield replica(f"{app}-{name}", app, spec)
