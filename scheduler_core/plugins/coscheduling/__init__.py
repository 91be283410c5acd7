"""Coscheduling: a gang's pods are placed all together, or none is.

The first member to be tried has the whole gang tried on a copy of the cluster. If it fits, the
others are tried next, with no other pod in between, and all wait at Permit for the last. So a gang
that cannot start holds nothing, and no two gangs hold parts of what the other needs.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Annotated

from msgspec import Meta

from scheduler_core.disruption.check import DisruptionCheck, Reason
from scheduler_core.disruption.pdbs import PDBTracker
from scheduler_core.model.text import counted, place_word
from scheduler_core.plugin_api import (
    Args,
    Blocker,
    Candidate,
    Cause,
    ClusterEvent,
    ClusterState,
    Cycle,
    Filter,
    Filtering,
    Mask,
    Permit,
    Pod,
    PodGroup,
    PodInfo,
    PostFilter,
    Preemption,
    PreFilter,
    Rejected,
    Remedy,
    VictimRules,
    Wait,
    WaitingRoom,
)
from scheduler_core.plugins.common.gangs import (
    TOPOLOGY_ANNOTATION,
    Gang,
    cached_gang,
    gang_key,
    gang_named,
)
from scheduler_core.plugins.coscheduling import wording
from scheduler_core.plugins.coscheduling.cache import (
    cached_placement,
    forget_shortage,
    has_pod_rules,
    short_since,
)
from scheduler_core.plugins.coscheduling.dry_run import Domain, GangDryRun, settled_domain

# A part of a gang gets no work done, so it has none to lose.
_ACCEPTED: set[Reason] = {
    "gang",
    "job",
    "controller",
    "local data",
    "system pod",
    "scheduler",
    "template",
}
# Once a gang has lost a member to preemption, nothing is gained by keeping the rest alive.
_ACCEPTED_AFTER_PREEMPTION: set[Reason] = {*_ACCEPTED, "bare pod", "failed job"}


OUTSIDE = Cause("node(s) are outside the gang's domain", "outside its gang's {}, {}", True)
ELSEWHERE = Cause("node(s) are not where the gang fits", "not where its whole gang fits", True)

_PLACEMENT = "Coscheduling: verdict"
# The members are placed one after another, which must not use up a short timeout.
_SECONDS_PER_MEMBER = 0.1


class CoschedulingArgs(Args, frozen=True):
    permit_waiting_time_seconds: Annotated[int, Meta(ge=1, le=2**31)] = 60
    topology_key: str = ""
    release_partial_gangs: bool = False
    # Accepted but unused: a gang that cannot start holds nothing, so it needs no backoff.
    pod_group_backoff_seconds: Annotated[int, Meta(ge=0)] = 0
    pod_group_reject_percentage: Annotated[int, Meta(ge=0, le=100)] = 10


@dataclass(frozen=True)
class _GangState:
    domain: Domain
    followers: tuple[str, ...] = ()
    """The members to try next, in order."""
    only: str = ""
    """The one node on which the pod leaves room for the rest."""


class Coscheduling(PreFilter, Filter, PostFilter, Permit, VictimRules):
    args_type = CoschedulingArgs
    idle_points = ("queueSort", "reserve", "postBind")
    stand_ins = {"queueSort": "PrioritySort"}
    indivisible = True
    add_ons = (PodGroup,)

    def may_help(self, pod: Pod, event: ClusterEvent) -> bool:
        key = gang_key(pod)
        if event.kind is not Pod or not key:
            return bool(key) and event.may_affect_placing
        old, new = (each if isinstance(each, Pod) else None for each in (event.old, event.new))
        if key in (gang_key(each) for each in (old, new) if each):
            return not (old and new) or _member_fields(old) != _member_fields(new)
        return (
            event.pod_left or event.pod_resized or (has_pod_rules(pod) and bool(event.moved_pods))
        )

    def pre_filter(self, cycle: Cycle) -> _GangState | None:
        if not (key := gang_key(cycle.pod)):
            return None
        if self.name in cycle.hints:
            return _GangState(cycle.hints[self.name])
        gang = cached_gang(cycle, key)
        if gang.group is None:
            raise self._reject(cycle, gang, "its PodGroup was not found")
        topology = gang.group.metadata.annotations.get(TOPOLOGY_ANNOTATION, self.args.topology_key)
        domain = (topology and settled_domain(cycle, gang, topology)) or Domain()
        # Another scheduler's gang is seen one binding at a time, and a dry run for each is too
        # slow.
        under_way = any(cycle.seen_bound or cycle.state.is_assumed(pod) for pod in gang.placed)
        if under_way or not gang.lacking or len(gang.pending) < gang.lacking:
            forget_shortage(cycle, self, gang)
        if under_way or not gang.lacking:
            verb = "has" if gang.present == 1 else "have"
            pods = f"{counted(gang.present, 'other pod')} {verb} a node{wording.within(domain)}"
            self._report(cycle, gang, f"it needs {gang.minimum:,}, and {pods}")
            return _GangState(domain)
        if len(gang.pending) < gang.lacking:
            raise self._reject(cycle, gang, wording.too_few(gang))
        return self._place_gang(cycle, gang, GangDryRun(cycle, self.name, gang, topology))

    def _place_gang(self, cycle: Cycle, gang: Gang, dry_run: GangDryRun) -> _GangState:
        placement, current = cached_placement(cycle, self, gang, dry_run.search)
        cycle.data[_PLACEMENT] = placement, current, dry_run
        others = [info for info in placement.needed if info.key != cycle.info.key]
        cycle.followers = others[: gang.lacking - 1]
        if not placement.whole:
            placement.shortfall = placement.shortfall or wording.shortfall(gang, placement)
            raise self._reject(cycle, gang, placement.shortfall, self._waiting_note(cycle, gang))
        forget_shortage(cycle, self, gang)
        if placement.victims or placement.awaited:
            raise self._reject(cycle, gang, wording.making_room(gang, placement))
        me, only = cycle.info, ""
        if dry_run.members[0].key != me.key:
            order = [me, *(info for info in dry_run.members if info.key != me.key)]
            led = dry_run.run(placement.domain, order, preempting=False)
            if led.whole and me.key in led.nodes:
                placement = led
            else:
                only = placement.nodes.get(me.key, "")
        if me.key not in placement.nodes:
            raise self._reject(cycle, gang, f"{gang.minimum:,} others fit, and they go first")
        self._report(cycle, gang, f"all {gang.minimum:,} fit{wording.within(placement.domain)}")
        followers = tuple(key for key in placement.nodes if key != me.key)
        return _GangState(placement.domain, followers, only)

    def filter(self, cycle: Cycle, data: _GangState, nodes: Mask) -> list[Blocker]:
        domain = data.domain
        if data.only:
            return [Blocker(ELSEWHERE, ~cycle.nodes.named([data.only]))]
        if not domain.key:
            return []
        return [Blocker(OUTSIDE, ~domain.mask(cycle.nodes), (place_word(domain.key), domain.value))]

    def post_filter(self, cycle: Cycle, filtering: Filtering) -> Remedy:
        if _PLACEMENT not in cycle.data:
            return Remedy()
        placement, current, dry_run = cycle.data[_PLACEMENT]
        gang, me = cached_gang(cycle, gang_key(cycle.pod)), cycle.info.key
        if not placement.whole:
            remedy = self._release_partial_gang(cycle, gang, dry_run) if current else Remedy()
            rejecting = {b.plugin for _, decision in placement.misfits for b in decision.blockers}
            return replace(remedy, clear_nomination=True, woken_by=tuple(sorted(rejecting)))
        if not (placement.victims or placement.awaited) or filtering.rejected_by != self.name:
            return Remedy()
        node, standing = placement.nodes.get(me), cycle.state.nominations
        if not (node and placement.victims):
            # A member that the gang can do without leaves the preempting to the others.
            plan = placement.nodes if current and not placement.victims else {}
            kept = {me: standing[me]} if node and me in standing else {}
            return Remedy(nominations=kept | plan)
        violations = sum(bool(victim.budgets) for victim in placement.victims)
        candidate = Candidate(node, tuple(placement.victims), violations)
        preemption = Preemption((candidate,), f"the whole gang {gang.name} then fits")
        return Remedy(preemption=preemption, nominations=placement.nodes)

    def _release_partial_gang(self, cycle: Cycle, gang: Gang, dry_run: GangDryRun) -> Remedy:
        if cycle.memory is None or not self._may_release(gang):
            return Remedy()
        due = short_since(cycle, self, gang) + timedelta(seconds=self._timeout(gang))
        if due > cycle.now:
            return Remedy(retry_at=due)
        if dry_run.fits_once_pods_have_left():
            return Remedy(
                "gang: keeping its placed pods, as the rest fit once terminating pods have left"
            )
        if why := _why_not_evictable(cycle, gang.placed):
            again = cycle.now + timedelta(seconds=self._timeout(gang))
            return Remedy(
                f"gang: keeping its placed pods, as {why}", retry_at=again if cycle.live else None
            )
        message = f"gang: releasing its {counted(len(gang.placed), 'placed pod')}"
        return Remedy(message, evictions=tuple(pod.key for pod in gang.placed))

    def permit(self, cycle: Cycle, node: str, waiting: WaitingRoom) -> Wait | None:
        if not (key := gang_key(cycle.pod)):
            return None
        gang = gang_named(cycle.state, key)
        if gang.lacking:
            data: _GangState | None = cycle.data.get(self.name)
            waiting.hurry(data.followers if data else ())
            return Wait(self._timeout(gang) + gang.lacking * _SECONDS_PER_MEMBER)
        for pod in gang.placed:
            waiting.allow(pod.key, self.name)
        return None

    def fell_through(self, pod: Pod, waiting: WaitingRoom) -> None:
        if key := gang_key(pod):
            for other in waiting:
                if self.name in other.deadlines and gang_key(other.pod) == key:
                    waiting.reject(
                        other.pod.key, self.name, f"{pod.name}, of its gang, got no node"
                    )

    def is_overdue(self, pod: Pod, state: ClusterState) -> bool:
        """True for a partly placed gang: a scheduler may have died between its bindings."""
        gang = gang_named(state, key) if (key := gang_key(pod)) else None
        return bool(gang and gang.placed and gang.lacking)

    def may_evict(self, cycle: Cycle, victim: PodInfo) -> bool:
        key = gang_key(cycle.pod)
        if not key:
            return True
        alone = self.name not in cycle.hints and cached_gang(cycle, key).lacking
        return not alone and gang_key(victim.pod) != key

    def also_evicted(self, cycle: Cycle, victims: Sequence[PodInfo]) -> list[PodInfo] | None:
        """A gang that would fall below its minimum goes whole, unless the rest are protected."""
        more, evicted = [], {victim.key for victim in victims}
        for key in sorted({gang_key(victim.pod) for victim in victims} - {""}):
            gang = cached_gang(cycle, key)
            left = [pod for pod in gang.placed if pod.key not in evicted]
            if len(left) == len(gang.placed) or len(left) + len(gang.succeeded) >= gang.minimum:
                continue
            top = max(victim.priority for victim in victims if gang_key(victim.pod) == key)
            if any(pod.priority > top and pod.priority >= cycle.info.priority for pod in left):
                return None
            if not _why_not_evictable(cycle, left, [victim.pod for victim in victims]):
                more += [info for pod in left if (info := cycle.pods.get(pod.key))]
        return more

    def _may_release(self, gang: Gang) -> bool:
        """Whether it may be evicted. Another scheduler would replace its pods again and again."""
        schedulers = {pod.scheduler_name for pod in (*gang.placed, *gang.pending)}
        replaceable = len(schedulers) == 1 and all(pod.metadata.controller for pod in gang.placed)
        return bool(self.args.release_partial_gangs and gang.placed and replaceable)

    def _waiting_note(self, cycle: Cycle, gang: Gang) -> str:
        if not gang.placed:
            return " It holds no room while it waits."
        held = counted(len(gang.placed), "placed pod")
        if self._may_release(gang) and not _why_not_evictable(cycle, gang.placed):
            return (
                f" After {self._timeout(gang):,} s of this, the scheduler evicts its {held}, "
                "unless terminating pods are about to make room."
            )
        return f" Meanwhile it keeps its {held}."

    def _timeout(self, gang: Gang) -> int:
        own = gang.group.spec.schedule_timeout_seconds if gang.group else None
        return own or self.args.permit_waiting_time_seconds

    def _report(self, cycle: Cycle, gang: Gang, text: str, more: str = "") -> None:
        cycle.report(self.name, f"Gang {gang.name}", f"{text[0].upper()}{text[1:]}.{more}")

    def _reject(self, cycle: Cycle, gang: Gang, why: str, more: str = "") -> Rejected:
        self._report(cycle, gang, why, more)
        return Rejected(
            f"gang {gang.name} cannot start: {why}", f"its gang {gang.name} cannot start: {why}"
        )


def _member_fields(pod: Pod) -> tuple[object, ...]:
    return pod.spec, pod.metadata.labels, pod.metadata.uid, pod.finished, pod.terminating


def _why_not_evictable(cycle: Cycle, members: Sequence[Pod], victims: Sequence[Pod] = ()) -> str:
    """Why the members may not all be evicted after a preemption's `victims`, or empty.

    They go only to keep a gang whole, so PDBs and annotations can spare them, unlike the victims.
    """
    assert cycle.engine is not None
    check = DisruptionCheck(cycle.state, cycle.engine, cycle.now)
    pdbs = PDBTracker(cycle.state, cycle.state)
    accepted = _ACCEPTED_AFTER_PREEMPTION if victims else _ACCEPTED
    for victim in victims:
        pdbs.try_evicting(victim)
    for pod in members:
        if objection := check.objection(pod, accepted, members):
            return objection.about(pod)
        if refusal := pdbs.try_evicting(pod):
            return refusal.why
    return ""
