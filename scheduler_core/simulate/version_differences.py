"""How one pod's scheduling differs between two versions, and which rule makes the difference."""

from typing import Any, Literal, NamedTuple

import numpy as np
from msgspec import field

from scheduler_core.explain import Explanation, ExplanationContext
from scheduler_core.explain.rejections import blockers_of
from scheduler_core.framework.decision import Decision
from scheduler_core.model.text import listed
from scheduler_core.simulate.measures import ResultStruct
from scheduler_core.simulate.version_rules import ChangedRules
from scheduler_core.versions.gates import Gate

Effect = Literal["fitsNowhere", "placedDifferently", "nowFits"]

_NODES_LISTED = 3


class BestNodes(ResultStruct, frozen=True):
    """The nodes that tie for the best, of which the scheduler takes any."""

    count: int = 0
    nodes: list[str] = []
    """A few of them. Those that the other version would not choose come first."""

    def __str__(self) -> str:
        if self.count > 1:
            return f"{self.nodes[0]} or {self.count - 1:,} more"
        return self.nodes[0] if self.nodes else "no node"


class Difference(ResultStruct, frozen=True):
    """What would happen otherwise when a pod is next scheduled."""

    pod: str
    workload: str
    """As `Kind/name`."""
    effect: Effect
    before: BestNodes
    after: BestNodes
    plugin: str
    why: str
    """It names no node, so that pods can be grouped by it."""
    needs_node: bool = False
    """Whether it has a place only once an autoscaler has launched a node."""

    @property
    def reference(self) -> str:
        return f"{self.pod.partition('/')[0]}/{self.workload}"


class UpgradeResult(ResultStruct, frozen=True):
    source: dict[str, Any] = field(name="from")
    """Like `to`, as `KubernetesVersion.to_json` gives it."""
    to: dict[str, Any]
    pods: int
    compared: int
    """How many of the pods were tried under both versions."""
    differences: list[Difference]

    def having(self, effect: Effect) -> list[Difference]:
        return [each for each in self.differences if each.effect == effect]

    def by_reason(self, effect: Effect, most: int) -> tuple[dict[str, list[list[Difference]]], int]:
        """For each reason, its pods by workload. Also how many pods that leaves out.

        Each reason's largest workload is kept before any reason's second.
        """
        found: dict[str, dict[str, list[Difference]]] = {}
        for each in self.having(effect):
            found.setdefault(each.why, {}).setdefault(each.reference, []).append(each)
        ranked = (sorted(each.values(), key=len, reverse=True) for each in found.values())
        places = [(rank, group) for groups in ranked for rank, group in enumerate(groups)]
        places.sort(key=lambda place: (place[0], -len(place[1])))
        kept: dict[str, list[list[Difference]]] = {}
        for _, group in places[:most]:
            kept.setdefault(group[0].why, []).append(group)
        return kept, sum(len(group) for _, group in places[most:])


class Answer(NamedTuple):
    """One version's answer for a pod."""

    decision: Decision | None
    refusal: str = ""
    """Why the version cannot run the pod at all, which then has no decision."""
    dropped: tuple[Gate, ...] = ()
    """The gates whose fields it would take out of the pod."""

    @property
    def best(self) -> set[int]:
        """By row. If the pod has to preempt, the node on which it would."""
        decision = self.decision
        if decision and decision.preemption:
            return {decision.nodes.index(decision.preemption.chosen.node)}
        return set(decision.best_rows if decision else ())

    @property
    def victims(self) -> set[str]:
        preemption = self.decision and self.decision.preemption
        return {victim.pod for victim in preemption.chosen.victims} if preemption else set()


def difference(
    pod: str, workload: str, old: Answer, new: Answer, rules: ChangedRules
) -> Difference | None:
    """None if both versions choose among the same nodes. The two must have the same nodes."""
    before, after = old.best, new.best
    if before == after and old.victims == new.victims:
        return None
    effect: Effect = "placedDifferently"
    if not after:
        effect, (plugin, why) = "fitsNowhere", _why_nowhere(new, before)
    elif not before:
        plugin, why = _why_nowhere(old, after)
        effect, why = "nowFits", f"until now, {why}"
    else:
        plugin, why = _why_elsewhere(old, new, rules)
    # A score's reason begins with its plugin, and has its rule already.
    if not why.startswith(plugin) and (changed := rules.of_filter(plugin)):
        why += f" ({plugin} now {changed})"
    if dropped := [gate for gate in new.dropped if gate not in old.dropped and not new.refusal]:
        why = f"it loses the fields of the feature gate {listed(dropped)}; {why}"
    return Difference(
        pod, workload, effect, _listed(old, before, after), _listed(new, after, before), plugin, why
    )


def _listed(answer: Answer, own: set[int], others: set[int]) -> BestNodes:
    names = answer.decision.nodes if answer.decision else ()
    rows = [*sorted(own - others), *sorted(own & others)][:_NODES_LISTED]
    return BestNodes(len(own), [names[row] for row in rows])


def _why_nowhere(answer: Answer, wanted: set[int]) -> tuple[str, str]:
    """What rules out the other version's choice. All else is in the way under both."""
    decision = answer.decision
    if decision is None:
        return "", answer.refusal
    if not decision.failed and (blockers := blockers_of(decision, min(wanted))):
        return blockers[0].plugin, blockers[0].caption
    plugin = decision.blockers[0].plugin if decision.blockers else ""
    return plugin, Explanation(decision, ExplanationContext("simulated")).cause


def _why_elsewhere(old: Answer, new: Answer, rules: ChangedRules) -> tuple[str, str]:
    then, now, before, after = old.decision, new.decision, old.best, new.best
    assert then
    assert now
    if then.preemption and now.preemption:
        return "DefaultPreemption", "preemption chooses other victims"
    # The old and the new choice, of which at least one is not among the other version's best.
    left, taken = min(before - after or before), min(after - before or after)
    if now.preemption or not (then.preemption or now.feasible[left]):
        plugin, caption = _why_nowhere(new, {left})
        fate = "it has to preempt" if now.preemption else "its best node is ruled out"
        return plugin, f"{fate}: {caption}"
    if not then.feasible[taken]:
        plugin, caption = _why_nowhere(old, {taken})
        return plugin, f"another node is no longer ruled out by this: {caption}"
    leads, were = _leads(now, taken, left), _leads(then, taken, left)
    gains = {name: leads.get(name, 0) - were.get(name, 0) for name in leads | were}
    plugin = max(gains, key=gains.__getitem__, default="")
    return plugin, _score_rule(plugin, then, now, rules.of_score(plugin))


def _leads(decision: Decision, ahead: int, behind: int) -> dict[str, int]:
    """By plugin, the points that it gives one feasible node more than another."""
    one, other = np.searchsorted(decision.scored, [ahead, behind])
    return {c.plugin: int(c.values[one] - c.values[other]) * c.weight for c in decision.scores}


def _score_rule(plugin: str, then: Decision, now: Decision, rules: str) -> str:
    scored = [any(column.plugin == plugin for column in each.scores) for each in (then, now)]
    if not scored[1]:
        return f"{plugin} no longer scores this pod"
    if rules and (scored[0] or plugin == "DynamicResources"):
        return f"{plugin} now {rules}"
    return f"{plugin} now scores {'the nodes differently' if scored[0] else 'this pod'}"
