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
    gang_in,
    gang_named,
    key_of,
)
from scheduler_core.plugins.coscheduling import wording
from scheduler_core.plugins.coscheduling.evictions import why_kept
from scheduler_core.plugins.coscheduling.memory import (
    forget_shortage,
    is_attracted,
    remembered,
    short_since,
)
from scheduler_core.plugins.coscheduling.trial import Domain, Trials, settled_domain

OUTSIDE = Cause("node(s) are outside the gang's domain", "outside its gang's {}, {}", True)
ELSEWHERE = Cause("node(s) are not where the gang fits", "not where its whole gang fits", True)

_VERDICT = "Coscheduling: verdict"
# The members are placed one after another, which must not use up a short timeout.
_SECONDS_PER_MEMBER = 0.1


class CoschedulingArgs(Args, frozen=True):
    permit_waiting_time_seconds: Annotated[int, Meta(ge=1, le=2**31)] = 60
    topology_key: str = ""
    release_partial_gangs: bool = False
    # A gang that cannot start holds nothing, so these two have nothing to govern.
    pod_group_backoff_seconds: Annotated[int, Meta(ge=0)] = 0
    pod_group_reject_percentage: Annotated[int, Meta(ge=0, le=100)] = 10


@dataclass(frozen=True)
class _Course:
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
        key = key_of(pod)
        if event.kind is not Pod or not key:
            return bool(key) and event.may_affect_placing
        old, new = (each if isinstance(each, Pod) else None for each in (event.old, event.new))
        if key in (key_of(each) for each in (old, new) if each):
            return not (old and new) or _as_member(old) != _as_member(new)
        return event.pod_left or event.pod_resized or (is_attracted(pod) and bool(event.moved_pods))

    def pre_filter(self, cycle: Cycle) -> _Course | None:
        if not (key := key_of(cycle.pod)):
            return None
        if self.name in cycle.hints:
            return _Course(cycle.hints[self.name])
        gang = gang_in(cycle, key)
        if gang.group is None:
            raise self._refusal(cycle, gang, "its PodGroup was not found")
        topology = gang.group.metadata.annotations.get(TOPOLOGY_ANNOTATION, self.args.topology_key)
        domain = (topology and settled_domain(cycle, gang, topology)) or Domain()
        # Another scheduler's gang is seen binding by binding, which must not cost a trial each.
        under_way = any(cycle.seen_bound or cycle.state.is_assumed(pod) for pod in gang.placed)
        if under_way or not gang.lacking or len(gang.pending) < gang.lacking:
            forget_shortage(cycle, self, gang)
        if under_way or not gang.lacking:
            pods = (
                f"{gang.present:,} other {'pod has' if gang.present == 1 else 'pods have'} a node"
            )
            self._report(
                cycle, gang, f"it needs {gang.minimum:,}, and {pods}{wording.within(domain)}"
            )
            return _Course(domain)
        if len(gang.pending) < gang.lacking:
            raise self._refusal(cycle, gang, wording.too_few(gang))
        return self._lead(cycle, gang, Trials(cycle, self.name, gang, topology))

    def _lead(self, cycle: Cycle, gang: Gang, trials: Trials) -> _Course:
        outcome, current = remembered(cycle, self, gang, trials.search)
        cycle.data[_VERDICT] = outcome, current, trials
        cycle.followers = [info for info in outcome.needed if info.key != cycle.info.key][
            : gang.lacking - 1
        ]
        if not outcome.whole:
            outcome.shortfall = outcome.shortfall or wording.shortfall(gang, outcome)
            raise self._refusal(cycle, gang, outcome.shortfall, self._fate(cycle, gang))
        forget_shortage(cycle, self, gang)
        if outcome.victims or outcome.awaited:
            raise self._refusal(cycle, gang, wording.making_room(gang, outcome))
        me, only = cycle.info, ""
        if trials.members[0].key != me.key:
            order = [me, *(info for info in trials.members if info.key != me.key)]
            led = trials.run(outcome.domain, order, preempting=False)
            if led.whole and me.key in led.nodes:
                outcome = led
            elif not (only := outcome.nodes.get(me.key, "")):
                raise self._refusal(cycle, gang, f"{gang.minimum:,} others fit, and they go first")
        elif me.key not in outcome.nodes:
            raise self._refusal(cycle, gang, f"{gang.minimum:,} others fit, and they go first")
        self._report(cycle, gang, f"all {gang.minimum:,} fit{wording.within(outcome.domain)}")
        return _Course(outcome.domain, tuple(key for key in outcome.nodes if key != me.key), only)

    def filter(self, cycle: Cycle, data: _Course, nodes: Mask) -> list[Blocker]:
        table, key, value = cycle.nodes, data.domain.key, data.domain.value
        if data.only:
            return [Blocker(ELSEWHERE, ~table.named([data.only]))]
        if not key:
            return []
        inside = table.mask(table.labels.topology(key).members.get(value, ()))
        return [Blocker(OUTSIDE, ~inside, (place_word(key), value))]

    def post_filter(self, cycle: Cycle, filtering: Filtering) -> Remedy:
        if _VERDICT not in cycle.data:
            return Remedy()
        outcome, current, trials = cycle.data[_VERDICT]
        gang, me = gang_in(cycle, key_of(cycle.pod)), cycle.info.key
        if not outcome.whole:
            remedy = self._giving_up(cycle, gang, trials) if current else Remedy()
            stoppers = {b.plugin for _, decision in outcome.misfits for b in decision.blockers}
            return replace(remedy, clear_nomination=True, woken_by=tuple(sorted(stoppers)))
        if not (outcome.victims or outcome.awaited) or filtering.rejected_by != self.name:
            return Remedy()
        node, standing = outcome.nodes.get(me), cycle.state.nominations
        if not (node and outcome.victims):
            # A member that the gang can do without leaves the preempting to the others.
            plan = outcome.nodes if current and not outcome.victims else {}
            kept = {me: standing[me]} if node and me in standing else {}
            return Remedy(nominations=kept | plan)
        violations = sum(bool(victim.budgets) for victim in outcome.victims)
        candidate = Candidate(node, tuple(outcome.victims), violations)
        preemption = Preemption((candidate,), f"the whole gang {gang.name} then fits")
        return Remedy(preemption=preemption, nominations=outcome.nodes)

    def _giving_up(self, cycle: Cycle, gang: Gang, trials: Trials) -> Remedy:
        if cycle.memory is None or not self._may_release(gang):
            return Remedy()
        due = short_since(cycle, self, gang) + timedelta(seconds=self._timeout(gang))
        if due > cycle.now:
            return Remedy(retry_at=due)
        if trials.fits_once_pods_have_left():
            return Remedy(
                "gang: keeping its placed pods, as the rest fit once terminating pods have left"
            )
        if why := why_kept(cycle, gang.placed):
            again = cycle.now + timedelta(seconds=self._timeout(gang))
            return Remedy(
                f"gang: keeping its placed pods, as {why}", retry_at=again if cycle.live else None
            )
        message = f"gang: releasing its {counted(len(gang.placed), 'placed pod')}"
        return Remedy(message, evictions=tuple(pod.key for pod in gang.placed))

    def permit(self, cycle: Cycle, node: str, waiting: WaitingRoom) -> Wait | None:
        if not (key := key_of(cycle.pod)):
            return None
        gang = gang_named(cycle.state, key)
        if gang.lacking:
            course: _Course | None = cycle.data.get(self.name)
            waiting.hurry(course.followers if course else ())
            return Wait(self._timeout(gang) + gang.lacking * _SECONDS_PER_MEMBER)
        for pod in gang.placed:
            waiting.allow(pod.key, self.name)
        return None

    def fell_through(self, pod: Pod, waiting: WaitingRoom) -> None:
        if key := key_of(pod):
            for other in waiting:
                if self.name in other.deadlines and key_of(other.pod) == key:
                    waiting.reject(
                        other.pod.key, self.name, f"{pod.name}, of its gang, got no node"
                    )

    def is_overdue(self, pod: Pod, state: ClusterState) -> bool:
        """A scheduler may have died between a gang's bindings."""
        gang = gang_named(state, key) if (key := key_of(pod)) else None
        return bool(gang and gang.placed and gang.lacking)

    def may_evict(self, cycle: Cycle, victim: PodInfo) -> bool:
        key = key_of(cycle.pod)
        if not key:
            return True
        alone = self.name not in cycle.hints and gang_in(cycle, key).lacking
        return not alone and key_of(victim.pod) != key

    def also_evicted(self, cycle: Cycle, victims: Sequence[PodInfo]) -> list[PodInfo] | None:
        """A gang that would fall below its minimum goes whole, unless the rest are protected."""
        more, doomed = [], {victim.key for victim in victims}
        for key in sorted({key_of(victim.pod) for victim in victims} - {""}):
            gang = gang_in(cycle, key)
            left = [pod for pod in gang.placed if pod.key not in doomed]
            if len(left) == len(gang.placed) or len(left) + len(gang.succeeded) >= gang.minimum:
                continue
            top = max(victim.priority for victim in victims if key_of(victim.pod) == key)
            if any(pod.priority > top and pod.priority >= cycle.info.priority for pod in left):
                return None
            if not why_kept(cycle, left, [victim.pod for victim in victims]):
                more += [info for pod in left if (info := cycle.pods.get(pod.key))]
        return more

    def _may_release(self, gang: Gang) -> bool:
        """A member that another scheduler placed would be back at once, and be evicted again."""
        schedulers = {pod.scheduler_name for pod in (*gang.placed, *gang.pending)}
        replaceable = len(schedulers) == 1 and all(pod.metadata.controller for pod in gang.placed)
        return bool(self.args.release_partial_gangs and gang.placed and replaceable)

    def _fate(self, cycle: Cycle, gang: Gang) -> str:
        if not gang.placed:
            return " It holds no room while it waits."
        held = counted(len(gang.placed), "placed pod")
        if self._may_release(gang) and not why_kept(cycle, gang.placed):
            return (
                f" After {self._timeout(gang):,} s of this, the scheduler evicts its {held}, "
                "unless terminating pods are about to make room."
            )
        return f" Meanwhile it keeps its {held}."

    def _timeout(self, gang: Gang) -> int:
        own = gang.group.spec.schedule_timeout_seconds if gang.group else None
        seconds: int = own or self.args.permit_waiting_time_seconds
        return seconds

    def _report(self, cycle: Cycle, gang: Gang, text: str, more: str = "") -> None:
        cycle.report(self.name, f"Gang {gang.name}", f"{text[0].upper()}{text[1:]}.{more}")

    def _refusal(self, cycle: Cycle, gang: Gang, why: str, more: str = "") -> Rejected:
        self._report(cycle, gang, why, more)
        return Rejected(
            f"gang {gang.name} cannot start: {why}", f"its gang {gang.name} cannot start: {why}"
        )


def _as_member(pod: Pod) -> tuple[object, ...]:
    return pod.spec, pod.metadata.labels, pod.metadata.uid, pod.finished, pod.terminating
