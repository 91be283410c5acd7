"""Edits that let a rollout go on: of its strategy, its revision's rules, a quota or a stale pod."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from msgspec.structs import replace

from scheduler_core.analysis.fixes.patches import Patch, spec_patch, under
from scheduler_core.analysis.fixes.result import ChangeKind
from scheduler_core.controllers.quota import Usage, quota_quantity, quotas_for, usage_of
from scheduler_core.controllers.refusals import exceeded_quota
from scheduler_core.controllers.workload import WorkloadController
from scheduler_core.model.affinity import PodAffinityTerm, TopologySpreadConstraint
from scheduler_core.model.meta import KubeObject
from scheduler_core.model.pod import Pod, PodSpec
from scheduler_core.model.pod_spec import hard_constraints, pod_terms
from scheduler_core.model.policy import ResourceQuota
from scheduler_core.model.quantity import Quantity, parse_quantity
from scheduler_core.model.text import listed
from scheduler_core.model.workloads import (
    POD_TEMPLATE_HASH,
    DaemonSet,
    Deployment,
    Owner,
    RollingUpdate,
    Strategy,
)

Rule = TypeVar("Rule", PodAffinityTerm, TopologySpreadConstraint)
OwnerT = TypeVar("OwnerT", bound=Owner)


@dataclass(frozen=True)
class RolloutEdit:
    kind: ChangeKind
    title: str
    cost: float
    """On the scale of `Edit.cost`."""
    subject: KubeObject = field(compare=False)
    change: Callable[[Any], KubeObject] | None = field(default=None, compare=False)
    """None deletes the subject."""
    patch: Patch = field(default_factory=dict, compare=False)
    """The same change, as a strategic merge patch."""
    effects: tuple[str, ...] = field(default=(), compare=False)
    when: Literal["before", "after"] = "before"
    """Whether it is made before a scenario's steps or after them, if no manifest takes it."""
    hard: Usage = field(default_factory=dict, compare=False)
    """A quota's new limits."""


RolloutEdits = tuple[RolloutEdit, ...]


def deleting(pod: Pod) -> RolloutEdit:
    effect = f"{pod.name} has never run, and its PVCs stay. Its replacement has the new template."
    title = f"Delete the stale pod {pod.name}"
    return RolloutEdit("deletePod", title, 0, pod, effects=(effect,), when="after")


def resuming(owner: Deployment) -> RolloutEdit:
    def change(old: Deployment) -> Deployment:
        return replace(old, spec=replace(old.spec, paused=False))

    effect = "Every change made during the pause is rolled out. Ask why it was paused."
    return RolloutEdit("resume", f"Resume Deployment {owner.name}", 1, owner, change, {}, (effect,))


def unavailable(owner: Deployment | DaemonSet, pods: int) -> RolloutEdit:
    """Lets so many old pods go first. A DaemonSet cannot have that and a surge."""
    daemon = isinstance(owner, DaemonSet)

    def change(old: Deployment | DaemonSet) -> KubeObject:
        if daemon:
            limits = Strategy("RollingUpdate", RollingUpdate(0, pods))
            return replace(old, spec=replace(old.spec, update_strategy=limits))
        rolling = replace(old.spec.strategy.rolling_update, max_unavailable=pods)
        return with_strategy(old, Strategy("RollingUpdate", rolling))

    path = f"spec.{'updateStrategy' if daemon else 'strategy'}.rollingUpdate"
    patch = under(path, ({"maxSurge": 0} if daemon else {}) | {"maxUnavailable": pods})
    title = f"Set {'maxSurge: 0 and ' * daemon}maxUnavailable: {pods}"
    effects = ("Each node is without the pod while it is replaced.",) * daemon
    return RolloutEdit("maxUnavailable", title, 1.5, owner, change, patch, effects)


def recreating_all(owner: Deployment) -> RolloutEdit:
    return RolloutEdit(
        "strategy",
        "Use the strategy Recreate",
        8,
        owner,
        lambda old: with_strategy(old, Strategy("Recreate")),
        under("spec.strategy", {"type": "Recreate", "rollingUpdate": None}),
        ("Every later rollout also stops all pods before it starts any.",),
    )


def with_strategy(owner: OwnerT, strategy: Strategy) -> OwnerT:
    return replace(owner, spec=replace(owner.spec, strategy=strategy))


def with_template(owner: OwnerT, spec: PodSpec) -> OwnerT:
    template = replace(owner.spec.template, spec=spec, digest="")
    return replace(owner, spec=replace(owner.spec, template=template))


def counting_by_revision(owner: Deployment) -> Iterator[RolloutEdit]:
    """matchLabelKeys on the rules that count its own pods: the spread, then the anti-affinity."""
    template = owner.spec.template
    spec, labels = template.spec, template.metadata.labels

    def counts_itself(rule: Rule) -> bool:
        selector = rule.label_selector.compiled() if rule.label_selector else None
        own = selector is not None and all(each.accepts(labels.get(each.key)) for each in selector)
        return own and POD_TEMPLATE_HASH not in rule.match_label_keys

    spreads: list[object] = [rule for rule in hard_constraints(spec) if counts_itself(rule)]
    terms: list[object] = [term for term in pod_terms(spec, anti=True) if counts_itself(term)]
    if spreads:
        yield _keyed(owner, spreads, "the spread constraint")
    if terms:
        yield _keyed(
            owner, terms + spreads, "the anti-affinity" + " and the spread" * bool(spreads)
        )


def _keyed(owner: Deployment, rules: list[object], name: str) -> RolloutEdit:
    def keyed(rule: Rule) -> Rule:
        keys = (*rule.match_label_keys, POD_TEMPLATE_HASH)
        return replace(rule, match_label_keys=keys) if rule in rules else rule

    def edited(spec: PodSpec) -> PodSpec:
        spreads = tuple(map(keyed, spec.topology_spread_constraints))
        affinity = spec.affinity
        if affinity and (anti := affinity.pod_anti_affinity):
            anti = replace(anti, required=tuple(map(keyed, anti.required)))
            affinity = replace(affinity, pod_anti_affinity=anti)
        return replace(spec, affinity=affinity, topology_spread_constraints=spreads)

    spec = owner.spec.template.spec
    return RolloutEdit(
        "matchLabelKeys",
        f"Add matchLabelKeys: [{POD_TEMPLATE_HASH}] to {name}",
        2.5,
        owner,
        lambda old: with_template(old, edited(old.spec.template.spec)),
        under("spec.template.spec", spec_patch(spec, edited(spec))),
        ("Each revision is then counted alone, so old and new pods may gather in one place.",),
        "after",
    )


def raising_quota(controller: WorkloadController, earlier: RolloutEdits) -> RolloutEdit | None:
    """Raises the quota that refused the workload to the least that could be enough.

    That is what the refused object needs, or what all replicas use in the end if that is more.
    """
    found = exceeded_quota(controller.refusal)
    namespace, objects = controller.key.namespace, controller.api.state.objects
    quota = objects.get(ResourceQuota, found.name, namespace) if found else None
    if found is None or quota is None:
        return None
    requested, used = _in_milli(found.requested), _in_milli(found.used)
    growth = _growth(controller, quota)
    hard = {name: used[name] + max(requested[name], growth.get(name, 0)) for name in requested}
    if last := next((e for e in earlier if e.kind == "quota" and e.subject.key == quota.key), None):
        assert isinstance(last.subject, ResourceQuota)
        quota, hard = last.subject, last.hard | hard

    def change(old: ResourceQuota) -> ResourceQuota:
        limits = {name: Quantity.from_milli(milli) for name, milli in hard.items()}
        return replace(old, spec=replace(old.spec, hard=old.spec.hard | limits))

    written = {name: quota_quantity(name, milli) for name, milli in sorted(hard.items())}
    steps = [f"{name} from {quota.spec.hard[name]} to {new}" for name, new in written.items()]
    return RolloutEdit(
        "quota",
        f"Raise {listed(steps, len(steps))} in the quota {quota.name}",
        2,
        quota,
        change,
        under("spec.hard", written),
        (f"Other workloads in {namespace} may use the higher quota too.",),
        hard=hard,
    )


def _in_milli(amounts: dict[str, str]) -> Usage:
    return {name: parse_quantity(amount).milli for name, amount in amounts.items()}


def _growth(controller: WorkloadController, quota: ResourceQuota) -> Usage:
    """How much more of the quota its pods use when the rollout is over than they do now."""
    state, old = controller.api.state, controller.old_pods()
    if old and controller.held:
        return {}

    def charge(pod: Pod) -> Usage:
        return usage_of(pod) if quota in quotas_for(pod, state) else {}

    lacking = controller.wanted - len(controller.active[controller.target])
    freed = [charge(pod) for pod in old]
    return {
        name: lacking * milli - sum(each.get(name, 0) for each in freed)
        for name, milli in charge(controller.model(controller.target)).items()
    }
