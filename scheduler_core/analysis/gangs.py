"""The status of each gang (PodGroup): partly placed, waiting, running or idle."""

from dataclasses import dataclass
from functools import cached_property

from scheduler_core.analysis.view import ClusterView
from scheduler_core.model.pod import Pod
from scheduler_core.model.text import counted
from scheduler_core.plugins.common.gangs import Gang, gang_keys, gang_named
from scheduler_core.plugins.coscheduling import Coscheduling

STATES = ("partial", "waiting", "running", "idle")


@dataclass(frozen=True)
class GangStanding:
    view: ClusterView
    gang: Gang

    @property
    def waiting(self) -> list[Pod]:
        return self.gang.pending + self.gang.gated

    @property
    def state(self) -> str:
        gang = self.gang
        if not (gang.placed or self.waiting):
            return "idle"
        if not gang.placed:
            return "waiting"
        return "partial" if gang.lacking else "running"

    @cached_property
    def sentence(self) -> str:
        """The status in words. For a gang with Pending pods, this runs the engine."""
        gang = self.gang
        if self.state == "idle":
            return "It has no pod that runs or waits."
        if self.state == "running" or not self.waiting:
            needs = f", and needs {gang.minimum:,}" if gang.group else ", and no PodGroup"
            more = f" {counted(len(self.waiting), 'more pod')} could join." if self.waiting else ""
            return f"It has {counted(len(gang.placed), 'pod')} placed{needs}.{more}"
        pod = self.waiting[0]
        if not self.view.runs(pod, Coscheduling.__name__):
            return (
                f"Its scheduler, {pod.scheduler_name}, has no Coscheduling in the config that "
                "kscheduler knows, so its pods are judged one by one."
            )
        return self.view.remember(("gang", gang.key), lambda: self._reported(pod))

    def _reported(self, pod: Pod) -> str:
        explanation = self.view.explain(pod)
        reports = (
            r.text for r in explanation.decision.reports if r.plugin == Coscheduling.__name__
        )
        return next(reports, explanation.verdict)


def gang_standings(view: ClusterView) -> list[GangStanding]:
    """In the order of STATES, so that gangs with a problem come first."""
    rows = (GangStanding(view, gang_named(view.state, key)) for key in gang_keys(view.state))
    return sorted(rows, key=lambda row: STATES.index(row.state))
