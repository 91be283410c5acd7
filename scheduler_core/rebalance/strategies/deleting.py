"""The strategies that delete pods: PodLifeTime, RemoveFailedPods and too many restarts."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from scheduler_core.framework.config import ConfigStruct
from scheduler_core.model.errors import InputError
from scheduler_core.model.meta import Condition, Count, Int32
from scheduler_core.model.pod import ContainerStatus, Pod
from scheduler_core.model.text import counted, listed, span_text
from scheduler_core.rebalance.descheduler.arguments import IncludeExclude, Seconds
from scheduler_core.rebalance.descheduler.strategy_run import StrategyRun, counted_verb
from scheduler_core.rebalance.strategies.base import FilteredStrategy

_Phase = Literal["Running", "Pending", "Succeeded", "Failed", "Unknown"]
_PodReason = Literal["NodeAffinity", "NodeLost", "Shutdown", "UnexpectedAdmissionError"]
_WaitingReason = Literal[
    "ContainerCreating",
    "CrashLoopBackOff",
    "CreateContainerConfigError",
    "CreateContainerError",
    "ErrImagePull",
    "ImagePullBackOff",
    "InvalidImageName",
    "PodInitializing",
]
_TerminatedReason = Literal[
    "Completed",
    "ContainerCannotRun",
    "DeadlineExceeded",
    "Error",
    "Evicted",
    "OOMKilled",
    "StartError",
]


class ConditionFilter(ConfigStruct, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    min_time_since_last_transition_seconds: Seconds | None = None

    def accepts(self, condition: Condition, now: datetime) -> bool:
        least, since = self.min_time_since_last_transition_seconds, condition.last_transition_time
        return (
            self.type in ("", condition.type)
            and self.status in ("", condition.status)
            and self.reason in ("", condition.reason)
            and (least is None or (since is not None and (now - since).total_seconds() >= least))
        )


class PodLifeTime(FilteredStrategy, frozen=True):
    """Deletes pods by their age, state, conditions and exit codes."""

    max_pod_life_time_seconds: Seconds | None = None
    states: tuple[Literal[_Phase, _PodReason, _WaitingReason, _TerminatedReason], ...] = ()
    conditions: tuple[ConditionFilter, ...] = ()
    exit_codes: tuple[Int32, ...] = ()
    owner_kinds: IncludeExclude = IncludeExclude()
    including_init_containers: bool = False
    including_ephemeral_containers: bool = False

    def check(self) -> None:
        super().check()
        self.owner_kinds.check("ownerKinds")
        if not self._criteria():
            raise InputError("needs maxPodLifeTimeSeconds, states, conditions or exitCodes")
        for index, condition in enumerate(self.conditions):
            field = f"conditions[{index}]"
            if condition == ConditionFilter():
                raise InputError("is empty, and would match any condition", field=field)
            if condition.status not in ("", "True", "False", "Unknown"):
                problem = 'must be "True", "False" or "Unknown", in quotes'
                raise InputError(problem, field=f"{field}.status")

    def select(self, run: StrategyRun) -> str:
        pods, now, criteria = run.bound_pods(), run.now, listed(self._criteria(), 4)
        due = [pod for pod in pods if self._is_due(pod, now)]
        for pod in sorted(due, key=lambda pod: (-_age_seconds(pod, now), pod.key)):
            if self.owner_kinds.admits(*_owner_kinds(pod)):
                run.try_select(pod, f"at {span_text(_age_seconds(pod, now))} old, it is {criteria}")
            else:
                run.spare(pod, "the strategy's ownerKinds leave it out")
        if due:
            return run.summary(f"{counted_verb(len(due), 'pod', 'is', 'are')} {criteria}")
        if not pods or len(self._criteria()) > 1 or self.max_pod_life_time_seconds is None:
            return f"No pod is {criteria}."
        oldest = min(pods, key=lambda pod: (-_age_seconds(pod, now), pod.key))
        age = span_text(_age_seconds(oldest, now))
        return f"No pod is {criteria}: the oldest, {oldest.key}, is {age} old."

    def _criteria(self) -> list[str]:
        """Each follows "it is"."""
        criteria = []
        if self.max_pod_life_time_seconds is not None:
            criteria.append(f"older than {span_text(self.max_pod_life_time_seconds)}")
        if self.states:
            criteria.append(f"in the state {listed(self.states, joint='or')}")
        if self.conditions:
            criteria.append("in a condition that the strategy lists")
        if self.exit_codes:
            criteria.append(f"showing exit code {listed(self.exit_codes, joint='or')}")
        return criteria

    def _is_due(self, pod: Pod, now: datetime) -> bool:
        most, init = self.max_pod_life_time_seconds, self.including_init_containers
        if most is not None and _age_seconds(pod, now) <= most:
            return False
        if self.states:
            statuses = _statuses(pod, init=init, ephemeral=self.including_ephemeral_containers)
            if {pod.status.phase, *_reasons(pod, statuses)}.isdisjoint(self.states):
                return False
        codes = set(self.exit_codes)
        if codes and codes.isdisjoint(_exit_codes(_statuses(pod, init=init))):
            return False
        return not self.conditions or any(
            wanted.accepts(condition, now)
            for wanted in self.conditions
            for condition in pod.status.conditions
        )


class RemoveFailedPods(FilteredStrategy, frozen=True):
    min_pod_lifetime_seconds: Seconds = 3600
    exclude_owner_kinds: tuple[str, ...] = ()
    reasons: tuple[str, ...] = ()
    exit_codes: tuple[Int32, ...] = ()
    including_init_containers: bool = False

    def select(self, run: StrategyRun) -> str:
        failed = [pod for pod in run.bound_pods() if pod.status.phase == "Failed"]
        for pod in sorted(failed, key=lambda pod: (pod.spec.node_name, pod.key)):
            if why_not := self._exemption(pod, _age_seconds(pod, run.now)):
                run.spare(pod, why_not)
            else:
                causes = _reasons(pod, _statuses(pod, init=False))
                cause = next((cause for cause in causes if cause != "Completed"), "")
                run.try_select(pod, f"it has failed ({cause})" if cause else "it has failed")
        if not failed:
            return "No pod on a node has failed."
        return run.summary(f"{counted_verb(len(failed), 'pod', 'has', 'have')} failed")

    def _exemption(self, pod: Pod, age: int) -> str:
        statuses = _statuses(pod, init=self.including_init_containers)
        if age < self.min_pod_lifetime_seconds:
            least = span_text(self.min_pod_lifetime_seconds)
            return f"it is less than {least} old (minPodLifetimeSeconds)"
        for kind in _owner_kinds(pod):
            if kind in self.exclude_owner_kinds:
                return f"the strategy leaves out the pods of a {kind}"
        if self.reasons and set(self.reasons).isdisjoint(_reasons(pod, statuses)):
            return "it failed for none of the strategy's reasons"
        if self.exit_codes and set(self.exit_codes).isdisjoint(_exit_codes(statuses)):
            return "it has none of the strategy's exitCodes"
        return ""


class RemovePodsHavingTooManyRestarts(FilteredStrategy, frozen=True):
    pod_restart_threshold: Count = 0
    including_init_containers: bool = False
    states: tuple[Literal["Running", "CrashLoopBackOff"], ...] = ()

    def check(self) -> None:
        super().check()
        if not self.pod_restart_threshold:
            raise InputError("is required, and must be at least 1", field="podRestartThreshold")

    def select(self, run: StrategyRun) -> str:
        threshold = self.pod_restart_threshold
        counts = [(count, pod) for pod in run.bound_pods() if (count := self._restarts(pod))]
        counts.sort(key=lambda pair: (pair[1].spec.node_name, -pair[0], pair[1].key))
        over = [(count, pod) for count, pod in counts if count >= threshold]
        for count, pod in over:
            if self._is_in_state(pod):
                run.try_select(
                    pod, f"it has restarted {counted(count, 'time')}, against {threshold:,}"
                )
            else:
                run.spare(pod, f"it is not in the state {listed(self.states, joint='or')}")
        often = f"restarted {counted(threshold, 'time')} or more"
        if over:
            return run.summary(f"{counted_verb(len(over), 'pod', 'has', 'have')} {often}")
        if not counts:
            return f"No pod has {often}."
        most, pod = max(counts, key=lambda pair: pair[0])
        return f"No pod has {often}: the most is {most:,}, by {pod.key}."

    def _restarts(self, pod: Pod) -> int:
        return sum(s.restart_count for s in _statuses(pod, init=self.including_init_containers))

    def _is_in_state(self, pod: Pod) -> bool:
        statuses = _statuses(pod, init=self.including_init_containers)
        states = {pod.status.phase, *(s.state.waiting.reason for s in statuses if s.state.waiting)}
        return not self.states or not states.isdisjoint(self.states)


def _age_seconds(pod: Pod, now: datetime) -> int:
    """A pod that has not been through an API server is new."""
    created = pod.metadata.creation_timestamp or now
    return max(int((now - created).total_seconds()), 0)


def _statuses(pod: Pod, *, init: bool, ephemeral: bool = False) -> tuple[ContainerStatus, ...]:
    status = pod.status
    return (
        status.container_statuses
        + (status.init_container_statuses if init else ())
        + (status.ephemeral_container_statuses if ephemeral else ())
    )


def _reasons(pod: Pod, statuses: Iterable[ContainerStatus]) -> list[str]:
    """The pod's own reason, and why each container waits or has ended."""
    states = (state for s in statuses for state in (s.state.waiting, s.state.terminated) if state)
    return [reason for reason in (pod.status.reason, *(s.reason for s in states)) if reason]


def _exit_codes(statuses: Iterable[ContainerStatus]) -> list[int]:
    return [status.state.terminated.exit_code for status in statuses if status.state.terminated]


def _owner_kinds(pod: Pod) -> list[str]:
    return [owner.kind for owner in pod.metadata.owner_references]
