"""One case's part of the real cluster, and whether its workloads are as they should be."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from tests.conformance.changes.recording import Counts
from tests.support.cluster.api import Object

WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet", "Job")
CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
REVISION = "controller-revision-hash"


def name_of(obj: Object) -> str:
    meta = obj["metadata"]
    return "/".join(filter(None, (meta.get("namespace"), obj["kind"], meta["name"])))


def owner_of(obj: Object) -> Object:
    return obj["metadata"].get("ownerReferences", [{}])[0]


def node_of(pod: Object) -> str | None:
    return pod["spec"].get("nodeName")


def has_failed(workload: Object) -> bool:
    conditions = workload["status"].get("conditions", [])
    return any(c["type"] == "Failed" and c["status"] == "True" for c in conditions)


class View:
    def __init__(self, objects: Iterable[Object] = ()) -> None:
        self._objects: dict[str, dict[str, Object]] = defaultdict(dict)
        for obj in objects:
            self.put(obj)

    def put(self, obj: Object) -> None:
        self._objects[obj["kind"]][name_of(obj)] = obj

    def drop(self, obj: Object) -> None:
        self._objects[obj["kind"]].pop(name_of(obj), None)

    def get(self, obj: Object) -> Object | None:
        return self._objects[obj["kind"]].get(name_of(obj))

    def of(self, *kinds: str) -> list[Object]:
        return [obj for kind in kinds for _, obj in sorted(self._objects[kind].items())]

    def _owned(self, kind: str, owner: Object) -> list[Object]:
        return [o for o in self.of(kind) if owner_of(o).get("uid") == owner["metadata"]["uid"]]

    def pods(self, workload: Object) -> list[Object]:
        owners = [workload, *self._owned("ReplicaSet", workload)]
        pods = [pod for owner in owners for pod in self._owned("Pod", owner)]
        return [pod for pod in pods if pod["status"]["phase"] != "Failed"]

    def wanted(self, workload: Object) -> int:
        """How many pods it wants at once."""
        spec = workload["spec"]
        if workload["kind"] == "DaemonSet":
            # The generator's taints differ by key, and its DaemonSets select the whole pool.
            tolerated = {t["key"] for t in [CORDON, *_pod_spec(workload).get("tolerations", [])]}
            taints = [node["spec"].get("taints", []) for node in self.of("Node")]
            return sum(all(taint["key"] in tolerated for taint in each) for each in taints)
        if workload["kind"] == "Job":
            most = min(spec["parallelism"], spec.get("completions", spec["parallelism"]))
            return 0 if spec.get("suspend") else most
        return spec["replicas"]

    def _old(self, workload: Object) -> list[Object]:
        """Its pods that have a node and an older template."""
        if workload["kind"] == "Job":
            return []
        if workload["kind"] == "Deployment":
            label = "pod-template-hash"
            sets = self._owned("ReplicaSet", workload)
            latest = [each for each in sets if _pod_spec(each) == _pod_spec(workload)]
        else:
            label = REVISION
            revisions = self._owned("ControllerRevision", workload)
            latest = sorted(revisions, key=lambda each: each["revision"])[-1:]
        # A StatefulSet labels its pods with the revision's name.
        marks = {r["metadata"]["labels"].get(label, r["metadata"]["name"]) for r in latest}
        placed = filter(node_of, self.pods(workload))
        return [pod for pod in placed if pod["metadata"]["labels"][label] not in marks]

    def counts(self, workload: Object) -> Counts:
        pods, old = self.pods(workload), len(self._old(workload))
        pending = sum(not node_of(pod) for pod in pods)
        return Counts(updated=len(pods) - old - pending, old=old, pending=pending)

    def is_complete(self, workload: Object, *, paused: bool = False) -> bool:
        """Whether it has its pods, and has updated all those that it may update."""
        counts = self.counts(workload)
        if counts.pending or counts.updated + counts.old != self.wanted(workload):
            return False
        strategy = workload["spec"].get("updateStrategy", {})
        if paused or strategy.get("type") == "OnDelete":
            return True
        if partition := strategy.get("rollingUpdate", {}).get("partition"):
            names = (pod["metadata"]["name"] for pod in self._old(workload))
            return all(int(name.rpartition("-")[2]) < partition for name in names)
        return not counts.old

    def is_settled(self) -> bool:
        """Whether no controller has anything left to want."""
        return all(has_failed(each) or self.is_complete(each) for each in self.of(*WORKLOADS))

    def awaits_timer(self) -> bool:
        """Whether a kubelet or a controller is sure to act later, with nothing to prompt it."""
        for pod in self.of("Pod"):
            starting = node_of(pod) and pod["status"]["phase"] == "Pending"
            if starting or "deletionTimestamp" in pod["metadata"]:
                return True
        for scaler in self.of("HorizontalPodAutoscaler"):
            spec = scaler["spec"]
            meta = scaler["metadata"] | {"name": spec["scaleTargetRef"]["name"]}
            target = self.get({"kind": spec["scaleTargetRef"]["kind"], "metadata": meta})
            replicas = target["spec"]["replicas"] if target else 0
            if replicas and not spec["minReplicas"] <= replicas <= spec["maxReplicas"]:
                return True
        return any(pdb["status"].get("disruptedPods") for pdb in self.of("PodDisruptionBudget"))

    def problems(self, before: "View", changed: dict[str, Object]) -> Iterator[str]:
        """What makes this a bad end. `changed` has the manifests of what was applied or scaled."""
        waiting = {pod["metadata"]["uid"] for pod in before.of("Pod") if not node_of(pod)}
        for workload in self.of(*WORKLOADS):
            name, pods = name_of(workload), self.pods(workload)
            earlier = before.get(workload)
            if has_failed(workload):
                yield f"{name} failed"
            elif name in changed:
                if not self.is_complete(workload, paused=changed[name]["spec"].get("paused")):
                    yield f"{name} wants {self.wanted(workload)} and has {self.counts(workload)}"
            elif earlier:
                never_made = max(0, before.wanted(earlier) - len(before.pods(earlier)))
                no_worse = sum(bool(node_of(p)) or p["metadata"]["uid"] in waiting for p in pods)
                if (missing := self.wanted(workload) - never_made - no_worse) > 0:
                    yield f"{name} has no running replacement for {missing}"
        for pod in before.of("Pod"):
            if node_of(pod) and not owner_of(pod) and not self.get(pod):
                yield f"{name_of(pod)} is lost"


def _pod_spec(workload: Object) -> Object:
    return workload["spec"]["template"]["spec"]
