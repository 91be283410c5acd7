"""Choosing the node on which preemption does the least harm."""

from collections.abc import Callable
from datetime import datetime

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.results import Candidate, Preemption, Victim
from scheduler_core.plugins.default_preemption.search import Option

ONLY = "the only candidate"
TIE = "a tie, which kube-scheduler breaks at random"

# The offset makes every victim add to the sum, even one of negative priority.
_PRIORITY_OFFSET = 2**31


def _top_victim_start(option: Option, now: datetime) -> float:
    top = max(victim.priority for victim in option.victims)
    starts = [v.pod.status.start_time or now for v in option.victims if v.priority == top]
    return min(starts).timestamp()


# In order. Each keeps the options with the lowest cost.
RULES: dict[str, Callable[[Option, datetime], float]] = {
    "the fewest disruption budget violations": lambda option, _: option.violations,
    "the lowest priority of the top victim": lambda option, _: option.victims[0].priority,
    "the fewest and lowest-priority victims in sum": lambda option, _: sum(
        victim.priority + _PRIORITY_OFFSET for victim in option.victims
    ),
    "the fewest victims": lambda option, _: len(option.victims),
    "the most recently started top victim": lambda option, now: -_top_victim_start(option, now),
}


def choose(cycle: Cycle, options: list[Option], upstream_limit: int) -> Preemption:
    running = sorted(options, key=lambda option: option.row)
    beaten: list[tuple[Option, str]] = []
    decisive = ONLY
    for rule, cost_of in RULES.items():
        costs = [(cost_of(option, cycle.now), option) for option in running]
        lowest = min(cost for cost, _ in costs)
        if losers := sorted((pair for pair in costs if pair[0] > lowest), key=lambda p: p[0]):
            beaten[:0] = [(option, rule) for _, option in losers]
            running = [option for cost, option in costs if cost == lowest]
            decisive = rule
    winner = running.pop(cycle.draw(len(running)))
    ranked = [(winner, ""), *((option, TIE) for option in running), *beaten]
    return Preemption(
        tuple(_candidate(cycle, option, lost_on) for option, lost_on in ranked),
        TIE if running else decisive,
        upstream_limit,
    )


def _candidate(cycle: Cycle, option: Option, lost_on: str) -> Candidate:
    node = cycle.nodes.names[option.row]
    victims = [
        Victim(
            v.key,
            v.priority,
            option.broken.get(v.key, ()),
            "" if v.pod.spec.node_name == node else v.pod.spec.node_name,
        )
        for v in option.victims
    ]
    return Candidate(node, tuple(victims), option.violations, lost_on)
