"""An Argo Rollout, at its peak: its pauses and analyses are taken to pass."""

from itertools import pairwise

from msgspec.structs import replace

from scheduler_core.controllers.deployment import DeploymentController
from scheduler_core.model.affinity import Affinity, PodAffinity, PodAffinityTerm
from scheduler_core.model.node import HOSTNAME
from scheduler_core.model.pod import Pod
from scheduler_core.model.selectors import LabelSelector, Requirement
from scheduler_core.model.workloads import (
    ROLLOUT_HASH,
    Canary,
    Deployment,
    Owner,
    PodTemplate,
    RollingUpdate,
    Rollout,
    Strategy,
    WorkloadSpec,
)


class RolloutController(DeploymentController):
    hash_label = ROLLOUT_HASH
    keeps_old = False
    """Whether every old pod stays until every new one is Ready."""
    _shunned: tuple[str, ...] = ()
    """The revisions whose nodes its new pods must avoid."""

    def update_from(self, rollout: Rollout, template: PodTemplate) -> None:
        blue_green, canary = rollout.spec.strategy.blue_green, rollout.spec.strategy.canary
        routed = canary.traffic_routing is not None
        self.keeps_old = blue_green is not None or (routed and not canary.dynamic_stable_scale)
        limits = RollingUpdate(canary.max_surge, canary.max_unavailable)
        if self.keeps_old or routed:
            limits = RollingUpdate(f"{100 if self.keeps_old else _largest_step(canary)}%", 0)
        rule = (blue_green or canary).anti_affinity
        if rule.required_during_scheduling_ignored_during_execution is not None:
            self._shunned = tuple(revision for revision, pods in self.active.items() if pods)
        spec = WorkloadSpec(
            rollout.spec.selector, template, rollout.spec.replicas, strategy=Strategy("", limits)
        )
        self.update(Deployment(rollout.metadata, spec))

    def _store(self, owner: Owner) -> None:
        """Rollouts are not among the kinds that a state holds."""

    def _scale_down_old(self) -> None:
        if not self.keeps_old or self._ready(self.target) >= self.wanted:
            super()._scale_down_old()

    def _finished(self, pod: Pod, hint: str) -> Pod:
        if not self._shunned or self.revision_of(pod) in self._shunned:
            return pod
        old = LabelSelector(match_expressions=(Requirement(ROLLOUT_HASH, "In", self._shunned),))
        affinity = pod.spec.affinity or Affinity()
        rules = affinity.pod_anti_affinity or PodAffinity()
        rules = replace(rules, required=(*rules.required, PodAffinityTerm(HOSTNAME, old)))
        affinity = replace(affinity, pod_anti_affinity=rules)
        return replace(pod, spec=replace(pod.spec, affinity=affinity))


def _largest_step(canary: Canary) -> int:
    """In percent. The stable pods shrink only once a step's traffic has left them."""
    weights = (min(step.set_weight, 100) for step in canary.steps if step.set_weight is not None)
    return max(after - before for before, after in pairwise((0, *weights, 100)))
