"""Parts that the tests of explanations share."""

from scheduler_core import Explainer, build_engine
from tests.support.build import node, pod, snapshot_of
from tests.support.manifests import container, node_affinity

TAINT = [{"key": "gpu", "value": "yes", "effect": "NoSchedule"}]
CPU = {"cpu": "1", "memory": "1Gi"}
BIG_AND_SMALL = [node("big", cpu="8", memory="8Gi"), node("small", cpu="2", memory="2Gi")]
ON_PORT_80 = [container(ports=[{"containerPort": 80, "hostPort": 80}])]
GATE = [{"name": "example.com/quota"}]
# kube-scheduler's PreScore fails on a preference that it cannot parse. The API server allows one.
UNPARSABLE = {
    "nodeAffinity": {
        "preferredDuringSchedulingIgnoredDuringExecution": [
            {
                "weight": 1,
                "preference": {
                    "matchExpressions": [{"key": "size", "operator": "Gt", "values": ["many"]}]
                },
            }
        ]
    }
}


def web(**fields):
    return pod("web", **{"requests": CPU} | fields)


def filler(name, on, cpu="4", **fields):
    return pod(name, on=on, requests={"cpu": cpu}, **fields)


def owned_by(kind, name, api_version="apps/v1"):
    owner = {"apiVersion": api_version, "kind": kind, "name": name, "controller": True}
    return {"ownerReferences": [owner]}


def tied_to(name):
    field = {"key": "metadata.name", "operator": "In", "values": [name]}
    return node_affinity({"matchFields": [field]})


def mounting(name):
    return [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]


def from_dump(*manifests):
    """The explanation of `default/web`, knowing what the dump lacks."""
    return Explainer.of(snapshot_of(*manifests), build_engine()).explain("default/web")


def notes(explanation, kind):
    return [note.text for note in explanation.context.notes if note.kind == kind]
