"""Check the fixes that `explain --fixes` prints, by carrying them out on a case's manifests.

    python -m tests.conformance.fixing [FILE...]

measures every unschedulable pod of the committed recordings, or of the given `.json.gz` cases.
"""

import copy
import gzip
import json
import sys
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from scheduler_core import Explainer, InputError
from scheduler_core.analysis.fixes.replicas import STRONGER
from scheduler_core.model.quantity import exact_value
from tests.conformance import extender, moving
from tests.conformance.compare import explain
from tests.conformance.recording import COMMITTED, key, load
from tests.support.build import engine_of, snapshot_of
from tests.support.cluster.api import Object
from tests.support.kubectl import parse, patched
from tests.support.manifests import node_affinity

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
CONTROLLERS = ("ReplicaSet", "StatefulSet", "DaemonSet", "ReplicationController")


class Case(NamedTuple):
    name: str
    config: Object | None
    authored: list[Object]
    served: list[Object]
    probes: list[str]
    unschedulable: list[str]


def case_in(path: Path) -> Case:
    if path.suffix == ".xz":
        found = load(path)
        stuck = [pod for pod, answer in found.expected.items() if answer.outcome == "unschedulable"]
        return Case(path.name, found.config, found.authored, found.served, [*found.expected], stuck)
    data = json.loads(gzip.decompress(path.read_bytes()))
    answers = data["expected"]
    stuck = [pod for pod, a in answers.items() if not (a.get("feasible") or a.get("preemption"))]
    return Case(path.name, data["config"], data["authored"], data["served"], [*answers], stuck)


def is_(obj, kind, name, namespace=None):
    meta = obj["metadata"]
    here = namespace in (None, meta.get("namespace", "default"))
    return (obj["kind"], meta["name"]) == (kind, name) and here


class Trial:
    """One pod of a case, alone in its cluster, as the scheduler met it."""

    def __init__(self, case: Case, pod: str) -> None:
        self.case, self.key = case, pod
        self.namespace, self.name = pod.split("/")
        self.pod, self.written = (
            next(obj for obj in form if is_(obj, "Pod", self.name, self.namespace))
            for form in (case.served, case.authored)
        )
        owners = self.pod["metadata"].get("ownerReferences", [])
        self.owner = next((owner for owner in owners if owner.get("controller")), None)
        self.others = [
            self._as_its_owner(obj)
            for obj in case.served
            if obj["kind"] != "Pod" or key(obj["metadata"]) not in case.probes
        ]

    def _as_its_owner(self, obj):
        """The generator gives workloads a stub of a template. A real one is what made the pod."""
        if self.owner and is_(obj, self.owner["kind"], self.owner["name"], self.namespace):
            template = obj["spec"]["template"] | {"spec": self.written["spec"]}
            return obj | {"spec": obj["spec"] | {"template": template}}
        return obj

    def fixes(self):
        printed = explain([*self.others, self.pod], self.case.config, self.key, "--fixes")
        return printed[self.key]["fixes"]

    def outcomes(self, fix):
        """The decision after the whole fix, and after it less each one of its parts."""
        calls = [parse(command) for command in fix["commands"]]
        around = [call for call in calls if call.kind not in ("Pod", *CONTROLLERS)]
        around += [change["newNode"] for change in fix["changes"] if change["newNode"]]
        own = [call for call in calls if call not in around]
        anew = any(call.recreates or call.verb == "delete" for call in own)
        before = after = self.pod["spec"]
        for call in own:
            if call.kind != "Pod":
                assert (call.kind, call.name) == (self.owner["kind"], self.owner["name"])
                before = self.written["spec"]
                after = patched({"spec": {"template": {"spec": before}}}, call.patch)
                after = after["spec"]["template"]["spec"]
            elif call.verb == "delete" and len(own) == 1:
                before = after = self.written["spec"]
            elif call.patch:
                after = patched(self.pod, call.patch)["spec"]
        if anew and before is self.pod["spec"]:
            before = _without_label_keys(before, self.written["spec"])
        undone = list(_less_each_part(before, after))
        parts = len(around) + (len(undone) or anew)
        assert parts == len(fix["changes"]), (self.case.name, self.key, parts, fix)
        with extender.serving(self.case.config) as addresses:
            engine = engine_of(**(addresses.fill(self.case.config) or {}))

            def decide(steps, spec, recreated):
                return self._decide(engine, self.applied(engine, steps, spec, recreated))

            # Where the only change to the pod is dropped, the pod is left as it is.
            lone = [(self.pod["spec"], False)] * (len(undone) == 1 or (anew and not undone))
            return decide(around, after, anew), [
                *(decide([s for s in around if s is not step], after, anew) for step in around),
                *(decide(around, *pair) for pair in lone or [(spec, anew) for spec in undone]),
            ]

    def applied(self, engine, steps, spec, recreated):
        """The manifests, the pod last."""
        objects, pod = self.others, self.pod | {"spec": spec}
        for step in steps:
            if isinstance(step, dict):
                objects = _with_new_node(engine, objects, step["like"])
            else:
                namespace = None if step.kind == "Node" else self.namespace
                objects = [
                    _called(step, obj) if is_(obj, step.kind, step.name, namespace) else obj
                    for obj in objects
                ]
        if recreated:
            kept = ("name", "namespace", "labels", "ownerReferences")
            meta = {name: value for name, value in pod["metadata"].items() if name in kept}
            pod = {"apiVersion": "v1", "kind": "Pod", "metadata": meta | {"uid": "anew"}}
            objects, status = self._with_new_claims(objects)
            pod |= {"spec": spec, "status": status}
        return [*objects, pod]

    def _with_new_claims(self, objects):
        """The garbage collector takes the old pod's claims, and controllers make the new one's."""
        uid, spec = self.pod["metadata"]["uid"], self.pod["spec"]
        objects = [
            obj
            for obj in objects
            if all(owner["uid"] != uid for owner in obj["metadata"].get("ownerReferences", []))
        ]
        owner = {"apiVersion": "v1", "kind": "Pod", "name": self.name, "uid": "anew"}
        meta = {"namespace": self.namespace, "ownerReferences": [owner | {"controller": True}]}
        for volume in spec.get("volumes", []):
            name = f"{self.name}-{volume['name']}"
            taken = any(is_(o, "PersistentVolumeClaim", name, self.namespace) for o in objects)
            if "ephemeral" in volume and not taken:
                claim = {"apiVersion": "v1", "kind": "PersistentVolumeClaim"}
                asked = volume["ephemeral"]["volumeClaimTemplate"]["spec"]
                objects.append(claim | {"metadata": meta | {"name": name}, "spec": asked})
        made = []
        for entry in spec.get("resourceClaims", []):
            wanted, name = entry.get("resourceClaimTemplateName"), f"{self.name}-{entry['name']}-x"
            for obj in list(objects):
                if is_(obj, "ResourceClaimTemplate", wanted, self.namespace):
                    claim = {"apiVersion": obj["apiVersion"], "kind": "ResourceClaim"}
                    asked = obj["spec"]["spec"]
                    objects.append(claim | {"metadata": meta | {"name": name}, "spec": asked})
                    made.append({"name": entry["name"], "resourceClaimName": name})
        return objects, {"resourceClaimStatuses": made} if made else {}

    def _decide(self, engine, objects):
        """None if the API server would refuse the pod."""
        try:
            explainer = Explainer.of(snapshot_of(*objects), engine)
        except InputError:
            return None
        return engine.decide(explainer.state, explainer.pod(self.key), explainer.now)

    def best_nodes(self, fix):
        whole, _ = self.outcomes(fix)
        return [whole.nodes[row] for row in whole.best_rows]

    def faults(self, fix):
        if fix["changes"][0]["kind"] == "move":
            with extender.serving(self.case.config) as addresses:
                engine = engine_of(**(addresses.fill(self.case.config) or {}))
                yield from moving.faults(fix, self.others, self.pod, engine)
            return
        whole, lessened = self.outcomes(fix)
        if not _has_place(whole):
            yield "does not work"
        elif whole.preemption:
            chosen = whole.preemption.chosen
            if (chosen.node, [v.pod for v in chosen.victims]) != (fix["node"], fix["victims"]):
                yield f"preempts otherwise: {chosen}"
        elif fix["victims"] or fix["node"] not in [whole.nodes[row] for row in whole.best_rows]:
            yield f"goes to {whole.node}, not {fix['node']}"
        # A part may be there for the other replicas, which this check does not schedule.
        if STRONGER not in fix["sideEffects"] and any(map(_has_place, lessened)):
            yield "works without one of its parts"


def _has_place(decision):
    return decision is not None and decision.outcome in ("fits", "preempts")


def _called(call, obj):
    if call.verb == "uncordon":
        taints = obj["spec"].get("taints", [])
        kept = [taint for taint in taints if taint["key"] != "node.kubernetes.io/unschedulable"]
        return obj | {"spec": {"taints": kept}}
    assert call.recreates
    return {name: part for name, part in patched(obj, call.patch).items() if name != "status"}


def _with_new_node(engine, objects, like):
    """With what its drivers publish and its DaemonSets run."""
    model = next(obj for obj in objects if is_(obj, "Node", like))
    labels = model["metadata"].get("labels", {})
    name = f"new-{snapshot_of(model).objects[0].pool or 'node'}-1"
    labels = {k: name if v == like else v for k, v in labels.items()}
    taints = model.get("spec", {}).get("taints", [])
    node = model | {
        "metadata": {"name": name, "labels": labels | {"kubernetes.io/hostname": name}},
        "spec": {"taints": [t for t in taints if not t["key"].startswith("node.kubernetes.io/")]},
        "status": {"allocatable": model["status"]["allocatable"]},
    }
    added, daemons = [node], []
    for obj in map(copy.deepcopy, objects):
        spec, meta = obj.get("spec", {}), obj["metadata"]
        daemon = any(
            owner["kind"] == "DaemonSet" and owner.get("controller")
            for owner in meta.get("ownerReferences", [])
        )
        if is_(obj, "CSINode", like):
            meta["name"] = name
            added.append(obj)
        elif obj["kind"] == "ResourceSlice" and spec.get("nodeName") == like:
            meta["name"], spec["nodeName"] = f"{name}-{meta['name']}", name
            spec["pool"]["name"] = f"{name}-{spec['pool']['name']}"
            added.append(obj)
        elif daemon and spec.get("nodeName") == like and "deletionTimestamp" not in meta:
            daemons.append(obj)
    objects = objects + added
    for obj in sorted(daemons, key=lambda obj: key(obj["metadata"])):
        objects = objects + _started(engine, objects, obj, name)
    return objects


def _started(engine, objects, daemon, node):
    """A DaemonSet's pod for the node, if the scheduler lets it run there."""
    spec = {name: part for name, part in daemon["spec"].items() if name != "nodeName"}
    tie = node_affinity(
        {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    )
    spec["affinity"] = spec.get("affinity", {}) | tie
    meta = daemon["metadata"] | {
        "name": f"{daemon['metadata']['ownerReferences'][0]['name']}-{node}"
    }
    waiting = daemon | {"metadata": meta, "spec": spec, "status": {}}
    explainer = Explainer.of(snapshot_of(*objects, waiting), engine)
    placed = engine.decide(explainer.state, explainer.pod(key(meta)), explainer.now).node
    return [waiting | {"spec": spec | {"nodeName": node}}] if placed else []


def _without_label_keys(served, written):
    """A recreated pod's patch also takes out what the API server wrote into its selectors."""
    rules = ("affinity", "topologySpreadConstraints")
    return served | {name: written[name] for name in rules if name in written}


def _less_each_part(before, after):
    """`after` with one of its differences from `before` undone, for each of them."""

    def undone(*fields):
        return {n: v for n, v in after.items() if n not in fields} | {
            name: before[name] for name in fields if name in before
        }

    def differs(name):
        return _plain(before.get(name)) != _plain(after.get(name))

    if differs("priorityClassName"):
        yield undone("priorityClassName", "priority", "preemptionPolicy")
    yield from (undone(name) for name in ("schedulingGates", "schedulerName") if differs(name))
    old, new = before.get("tolerations", []), after.get("tolerations", [])
    gone = [t for t in old if _plain(t) not in _plain(new)]
    for added in (t for t in new if _plain(t) not in _plain(old)):
        yield after | {"tolerations": [t for t in new if t is not added] + gone}
    old, new = before.get("nodeSelector", {}), after.get("nodeSelector", {})
    for label in (label for label in old if old[label] != new.get(label)):
        yield after | {"nodeSelector": new | {label: old[label]}}
    yield from _less_each_rule(before, after)
    yield from _less_each_resource(before, after)
    yield from _less_each_port(before, after)


def _less_each_rule(before, after):
    old, new = before.get("affinity", {}), after.get("affinity", {})
    if _plain(old.get("nodeAffinity")) != _plain(new.get("nodeAffinity")):
        yield after | {"affinity": new | {"nodeAffinity": old["nodeAffinity"]}}
    for side in ("podAffinity", "podAntiAffinity"):
        kept = new.get(side, {}).get(REQUIRED, [])
        dropped = [t for t in old.get(side, {}).get(REQUIRED, []) if _plain(t) not in _plain(kept)]
        for term in {json.dumps(_plain(term), sort_keys=True): term for term in dropped}.values():
            yield after | {"affinity": new | {side: new.get(side, {}) | {REQUIRED: [*kept, term]}}}
    name = "topologySpreadConstraints"
    for rule in before.get(name, []):
        if _plain(rule) not in _plain(after.get(name, [])):
            label = rule["topologyKey"]
            others = [other for other in after[name] if other["topologyKey"] != label]
            yield after | {name: others + [r for r in before[name] if r["topologyKey"] == label]}


def _holders(spec):
    return [spec, *spec["containers"], *spec.get("initContainers", [])]


def _less_each_resource(before, after):
    def amounts(spec):
        return {
            (resource, index, part): amount
            for index, holder in enumerate(_holders(spec))
            for part in ("requests", "limits")
            for resource, amount in holder.get("resources", {}).get(part, {}).items()
        }

    old, new = amounts(before), amounts(after)
    exact = [{at: exact_value(str(q)) for at, q in each.items()} for each in (old, new)]
    for resource in sorted({at[0] for at, _ in exact[0].items() ^ exact[1].items()}):
        spec = copy.deepcopy(after)
        for at in (at for at in old | new if at[0] == resource):
            part = _holders(spec)[at[1]].setdefault("resources", {}).setdefault(at[2], {})
            part.pop(resource, None)
            part |= {resource: old[at]} if at in old else {}
        yield spec


def _less_each_port(before, after):
    def ports(spec):
        return [port for holder in _holders(spec) for port in holder.get("ports", [])]

    def number(port):
        return before.get("hostNetwork") or (port.get("hostPort"), port.get("protocol", "TCP"))

    pairs = zip(ports(before), ports(after), strict=True)
    freed = {number(old) for old, new in pairs if old.get("hostPort") != new.get("hostPort")}
    if before.get("hostNetwork") and not after.get("hostNetwork"):
        freed = {True}
    for one in freed:
        spec = copy.deepcopy(after) | {"hostNetwork": bool(before.get("hostNetwork"))}
        for old, new in zip(ports(before), ports(spec), strict=True):
            new |= old if number(old) == one else {}
        yield spec


def _plain(value):
    """Without what is empty or a default, so that equal rules compare equal."""
    defaults = {"minDomains": 1, "nodeAffinityPolicy": "Honor", "nodeTaintsPolicy": "Ignore"}
    if isinstance(value, dict):
        pairs = ((name, _plain(part)) for name, part in value.items())
        return {name: part for name, part in pairs if part and part != defaults.get(name)} or None
    return [_plain(item) for item in value] if isinstance(value, list) else value


def measure(case: Case, pods: list[str]) -> tuple[Counter[str], list[str]]:
    """A tally, and each fault that was found."""
    tally, faults = Counter(pods=len(pods)), []
    for pod in pods:
        trial = Trial(case, pod)
        fixes = trial.fixes()
        sizes = [len(fix["changes"]) for fix in fixes if not fix["addsNode"]]
        tally.update(
            {
                "fixes": len(fixes),
                "with a fix": int(bool(fixes)),
                "with one that adds no node": int(bool(sizes)),
                "of one or two changes": int(min(sizes, default=3) <= 2),
            }
        )
        for fix in fixes:
            faults += [f"{case.name} {pod}: {fix['title']}: {why}" for why in trial.faults(fix)]
    return tally, faults


def main(paths: list[Path]) -> int:
    total, faulty = Counter(), 0
    for path in paths or sorted(COMMITTED.glob("*.xz")):
        case = case_in(path)
        tally, faults = measure(case, case.unschedulable)
        total, faulty = total + tally, faulty + len(faults)
        print(*faults, f"{case.name}: {dict(tally)}", sep="\n", flush=True)
    print(f"In all: {dict(total)}; {faulty} faults")
    return 1 if faulty else 0


if __name__ == "__main__":
    sys.exit(main([Path(name) for name in sys.argv[1:]]))
