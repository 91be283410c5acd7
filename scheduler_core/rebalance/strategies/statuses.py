"""What the strategies that delete read from a pod's status."""

from collections.abc import Iterable
from datetime import datetime

from scheduler_core.model.pod import ContainerStatus, Pod


def age_seconds(pod: Pod, now: datetime) -> int:
    """A pod that has not been through an API server is new."""
    created = pod.metadata.creation_timestamp or now
    return max(int((now - created).total_seconds()), 0)


def containers(pod: Pod, *, init: bool, ephemeral: bool = False) -> tuple[ContainerStatus, ...]:
    status = pod.status
    return (
        status.container_statuses
        + (status.init_container_statuses if init else ())
        + (status.ephemeral_container_statuses if ephemeral else ())
    )


def reasons(pod: Pod, statuses: Iterable[ContainerStatus]) -> list[str]:
    """The pod's own reason, and why each container waits or has ended."""
    states = (state for s in statuses for state in (s.state.waiting, s.state.terminated) if state)
    return [reason for reason in (pod.status.reason, *(s.reason for s in states)) if reason]


def exit_codes(statuses: Iterable[ContainerStatus]) -> list[int]:
    return [status.state.terminated.exit_code for status in statuses if status.state.terminated]


def owner_kinds(pod: Pod) -> list[str]:
    return [owner.kind for owner in pod.metadata.owner_references]
