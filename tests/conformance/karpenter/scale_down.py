"""Compares what we say of each node with what the real Karpenter then does to it.

python -m tests.conformance.karpenter.scale_down BINARY CRD_FOLDER...

Each situation has a NodePool with one node, and most have an unmanaged node with room. A label
keeps their pods apart. The nodes have do-not-disrupt until everything is in place.
"""

import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from scheduler_core import build_engine
from scheduler_core.analysis.capacity.scale_down import ScaleDownCheck
from scheduler_core.analysis.context import AnalysisContext
from scheduler_core.disruption.check import DO_NOT_DISRUPT, SAFE_TO_EVICT, SCALE_DOWN_DISABLED
from scheduler_core.model.node import Node
from tests.conformance.karpenter.generator import CAPACITY, NODE_CLASS, POOL, PREFERRED, TYPE, TYPES
from tests.conformance.karpenter.recorder import CLAIMS, PODS, POOLS, define_karpenter, karpenter
from tests.support.build import HOSTNAME, ZONE, node, pod, state_of
from tests.support.builders.autoscalers import instance_types, node_pool, rule
from tests.support.builders.capacity import budget, of, replica
from tests.support.cluster.api import url_of
from tests.support.cluster.control_plane import control_plane
from tests.support.manifests import manifest
from tests.support.waiting import eventually

NODES, PDBS = "/api/v1/nodes", "/apis/policy/v1/poddisruptionbudgets"
READY = {"conditions": [{"type": "Ready", "status": "True"}]}
NOW = datetime.now(UTC)
# Karpenter checks each command for 15 seconds, and makes one at a time.
QUIET_SECONDS = 75


def window(hours_ago, day="*", weekday="*"):
    start = NOW - timedelta(hours=hours_ago)
    schedule = f"0 {start.hour} {day} * {weekday}"
    return {"disruption": {"budgets": [{"nodes": "0", "schedule": schedule, "duration": "3h"}]}}


def none_for(*reasons):
    return {"disruption": {"budgets": [{"nodes": "0", "reasons": list(reasons)}]}}


SITUATIONS = {
    "fits": {},
    "empty": {"pods": 0},
    "empty-dir": {"spec": {"volumes": [{"name": "scratch", "emptyDir": {}}]}},
    "bare": {"bare": True},
    "others-marks": {"marks": {SAFE_TO_EVICT: "false"}, "node": {SCALE_DOWN_DISABLED: "true"}},
    "node-marked": {"node": {DO_NOT_DISRUPT: "true"}},
    "pod-marked": {"marks": {DO_NOT_DISRUPT: "true"}},
    "daemon-marked": {"marks": {DO_NOT_DISRUPT: "true"}, "spec": {"kind": "DaemonSet"}},
    "duration-lasts": {"marks": {DO_NOT_DISRUPT: "5h"}},
    "duration-over": {"marks": {DO_NOT_DISRUPT: "5m"}},
    "duration-invalid": {"marks": {DO_NOT_DISRUPT: "yes"}},
    "pdb-none": {"pdbs": [0]},
    "pdb-one-of-two": {"pdbs": [1], "pods": 2},
    "pdb-twice": {"pdbs": [1, 1]},
    "pdb-tolerant": {"pdbs": [0], "spec": {"tolerations": [{"operator": "Exists"}]}},
    "when-empty": {"disruption": {"consolidationPolicy": "WhenEmpty"}},
    "never": {"disruption": {"consolidateAfter": "Never"}, "pods": 0},
    "not-yet": {"disruption": {"consolidateAfter": "1h"}},
    "budget-its-reason": none_for("Underutilized"),
    "budget-other-reason": none_for("Underutilized") | {"pods": 0},
    "budget-in-window": window(1),
    "budget-after-window": window(5) | {"pods": 0},
    "budget-either-day": window(0, "*/31", str(NOW.isoweekday() % 7)) | {"pods": 0},
    "budget-invalid": window(5, weekday="7") | {"pods": 0},
    "cheaper": {"home": False},
    "none-cheaper": {"home": False, "cpu": "3"},
    "no-place": {"spec": {"nodeSelector": {"disk": "ssd"}}},
    "prefers-apart": {"cpu": "3", "shy": True},
}
# Beside an on-demand node that can go, Karpenter replaces both at once with one spot node.
ALONE = {"spot-to-spot": {"home": False, "capacity": "spot"}}


def pool_and_claim(name, disruption=None, capacity="on-demand", **_):
    rules = [rule(CAPACITY, capacity), rule(TYPE, "lean.x2", "lean.x4")]
    template = {"nodeClassRef": NODE_CLASS, "expireAfter": "Never"}
    disruption = {"consolidateAfter": "0s"} | (disruption or {})
    pool = node_pool(name, *rules, labels={"case": name}, template=template, disruption=disruption)
    meta = {"labels": {POOL: name, "case": name}, "annotations": {DO_NOT_DISRUPT: "true"}}
    spec = template | {"requirements": [rules[0], rule(TYPE, "lean.x4"), rule(ZONE, "a")]}
    return pool, manifest("karpenter.sh/v1", "NodeClaim", name, meta, spec=spec)


def contents(name, on, pods=1, cpu="1", home=True, shy=False, bare=False, **more):
    spec = dict(more.get("spec", {}))
    spec["nodeSelector"] = {"case": name} | spec.get("nodeSelector", {})
    spec["status"] = READY | {"phase": "Running", "startTime": f"{NOW - timedelta(hours=1):%FT%TZ}"}
    if shy:
        term = {"topologyKey": HOSTNAME, "labelSelector": of(name)}
        spec["affinity"] = {
            "podAntiAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": term}]}
        }
        yield replica(f"{name}-home", f"home-{name}", **spec)
    if home:
        room = {"cpu": "16", "zone": "a", "labels": {"case": name}, "status": READY}
        yield node(f"home-{name}", providerID=f"other://{name}", **room)
    for index in range(pods):
        meta = {"annotations": more.get("marks", {})}
        key = f"{name}-{index}"
        yield pod(key, on=on, **spec) if bare else replica(key, on, cpu, meta=meta, **spec)
    for index, allowed in enumerate(more.get("pdbs", ())):
        counts = {"expectedPods": pods, "currentHealthy": pods, "desiredHealthy": pods - allowed}
        made = budget(name, counts | {"disruptionsAllowed": allowed}, maxUnavailable=allowed)
        yield made | {"metadata": made["metadata"] | {"name": f"{name}-{index}"}}


def items(api, url):
    return api.listing(url)["items"]


def set_up(api, situations):
    """Returns each situation's node."""
    for name, situation in situations.items():
        pool, claim = pool_and_claim(name, **situation)
        api.call("POST", POOLS, pool)
        api.call("POST", CLAIMS, claim)

    def having(label):
        return [each for each in items(api, NODES) if label in each["metadata"]["labels"]]

    eventually(lambda: len(having("karpenter.sh/registered")) == len(situations))
    nodes = {each["metadata"]["labels"][POOL]: each["metadata"]["name"] for each in having(POOL)}
    objects = [
        each for name, on in nodes.items() for each in contents(name, on, **situations[name])
    ]
    for owner in (o for each in objects for o in each["metadata"].get("ownerReferences", ())):
        owner["uid"] = owner["name"]
    api.create_all(objects)
    for each in items(api, NODES):
        api.call("PATCH", url_of(each) + "/status", {"status": READY})
        api.call("PATCH", url_of(each), {"spec": {"taints": None}})
    eventually(lambda: len(having("karpenter.sh/initialized")) == len(situations))
    for name, on in nodes.items():
        marks = {DO_NOT_DISRUPT: None} | situations[name].get("node", {})
        api.call("PATCH", f"{NODES}/{on}", {"metadata": {"annotations": marks}})
    return nodes


def watch(api, nodes):
    """What becomes of each node. No replacement ever becomes Ready, so it only ever begins."""
    fates, changed = {}, time.monotonic()
    while time.monotonic() - changed < QUIET_SECONDS:
        time.sleep(1)
        claims = {each["metadata"]["name"]: each for each in items(api, CLAIMS)}
        for name in nodes.keys() - fates.keys():
            conditions = claims.get(name, {}).get("status", {}).get("conditions", ())
            if name not in claims or any(c["type"] == "DisruptionReason" for c in conditions):
                fates[name], changed = "removed", time.monotonic()
    for claim in claims.values():
        if claim["metadata"]["name"] not in nodes:
            fates[claim["metadata"]["labels"][POOL]] = (
                f"replaced {claim['metadata']['labels'][TYPE]}"
            )
    return fates


def compare(situations, binary, crds):
    with control_plane() as api:
        define_karpenter(api, map(Path, crds))
        with karpenter(api, binary, joins_after="1s"):
            nodes = set_up(api, situations)
            dump = [each for url in (NODES, PODS, PDBS, POOLS, CLAIMS) for each in items(api, url)]
            taken, fates = datetime.now(UTC), watch(api, nodes)
            events = items(api, "/api/v1/events")
    state = state_of(*dump, *events, instance_types(*TYPES))
    check, differences = ScaleDownCheck(AnalysisContext(state, build_engine(), taken)), 0
    for name, on in sorted(nodes.items()):
        ours, theirs = check.judge(state.objects.of(Node)[on]), fates.get(name, "stays")
        outcome, _, kind = theirs.partition(" ")
        same = ours.outcome.replace("waits", "stays") == outcome and kind in ours.verdict
        differences += not same
        print(f"{'same' if same else 'DIFFERS'} {name}: it {theirs}. Ours: {ours.verdict}")
        for said in ours.said[:1]:
            print(f"    {said.source}: {said.text[:200]}")
    print(f"{len(nodes) - differences} of {len(nodes)} are the same.")
    return differences


def main(binary, *crds):
    return bool(sum(compare(each, binary, crds) for each in (ALONE, SITUATIONS)))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
