"""Finding, on many nodes at once, the fewest and least important pods that must go."""

from collections import Counter
from functools import cached_property
from itertools import compress

import msgspec
import numpy as np

from scheduler_core.framework.cycle import PlacedBatch
from scheduler_core.framework.filtering import Filtering
from scheduler_core.framework.fit_error import count_reasons
from scheduler_core.framework.plugin import VictimRules, call_plugin
from scheduler_core.plugins.default_preemption.lineup import by_importance, lined_up
from scheduler_core.plugins.default_preemption.pdbs import Budgets
from scheduler_core.state.arrays import Ints, Mask, positions_in_runs, rows_of
from scheduler_core.state.pod_info import PodInfo


class Rules:
    def __init__(self, filtering: Filtering) -> None:
        self._cycle = cycle = filtering.cycle
        self.plugins = filtering.victim_rules
        self.reclaiming = any(
            call_plugin("PostFilter", p.name, p.reclaims, cycle) for p in self.plugins
        )

    def possible_victims(self, nodes: Mask) -> Ints:
        """Their slots, in no order."""
        cycle, table = self._cycle, self._cycle.pods.table
        slots = table.on(nodes)
        if not self.reclaiming:
            slots = slots[table.priorities[slots] < cycle.info.priority]
        for plugin in self.plugins:
            slots = slots[call_plugin("PostFilter", plugin.name, self._verdicts, plugin, slots)]
        return slots

    def _verdicts(self, plugin: VictimRules, slots: Ints) -> Mask:
        cycle = self._cycle
        pods = cycle.pods.table.at(slots)
        return np.array([bool(plugin.may_evict(cycle, info)) for info in pods], dtype=bool)

    def completed(self, victims: list[PodInfo]) -> tuple[list[PodInfo], bool]:
        """With the pods that would have to go too, and whether every plugin will have that."""
        everyone = {info.key: info for info in victims}
        while True:
            asked = list(everyone.values())
            answers = [
                call_plugin("PostFilter", plugin.name, plugin.also_evicted, self._cycle, asked)
                for plugin in self.plugins
            ]
            everyone |= {info.key: info for more in answers for info in more or ()}
            if len(everyone) == len(asked):
                return asked, None not in answers


NO_VICTIMS = "No preemption victims found for incoming pod"
PROTECTED = "node(s) have victims that a quota or a gang protects"


class Option(msgspec.Struct, frozen=True, gc=False):
    """A node that would do, and the price."""

    row: int
    victims: Ints
    """Their slots, the most important first."""
    violations: int
    broken: tuple[tuple[str, ...], ...]
    """For each victim, the budgets that its eviction would violate."""
    along: frozenset[str] = frozenset()
    """The victims that go only because another does."""


class Search:
    def __init__(self, filtering: Filtering) -> None:
        self._filtering = filtering
        self._cycle = filtering.cycle
        self._nobody = PlacedBatch(self._cycle.pods, np.zeros(0, dtype=np.intp))
        self._evictable = np.zeros(self._cycle.pods.table.size, dtype=bool)
        self.rules = Rules(filtering)
        self.reasons: Counter[str] = Counter()
        """Why the other nodes that were tried would not do."""
        self.needless: list[str] = []
        """Nodes on which the pod fits with no eviction at all: an extender had refused them."""
        self.overdrawn: dict[int, tuple[str, ...]] = {}
        """For extenders, which may choose other victims: the budgets they would break, by slot."""

    def promising(self, rows: list[int]) -> list[int]:
        """Those of these nodes on which the pod fits with every possible victim gone."""
        filtering, cycle = self._filtering, self._cycle
        lower = self._nobody.of(self.rules.possible_victims(cycle.nodes.mask(rows)))
        tried = lower.size() > 0
        self.reasons[NO_VICTIMS] += len(rows) - int(np.count_nonzero(tried))
        if not tried.any():
            return []
        blockers, fits = filtering.check(filtering.removing(cycle.data, lower), tried)
        self.reasons.update(count_reasons(blockers, tried))
        self._evictable[lower.slots] = True
        return list(compress(rows, fits[rows].tolist()))

    def options(self, rows: list[int]) -> list[Option]:
        """Take every possible victim off these promising nodes, then put back all that can stay."""
        if not rows:
            return []
        options = self._options(self._cycle.nodes.mask(rows))
        self.needless += [self._cycle.nodes.names[r] for r in sorted(rows) if r not in options]
        found = [options[row] for row in rows if row in options]
        if not self.rules.plugins:
            return found
        allowed = list(filter(None, map(self._trimmed, found)))
        self.reasons[PROTECTED] += len(found) - len(allowed)
        return allowed

    @cached_property
    def _budgets(self) -> Budgets:
        return Budgets(self._cycle.state)

    def _options(self, nodes: Mask) -> dict[int, Option]:
        slots = lined_up(self._cycle, nodes)
        pods = self._nobody.of(slots[self._evictable[slots]])
        overdrafts = self._budgets.spend(pods.slots, pods.rows)
        # Those whom a budget protects get the first chance to stay.
        queue = np.argsort(2 * pods.rows + ~overdrafts.any, kind="stable")
        places = np.sort(queue[self._in_the_way(pods.part(queue))])
        victims, broken = pods.part(places), tuple(overdrafts.of(places))
        if self._filtering.extenders:
            over = np.flatnonzero(overdrafts.any)
            self.overdrawn.update(zip(pods.slots[over].tolist(), overdrafts.of(over), strict=True))
        sizes = victims.size()
        violations = np.bincount(
            victims.rows[overdrafts.any[places]], minlength=len(sizes)
        ).tolist()
        ends = np.cumsum(sizes[sizes > 0]).tolist()
        return {
            row: Option(row, victims.slots[start:end], violations[row], broken[start:end])
            for row, start, end in zip(rows_of(sizes > 0), [0, *ends], ends, strict=False)
        }

    def _in_the_way(self, queue: PlacedBatch) -> Mask:
        """Put the pods back in turns, one on each node. Returns those that cannot stay."""
        filtering, firsts = self._filtering, np.flatnonzero(positions_in_runs(queue.rows) == 0)
        lengths = np.diff(firsts, append=len(queue.rows))
        in_the_way = np.zeros(len(queue.rows), dtype=bool)
        trial = filtering.removing(self._cycle.data, queue)
        for turn in range(lengths.max()):
            places = firsts[lengths > turn] + turn
            returning = queue.part(places)
            trial = filtering.adding(trial, returning)
            refused = ~filtering.recheck(trial, returning.size() > 0)[returning.rows]
            if refused.any():
                trial = filtering.removing(trial, returning.part(refused))
                in_the_way[places[refused]] = True
        return in_the_way

    def _trimmed(self, option: Option) -> Option | None:
        """Pods that must go along with one victim can leave room enough to spare another."""
        victims = self._cycle.pods.table.at(option.victims)
        chosen, completed = victims, self.rules.completed
        everyone, allowed = completed(chosen)
        if len(self._on(option.row, everyone)) == len(chosen):
            return option if allowed else None
        for victim in victims:
            spared = {info.key for info in completed([victim])[0]}
            rest = [info for info in chosen if info.key not in spared]
            fewer, verdict = completed(rest)
            if 0 < len(fewer) < len(everyone) and self._fits_without(option.row, fewer):
                chosen, everyone, allowed = rest, fewer, verdict
        here = self._on(option.row, everyone)
        return self._option(option.row, here, _keys(here) - _keys(chosen)) if allowed else None

    def _on(self, row: int, pods: list[PodInfo]) -> list[PodInfo]:
        return [info for info in pods if info.pod.spec.node_name == self._cycle.nodes.names[row]]

    def _fits_without(self, row: int, pods: list[PodInfo]) -> bool:
        filtering, cycle = self._filtering, self._cycle
        gone = filtering.batch([(info, row) for info in self._on(row, pods)])
        _, fits = filtering.check(filtering.removing(cycle.data, gone), cycle.nodes.mask([row]))
        return bool(fits[row])

    def _option(self, row: int, victims: list[PodInfo], along: frozenset[str]) -> Option:
        slots = self._cycle.pods.table.slots_of(victims)
        together = np.zeros_like(slots)
        slots = by_importance(self._cycle, slots, together)
        broken = self._budgets.spend(slots, together).of(np.arange(len(slots)))
        self.overdrawn.update(zip(slots.tolist(), broken, strict=True))
        return Option(row, slots, sum(map(bool, broken)), tuple(broken), along)

    def completed(self, option: Option) -> Option | None:
        """With the pods that must go along with its victims."""
        if not self.rules.plugins:
            return option
        chosen = self._cycle.pods.table.at(option.victims)
        victims, allowed = self.rules.completed(chosen)
        if not allowed or len(victims) == len(option.victims):
            return option if allowed else None
        return self._option(option.row, victims, option.along | (_keys(victims) - _keys(chosen)))


def _keys(pods: list[PodInfo]) -> frozenset[str]:
    return frozenset(info.key for info in pods)
