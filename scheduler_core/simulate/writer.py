"""A cluster in which every write succeeds at once."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from scheduler_core.framework.decision import Decision
from scheduler_core.model.devices import ResourceClaim
from scheduler_core.model.pod import Pod
from scheduler_core.model.storage import PersistentVolume, PersistentVolumeClaim
from scheduler_core.state import Change, Put
from scheduler_core.state.cluster import on_node


class Eviction(NamedTuple):
    pod: str
    node: str
    preemptor: str


class SimulatedWriter:
    """A ClusterWriter whose writes come straight back as changes."""

    def __init__(self, happen: Callable[[Change], None], evict: Callable[[Pod], None]) -> None:
        self._happen = happen
        self._evict = evict
        self.evictions: list[Eviction] = []

    def bind(self, pod: Pod, node: str) -> None:
        self._happen(Put(on_node(pod, node)))

    def preempt(self, victim: Pod, preemptor: Pod, node: str) -> None:
        self.evictions.append(Eviction(victim.key, node, preemptor.key))
        self._evict(victim)

    def evict(self, victim: Pod, beneficiary: Pod, node: str) -> None:
        self.preempt(victim, beneficiary, node)

    def bind_volumes(
        self, objects: Sequence[PersistentVolume | PersistentVolumeClaim], timeout_seconds: float
    ) -> None:
        for obj in objects:
            self._happen(Put(obj))

    def update_claim(self, claim: ResourceClaim) -> None:
        self._happen(Put(claim))


_MAX_ROUNDS = 10


class Circles:
    def __init__(self) -> None:
        self._rounds: Counter[tuple[str, str]] = Counter()

    def closed_by(self, decision: Decision) -> list[str]:
        """Hears of each attempt. Returns the victims that its pod has now evicted too often."""
        victims = decision.preemption.chosen.victims if decision.preemption else ()
        pairs = [(decision.pod, victim.pod) for victim in victims]
        self._rounds.update(pairs)
        return [pair[1] for pair in pairs if self._rounds[pair] >= _MAX_ROUNDS]
