"""Asks the real cluster-autoscaler about the situations of the scale-down tests.

python -m tests.conformance.cluster_autoscaler.scale_down BINARY

It runs with its default flags for scale-down, and taints the node if it finds it unneeded.
"""

import copy
import json
import sys
from datetime import UTC, datetime

from scheduler_core import build_engine
from scheduler_core.analysis.capacity.scale_down import ScaleDownCheck
from scheduler_core.analysis.context import AnalysisContext
from scheduler_core.controllers.autoscalers.cluster_autoscaler.scale_down import CANDIDATE
from scheduler_core.disruption.check import SCALE_DOWN_DISABLED
from scheduler_core.disruption.pdbs import PDBTracker
from scheduler_core.model.node import Node
from scheduler_core.model.policy import PodDisruptionBudget
from tests.conformance.cluster_autoscaler.recorder import STATUS, cluster_autoscaler, configure
from tests.core.controllers.autoscalers.cluster_autoscaler import test_scale_down as tests
from tests.support.build import NOW, pod, state_of
from tests.support.builders.capacity import replica, workload
from tests.support.builders.scale_down import with_annotation, with_meta
from tests.support.cluster.control_plane import control_plane
from tests.support.waiting import eventually

KWOK = "cluster-autoscaler.kwok.nodegroup"
LOOPS = 6
# It taints this node, but the Eviction API would refuse the drain.
REFUSED_LATER = "a PDB, although safe to evict"


def beside(priority):
    full = pod("filler", on="home", requests={"cpu": "16"}, priority=priority)
    return [replica("web-1", "n", priority=100), full]


SITUATIONS = {name: manifests for name, (manifests, _) in tests.POD_RULES.items()} | {
    "scale-down-disabled": [with_annotation(tests.N, SCALE_DOWN_DISABLED)],
    "the minimum": [
        with_meta(tests.N, annotations={f"{KWOK}/{n}-count": "1" for n in ("min", "desired")})
    ],
    "no other place": beside(0),
    "an expendable pod's room": beside(-11),
    "one of the GPUs": tests.training("1"),
    "most of the GPUs": tests.training("3"),
}


def as_served(manifests, shift):
    """With the controllers, UIDs and statuses that a real cluster would have."""
    objects = {(o["kind"], o["metadata"]["name"]): o for o in (tests.HOME, tests.N, *manifests)}
    state, given = state_of(*objects.values()), {kind for kind, _ in objects}
    for each in list(objects.values()):
        for owner in each["metadata"].get("ownerReferences", ()):
            if owner["kind"] not in {*given, "Cluster"}:
                made = workload(owner["kind"], owner["name"])
                made["apiVersion"] = "batch/v1" if owner["kind"] == "Job" else "apps/v1"
                made = with_meta(made, namespace=each["metadata"]["namespace"])
                objects[owner["kind"], owner["name"]] = made
    for (kind, name), each in copy.deepcopy(objects).items():
        meta = each["metadata"]
        meta |= {"uid": name} | (
            {} if kind == "Node" else {"namespace": meta.get("namespace", "default")}
        )
        meta.setdefault("creationTimestamp", NOW.isoformat())
        for key in meta.keys() & {"creationTimestamp", "deletionTimestamp"}:
            meta[key] = f"{datetime.fromisoformat(meta[key]) + shift:%FT%TZ}"
        if kind == "Node":
            each["spec"]["providerID"] = f"{'kwok' if name == 'n' else 'other'}:{name}"
            each["status"]["capacity"] = each["status"]["allocatable"]
            each["status"]["conditions"] = [{"type": "Ready", "status": "True"}]
            meta.setdefault("annotations", {})[f"{KWOK}/name"] = "general"
        if pdb := state.objects.get(PodDisruptionBudget, name, meta.get("namespace", "")):
            healthy, desired = PDBTracker(state, state).healthy_counts(pdb)
            each["status"] = {"expectedPods": healthy, "disruptionsAllowed": healthy - desired}
        yield each


def ask(api, binary, manifests):
    """Our answer, and whether the real one finds the node unneeded."""
    now = datetime.now(UTC)
    objects = list(as_served(manifests, now - NOW))
    with api.scratch():
        configure(
            api, [with_meta(o, name="general") for o in objects if o["metadata"]["name"] == "n"]
        )
        api.load(objects)
        with cluster_autoscaler(api, binary) as log:
            eventually(lambda: log().count("Starting main loop") > LOOPS)
            status = api.listing(STATUS)["items"]
        unneeded = CANDIDATE in json.dumps(api.call("GET", "/api/v1/nodes/n")["spec"])
    state = state_of(*status, *(with_meta(each, resourceVersion="1") for each in objects))
    check = ScaleDownCheck(AnalysisContext(state, build_engine(), now))
    return check.judge(state.objects.of(Node)["n"]), unneeded


def main(binary):
    differences = 0
    with control_plane() as api:
        for name, manifests in SITUATIONS.items():
            ours, unneeded = ask(api, binary, manifests)
            same = ours.outcome == ("removed" if unneeded else "stays")
            differences += not same and name != REFUSED_LATER
            word = "same" if same else "known" if name == REFUSED_LATER else "DIFFERS"
            print(f"{word} {name}: {unneeded=}. {ours.verdict}", flush=True)
    print(f"{differences} of {len(SITUATIONS)} differ for no known reason.")
    return bool(differences)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
