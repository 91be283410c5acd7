"""PreFilter and Filter for one attempt, preemption's dry runs, and percentageOfNodesToScore."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from scheduler_core.framework.calling import (
    call_plugin,
    check_return,
    plugin_error,
    raise_as_failure,
)
from scheduler_core.framework.cycle import Cycle, PodBatch
from scheduler_core.framework.decision import PluginEvent
from scheduler_core.framework.extender import Extender
from scheduler_core.framework.not_judged import NotJudged
from scheduler_core.framework.plugin import Filter, PreFilter, VictimRules
from scheduler_core.framework.profile import Profile
from scheduler_core.framework.results import Blocker, Cause, Rejected, SchedulingError, Stage
from scheduler_core.state.arrays import Mask, has_any
from scheduler_core.state.nodes import NodeTable
from scheduler_core.state.pod_info import PodInfo
from scheduler_core.versions.quirks import Quirk

MIN_FEASIBLE_NODES = 100

PreFilterData = Mapping[str, Any]
"""Each plugin's PreFilter data, possibly after pods were added or removed in a dry run."""


class Filtering:
    """Runs the PreFilter and Filter plugins of one attempt, and holds their results."""

    def __init__(
        self,
        cycle: Cycle,
        profile: Profile,
        extenders: Sequence[Extender],
        scheduler_names: Container[str],
    ) -> None:
        self.cycle = cycle
        self.extenders = extenders
        self.blockers: list[Blocker] = []
        self.steps: list[PluginEvent] = []
        self.active: list[Filter] = []
        """The filters that have something to check for this pod."""
        self.eligible: Mask = cycle.nodes.all
        """The nodes that PreFilter left to be filtered."""
        self.feasible: Mask = cycle.nodes.none
        self.rejected_by = ""
        """The plugin whose PreFilter rejected the pod."""
        self.unreached: set[str] = set()
        """Plugins whose PreFilter kube-scheduler, stopping at that rejection, never calls."""
        self._profile = profile
        self._unprepared: set[str] = set()
        self.victim_rules = profile.victim_rules
        self._nominated = _nominated_pods(cycle, scheduler_names, self.victim_rules)
        self._last_among: tuple[Mask, PodBatch] | None = None

    def run(self) -> None:
        self._pre_filter()
        self._choose_filters()
        self.cycle.lap("PreFilter")
        if not self.rejected_by:
            blockers, self.feasible = self.check(self.cycle.data, self.eligible)
            if self.blockers:
                self._name_shortlisters(blockers)
            self.blockers += blockers
        elif self.cycle.thorough:
            blockers, _ = self._check_once(self.cycle.data, self.cycle.nodes.none, self.active)
            self.blockers += blockers

    def batch(self, pods: Sequence[tuple[PodInfo, int]]) -> PodBatch:
        return PodBatch([p[0] for p in pods], [p[1] for p in pods], len(self.cycle.nodes))

    def adding(self, trial: PreFilterData, batch: PodBatch) -> PreFilterData:
        return self._add_or_remove(trial, batch, "add_pods")

    def removing(self, trial: PreFilterData, batch: PodBatch) -> PreFilterData:
        return self._add_or_remove(trial, batch, "remove_pods")

    def check(self, trial: PreFilterData, nodes: Mask) -> tuple[list[Blocker], Mask]:
        """Run the filters. Returns their blockers, and those of `nodes` that have none."""
        filters = self.active
        if self._nominated is None:
            return self._check_once(trial, nodes, filters)
        # A node must do both with its nominated pods and without them, as they may never come.
        blockers, passed = self._check_once(self.adding(trial, self._nominated), nodes, filters)
        without, still = self._check_once(trial, passed, filters)
        if self.cycle.thorough:
            for blocker in blockers:
                _mention_nominated(blocker, without, self._nominated)
        late = [replace(blocker, nodes=blocker.nodes & passed) for blocker in without]
        return blockers + [blocker for blocker in late if blocker.nodes.any()], still

    def recheck(self, trial: PreFilterData, nodes: Mask) -> Mask:
        """Like `check` on nodes that have passed before: only filters that see pods run again."""
        base = self.cycle.data
        filters = [f for f in self.active if trial.get(f.name) is not base.get(f.name)]
        nominated = self._nominated_among(nodes)
        if nominated is not None:
            nodes = self._check_once(self.adding(trial, nominated), nodes, filters)[1]
        return self._check_once(trial, nodes, filters)[1]

    def _nominated_among(self, nodes: Mask) -> PodBatch | None:
        """The nominated pods on these nodes. The batch is reused, since it caches its sums."""
        if self._nominated is None or not (which := nodes[self._nominated.rows]).any():
            return None
        if self._last_among is None or (self._last_among[0] != which).any():
            self._last_among = which, self._nominated.part(which)
        return self._last_among[1]

    def _check_once(
        self, trial: PreFilterData, nodes: Mask, filters: Sequence[Filter]
    ) -> tuple[list[Blocker], Mask]:
        blockers: list[Blocker] = []
        for plugin in filters:
            found = self._filter(plugin, trial, nodes)
            if plugin.costly and self.cycle.thorough and trial is self.cycle.data:
                found = _merged(found, self._filter_rejected(plugin, trial, ~nodes))
            for blocker in found:
                nodes = nodes & ~blocker.nodes
            blockers += found
        return blockers, nodes

    def _filter(self, plugin: Filter, trial: PreFilterData, nodes: Mask) -> list[Blocker]:
        name = plugin.name
        unprepared = name in self._unprepared
        if (plugin.costly or unprepared) and not has_any(nodes):
            return []
        if unprepared:  # kube-scheduler notices only when a node gets this far.
            raise plugin_error("Filter", name, "its preFilter is disabled in the profile")
        holding = []
        try:
            found = plugin.filter(self.cycle, trial.get(name), nodes)
            if type(found) is not list:
                check_return("Filter", name, found, list)
            for blocker in found:
                _check_blocker(blocker, nodes)
                blocker.plugin = name
                if plugin.costly:
                    blocker.nodes = blocker.nodes & nodes
                if has_any(blocker.nodes):
                    holding.append(blocker)
        except Exception as error:
            raise_as_failure("Filter", name, error)
        return holding

    def _filter_rejected(self, plugin: Filter, trial: PreFilterData, nodes: Mask) -> list[Blocker]:
        """Filters nodes already rejected. kube-scheduler never does, so errors are only noted."""
        try:
            return self._filter(plugin, trial, nodes)
        except SchedulingError as error:
            self.steps.append(
                PluginEvent("Filter", plugin.name, f"on nodes already rejected: {error}")
            )
            return []

    def _pre_filter(self) -> None:
        cycle = self.cycle
        rejections: list[Blocker] = []
        for plugin in self._profile.pre_filters:
            if rejections and rejections[0].cause.unresolvable:
                self.unreached.add(plugin.name)
                if not cycle.thorough:
                    continue
            try:
                try:
                    data = cycle.data[plugin.name] = plugin.pre_filter(cycle)
                    if data is not None and (outside := plugin.rule_out(cycle, data)) is not None:
                        self._rule_out(plugin, outside)
                except Exception as error:
                    raise_as_failure("PreFilter", plugin.name, error)
            except Rejected as no:
                if all(no.reason != earlier.cause.reason for earlier in rejections):
                    first = plugin.name not in self.unreached
                    blocker = rejection_blocker(no, plugin.name, "PreFilter", cycle.nodes.all)
                    rejections.insert(0 if first else len(rejections), blocker)
            except SchedulingError:
                if plugin.name not in self.unreached:
                    raise
        if rejections:
            self.rejected_by = rejections[0].plugin
            self.blockers[:0] = rejections

    def _rule_out(self, plugin: PreFilter, blocker: Blocker) -> None:
        _check_blocker(blocker, self.eligible)
        # The pod's nominated node is filtered before the shortlist is looked at.
        blocker.nodes = blocker.nodes & ~self.cycle.nodes.named([self.cycle.nominated_node])
        self.eligible = self.eligible & ~blocker.nodes
        blocker.plugin, blocker.stage = plugin.name, "Shortlist"
        self.blockers.append(blocker)
        self._name_shortlisters([])

    def _name_shortlisters(self, filtered: list[Blocker]) -> None:
        """Lists in the reason the plugins that ruled out nodes or rejected the nominated one."""
        plugins = {blocker.plugin for blocker in self.blockers}
        if (row := self.cycle.nodes.row.get(self.cycle.nominated_node)) is not None:
            plugins.update([blocker.plugin for blocker in filtered if blocker.nodes[row]][:1])
        names = " ".join(sorted(plugins))
        for each in self.blockers:
            reason = f"node(s) didn't satisfy plugin(s) [{names}]"
            each.cause = replace(each.cause, reason=reason, unresolvable=True)

    def _choose_filters(self) -> None:
        cycle = self.cycle
        if cycle.nodes.unmodelled or cycle.state.pods_of_unknown_footprint:
            self.active.append(NotJudged(None))
        for plugin in self._profile.filters:
            if plugin.name in cycle.data:
                if cycle.data[plugin.name] is None:
                    continue
            elif isinstance(plugin, PreFilter):
                if plugin not in self._profile.pre_filters and not self.rejected_by:
                    if plugin.filter_needs_pre_filter:
                        self._unprepared.add(plugin.name)
                    else:
                        cycle.data[plugin.name] = _data_without_pre_filter(plugin, cycle)
                if cycle.data.get(plugin.name) is None and plugin.name not in self._unprepared:
                    continue
            self.active.append(plugin)

    def _add_or_remove(self, trial: PreFilterData, batch: PodBatch, hook: str) -> PreFilterData:
        changed = dict(trial)
        for plugin in self.active:
            if isinstance(plugin, PreFilter) and plugin.name not in self._unprepared:
                changed[plugin.name] = call_plugin(
                    "AddPod" if hook == "add_pods" else "RemovePod",
                    plugin.name,
                    getattr(plugin, hook),
                    self.cycle,
                    trial[plugin.name],
                    batch,
                )
        return changed


def rejection_blocker(no: Rejected, plugin: str, stage: Stage, nodes: Mask) -> Blocker:
    """A rejection of the whole pod, as a blocker of every node."""
    cause = Cause(no.reason, "{}", unresolvable=no.unresolvable)
    return Blocker(cause, nodes, (no.detail,), None, plugin, stage)


def _check_blocker(blocker: Blocker, nodes: Mask) -> None:
    if not (isinstance(blocker, Blocker) and isinstance(blocker.cause, Cause)):
        raise TypeError("expected a Blocker with a Cause")
    mask = blocker.nodes
    if not isinstance(mask, np.ndarray) or mask.shape != nodes.shape or mask.dtype.kind != "b":
        raise TypeError("a blocker's nodes must be a mask with one element a node")


def _data_without_pre_filter(plugin: PreFilter, cycle: Cycle) -> Any:
    try:
        return call_plugin("PreFilter", plugin.name, plugin.pre_filter, cycle)
    except Rejected as no:
        raise plugin_error("Filter", plugin.name, no.reason) from None


def _nominated_pods(
    cycle: Cycle, scheduler_names: Container[str], rules: Sequence[VictimRules]
) -> PodBatch | None:
    """The nominated pods whose room this pod must not take."""
    if not cycle.state.nominations:
        return None
    infos, rows = [], []
    for key, info in cycle.state.nominees().items():
        pod, row = info.pod, cycle.nodes.row.get(cycle.state.nominations[key])
        if (
            row is not None
            and key != cycle.info.key
            and pod.scheduler_name in scheduler_names
            and (not pod.spec.scheduling_gates or cycle.version.has(Quirk.GATED_NOMINEES_COUNT))
            and (pod.priority >= cycle.info.priority or _is_room_kept(cycle, info, rules))
        ):
            infos.append(info)
            rows.append(row)
    return PodBatch(infos, rows, len(cycle.nodes)) if infos else None


def _is_room_kept(cycle: Cycle, nominee: PodInfo, rules: Sequence[VictimRules]) -> bool:
    return any(call_plugin("Filter", r.name, r.keeps_room_for, cycle, nominee) for r in rules)


def _mention_nominated(blocker: Blocker, without: list[Blocker], nominated: PodBatch) -> None:
    plain = replace(blocker)
    alike = [other.nodes for other in without if other.plugin == blocker.plugin]

    def detail(row: int) -> str:
        pods = [info.key for info, at in nominated if at == row]
        if not pods:
            return plain.describe(row)
        lead = "counting" if any(nodes[row] for nodes in alike) else "only because of"
        return f"{plain.describe(row)} ({lead} {', '.join(pods)}, nominated to this node)"

    blocker.detail = detail


def _merged(first: list[Blocker], second: list[Blocker]) -> list[Blocker]:
    """Join one filter's answers for two separate sets of nodes."""
    merged = list(first)
    for extra in second:
        for index, known in enumerate(merged):
            if (known.cause, known.facts) == (extra.cause, extra.facts):
                merged[index] = _union(known, extra)
                break
        else:
            merged.append(extra)
    return merged


def _union(one: Blocker, other: Blocker) -> Blocker:
    def detail(row: int) -> str:
        return (one if one.nodes[row] else other).describe(row)

    return replace(one, nodes=one.nodes | other.nodes, detail=detail)


def num_nodes_to_find(candidates: int, percentage: int) -> int:
    """How many feasible nodes kube-scheduler looks for. A percentage of 0 is its default."""
    if candidates < MIN_FEASIBLE_NODES:
        return candidates
    percentage = percentage or max(5, 50 - candidates // 125)
    return max(MIN_FEASIBLE_NODES, candidates * percentage // 100)


class NodeSampler:
    """Picks the feasible nodes to score. Like nextStartNodeIndex, it resumes where it stopped."""

    def __init__(self) -> None:
        self._start = 0

    def sample(self, nodes: NodeTable, eligible: Mask, feasible: Mask, wanted: int) -> Mask:
        order = nodes.search_order[eligible[nodes.search_order]]
        order = np.roll(order, -self._start)
        hits = np.flatnonzero(feasible[order])
        # The search runs on until it meets one feasible node too many, which is not counted.
        searched = int(hits[wanted]) if len(hits) > wanted else len(order)
        self._start = (self._start + searched) % len(nodes)
        kept = nodes.none.copy()
        kept[order[hits[:wanted]]] = True
        return kept
