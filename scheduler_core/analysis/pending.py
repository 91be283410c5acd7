"""The pods that are not running yet, grouped by workload and cause."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, NamedTuple

import msgspec

from scheduler_core.analysis.autoscaler_answers import AutoscalerAnswers, SharedAnswer
from scheduler_core.analysis.autoscaler_events import AutoscalerEvent, autoscaler_events
from scheduler_core.analysis.never_created import never_created
from scheduler_core.analysis.view import ClusterView
from scheduler_core.explain import Explanation
from scheduler_core.explain.startup import startup_trouble
from scheduler_core.framework.announcements import announcement_of
from scheduler_core.model.pod import Pod
from scheduler_core.model.pod_groups import PodGroup
from scheduler_core.model.workloads import workload_of
from scheduler_core.plugins.common.gangs import gang_key
from scheduler_core.state import ClusterState
from scheduler_core.versions.kubernetes import KubernetesVersion

# Replicas are explained once. This bounds the work for pods that all differ, as a DaemonSet's do.
_MAX_EXPLAINED = 25


class PendingPod(NamedTuple):
    pod: Pod
    cause: str = ""
    """Empty if the engine was not asked."""
    outcome: str = ""


@dataclass(frozen=True)
class PendingGroup:
    """The pods of one workload that wait for the same reason."""

    namespace: str
    kind: str
    name: str
    """The workload's. A namespace's pods without a controller share a group that has none."""
    cause: str
    outcome: str
    pods: list[Pod]
    """The one that has waited longest comes first."""
    autoscaler: list[AutoscalerEvent]
    answers: Sequence[SharedAnswer] = ()
    """Whether new nodes will come. It takes a simulation, so only `answered` has them."""

    def answered(self, answers: AutoscalerAnswers) -> "PendingGroup":
        return replace(self, answers=answers.of_alike(self.pods, self.outcome))

    @property
    def since(self) -> datetime | None:
        return self.pods[0].metadata.creation_timestamp

    @property
    def title(self) -> str:
        return self.name or self.pods[0].name

    @property
    def workload(self) -> str:
        return f"{self.kind}/{self.name}" if self.name else self.kind


def pending_workloads(view: ClusterView) -> list[PendingGroup]:
    """The pods without a node, by workload alone. `by_cause` splits one of these groups."""
    waiting = map(PendingPod, view.state.waiting.values())
    return view.remember("pending", lambda: group_pods(view.state, waiting))


def by_cause(view: ClusterView, workload: PendingGroup) -> list[PendingGroup]:
    key = ("causes", workload.namespace, workload.workload)
    return view.remember(key, lambda: group_pods(view.state, _explained(view, workload.pods)))


def not_started(view: ClusterView) -> list[PendingGroup]:
    """The pods that have a node and are still in the phase Pending."""
    state = view.state
    starting = (PendingPod(pod, startup_trouble(pod, state)) for pod in starting_pods(state))
    return view.remember("starting", lambda: group_pods(state, starting))


def starting_pods(state: ClusterState) -> Collection[Pod]:
    return state.objects.index(Pod, _if_starting)[True].values()


def with_cause(view: ClusterView, pod: Pod, explanation: Explanation) -> PendingPod:
    cause, outcome = explanation.cause, explanation.decision.outcome
    if explanation.is_being_bound:
        return PendingPod(pod, cause, "fits")
    if explanation.doubt:
        return PendingPod(pod, cause, "not judged")
    if explanation.context.unknown_scheduler:
        return PendingPod(pod, cause, "unknown scheduler")
    if outcome == "fits" and view.is_ours(pod):
        cause = f"fits, and waits for {pod.scheduler_name}'s live mode"
    return PendingPod(pod, cause, outcome)


def group_pods(state: ClusterState, pods: Iterable[PendingPod]) -> list[PendingGroup]:
    """The largest group comes first."""
    members: dict[tuple[str, str, str, str, str], list[Pod]] = defaultdict(list)
    for pod, cause, outcome in pods:
        kind, name = workload_of(pod)
        members[pod.namespace, kind, "" if kind == "Pod" else name, cause, outcome].append(pod)
    groups = []
    for (namespace, kind, name, cause, outcome), alike in members.items():
        alike.sort(key=_seniority)
        said = autoscaler_events(state, alike) if outcome else []
        groups.append(PendingGroup(namespace, kind, name, cause, outcome, alike, said))
    return sorted(groups, key=lambda group: (-len(group.pods), _seniority(group.pods[0])))


def pending_report(
    view: ClusterView, groups: Iterable[PendingGroup], namespace: str | None = None
) -> dict[str, Any]:
    """As JSON, for the commands and the API. Fields may be added, but never changed or removed."""
    answers = AutoscalerAnswers(view)
    report = {
        "pending": [
            _group_json(group)
            | {
                "outcome": group.outcome or None,
                "autoscaler": [said.as_json() for said in group.autoscaler],
                "forecasts": [
                    msgspec.to_builtins(answer) | {"pods": [pod.name for pod in pods]}
                    for answer, pods in answers.of_alike(group.pods, group.outcome)
                ],
            }
            for group in groups
        ],
        "neverCreated": [
            {"namespace": each.namespace, "kind": each.kind, "name": each.name}
            | {"missing": each.missing, "cause": each.cause, "time": each.event.last_seen}
            for each in never_created(view)
            if namespace in (None, each.namespace)
        ],
        "notStarted": [
            _group_json(g) for g in not_started(view) if namespace in (None, g.namespace)
        ],
    }
    return dict(msgspec.to_builtins(report))


def _group_json(group: PendingGroup) -> dict[str, Any]:
    return {
        "namespace": group.namespace,
        "kind": group.kind,
        "name": group.name or None,
        "pods": [pod.name for pod in group.pods],
        "since": group.since,
        "cause": group.cause or None,
    }


def _explained(view: ClusterView, pods: list[Pod]) -> Iterator[PendingPod]:
    known: dict[Hashable, PendingPod] = {}
    for pod in pods:
        key = _equivalence_key(view, pod)
        if key not in known and len(known) < _MAX_EXPLAINED:
            known[key] = with_cause(view, pod, view.explain(pod))
        yield known[key]._replace(pod=pod) if key in known else PendingPod(pod)


def _equivalence_key(view: ClusterView, pod: Pod) -> Hashable:
    """Equal for pods of one workload that must get the same answer."""
    # Only a label that some rule reads can matter: the pod's own rules, or those of placed pods.
    terms = frozenset(view.state.pods.terms_matching(pod.metadata.labels))
    nomination = pod.status.nominated_node_name, announcement_of(pod, view.state)
    gang = gang_key(pod)
    if gang and PodGroup.__name__ not in view.engine_of(pod).add_ons:
        gang = ""
    return view.remember_for(pod, _rules_and_labels), terms, nomination, gang


def _rules_and_labels(pod: Pod, _version: KubernetesVersion) -> Hashable:
    claims = [pod.claim_name(volume) for volume in pod.spec.volumes]
    # Each replica gets a service-account volume with a name of its own.
    volumes = tuple(msgspec.structs.replace(volume, name="") for volume in pod.spec.volumes)
    spec = msgspec.structs.replace(pod.spec, volumes=volumes)
    rules = msgspec.json.encode([spec, claims, pod.status.resource_claim_statuses], enc_hook=str)
    labels = sorted(pod.metadata.labels.items())
    return rules, tuple(pair for pair in labels if f'"{pair[0]}"'.encode() in rules)


def _if_starting(pod: Pod) -> Iterator[bool]:
    if pod.spec.node_name and pod.status.phase == "Pending" and not pod.terminating:
        yield True


def _seniority(pod: Pod) -> tuple[float, str]:
    created = pod.metadata.creation_timestamp
    return created.timestamp() if created else float("inf"), pod.key
