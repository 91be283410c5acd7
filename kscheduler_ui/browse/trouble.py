"""The pods that are not running yet, by workload and cause."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from datetime import datetime

import msgspec

from kscheduler_ui.clusters.cluster_at import ClusterAt
from scheduler_core.explain.startup import startup_trouble
from scheduler_core.model.pod import Pod
from scheduler_core.model.workloads import workload_of

# Replicas are asked about once. This bounds the work for pods that all differ, as a DaemonSet's do.
_MAX_QUESTIONS = 25


@dataclass
class Group:
    namespace: str
    kind: str
    name: str
    """The workload's. Pods without a controller share a group that has none."""
    cause: str = ""
    """Empty if the engine was not asked."""
    outcome: str = ""
    pods: list[Pod] = field(default_factory=list)
    """The one that has waited longest comes first."""

    @property
    def since(self) -> datetime | None:
        return self.pods[0].metadata.creation_timestamp

    @property
    def title(self) -> str:
        return self.name or self.pods[0].name

    @property
    def workload(self) -> str:
        return f"{self.kind}/{self.name}" if self.name else self.kind


def pending_workloads(at: ClusterAt) -> list[Group]:
    """The largest first."""
    return at.remember("pending", lambda: _by_workload((p, "") for p in at.state.waiting.values()))


def by_cause(at: ClusterAt, workload: Group) -> list[Group]:
    key = ("causes", workload.namespace, workload.workload)
    return at.remember(key, lambda: _split(at, workload))


def not_started(at: ClusterAt) -> list[Group]:
    def compute() -> list[Group]:
        pods = at.pods.starting.values()
        return _by_workload((pod, startup_trouble(pod, at.state)) for pod in pods)

    return at.remember("starting", compute) if at.pods.statuses["starting"] else []


def _by_workload(pods: Iterable[tuple[Pod, str]]) -> list[Group]:
    members: dict[tuple[str, str, str, str], list[Pod]] = defaultdict(list)
    for pod, cause in pods:
        kind, name = workload_of(pod)
        members[pod.namespace, kind, "" if kind == "Pod" else name, cause].append(pod)
    groups = [Group(*key, pods=sorted(pods, key=_seniority)) for key, pods in members.items()]
    return sorted(groups, key=lambda group: (-len(group.pods), _seniority(group.pods[0])))


def _split(at: ClusterAt, workload: Group) -> list[Group]:
    answers: dict[Hashable, tuple[str, str]] = {}
    members: dict[tuple[str, str], list[Pod]] = defaultdict(list)
    for pod in workload.pods:
        question = _question(at, pod)
        if question not in answers and len(answers) < _MAX_QUESTIONS:
            explanation = at.explain(pod)
            outcome = "not judged" if explanation.doubt else explanation.decision.outcome
            foreign = explanation.context.unknown_scheduler
            answers[question] = explanation.cause, "gated" if foreign else outcome
            if outcome == "fits" and at.is_ours(pod):
                answers[question] = f"fits, and waits for {pod.scheduler_name}'s live mode", outcome
        members[answers.get(question, ("", ""))].append(pod)
    return [
        Group(workload.namespace, workload.kind, workload.name, cause, outcome, pods)
        for (cause, outcome), pods in members.items()
    ]


def _question(at: ClusterAt, pod: Pod) -> Hashable:
    """Equal for pods of one workload that must get the same answer."""
    status = pod.status
    claims = [pod.claim_name(volume) for volume in pod.spec.volumes]
    # Each replica gets a service-account volume with a name of its own.
    volumes = tuple(msgspec.structs.replace(volume, name="") for volume in pod.spec.volumes)
    spec = msgspec.structs.replace(pod.spec, volumes=volumes)
    rules = msgspec.json.encode([spec, claims, status.resource_claim_statuses], enc_hook=str)
    # Only a label that some rule reads can matter: the pod's own rules, or those of placed pods.
    labels = pod.metadata.labels
    read = [pair for pair in sorted(labels.items()) if f'"{pair[0]}"'.encode() in rules]
    terms = frozenset(at.state.pods.terms_matching(labels))
    return rules, tuple(read), terms, status.nominated_node_name


def _seniority(pod: Pod) -> tuple[float, str]:
    created = pod.metadata.creation_timestamp
    return created.timestamp() if created else float("inf"), pod.key
