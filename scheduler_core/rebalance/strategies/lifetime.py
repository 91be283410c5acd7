"""PodLifeTime: deletes pods by their age, state, conditions and exit codes."""

from datetime import datetime
from typing import Literal

from scheduler_core.framework.config import Section
from scheduler_core.model.errors import InputError
from scheduler_core.model.meta import Condition, Int32
from scheduler_core.model.pod import Pod
from scheduler_core.model.text import listed, span_text
from scheduler_core.rebalance.descheduler.arguments import Choice, Seconds
from scheduler_core.rebalance.descheduler.sweep import Sweep, some
from scheduler_core.rebalance.strategies.base import (
    Filtered,
    age_seconds,
    containers,
    exit_codes,
    owner_kinds,
    reasons,
)

_Phase = Literal["Running", "Pending", "Succeeded", "Failed", "Unknown"]
_PodReason = Literal["NodeAffinity", "NodeLost", "Shutdown", "UnexpectedAdmissionError"]
_Waiting = Literal[
    "ContainerCreating",
    "CrashLoopBackOff",
    "CreateContainerConfigError",
    "CreateContainerError",
    "ErrImagePull",
    "ImagePullBackOff",
    "InvalidImageName",
    "PodInitializing",
]
_Ended = Literal[
    "Completed",
    "ContainerCannotRun",
    "DeadlineExceeded",
    "Error",
    "Evicted",
    "OOMKilled",
    "StartError",
]


class ConditionFilter(Section, frozen=True):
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


class PodLifeTime(Filtered, frozen=True):
    max_pod_life_time_seconds: Seconds | None = None
    states: tuple[Literal[_Phase, _PodReason, _Waiting, _Ended], ...] = ()
    conditions: tuple[ConditionFilter, ...] = ()
    exit_codes: tuple[Int32, ...] = ()
    owner_kinds: Choice = Choice()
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

    def select(self, sweep: Sweep) -> str:
        pods, now, criteria = sweep.bound(), sweep.now, listed(self._criteria(), 4)
        due = [pod for pod in pods if self._is_due(pod, now)]
        for pod in sorted(due, key=lambda pod: (-age_seconds(pod, now), pod.key)):
            if self.owner_kinds.admits(*owner_kinds(pod)):
                sweep.offer(pod, f"at {span_text(age_seconds(pod, now))} old, it is {criteria}")
            else:
                sweep.spare(pod, "the strategy's ownerKinds leave it out")
        if due:
            return sweep.finding(f"{some(len(due), 'pod', 'is', 'are')} {criteria}")
        if not pods or len(self._criteria()) > 1 or self.max_pod_life_time_seconds is None:
            return f"No pod is {criteria}."
        oldest = min(pods, key=lambda pod: (-age_seconds(pod, now), pod.key))
        age = span_text(age_seconds(oldest, now))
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
        if most is not None and age_seconds(pod, now) <= most:
            return False
        if self.states:
            statuses = containers(pod, init=init, ephemeral=self.including_ephemeral_containers)
            if {pod.status.phase, *reasons(pod, statuses)}.isdisjoint(self.states):
                return False
        codes = set(self.exit_codes)
        if codes and codes.isdisjoint(exit_codes(containers(pod, init=init))):
            return False
        return not self.conditions or any(
            wanted.accepts(condition, now)
            for wanted in self.conditions
            for condition in pod.status.conditions
        )
