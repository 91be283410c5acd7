"""Which evictions would break a PodDisruptionBudget."""

from collections.abc import Iterable

from scheduler_core.model.policy import PodDisruptionBudget
from scheduler_core.state import ClusterState
from scheduler_core.state.pod_info import Identity, PodInfo
from scheduler_core.state.selector_index import SelectorIndex


class Budgets:
    def __init__(self, state: ClusterState) -> None:
        self._budgets = state.objects.of(PodDisruptionBudget)
        self._index = state.derive("budgets", [PodDisruptionBudget], self._build_index)
        self._covering: dict[Identity, list[str]] = {}

    def violated_by(self, victims: Iterable[PodInfo]) -> dict[str, tuple[str, ...]]:
        """Spend each budget on the pods in the order given. Maps those who overdraw to which."""
        spent: dict[str, int] = {}
        violations = {}
        for victim in victims if self._budgets else ():
            broken = []
            for key in self._covering_keys(victim.identity):
                status = self._budgets[key].status
                # The API server has already taken a disrupted pod off the allowance.
                if victim.pod.name not in status.disrupted_pods:
                    spent[key] = spent.get(key, 0) + 1
                    if spent[key] > status.disruptions_allowed:
                        broken.append(key)
            if broken:
                violations[victim.key] = tuple(broken)
        return violations

    def _covering_keys(self, identity: Identity) -> list[str]:
        if identity not in self._covering:
            index = self._index.get(identity.namespace) if identity.labels else None
            self._covering[identity] = sorted(index.matching(identity.labels)) if index else []
        return self._covering[identity]

    def _build_index(self) -> dict[str, SelectorIndex[str]]:
        indexes: dict[str, SelectorIndex[str]] = {}
        for key, budget in self._budgets.items():
            if budget.spec.selector and (selector := budget.spec.selector.compiled()):
                indexes.setdefault(budget.namespace, SelectorIndex()).add(key, selector)
        return indexes
