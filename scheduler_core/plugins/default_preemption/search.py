"""Finding, on many nodes at once, the fewest and least important pods that must go."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from itertools import zip_longest

from scheduler_core.framework.filtering import Filtering
from scheduler_core.framework.message import count_reasons
from scheduler_core.plugins.default_preemption.budgets import Budgets
from scheduler_core.plugins.default_preemption.rules import Rules
from scheduler_core.state.arrays import rows_of
from scheduler_core.state.pod_info import PodInfo

NO_VICTIMS = "No preemption victims found for incoming pod"
PROTECTED = "node(s) have victims that a quota or a gang protects"


@dataclass
class Option:
    """A node that would do, and the price."""

    row: int
    victims: list[PodInfo]
    """The most important first."""
    violations: int
    broken: dict[str, tuple[str, ...]]
    """The budgets that each victim's eviction would violate."""


def started(info: PodInfo, now: datetime) -> datetime:
    return info.pod.status.start_time or now


class Search:
    def __init__(self, filtering: Filtering) -> None:
        self._filtering = filtering
        self._cycle = filtering.cycle
        self._budgets = Budgets(self._cycle.state)
        self.rules = Rules(filtering)
        self.reasons: Counter[str] = Counter()
        """Why the other nodes that were tried would not do."""
        self.needless: list[str] = []
        """Nodes on which the pod fits with no eviction at all: an extender had refused them."""

    def try_nodes(self, rows: list[int]) -> list[Option]:
        """Take every lower-priority pod off these nodes, then put back all that can stay."""
        filtering, cycle = self._filtering, self._cycle
        lower = {row: pods for row in rows if (pods := self.rules.possible_victims(row))}
        self.reasons[NO_VICTIMS] += len(rows) - len(lower)
        if not lower:
            return []
        everyone = filtering.batch([(info, row) for row, pods in lower.items() for info in pods])
        trial = filtering.removing(cycle.data, everyone)
        tried = cycle.nodes.mask(lower)
        blockers, fits = filtering.check(trial, tried)
        self.reasons.update(count_reasons(blockers, tried))

        broken, turns = {}, []
        for row in rows_of(fits):
            pods = sorted(lower[row], key=self._importance)
            broken[row] = self._budgets.violated_by(pods)
            # Those whom a budget protects get the first chance to stay.
            pods.sort(key=lambda info: info.key not in broken[row])
            turns.append([(info, row) for info in pods])
        victims: dict[int, list[PodInfo]] = {row: [] for row in broken}
        for turn in zip_longest(*turns):
            returning = [pair for pair in turn if pair]
            trial = filtering.adding(trial, filtering.batch(returning))
            still = filtering.recheck(trial, cycle.nodes.mask(row for _, row in returning))
            if in_the_way := [(info, row) for info, row in returning if not still[row]]:
                trial = filtering.removing(trial, filtering.batch(in_the_way))
                for info, row in in_the_way:
                    victims[row].append(info)

        self.needless += [cycle.nodes.names[row] for row, pods in victims.items() if not pods]
        found = [self._option(row, victims[row], broken[row]) for row in rows if victims.get(row)]
        if not self.rules.plugins:
            return found
        allowed = list(filter(None, map(self._trimmed, found)))
        self.reasons[PROTECTED] += len(found) - len(allowed)
        return allowed

    def _trimmed(self, option: Option) -> Option | None:
        """Pods that must go along with one victim can leave room enough to spare another."""
        chosen, completed = option.victims, self.rules.completed
        everyone, allowed = completed(chosen)
        if len(self._on(option.row, everyone)) == len(chosen):
            return option if allowed else None
        for victim in option.victims:
            spared = {info.key for info in completed([victim])[0]}
            rest = [info for info in chosen if info.key not in spared]
            fewer, verdict = completed(rest)
            if 0 < len(fewer) < len(everyone) and self._fits_without(option.row, fewer):
                chosen, everyone, allowed = rest, fewer, verdict
        here = sorted(self._on(option.row, everyone), key=self._importance)
        return self._option(option.row, here, self._budgets.violated_by(here)) if allowed else None

    def _on(self, row: int, pods: list[PodInfo]) -> list[PodInfo]:
        return [info for info in pods if info.pod.spec.node_name == self._cycle.nodes.names[row]]

    def _fits_without(self, row: int, pods: list[PodInfo]) -> bool:
        filtering, cycle = self._filtering, self._cycle
        gone = filtering.batch([(info, row) for info in self._on(row, pods)])
        _, fits = filtering.check(filtering.removing(cycle.data, gone), cycle.nodes.mask([row]))
        return bool(fits[row])

    def _option(
        self, row: int, victims: list[PodInfo], broken: dict[str, tuple[str, ...]]
    ) -> Option:
        violations = sum(victim.key in broken for victim in victims)
        return Option(row, sorted(victims, key=self._importance), violations, broken)

    def completed(self, option: Option) -> Option | None:
        """With the pods that must go along with its victims."""
        victims, allowed = self.rules.completed(option.victims)
        if not allowed or len(victims) == len(option.victims):
            return option if allowed else None
        victims.sort(key=self._importance)
        return self._option(option.row, victims, self._budgets.violated_by(victims))

    def _importance(self, info: PodInfo) -> tuple[int, datetime, str]:
        return -info.priority, started(info, self._cycle.now), info.key
