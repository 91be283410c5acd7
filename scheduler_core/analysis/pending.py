from typing import NamedTuple

from scheduler_core.explain.startup import events_of
from scheduler_core.model.event import Event
from scheduler_core.model.pod import Pod
from scheduler_core.state import ClusterState

_GISTS = {
    "TriggeredScaleUp": "It asked for a new node",
    "NotTriggerScaleUp": "It will not add a node",
    "FailedScaleUp": "Adding a node failed",
    "Nominated": "It expects a node to take the pod",
    "FailedScheduling": "It cannot provide a node",
}


class AutoscalerEvent(NamedTuple):
    gist: str
    event: Event


def autoscaler_events(state: ClusterState, pod: Pod) -> list[AutoscalerEvent]:
    """The newest of each reason, newest first. None once the pod has a node."""
    newest: dict[str, AutoscalerEvent] = {}
    for event in events_of(pod, state) if pod.awaits_node else ():
        if event.from_autoscaler:
            newest.setdefault(event.reason, AutoscalerEvent(_GISTS[event.reason], event))
    return list(newest.values())
