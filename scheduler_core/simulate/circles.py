"""Preemption that goes round in a circle.

A victim's replacement can land where the victim was, since kube-scheduler does not hold a pod with
no affinity of its own to a nominated pod's anti-affinity. A cluster then preempts it again, for
as long as it keeps coming back. A simulation has to end.
"""

from collections import Counter

from scheduler_core.framework.decision import Decision

_MOST_ROUNDS = 10


class Circles:
    def __init__(self) -> None:
        self._rounds: Counter[tuple[str, str]] = Counter()

    def closed_by(self, decision: Decision) -> list[str]:
        """Hears of each attempt. Returns the victims that its pod has now evicted too often."""
        victims = decision.preemption.chosen.victims if decision.preemption else ()
        pairs = [(decision.pod, victim.pod) for victim in victims]
        self._rounds.update(pairs)
        return [pair[1] for pair in pairs if self._rounds[pair] >= _MOST_ROUNDS]
