"""Runs a Karpenter with the KWOK provider against a control plane, and notes what it launches."""

import contextlib
import json
import os
import subprocess
import time
from collections import Counter
from datetime import datetime

from tests.conformance.karpenter.generator import ARCH, CAPACITY, POOL, TYPE, TYPES
from tests.support.build import ZONE
from tests.support.cluster.add_ons import define_add_ons
from tests.support.cluster.api import url_of
from tests.support.cluster.control_plane import free_port, running
from tests.support.waiting import eventually

POOLS, CLAIMS = "/apis/karpenter.sh/v1/nodepools", "/apis/karpenter.sh/v1/nodeclaims"
NODE_CLASSES = "/apis/karpenter.kwok.sh/v1alpha1/kwoknodeclasses"
PODS = "/api/v1/pods"
DUMPED = (
    *(POOLS, PODS, "/api/v1/nodes", "/apis/apps/v1/daemonsets"),
    *("/api/v1/persistentvolumes", "/api/v1/persistentvolumeclaims"),
)
# Karpenter waits a second for more pods before each round.
ROUND_SECONDS = 3


def define_karpenter(api, folders):
    for path in sorted(path for folder in folders for path in folder.glob("*.yaml")):
        define_add_ons(api, path)


@contextlib.contextmanager
def karpenter(api, binary, types=TYPES, joins_after="24h"):
    """With the default, no launched node ever joins."""
    path = api.folder / "instance-types.json"
    path.write_text(json.dumps([_for_kwok(each) for each in types]))
    node_class = {"apiVersion": "karpenter.kwok.sh/v1alpha1", "kind": "KWOKNodeClass"}
    node_class |= {"metadata": {"name": "default"}, "spec": {"nodeRegistrationDelay": joins_after}}
    api.call("POST", NODE_CLASSES, node_class)
    flags = [f"--instance-types-file-path={path}", "--disable-leader-election"]
    flags += [f"--metrics-port={free_port()}", f"--health-probe-port={free_port()}"]
    environment = os.environ | {"KUBECONFIG": str(api.kubeconfig())}
    with (
        (api.folder / "karpenter.log").open("w") as log,
        running([str(binary), *flags], env=environment, stdout=log, stderr=subprocess.STDOUT),
    ):
        yield


def record(api, binary, objects):
    """The cluster once the scheduler has tried every pod, and what Karpenter did about it."""
    with api.scratch():
        for pool in (each for each in objects if each["kind"] == "NodePool"):
            api.call("POST", POOLS, pool)
        for made in api.create_all([each for each in objects if each["kind"] != "NodePool"]):
            if made["kind"] == "Node":
                api.call("PATCH", url_of(made), {"spec": {"taints": None}})
        with karpenter(api, binary):
            eventually(lambda: all(_holds(pool, "Ready") for pool in items(api, POOLS)))
            with api.scheduler():
                eventually(lambda: all(map(was_tried, items(api, PODS))))
            served = [each for url in DUMPED for each in items(api, url)]
            pending = [pod for pod in items(api, PODS) if not pod["spec"].get("nodeName")]
            claims = _until_no_more(api, pending[0]) if pending else []
            refused = _refused(api)
    for each in served:
        each["metadata"].pop("managedFields", None)
    launches = [_launch(claim["metadata"]["labels"]) for claim in claims]
    return {"served": served, "refused": refused, "launches": launches}


def items(api, url):
    return api.listing(url)["items"]


def _holds(obj, kind):
    conditions = obj.get("status", {}).get("conditions", ())
    return any((each["type"], each["status"]) == (kind, "True") for each in conditions)


def was_tried(pod):
    return pod["spec"].get("nodeName") or pod["status"].get("conditions")


def _until_no_more(api, pod):
    """A change to a Pending pod starts a round at once."""
    sizes, claims = [], []
    while sizes[-3:] != [len(claims)] * 3:
        api.call("PATCH", url_of(pod), {"metadata": {"annotations": {"turn": str(len(sizes))}}})
        time.sleep(ROUND_SECONDS)
        eventually(lambda: all(_holds(claim, "Launched") for claim in items(api, CLAIMS)))
        sizes.append(len(claims := items(api, CLAIMS)))
    return claims


def _refused(api):
    """By workload, the pods that its last round could not place."""
    lines = (api.folder / "karpenter.log").read_text().splitlines()
    entries = [json.loads(line) for line in lines if '"could not schedule pod"' in line]
    rounds = {entry["reconcileID"]: None for entry in entries}
    last = [entry for entry in entries if entry["reconcileID"] == next(reversed(rounds))]
    recent = last and time.time() - _seconds(last[0]["time"]) < 2 * ROUND_SECONDS
    names = {entry["Pod"]["name"] for entry in last if recent}
    return dict(Counter(name.rpartition("-")[0] for name in names))


def _seconds(text):
    return datetime.fromisoformat(text).timestamp()


def _launch(labels):
    kind = next(each for each in TYPES if each["name"] == labels[TYPE])
    price = next(o["price"] for o in kind["offerings"] if o["capacityType"] == labels[CAPACITY])
    return {"pool": labels[POOL], "type": labels[TYPE], "zone": labels[ZONE], "price": price}


def _for_kwok(kind):
    offerings = [
        {
            "Price": each["price"],
            "Available": True,
            "Requirements": [
                {"key": key, "operator": "In", "values": [value]}
                for key, value in ((CAPACITY, each["capacityType"]), (ZONE, each["zone"]))
            ],
        }
        for each in kind["offerings"]
    ]
    return {
        "name": kind["name"],
        "offerings": offerings,
        "architecture": kind["labels"].get(ARCH, "amd64"),
        "operatingSystems": ["linux"],
        "resources": kind["capacity"],
    }
