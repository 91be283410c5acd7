"""The engine: one scheduling cycle, from a pod and a state to a Decision."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial

import numpy as np

from scheduler_core.framework.announcements import announcement_of
from scheduler_core.framework.calling import call_plugin, check_return, plugin_error
from scheduler_core.framework.config import SchedulerConfig, config_digest
from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.decision import (
    CANNOT_JUDGE,
    NOT_JUDGED,
    Decision,
    PluginEvent,
    weighted_sum,
)
from scheduler_core.framework.extender import Extender
from scheduler_core.framework.filtering import (
    Filtering,
    NodeSampler,
    num_nodes_to_find,
    rejection_blocker,
)
from scheduler_core.framework.managed import StandIn
from scheduler_core.framework.not_judged import doubt_about
from scheduler_core.framework.profile import Profile
from scheduler_core.framework.results import Blocker, Rejected, Remedy, SchedulingError, Victim
from scheduler_core.framework.run_extenders import run_filter_extenders, run_score_extenders
from scheduler_core.framework.scoring import run_scores
from scheduler_core.model.pod import DEFAULT_SCHEDULER, Pod
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Ints, Mask, highest
from scheduler_core.state.cluster import Moment
from scheduler_core.versions.kubernetes import KubernetesVersion
from scheduler_core.versions.quirks import Quirk

_NO_ROWS = np.zeros(0, dtype=np.intp)


@dataclass(slots=True)
class Attempt:
    """A decision, and what it takes to carry it out."""

    cycle: Cycle
    profile: Profile
    decision: Decision
    remedies: list[Remedy] = field(default_factory=list)


class Engine:
    """Runs scheduling cycles without changing the state. `build_engine` makes one from a config."""

    def __init__(
        self,
        config: SchedulerConfig,
        profiles: Sequence[Profile],
        extenders: Sequence[Extender] = (),
        warnings: Sequence[str] = (),
        stand_ins: Sequence[StandIn] = (),
    ) -> None:
        self.config = config
        self.digest = config_digest(config)
        self.profiles = {profile.name: profile for profile in profiles}
        """The config's own. Live mode takes the pods of no others."""
        self._stand_ins = [each for each in stand_ins if each.profile.name not in self.profiles]
        self.modelled = self.profiles | {s.profile.name: s.profile for s in self._stand_ins}
        """Every schedulerName that can be judged: those, and a managed control plane's."""
        self.approximations = {s.profile.name: s.caveat for s in self._stand_ins}
        self.extenders = extenders
        self.warnings = warnings
        """Parts of the config that have no effect here."""
        self.add_ons = frozenset(
            kind.__name__ for p in profiles for each in p.plugins.values() for kind in each.add_ons
        )
        """The kinds of custom resource that its plugins read."""
        self._gated_profiles: dict[Hashable, Profile] = {}

    def without_preemption(self) -> "Engine":
        profiles = [replace(profile, post_filters=[]) for profile in self.profiles.values()]
        stand_ins = [
            s._replace(profile=replace(s.profile, post_filters=[])) for s in self._stand_ins
        ]
        return Engine(self.config, profiles, self.extenders, self.warnings, stand_ins)

    def only_filters(self) -> "Engine":
        """As cluster-autoscaler runs it: no scores, no preemption and no extenders."""

        def bare(profile: Profile) -> Profile:
            return replace(profile, post_filters=[], pre_scores=[], scores=[])

        profiles = list(map(bare, self.profiles.values()))
        stand_ins = [each._replace(profile=bare(each.profile)) for each in self._stand_ins]
        return Engine(self.config, profiles, (), self.warnings, stand_ins)

    def has_profile(self, pod: Pod) -> bool:
        return pod.scheduler_name in self.modelled

    def warnings_about(self, pods: Iterable[Pod]) -> list[str]:
        """`warnings`, and which of these pods' schedulers are only approximated."""
        names = {pod.scheduler_name for pod in pods}
        return [*self.warnings, *(text for n, text in self.approximations.items() if n in names)]

    def profile_for(self, pod: Pod) -> Profile:
        """The pod's profile. If it has none, default-scheduler's, or else the first."""
        found = self.modelled.get(pod.scheduler_name) or self.profiles.get(DEFAULT_SCHEDULER)
        return found or next(iter(self.profiles.values()))

    def _profile_under(self, version: KubernetesVersion, pod: Pod) -> Profile:
        whole = self.profile_for(pod)
        if (key := (whole.name, version.features)) not in self._gated_profiles:
            self._gated_profiles[key] = whole.under(version)
        return self._gated_profiles[key]

    def percentage_for(self, profile: Profile) -> int | None:
        """percentageOfNodesToScore, if the config sets it."""
        own = profile.percentage_of_nodes_to_score
        return self.config.percentage_of_nodes_to_score if own is None else own

    def gate(self, pod: Pod, state: ClusterState) -> Blocker | None:
        """PreEnqueue: what keeps the pod out of the queue, if anything does."""
        return self._gate(self._profile_under(state.version, pod), pod, state)

    def _gate(self, profile: Profile, pod: Pod, state: ClusterState) -> Blocker | None:
        for plugin in profile.pre_enqueues:
            try:
                answer = call_plugin("PreEnqueue", plugin.name, plugin.pre_enqueue, pod, state)
                check_return("PreEnqueue", plugin.name, answer, None)
            except Rejected as no:
                return rejection_blocker(no, plugin.name, "PreEnqueue", state.nodes.all)
            except SchedulingError as error:
                return _error_blocker(error, state.nodes.all)
        return None

    def decide(
        self,
        state: ClusterState,
        pod: Pod,
        now: datetime,
        *,
        seed: int = 0,
        without: frozenset[Quirk] = frozenset(),
    ) -> Decision:
        """Where the pod would go, with every blocker of every node.

        The decision's details read `state`, so use them before it changes.
        """
        cycle = Cycle(state, pod, now, seed=seed, thorough=True, without=without)
        return self.attempt(cycle).decision

    def fail(self, cycle: Cycle, error: SchedulingError) -> Attempt:
        """An attempt that an error ended before it began."""
        attempt = self._begin(cycle)
        attempt.decision.blockers = [_error_blocker(error, cycle.nodes.all)]
        return attempt

    def _begin(self, cycle: Cycle) -> Attempt:
        profile, cycle.engine = self._profile_under(cycle.version, cycle.pod), self
        if not (cycle.thorough or cycle.info.may_have_claims):
            profile = profile.without_claims
        decision = Decision(
            pod=cycle.info.key,
            pod_uid=cycle.pod.metadata.uid,
            nodes=cycle.nodes.names,
            time=cycle.now,
            # A dry run's decisions are never stored, and it may have assumed a thousand pods.
            moment=Moment(cycle.state.revision) if cycle.hints else cycle.state.moment(),
            profile=profile.name,
            config=self.digest,
            seed=cycle.seed,
            feasible=cycle.nodes.none,
            scored=_NO_ROWS,
            reports=cycle.reports,
            kubernetes=cycle.version,
            durations=cycle.stopwatch.laps if cycle.stopwatch else {},
        )
        return Attempt(cycle, profile, decision)

    def attempt(self, cycle: Cycle, sampler: NodeSampler | None = None) -> Attempt:
        attempt = self._begin(cycle)
        decision = attempt.decision
        stop = self._gate(attempt.profile, cycle.pod, cycle.state)
        cycle.lap("PreEnqueue")
        try:
            if len(cycle.nodes) and (cycle.thorough or not stop):
                self._filter_and_score(attempt, sampler, gated=stop is not None)
        except SchedulingError as error:
            stop = stop or _error_blocker(error, cycle.nodes.all)
        if doubt := doubt_about(cycle, decision, partial(_possible_victims, attempt)):
            stop = _error_blocker(
                SchedulingError(CANNOT_JUDGE + doubt, NOT_JUDGED), cycle.nodes.all
            )
            attempt.remedies = []
        if stop:
            others = [b for b in decision.blockers if b.cause.reason != stop.cause.reason]
            attempt.decision = replace(
                decision,
                blockers=[stop, *others],
                feasible=cycle.nodes.none,
                scored=_NO_ROWS,
                scores=[],
                node=None,
                picked_by="",
                preemption=None,
            )
        if cycle.quirks:
            attempt.decision.quirks = frozenset(cycle.quirks)
        return attempt

    def _filter_and_score(self, attempt: Attempt, sampler: NodeSampler | None, gated: bool) -> None:
        cycle, decision = attempt.cycle, attempt.decision
        extenders = [extender for extender in self.extenders if extender.is_interested(cycle.pod)]
        filtering = Filtering(cycle, attempt.profile, extenders, self.modelled)
        decision.blockers, decision.steps = filtering.blockers, filtering.steps
        filtering.run()
        decision.filters = tuple([plugin.name for plugin in filtering.active])
        if not cycle.thorough:
            decision.unchecked = tuple([p.name for p in filtering.active if p.costly])
        if gated:
            return
        if cycle.state.nominations and self._take_nomination(attempt, filtering):
            cycle.lap("Filter")
            return
        found = self._sample(attempt, filtering, sampler)
        if extenders:
            found = run_filter_extenders(filtering, found)
        decision.feasible = filtering.feasible
        (rows,) = found.nonzero()
        cycle.lap("Filter")
        if len(rows) == 0:
            self._post_filter(attempt, filtering)
            cycle.lap("PostFilter")
        elif len(rows) == 1:
            decision.node, decision.picked_by = cycle.nodes.names[rows[0]], "only"
        else:
            decision.scored = rows
            decision.scores = run_scores(cycle, attempt.profile, found, rows)
            if extenders:
                decision.scores += run_score_extenders(filtering, rows, self.config.parallelism)
            totals = decision.totals = weighted_sum(decision.scores, len(rows))
            decision.node = cycle.nodes.names[_winner(cycle, rows, totals)]
            decision.picked_by = "score"
            cycle.lap("Score")

    def choose(self, cycle: Cycle, feasible: Mask) -> int:
        """The row that `attempt` picks if these nodes are to be scored, and no extender is asked.

        Raises SchedulingError.
        """
        (rows,) = feasible.nonzero()
        if len(rows) == 1:
            return int(rows[0])
        scores = run_scores(cycle, self._profile_under(cycle.version, cycle.pod), feasible, rows)
        return _winner(cycle, rows, weighted_sum(scores, len(rows)))

    def _take_nomination(self, attempt: Attempt, filtering: Filtering) -> bool:
        """Picks the pod's nominated node, without scoring, if the pod fits there."""
        cycle, decision = attempt.cycle, attempt.decision
        node = cycle.nominated_node
        row = cycle.nodes.row.get(node)
        if row is None or not filtering.feasible[row]:
            return False
        if not run_filter_extenders(filtering, cycle.nodes.mask([row]))[row]:
            # kube-scheduler asks about this node again, among all the others.
            if cycle.version.has(Quirk.EXTENDER_REASONS_ADD_UP):
                decision.repeated_reason = filtering.blockers[-1].cause.reason
            return False
        decision.feasible = filtering.feasible
        announced = announcement_of(cycle.pod, cycle.state)
        decision.node, decision.picked_by = node, "announcement" if announced else "nomination"
        return True

    def _sample(self, attempt: Attempt, filtering: Filtering, sampler: NodeSampler | None) -> Mask:
        percentage = self.percentage_for(attempt.profile)
        if sampler is None or percentage is None or filtering.rejected_by:
            return filtering.feasible
        wanted = num_nodes_to_find(int(np.count_nonzero(filtering.eligible)), percentage)
        if not attempt.profile.scores and not any(e.filters or e.scores for e in self.extenders):
            wanted = 1
        return sampler.sample(attempt.cycle.nodes, filtering.eligible, filtering.feasible, wanted)

    def _post_filter(self, attempt: Attempt, filtering: Filtering) -> None:
        cycle, decision = attempt.cycle, attempt.decision
        messages = []
        for plugin in attempt.profile.post_filters if cycle.post_filters else ():
            try:
                remedy = call_plugin(
                    "PostFilter", plugin.name, plugin.post_filter, cycle, filtering
                )
                _check_remedy(plugin.name, remedy, cycle)
            except SchedulingError as error:
                # The pod is unschedulable all the same; the error replaces the other messages.
                decision.steps.append(PluginEvent("PostFilter", plugin.name, f"error: {error}"))
                messages = [str(error)]
                break
            attempt.remedies.append(remedy)
            if remedy.preemption:
                decision.preemption, messages = remedy.preemption, [remedy.message]
                break
            decision.steps.append(PluginEvent("PostFilter", plugin.name, remedy.message))
            messages.append(remedy.message)
        decision.post_filter_message = ", ".join(filter(None, messages))


def _winner(cycle: Cycle, rows: Ints, totals: Ints) -> int:
    (tied,) = (totals == highest(totals)).nonzero()
    return int(rows.item(tied.item(cycle.draw(len(tied)))))


def _possible_victims(attempt: Attempt) -> Iterator[str]:
    """The victims of every candidate, since a PDB could have made another candidate win."""
    for remedy in attempt.remedies:
        yield from remedy.evictions
        for candidate in remedy.preemption.candidates if remedy.preemption else ():
            yield from (victim.pod for victim in candidate.victims)


def _check_remedy(plugin: str, remedy: Remedy, cycle: Cycle) -> None:
    """Validates a PostFilter's result. Its victims get deleted, so they must be where it says."""
    check_return("PostFilter", plugin, remedy, Remedy)
    check_return("PostFilter", plugin, remedy.message, str)
    for key in remedy.evictions:
        if cycle.pods.get(key) is None:
            raise plugin_error("PostFilter", plugin, f"{key} is on no node")
    if remedy.preemption is None:
        return
    chosen = call_plugin("PostFilter", plugin, getattr, remedy.preemption, "chosen")
    if chosen.node not in cycle.nodes.row:
        raise plugin_error("PostFilter", plugin, f"there is no node {chosen.node!r}")
    for victim in chosen.victims:
        check_return("PostFilter", plugin, victim, Victim)
        info, node = cycle.pods.get(victim.pod), victim.node or chosen.node
        if info is None or info.pod.spec.node_name != node:
            raise plugin_error("PostFilter", plugin, f"{victim.pod} is not on node {node}")


def _error_blocker(error: SchedulingError, nodes: Mask) -> Blocker:
    return rejection_blocker(Rejected(str(error)), error.plugin, "Error", nodes)
