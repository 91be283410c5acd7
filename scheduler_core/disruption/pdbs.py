"""PDBs, as the disruption controller counts them and the Eviction API enforces them."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from scheduler_core.model.errors import InputError
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.policy import PodDisruptionBudget
from scheduler_core.model.selectors import PodSelector, matches
from scheduler_core.model.text import listed
from scheduler_core.model.workloads import WorkloadKey, workload_key
from scheduler_core.state import ClusterState
from scheduler_core.state.objects import owner_of
from scheduler_core.state.selector_index import LabelPath, along_labels, label_paths

_NUMBER = re.compile(r"[0-9]{1,10}")
_WITHOUT_SCALE = {"DaemonSet", "Job", "Node"}


Unreplaced = Callable[[WorkloadKey], int]
"""How many pods a workload has lost, and not made again."""


def _none_unreplaced(key: WorkloadKey) -> int:
    return 0


class PDBRefusal(NamedTuple):
    pdbs: tuple[str, ...]
    why: str


class PDBCounts(NamedTuple):
    """A PDB's currentHealthy and desiredHealthy."""

    healthy: int
    desired: int


class PDBTracker:
    """Tracks what each PDB allows. Each eviction that it permits is deducted."""

    def __init__(
        self, before: ClusterState, state: ClusterState, unreplaced: Unreplaced = _none_unreplaced
    ) -> None:
        self._before = before
        self._state = state
        self._unreplaced = unreplaced
        self._counts: dict[str, PDBCounts] = {}
        self._uncountable: dict[str, str] = {}
        self._waiting: dict[ClusterState, dict[str, list[Pod]]] = {}

    def try_evicting(self, pod: Pod) -> PDBRefusal | None:
        """Deducts the pod's eviction, or returns why the Eviction API would refuse it."""
        pdbs = self.covering(pod)
        healthy = is_healthy(pod, self._state)
        starting = pod.status.phase == "Pending" and not healthy
        if not pdbs or pod.terminating or pod.finished or starting:
            return None
        keys = tuple(pdb.key for pdb in pdbs)
        if len(pdbs) > 1:
            why = f"the PDBs {listed(keys)} overlap, and the API server evicts no pod under two"
            return PDBRefusal(keys, why)
        [pdb] = pdbs
        counts = self.healthy_counts(pdb)
        if not healthy and pdb.spec.unhealthy_pod_eviction_policy == "AlwaysAllow":
            return None
        if problem := self._uncountable.get(pdb.key):
            return PDBRefusal(keys, f"the PDB {pdb.key} never allows an eviction, as {problem}")
        if not healthy and counts.healthy >= counts.desired > 0:
            return None
        if counts.healthy <= counts.desired:
            needs = f"needs {counts.desired:,} healthy and has {counts.healthy:,}"
            return PDBRefusal(keys, f"the PDB {pdb.key} {needs}")
        self._counts[pdb.key] = PDBCounts(counts.healthy - healthy, counts.desired)
        return None

    def recount(self, pod: Pod) -> None:
        """Forgets the deductions from the pod's PDBs, so that they are counted from the state."""
        for pdb in self.covering(pod):
            self._counts.pop(pdb.key, None)

    def covering(self, pod: Pod) -> list[PodDisruptionBudget]:
        paths = self._state.objects.index(PodDisruptionBudget, _selector_paths)
        found = {key: pdb for group in along_labels(paths, pod) for key, pdb in group.items()}
        return [
            pdb
            for _, pdb in sorted(found.items())
            if pdb.spec.selector
            and matches(pdb.spec.selector.match_expressions, pod.metadata.labels)
        ]

    def healthy_counts(self, pdb: PodDisruptionBudget) -> PDBCounts:
        """The counts in the PDB's status, if it has one, adjusted for changes since `before`."""
        if pdb.key not in self._counts:
            pods = self._covered(pdb, self._state)
            counts = _count(pdb, pods, self._state, self._unreplaced)
            known = self._before.objects.get(PodDisruptionBudget, pdb.key)
            if known and known.spec == pdb.spec and _has_reported(known):
                then = _count(
                    known, self._covered(known, self._before), self._before, _none_unreplaced
                )
                reported = _as_reported(known, then)
                counts = PDBCounts(
                    *(s + t - c for s, t, c in zip(reported, counts, then, strict=True))
                )
            elif why := _why_uncountable(pdb, pods):
                self._uncountable[pdb.key] = why
                counts = PDBCounts(counts.healthy, counts.healthy)
            self._counts[pdb.key] = counts
        return self._counts[pdb.key]

    def outdated(self, pods: Iterable[Pod], *, applied: bool) -> Iterator[PodDisruptionBudget]:
        """These pods' PDBs and any `applied` ones, updated, if disruptionsAllowed has changed."""
        now, then = (s.objects.of(PodDisruptionBudget) for s in (self._state, self._before))
        pdbs = {k: b for k, b in (now if applied else {}).items() if b is not then.get(k)}
        pdbs = {key: pdb for key, pdb in pdbs.items() if pdb.spec.selector}
        pdbs |= {b.key: b for pod in (pods if now else ()) for b in self.covering(pod)}
        for pdb in pdbs.values():
            counts = self.healthy_counts(pdb)
            allowed = max(0, counts.healthy - counts.desired)
            if allowed != pdb.status.disruptions_allowed:
                yield replace(pdb, status=replace(pdb.status, disruptions_allowed=allowed))

    def _covered(self, pdb: PodDisruptionBudget, state: ClusterState) -> list[Pod]:
        if state not in self._waiting:
            waiting = self._waiting[state] = {}
            for pod in state.waiting.values():
                for each in self.covering(pod):
                    waiting.setdefault(each.key, []).append(pod)
        assert pdb.spec.selector
        selector = PodSelector(frozenset([pdb.namespace]), pdb.spec.selector.compiled(), True)
        placed = [info.pod for info in state.pods.holders(selector)]
        return placed + self._waiting[state].get(pdb.key, [])


def _selector_paths(pdb: PodDisruptionBudget) -> Iterable[LabelPath]:
    selector = pdb.spec.selector
    return label_paths(pdb.namespace, selector.match_labels) if selector else ()


def _has_reported(pdb: PodDisruptionBudget) -> bool:
    status = pdb.status
    return bool(status.expected_pods or status.desired_healthy or status.disruptions_allowed)


def _as_reported(pdb: PodDisruptionBudget, counted: PDBCounts) -> PDBCounts:
    status = pdb.status
    healthy = status.current_healthy or counted.healthy
    if status.disruptions_allowed:
        return PDBCounts(healthy, healthy - status.disruptions_allowed)
    return PDBCounts(healthy, max(healthy, status.desired_healthy))


def _needs_scale(pdb: PodDisruptionBudget) -> bool:
    """Whether the PDB depends on the replica count of its pods' controllers."""
    return pdb.spec.max_unavailable is not None or isinstance(pdb.spec.min_available, str)


def _why_uncountable(pdb: PodDisruptionBudget, pods: list[Pod]) -> str:
    if not _needs_scale(pdb):
        return ""
    kinds = {owner.kind for pod in pods if (owner := pod.metadata.controller)}
    if unscaled := sorted(kinds & _WITHOUT_SCALE):
        return f"it counts by replicas, and a {unscaled[0]} has none"
    return "" if kinds else "it counts by replicas, and its pods have no controller"


def _count(
    pdb: PodDisruptionBudget, pods: list[Pod], state: ClusterState, unreplaced: Unreplaced
) -> PDBCounts:
    expected, spec = _expected(pods, state, unreplaced) if _needs_scale(pdb) else 0, pdb.spec
    if spec.max_unavailable is not None:
        desired = max(0, expected - _scaled_value(spec.max_unavailable, expected, pdb))
    else:
        desired = _scaled_value(spec.min_available or 0, expected, pdb)
    return PDBCounts(sum(is_healthy(pod, state) for pod in pods), desired)


def _expected(pods: list[Pod], state: ClusterState, unreplaced: Unreplaced) -> int:
    """The replicas that the pods' workloads want, which their pods show unless they are served."""
    total = 0
    for key, number in Counter(workload_key(p) for p in pods if p.metadata.controller).items():
        owner = owner_of(state.objects, key)
        served = owner and owner.metadata.served and key.kind not in _WITHOUT_SCALE
        total += owner.spec.replicas if owner and served else number + unreplaced(key)
    return total


def _scaled_value(amount: int | str, whole: int, pdb: PodDisruptionBudget) -> int:
    if isinstance(amount, int):
        return amount
    digits = amount.removesuffix("%")
    if not _NUMBER.fullmatch(digits):
        problem = f"{amount!r} is neither a number nor a percentage"
        raise InputError(problem, obj=f"PodDisruptionBudget {pdb.key}", field="spec")
    return int(digits) if digits == amount else math.ceil(int(digits) * whole / 100)


def is_healthy(pod: Pod, state: ClusterState) -> bool:
    """Whether it is Ready. A hand-written pod reports nothing, and is taken to be."""
    node = state.objects.get(Node, pod.spec.node_name)
    if not pod.spec.node_name or (node and not node.ready):
        return False
    if ready := pod.condition("Ready"):
        return ready.status == "True"
    return pod.status.phase != "Pending"
