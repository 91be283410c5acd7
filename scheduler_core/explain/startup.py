"""Why a bound pod is still Pending: image pulls, mounts and init containers."""

from collections.abc import Iterator

from scheduler_core.model.event import Event
from scheduler_core.model.pod import Pod
from scheduler_core.state import ClusterState

_IMAGE_REASONS = {"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"}
_NORMAL_REASONS = {"", "ContainerCreating", "PodInitializing"}
_EVENT_TROUBLE = {
    "FailedMount": "a volume cannot be mounted",
    "FailedAttachVolume": "a volume cannot be attached",
    "FailedCreatePodSandBox": "its sandbox or network cannot be set up",
}


def startup_trouble(pod: Pod, state: ClusterState) -> str:
    """What a bound pod in phase Pending is waiting for. Empty for any other pod."""
    if not pod.spec.node_name or pod.status.phase != "Pending" or pod.terminating:
        return ""
    images = {c.name: c.image for c in pod.spec.init_containers + pod.spec.containers}
    for status in pod.status.init_container_statuses + pod.status.container_statuses:
        reason = status.state.waiting.reason if status.state.waiting else ""
        if reason in _IMAGE_REASONS:
            return f"the image {images.get(status.name, status.name)} cannot be pulled ({reason})"
        if reason not in _NORMAL_REASONS:
            return f"the container {status.name} cannot start ({reason})"
    inits = pod.status.init_container_statuses
    sidecars = {c.name for c in pod.spec.init_containers if c.is_sidecar}
    for status in inits:
        if (end := status.state.terminated) and end.exit_code:
            return f"the init container {status.name} has failed (exit code {end.exit_code})"
        if not (status.state.waiting or end or status.name in sidecars):
            return f"the init container {status.name} is still running"
    # Once any container has started, mounts and the sandbox are done, and their events are old.
    if all(status.state.waiting for status in inits + pod.status.container_statuses):
        for event in events_of(pod, state):
            if event.reason in _EVENT_TROUBLE:
                return f"{_EVENT_TROUBLE[event.reason]} ({event.reason})"
    if pod.status.container_statuses:
        return "its containers are still being created, which can mean an image pull or a mount"
    return "the node's kubelet has not reported on it yet"


def events_of(pod: Pod, state: ClusterState) -> list[Event]:
    """The pod's Events, newest first. Those of an earlier pod of the same name are left out."""
    events = [
        event
        for event in state.objects.index(Event, _pod_key)[pod.key].values()
        if not (event.involved_object.uid and pod.metadata.uid)
        or event.involved_object.uid == pod.metadata.uid
    ]
    return sorted(events, key=_seconds, reverse=True)


def _pod_key(event: Event) -> Iterator[str]:
    subject = event.involved_object
    if subject.kind == "Pod":
        yield f"{subject.namespace or event.namespace}/{subject.name}"


def _seconds(event: Event) -> float:
    return event.last_seen.timestamp() if event.last_seen else 0
