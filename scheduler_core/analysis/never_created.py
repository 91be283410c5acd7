"""Workloads whose pods the API server refused to create (FailedCreate), as for a quota."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from scheduler_core.analysis.view import ClusterView
from scheduler_core.model.event import FAILED_CREATE, Event
from scheduler_core.model.kinds import KINDS
from scheduler_core.model.pod import Pod
from scheduler_core.model.workloads import (
    DaemonSet,
    Job,
    ReplicationController,
    Workload,
    WorkloadKey,
)
from scheduler_core.state import ClusterState

_Owner = Workload | ReplicationController

# After a FailedCreate, a controller retries at least every 1,000 seconds.
_MAX_RETRY = timedelta(minutes=20)
_LONG_AGO = datetime.fromtimestamp(0, UTC)


@dataclass(frozen=True)
class NeverCreated:
    namespace: str
    kind: str
    name: str
    missing: int | None
    """None for a DaemonSet, whose number of pods is not in its spec."""
    event: Event

    @property
    def key(self) -> WorkloadKey:
        return WorkloadKey(self.namespace, self.kind, self.name)

    @property
    def cause(self) -> str:
        return self.event.message


def never_created(view: ClusterView) -> list[NeverCreated]:
    """The workloads that still lack those pods, sorted by how many they lack, most first."""
    return view.remember("never created", lambda: _never_created(view.state, view.time))


def _never_created(state: ClusterState, now: datetime | None) -> list[NeverCreated]:
    newest: dict[tuple[str, str], tuple[_Owner, Event]] = {}
    for event in sorted(state.objects.index(Event, _reason)[FAILED_CREATE].values(), key=_seen):
        if owner := _subject(state, event):
            newest[owner.kind, owner.key] = owner, event
    found: dict[tuple[str, str, str], NeverCreated] = {}
    for owner, event in newest.values():
        pods = state.objects.index(Pod, _controller)[owner.kind, owner.key].values()
        missing = _missing(owner, pods)
        if missing == 0 or (isinstance(owner, DaemonSet | Job) and _is_over(event, pods, now)):
            continue
        above = owner.metadata.controller
        known_as = above if above and above.kind == "Deployment" else owner
        key = (owner.namespace, known_as.kind, known_as.name)
        if other := found.get(key):  # Another ReplicaSet of the same Deployment.
            missing, event = (
                (missing or 0) + (other.missing or 0),
                max(event, other.event, key=_seen),
            )
        found[key] = NeverCreated(*key, missing, event)
    return sorted(found.values(), key=lambda w: (-(w.missing or 1), w.namespace, w.name))


def _subject(state: ClusterState, event: Event) -> _Owner | None:
    about = event.involved_object
    kind = KINDS.get(about.kind)
    owner = (
        state.objects.get(kind, about.name, about.namespace or event.namespace) if kind else None
    )
    if not isinstance(owner, _Owner) or owner.metadata.deletion_timestamp:
        return None
    namesake = about.uid and owner.metadata.uid and about.uid != owner.metadata.uid
    return None if namesake else owner


def _missing(owner: _Owner, pods: Collection[Pod]) -> int | None:
    if isinstance(owner, DaemonSet):
        return None
    wanted = owner.spec.replicas
    if isinstance(owner, Job):
        wanted, done = owner.spec.parallelism, sum(p.status.phase == "Succeeded" for p in pods)
        if owner.spec.completions is not None:
            wanted = min(wanted, owner.spec.completions - done)
        elif done:
            return 0
    return max(wanted - sum(not pod.finished for pod in pods), 0)


def _is_over(event: Event, pods: Collection[Pod], now: datetime | None) -> bool:
    """Whether the failure has stopped, for kinds whose spec does not say if they want pods."""
    created = (pod.metadata.creation_timestamp for pod in pods)
    if any(time and time >= _seen(event) for time in created):
        return True
    return bool(now and event.last_seen and now - event.last_seen > _MAX_RETRY)


def _seen(event: Event) -> datetime:
    return event.last_seen or _LONG_AGO


def _reason(event: Event) -> Iterator[str]:
    yield event.reason


def _controller(pod: Pod) -> Iterator[tuple[str, str]]:
    if owner := pod.metadata.controller:
        yield owner.kind, f"{pod.namespace}/{owner.name}"
