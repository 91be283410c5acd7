"""The part of a Pending pod's verdict that says whether a node will come."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from scheduler_core.analysis.autoscale import Forecast, forecast_of
from scheduler_core.analysis.event_forecast import EventForecasts
from scheduler_core.analysis.pod_forecast import Outcome, PodForecast
from scheduler_core.analysis.view import ClusterView
from scheduler_core.explain import Explanation
from scheduler_core.explain.estimate import VOLUME_KINDS
from scheduler_core.model.pod import Pod


class SharedAnswer(NamedTuple):
    answer: PodForecast
    pods: list[Pod]


class AutoscalerAnswers:
    """The answers for a pod that has no place: by a forecast, or else by Events."""

    def __init__(self, view: ClusterView) -> None:
        self._view = view

    def _forecast(self) -> Forecast | None:
        """It is not asked for until a pod needs it."""
        return forecast_of(self._view)

    def _unsimulated(self, pod: Pod) -> PodForecast | None:
        return EventForecasts(self._view.state, self._view.now).of(pod)

    @cached_property
    def _by_pod(self) -> dict[str, PodForecast]:
        found = self._forecast()
        return {each.pod: each for each in found.pods} if found else {}

    def of(self, pod: Pod) -> PodForecast | None:
        """None if no autoscaler has a part in it."""
        if not pod.awaits_node or pod.is_daemon or pod.spec.scheduling_gates:
            return None
        answer = self._by_pod.get(pod.key)
        if answer is None or (answer.basis == "simulation" and self._lacks_volumes(pod)):
            return self._unsimulated(pod)
        return answer if answer.brief else None

    def explained(self, explanation: Explanation) -> PodForecast | None:
        pod = self._view.state.waiting.get(explanation.decision.pod)
        answered = explanation.has_place and not explanation.context.unknown_scheduler
        return self.of(pod) if pod and not answered else None

    def of_alike(self, pods: list[Pod], outcome: str) -> list[SharedAnswer]:
        """For pods with that outcome of scheduling: each outcome here, as its first pod has it."""
        found: dict[Outcome, SharedAnswer] = {}
        for pod in pods if outcome not in ("fits", "preempts") else ():
            if answer := self.of(pod):
                found.setdefault(answer.outcome, SharedAnswer(answer, [])).pods.append(pod)
        return list(found.values())

    def refused_among(self, pods: Iterable[Pod]) -> int:
        """How many are left without a node once the other Pending pods have taken their room."""
        answers = filter(None, map(self.of, pods))
        return sum(each.outcome == "refused" and each.basis == "simulation" for each in answers)

    def _lacks_volumes(self, pod: Pod) -> bool:
        """The simulated autoscaler would blame a volume that only the input lacks."""
        gaps = self._view.warnings([pod.key]) if pod.pvc_names else ()
        return any(gap.kind in VOLUME_KINDS and gap.pods for gap in gaps)
