"""What a cluster's objects show of the schedulers that run in it."""

from collections.abc import Iterator

from scheduler_core.model.event import SCHEDULER_REASONS, Event
from scheduler_core.model.pod import Pod
from scheduler_core.state.cluster import ClusterState


def has_answered(scheduler: str, state: ClusterState) -> bool:
    """Whether that schedulerName has placed or turned down any pod, and so must exist."""
    objects = state.objects
    if any(name == scheduler for name, _ in objects.index(Pod, _answered_by)):
        return True
    return bool(objects.index(Event, _reported_by)[scheduler]) or any(
        event.involved_object.uid in ("", pod.metadata.uid)
        for key, pod in state.waiting.items()
        if pod.scheduler_name == scheduler
        for event in objects.index(Event, _answer_about)[key].values()
    )


def _answered_by(pod: Pod) -> Iterator[tuple[str, str]]:
    """By namespace too, since a fork copies all the pods of a key to change one."""
    condition = pod.condition("PodScheduled")
    # It is the API server that marks a pod as gated.
    tried = condition is not None and condition.reason != "SchedulingGated"
    if (tried or pod.spec.node_name) and not pod.is_static:
        yield pod.scheduler_name, pod.namespace


def _reported_by(event: Event) -> Iterator[str]:
    if event.reason in SCHEDULER_REASONS:
        yield event.reporter


def _answer_about(event: Event) -> Iterator[str]:
    """A scheduler may report under another name than the one that pods ask for."""
    subject = event.involved_object
    if event.reason in SCHEDULER_REASONS and subject.kind == "Pod" and not event.from_autoscaler:
        yield f"{subject.namespace or event.namespace}/{subject.name}"
