"""NodeAffinity: a pod's nodeSelector, and its required and preferred node affinity."""

from scheduler_core.framework.calling import plugin_error
from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.events import ClusterEvent
from scheduler_core.framework.plugin import (
    Args,
    Filter,
    PreFilter,
    PreScore,
    Score,
    scale_to_highest,
)
from scheduler_core.framework.results import Blocker, Cause, Rejected, Scores
from scheduler_core.model import affinity
from scheduler_core.model.errors import InputError
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.selectors import NodeSelector, equalities, selector_text, shortened
from scheduler_core.model.text import error_list, listed
from scheduler_core.plugins.common.node_selectors import (
    outside_shortlist,
    parse_errors,
    required_node_affinity,
    shortlisted_names,
    unmet_labels,
    why_unmatched,
)
from scheduler_core.state.arrays import Ints, Mask
from scheduler_core.state.labels import NAME_FIELD

_MISMATCH = "node(s) didn't match Pod's node affinity/selector"
SELECTOR = Cause(_MISMATCH, "no match for nodeSelector {}", unresolvable=True)
AFFINITY = Cause(_MISMATCH, "no match for node affinity {}", unresolvable=True)
ENFORCED = Cause(
    "node(s) didn't match scheduler-enforced node affinity",
    "no match for the profile's addedAffinity {}",
    unresolvable=True,
)

Preferences = tuple[affinity.PreferredNodeTerm, ...]


class NodeAffinityArgs(Args, frozen=True):
    added_affinity: affinity.NodeAffinity = affinity.NodeAffinity()


class NodeAffinity(PreFilter, Filter, PreScore, Score):
    args_type = NodeAffinityArgs
    purpose = "nodes that match the pod's preferred node affinity"
    filter_needs_pre_filter = False
    score_needs_pre_score = False
    wakes_on = (Node,)
    ignores_pods = True

    def __init__(self, args: NodeAffinityArgs) -> None:
        super().__init__(args)
        self._added = added = args.added_affinity
        required = added.required.node_selector_terms if added.required else ()
        for term in (*required, *(preferred.preference for preferred in added.preferred)):
            if term.parse_error:
                raise InputError(term.parse_error, field="addedAffinity")

    def may_help(self, pod: Pod, event: ClusterEvent) -> bool:
        return event.node_changed and event.new is not None

    def pre_filter(self, cycle: Cycle) -> bool | None:
        pod = cycle.pod
        if pod.spec.node_selector or self._added.required or required_node_affinity(pod):
            return True
        return None

    def rule_out(self, cycle: Cycle, data: bool) -> Blocker | None:
        required = required_node_affinity(cycle.pod)
        names = _named_nodes(required) if required else None
        if required is None or names is None:
            return None
        if not names:
            raise Rejected(
                "pod affinity terms conflict",
                f"no node name can satisfy the node affinity {required}",
            )
        outside = outside_shortlist(cycle, self.name, names, required)
        return _mismatch(cycle, AFFINITY, required, outside)

    def filter(self, cycle: Cycle, data: bool, nodes: Mask) -> list[Blocker]:
        labels, blockers = cycle.nodes.labels, []
        if added := self._added.required:
            blockers.append(_mismatch(cycle, ENFORCED, added, ~labels.matching_any(added)))
        if selector := equalities(cycle.pod.spec.node_selector):

            def detail(row: int) -> str:
                return shortened(unmet_labels(selector, cycle.nodes.objects[row]), ", and ")

            mask = ~labels.matching(selector)
            blockers.append(Blocker(SELECTOR, mask, (selector_text(selector),), detail))
        if required := required_node_affinity(cycle.pod):
            blockers.append(_mismatch(cycle, AFFINITY, required, ~labels.matching_any(required)))
        return blockers

    def pre_score(self, cycle: Cycle, nodes: Mask) -> Preferences | None:
        return self._preferences(cycle.pod, "PreScore")

    def score_data(self, cycle: Cycle, nodes: Mask) -> Preferences | None:
        return self._preferences(cycle.pod, "Score")

    def _preferences(self, pod: Pod, point: str) -> Preferences | None:
        rules = pod.spec.affinity
        own = rules.node_affinity.preferred if rules and rules.node_affinity else ()
        if own and (errors := list(parse_errors(term.preference for term in own))):
            raise plugin_error(point, self.name, error_list(errors))
        return self._added.preferred + own or None

    def score(self, cycle: Cycle, data: Preferences, nodes: Mask) -> Scores:
        matched = [(term, cycle.nodes.labels.matching_term(term.preference)) for term in data]
        weights = cycle.nodes.zeros
        for term, mask in matched:
            weights = weights + term.weight * mask

        def detail(row: int) -> str:
            met = [f"{term.preference} (+{term.weight})" for term, mask in matched if mask[row]]
            if not met:
                return f"does not match {listed((term.preference for term in data), joint='or')}"
            best = weights[nodes].max()
            return f"matches {listed(met)}: {weights[row]} in all, where the best node has {best}"

        return Scores(weights, detail)

    def normalize(self, cycle: Cycle, raw: Ints) -> Ints:
        return scale_to_highest(raw)


def _mismatch(cycle: Cycle, cause: Cause, selector: NodeSelector, nodes: Mask) -> Blocker:
    return Blocker(
        cause, nodes, (selector,), lambda row: why_unmatched(selector, cycle.nodes.objects[row])
    )


def _named_nodes(selector: NodeSelector) -> set[str] | None:
    """The only names that can match, if every term lists some, as a DaemonSet's pods' terms do."""
    names: set[str] = set()
    for term in selector.node_selector_terms:
        if (own := shortlisted_names(term.match_fields, NAME_FIELD)) is None:
            return None
        names |= own
    return names if selector.node_selector_terms else None
