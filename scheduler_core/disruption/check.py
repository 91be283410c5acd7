"""Whether a pod may be disrupted, and whether anything will place its replacement.

Everything that evicts a pod, or proposes to, asks `DisruptionCheck.objection`. How many pods a
PDB lets go, and where there is room, are separate questions.
"""

from collections.abc import Callable, Collection, Container, Iterator, Mapping
from datetime import datetime, timedelta
from functools import cached_property
from math import inf
from types import MappingProxyType
from typing import Literal, NamedTuple

from scheduler_core.disruption import jobs
from scheduler_core.disruption.pdbs import PDBTracker
from scheduler_core.disruption.template_drift import drifted_fields
from scheduler_core.framework.engine import Engine
from scheduler_core.framework.not_judged import unread_of
from scheduler_core.model.admission import SYSTEM_PRIORITY
from scheduler_core.model.duration import parse_duration
from scheduler_core.model.errors import InputError
from scheduler_core.model.meta import KubeObject
from scheduler_core.model.node import Node
from scheduler_core.model.pod import OUR_SCHEDULER, Pod
from scheduler_core.model.pod_groups import POD_GROUP_LABEL
from scheduler_core.model.policy import PodDisruptionBudget
from scheduler_core.model.scheduler_names import BUILT_IN_SCHEDULERS
from scheduler_core.model.text import listed
from scheduler_core.model.volumes import Volume
from scheduler_core.model.workloads import Job
from scheduler_core.state import ClusterState
from scheduler_core.state.schedulers import has_answered

DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
SCALE_DOWN_DISABLED = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
PREFER_NO_EVICTION = "descheduler.alpha.kubernetes.io/prefer-no-eviction"

Running = Mapping[str, bool]
"""Whether each scheduler is binding pods, by schedulerName. Unknown schedulers are absent."""
NONE_KNOWN: Running = MappingProxyType({})

_SAFE_VOLUMES = f"{SAFE_TO_EVICT}-local-volumes"
# Labels or annotations, with the values that opt out.
_OPT_OUTS = {
    SAFE_TO_EVICT: ("false", "on-completion"),
    "karpenter.sh/do-not-evict": ("true",),
    "autoscaling.cast.ai/removal-disabled": ("true",),
    "spotinst.io/restrict-scale-down": ("true",),
}
# Labels or annotations of pods that start, run or restart only together.
GANG_KEYS = (
    POD_GROUP_LABEL,
    "pod-group.scheduling.sigs.k8s.io",
    "pod-group.scheduling.sigs.k8s.io/name",
    "scheduling.k8s.io/group-name",
    "scheduling.volcano.sh/group-name",
    "kueue.x-k8s.io/pod-group-name",
    "gang.scheduling.koordinator.sh/name",
    "yunikorn.apache.org/task-group-name",
    "pod-group-name",
    "jobset.sigs.k8s.io/jobset-name",
    "leaderworkerset.sigs.k8s.io/group-key",
)
_NATIVE_GANG_FIELDS = ("schedulingGroup", "workloadRef")
_REPLACING_KINDS = ("ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet")
_SCHEDULER_SILENCE = timedelta(minutes=5)

Reason = Literal[
    "annotation",
    "prefers to stay",
    "node's own",
    "bare pod",
    "failed job",
    "job",
    "gang",
    "controller",
    "local data",
    "critical",
    "system pod",
    "scheduler",
    "template",
    "unknown",
]

_SAFE_TO_EVICT_ACCEPTS: frozenset[Reason] = frozenset(
    {"bare pod", "job", "controller", "local data", "system pod"}
)


class Objection(NamedTuple):
    """A reason why a pod should not be evicted."""

    reason: Reason
    why: str
    """A clause about the pod, such as "it has no controller to make it again"."""

    def about(self, pod: Pod) -> str:
        """The clause for a reader who has not been told which pod is meant."""
        rest = self.why.removeprefix("it ")
        return f"{pod.key} {rest}" if rest != self.why else f"for {pod.key}, {rest}"


class DisruptionCheck:
    """Decides whether pods may be evicted. It caches, so the state must not change meanwhile."""

    def __init__(
        self, state: ClusterState, engine: Engine, now: datetime, running: Running = NONE_KNOWN
    ) -> None:
        self._state, self._engine, self._now, self._running = state, engine, now, running
        self.pdbs = PDBTracker(state, state)

    def objection(
        self, pod: Pod, accepted: Container[Reason] = (), others: Collection[Pod] = ()
    ) -> Objection | None:
        """The first objection to evicting the pod, or None if it may be evicted.

        `accepted` are the reasons that the user has chosen to ignore. `others` are evicted too.
        """
        if pod.finished or pod.terminating:
            return None
        safe = pod.metadata.annotations.get(SAFE_TO_EVICT) == "true"
        for each in self._objections(pod, others):
            if not (each.reason in accepted or (safe and each.reason in _SAFE_TO_EVICT_ACCEPTS)):
                return each
        return None

    def _objections(self, pod: Pod, others: Collection[Pod]) -> Iterator[Objection]:
        yield from self._opt_outs(pod)
        needed: list[type[KubeObject]] = [PodDisruptionBudget]
        if jobs.belongs_to_a_job(pod):
            needed.append(Job)
        for kind in needed:
            for unread in unread_of(self._state, kind):
                if unread.reaches(pod.namespace):
                    yield Objection("unknown", unread.problem)
        if pod.is_static or pod.is_daemon:
            what = "is a static pod" if pod.is_static else "belongs to a DaemonSet"
            yield Objection("node's own", f"it {what}")
        yield from self._owner_objections(pod, others)
        if gang := next(filter(None, (_annotation_or_label(pod, key) for key in GANG_KEYS)), None):
            yield Objection("gang", f"it is a member of the gang {gang}")
        if any(path.startswith(_NATIVE_GANG_FIELDS) for path in pod.spec.unmodelled):
            yield Objection("gang", "it is a member of a PodGroup")
        if volumes := local_volumes(pod):
            yield Objection("local data", f"it would lose its data in {listed(volumes)}")
        if pod.priority >= SYSTEM_PRIORITY:
            yield Objection("critical", "it has a system-critical priority")
        if pod.namespace == "kube-system" and not self.pdbs.covering(pod):
            yield Objection("system pod", "it is in kube-system, and no PDB says that it may go")
        if pod.metadata.controller and (why := self._scheduler_problem(pod.scheduler_name)):
            yield Objection("scheduler", why)
        if fields := drifted_fields(pod, self._state):
            why = f"its replacement may get no node, as its template differs in {listed(fields)}"
            yield Objection("template", why)

    def _opt_outs(self, pod: Pod) -> Iterator[Objection]:
        if self.is_marked_do_not_disrupt(pod):
            yield Objection("annotation", f"it has {DO_NOT_DISRUPT}")
        for key, values in _OPT_OUTS.items():
            if (value := _annotation_or_label(pod, key)) in values:
                yield Objection("annotation", f"it has {key}: {value}")
        node = self._state.objects.get(Node, pod.spec.node_name)
        if node and _annotation_or_label(node, DO_NOT_DISRUPT) == "true":
            yield Objection("annotation", f"its node has {DO_NOT_DISRUPT}")
        if PREFER_NO_EVICTION in pod.metadata.annotations:
            yield Objection("prefers to stay", f"it has {PREFER_NO_EVICTION}")

    def is_marked_do_not_disrupt(self, pod: Pod) -> bool:
        """Whether do-not-disrupt applies. Its value is "true", or a duration from the start."""
        value = _annotation_or_label(pod, DO_NOT_DISRUPT)
        if value in ("", "false"):
            return False
        try:
            return seconds_protected(pod, value, self._now) > 0
        except InputError:
            return True

    def _owner_objections(self, pod: Pod, others: Collection[Pod]) -> Iterator[Objection]:
        owner = pod.metadata.controller
        if owner is None:
            yield Objection("bare pod", "it has no controller to make it again")
        elif jobs.belongs_to_a_job(pod):
            failure = jobs.why_job_fails(pod, self._state, others)
            if failure:
                yield Objection("failed job", failure)
            if jobs.has_started(pod):
                yield Objection("job", f"it would lose its work for the Job {owner.name}")
            if failure is None:
                why = f"the Job {owner.name} may fail, as the input lacks its backoffLimit"
                yield Objection("failed job", why)
        elif owner.kind not in _REPLACING_KINDS:
            why = f"its controller, of the kind {owner.kind}, may not make it again"
            yield Objection("controller", why)

    def _scheduler_problem(self, name: str) -> str:
        # Live mode is off by default, so a profile alone says nothing of it.
        running = self._running.get(name, False if name == OUR_SCHEDULER else None)
        if running is False:
            return f"its scheduler, {name}, is not known to be binding pods: live mode may be off"
        if not (running or name in self._engine.profiles or name in BUILT_IN_SCHEDULERS):
            # That it has answered in the past does not show that it would place a replacement.
            answered = has_answered(name, self._state)
            risk = "so a replacement's place is unknown" if answered else "and may not be running"
            return f"its scheduler, {name}, has no profile in the config, {risk}"
        if ignored := self._untried_pods.get(name):
            return f"its scheduler, {name}, seems to be down: it has never tried {ignored}"
        return ""

    @cached_property
    def _untried_pods(self) -> dict[str, str]:
        """By schedulerName, a pod that has long waited for its first attempt."""
        return {
            pod.scheduler_name: key
            for key, pod in sorted(self._state.waiting.items())
            if pod.status.phase == "Pending" and not pod.status.conditions
            if (created := pod.metadata.creation_timestamp) and not pod.spec.scheduling_gates
            if self._now - created > _SCHEDULER_SILENCE
        }


def _annotation_or_label(obj: KubeObject, key: str) -> str:
    return obj.metadata.annotations.get(key) or obj.metadata.labels.get(key, "")


def seconds_protected(pod: Pod, do_not_disrupt: str, now: datetime) -> float:
    """For how much longer the value protects the pod. Raises InputError if it means nothing."""
    seconds = inf if do_not_disrupt == "true" else parse_duration(do_not_disrupt)
    started = pod.status.start_time
    return seconds - (now - started).total_seconds() if started else seconds and inf


def local_volumes(pod: Pod, counts: Callable[[Volume], bool] = bool) -> list[str]:
    """The volumes whose data an eviction loses, except those annotated as safe to lose."""
    spared = {name.strip() for name in pod.metadata.annotations.get(_SAFE_VOLUMES, "").split(",")}
    return [
        f"the {kind} {volume.name}"
        for volume in pod.spec.volumes
        for kind, source in (
            ("emptyDir", volume.empty_dir),
            ("hostPath", volume.host_path),
            ("ephemeral volume", volume.ephemeral),
        )
        if source and volume.name not in spared - {""} and counts(volume)
    ]
