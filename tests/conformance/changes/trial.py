"""One case's steps, performed on the real cluster as kubectl and an operator would.

Many trials share a thread. Each method that waits is a generator, which yields to let others run.
"""

import json
import random
import time
from collections.abc import Callable, Iterator
from itertools import count, cycle, islice

from tests.conformance.changes.view import CORDON, View, name_of, node_of, owner_of
from tests.support.build import HOSTNAME, ZONE
from tests.support.cluster.api import Api, ApiError, Object, url_of
from tests.support.cluster.kubelet import remove_pod, unless

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
# Longer than the Job controller takes to batch its pods' events.
IDLE_SECONDS = 1.5
EVICTION_RETRY_SECONDS = 1
# For the scheduler to hear of a change to a node, which comes through a watch of its own.
NODE_LAG_SECONDS = 0.7

Waiting = Iterator[None]


class DrainStalledError(Exception):
    pass


def until(condition: Callable[[], object]) -> Waiting:
    while not condition():
        yield


def pause(seconds: float) -> Waiting:
    end = time.monotonic() + seconds
    return until(lambda: time.monotonic() >= end)


class Trial:
    def __init__(self, api: Api, steps: list[Object]) -> None:
        self.api, self.view = api, View()
        self.changed: dict[str, Object] = {}
        self.applied: set[str] = set()
        self.stalled_drain: str | None = None
        self.moved_at = time.monotonic()
        # When the last check began that every controller has looked at the case and done nothing.
        self.checked_at = 0.0
        self._steps = steps
        self._node_numbers = count(1)

    def touch(self) -> None:
        self.moved_at = time.monotonic()

    @property
    def idle(self) -> bool:
        return time.monotonic() - self.moved_at > IDLE_SECONDS and not self.view.awaits_timer()

    @property
    def quiet(self) -> bool:
        return self.checked_at > self.moved_at

    def perform(self) -> Waiting:
        actions = {
            "apply": self._apply,
            "patch": self._patch,
            "scale": self._scale,
            "cordon": lambda nodes: self._cordon(self._select(nodes)),
            "drain": lambda nodes: self._drain(self._select(nodes)),
            "addNodes": self._add_nodes,
            "removeNodes": lambda nodes: self._remove(self._select(nodes)),
            "replacePool": self._replace_pool,
        }
        try:
            for step in self._steps:
                [(verb, value)] = step.items()
                yield from actions[verb](value)
        except DrainStalledError as error:
            self.stalled_drain = str(error)
        yield from until(lambda: self.quiet)

    def _rest(self) -> Waiting:
        self.touch()
        yield from until(lambda: self.quiet or (self.idle and self.view.is_settled()))

    def _seen(self, written: Object) -> Waiting:
        """Wait until the view has a write, so that it is not judged by what came before."""
        while not (seen := self.view.get(written)) or _version(seen) < _version(written):
            yield

    def _apply(self, manifests: list[Object]) -> Waiting:
        written = []
        for manifest in manifests:
            meta = manifest["metadata"] | {"annotations": {LAST_APPLIED: json.dumps(manifest)}}
            body = manifest | {"metadata": meta}
            if live := self.view.get(manifest):
                last = json.loads(live["metadata"]["annotations"][LAST_APPLIED])
                written.append(self.api.call("PATCH", url_of(body), _with_removals(body, last)))
            else:
                plain = manifest["kind"] in ("Namespace", "Node", "Pod")
                written.append(self.api.create(manifest if plain else body))
            self.changed[name_of(manifest)] = manifest
            self.applied.add(name_of(manifest))
        for obj in written:
            if obj["kind"] != "PriorityClass":  # which is in no case's view
                yield from self._seen(obj)
        yield from self._rest()

    def _patch(self, patch: Object) -> Waiting:
        """An edit that no manifest knows of, such as `kubectl rollout pause`."""
        yield from self._seen(self.api.call("PATCH", url_of(patch), patch))
        yield from self._rest()

    def _scale(self, step: Object) -> Waiting:
        namespace, kind, name = step["workload"].split("/")
        live = self.view.get({"kind": kind, "metadata": {"namespace": namespace, "name": name}})
        spec = {"parallelism" if kind == "Job" else "replicas": step["replicas"]}
        self.changed.setdefault(step["workload"], {"spec": spec})
        yield from self._seen(self.api.call("PATCH", url_of(live), {"spec": spec}))
        yield from self._rest()

    def _select(self, nodes: list[str] | Object) -> list[Object]:
        if isinstance(nodes, dict):
            return [n for n in self.view.of("Node") if _labels(n)[ZONE] == nodes["zone"]]
        return [node for node in self.view.of("Node") if node["metadata"]["name"] in nodes]

    def _pods_on(self, node: Object) -> list[Object]:
        return [pod for pod in self.view.of("Pod") if node_of(pod) == node["metadata"]["name"]]

    def _cordon(self, nodes: list[Object]) -> Waiting:
        for node in nodes:
            # The taint is the node lifecycle controller's, which would need heartbeats to run.
            taints = [t for t in node["spec"].get("taints", []) if t != CORDON] + [CORDON]
            patch = {"spec": {"unschedulable": True, "taints": taints}}
            yield from self._seen(self.api.call("PATCH", url_of(node), patch))
        yield from pause(NODE_LAG_SECONDS)
        self.touch()

    def _drain(self, nodes: list[Object]) -> Waiting:
        """As kubectl does it: cordon all, then empty one node after the other."""
        yield from self._cordon(nodes)
        for node in nodes:
            while pods := list(filter(_must_leave, self._pods_on(node))):
                last_try = self.quiet
                staying = [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]
                random.shuffle(staying)
                if sum(map(self._evict, staying)):
                    self.touch()
                elif last_try:
                    raise DrainStalledError(node["metadata"]["name"])
                yield from pause(EVICTION_RETRY_SECONDS)
        yield from self._rest()

    def _evict(self, pod: Object) -> bool:
        meta = {key: pod["metadata"][key] for key in ("namespace", "name")}
        same = {"preconditions": {"uid": pod["metadata"]["uid"]}}
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": meta}
        try:
            self.api.call("POST", f"{url_of(pod)}/eviction", eviction | {"deleteOptions": same})
        except ApiError as error:
            if error.status == 429 or "more than one PodDisruptionBudget" in str(error):
                return False
            if error.status not in (404, 409):
                raise
        return True

    def _add_nodes(self, step: Object) -> Waiting:
        if "like" in step:
            models = self._select([step["like"]])
        else:
            by_zone = {_labels(node)[ZONE]: node for node in reversed(self.view.of("Node"))}
            models = [node for _, node in sorted(by_zone.items())]
        yield from self._copy(list(islice(cycle(models), step["count"])), {})

    def _copy(self, models: list[Object], allocatable: Object) -> Waiting:
        for model in models:
            name = f"new-{_labels(model)['pool']}-{next(self._node_numbers)}"
            room = model["status"]["allocatable"] | allocatable
            node = model | {
                "metadata": {"name": name, "labels": _labels(model) | {HOSTNAME: name}},
                "spec": {"taints": [t for t in model["spec"].get("taints", []) if t != CORDON]},
                "status": model["status"] | {"allocatable": room, "capacity": room},
            }
            yield from self._seen(self.api.create(node))
        yield from self._rest()

    def _remove(self, nodes: list[Object]) -> Waiting:
        for node in nodes:
            self.api.remove(node)
        yield from until(lambda: not any(map(self.view.get, nodes)))
        yield from pause(NODE_LAG_SECONDS)
        # The pod garbage collector would do this, a minute later.
        while orphans := [pod for node in nodes for pod in self._pods_on(node)]:
            for pod in orphans:
                with unless(404, 409):
                    remove_pod(self.api, pod)
            yield from pause(NODE_LAG_SECONDS)
        yield from self._rest()

    def _replace_pool(self, step: Object) -> Waiting:
        old, surge = self.view.of("Node"), step.get("surge", 1)
        for start in range(0, len(old), surge or 1):
            nodes = old[start : start + (surge or 1)]
            if surge:
                yield from self._copy(nodes, step.get("allocatable", {}))
            yield from self._drain(nodes)
            yield from self._remove(nodes)
            if not surge:
                yield from self._copy(nodes, step.get("allocatable", {}))


def _version(obj: Object) -> int:
    return int(obj["metadata"]["resourceVersion"])


def _must_leave(pod: Object) -> bool:
    return owner_of(pod).get("kind") != "DaemonSet"


def _labels(obj: Object) -> dict[str, str]:
    return obj["metadata"]["labels"]


def _with_removals(manifest: Object, last: Object) -> Object:
    """A merge patch that, like kubectl's, also removes what only the last manifest had."""
    patch: Object = dict.fromkeys(last)
    for key, value in manifest.items():
        nested = isinstance(value, dict) and isinstance(last.get(key), dict)
        patch[key] = _with_removals(value, last[key]) if nested else value
    return patch
