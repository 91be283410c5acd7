"""What the real autoscalers have said about a Pending pod, in their Events."""

import re
from collections.abc import Iterable
from datetime import datetime
from typing import Any, NamedTuple

from scheduler_core.controllers.autoscalers.cluster_autoscaler.events import (
    CLUSTER_LIMIT,
    FRESH,
    GROWN,
)
from scheduler_core.controllers.autoscalers.common.plan import Autoscaler
from scheduler_core.controllers.controller import workload_pods
from scheduler_core.explain.startup import events_of
from scheduler_core.model.event import Event
from scheduler_core.model.pod import Pod
from scheduler_core.model.workloads import WorkloadKey
from scheduler_core.state import ClusterState

_GISTS = {
    "TriggeredScaleUp": "It asked for a new node",
    "NotTriggerScaleUp": "It will not add a node",
    "FailedScaleUp": "Adding a node failed",
    "Nominated": "It expects a node to take the pod",
    "FailedScheduling": "It cannot provide a node",
}
_KARPENTERS = ("Nominated", "FailedScheduling")
_PROMISES = ("Nominated", "TriggeredScaleUp")
_POOL_LIMIT = re.compile(
    r'(?:exceed limits|limits have been exhausted) for nodepool(?: (?:"|\(NodePool=)([-\w.]+))?'
)
_GROUP_LIMIT = "max node group size reached"


class AutoscalerEvent(NamedTuple):
    gist: str
    event: Event

    @property
    def autoscaler(self) -> Autoscaler:
        return "Karpenter" if self.event.reason in _KARPENTERS else "cluster-autoscaler"

    @property
    def promises_node(self) -> bool:
        return self.event.reason in _PROMISES

    @property
    def limit(self) -> str:
        """The limit that it blames, as a clause. Empty if it blames none."""
        message = "" if self.promises_node else self.event.message
        if found := _POOL_LIMIT.search(message):
            return f"{f'the NodePool {found[1]}' if found[1] else 'a NodePool'} is at its limit"
        if CLUSTER_LIMIT.search(message):
            return "the cluster is at its maximum size"
        return "a node group is at its maximum" * (_GROUP_LIMIT in message)

    @property
    def group(self) -> str:
        """The node group that cluster-autoscaler has enlarged. GKE names it by a URL."""
        found = GROWN.search(self.event.message)
        return found[1].rpartition("/")[2] if found else ""

    def nominated(self, kind: str) -> str:
        """The name of the `node` or the `nodeclaim` on which Karpenter expects the pod."""
        found = re.search(rf"\b{kind}/([^\s,]+)", self.event.message)
        return found[1] if found and self.event.reason == "Nominated" else ""

    def is_recent(self, now: datetime) -> bool:
        return now - (self.event.last_seen or now) <= FRESH

    def as_json(self) -> dict[str, Any]:
        event = self.event
        own = {"reporter": event.reporter, "reason": event.reason, "message": event.message}
        return own | {"time": event.last_seen}


def autoscaler_events(state: ClusterState, pods: Iterable[Pod]) -> list[AutoscalerEvent]:
    """What autoscalers said of the first waiting pod that they have spoken of.

    It is the newest event of each reason, newest first.
    """
    newest: dict[str, AutoscalerEvent] = {}
    for pod in pods:
        for event in events_of(pod, state) if pod.awaits_node else ():
            if event.from_autoscaler:
                newest.setdefault(event.reason, AutoscalerEvent(_GISTS[event.reason], event))
        if newest:
            break
    return list(newest.values())


def last_words(state: ClusterState, pod: Pod) -> list[AutoscalerEvent]:
    """The newest event of each autoscaler, newest first. A cluster may run both."""
    newest: dict[Autoscaler, AutoscalerEvent] = {}
    for said in autoscaler_events(state, [pod]):
        newest.setdefault(said.autoscaler, said)
    return list(newest.values())


def recent_words(key: WorkloadKey, state: ClusterState, now: datetime) -> list[AutoscalerEvent]:
    """The last words on each of a workload's Pending pods, if they are recent."""
    pods = workload_pods(state, *key)
    return [said for pod in pods for said in last_words(state, pod) if said.is_recent(now)]


def is_refused_nodes(key: WorkloadKey, state: ClusterState, now: datetime) -> bool:
    """Whether the autoscalers have lately said nothing but no. A simulation must not say yes."""
    words = recent_words(key, state, now)
    return bool(words) and not any(said.promises_node for said in words)
