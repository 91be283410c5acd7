"""The inputs of plugins: the scheduling cycle, and batches of pods to add or remove."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from scheduler_core.framework.clock import Stopwatch
from scheduler_core.framework.results import PluginReport
from scheduler_core.model.gated_pod_fields import SPEC_FIELDS
from scheduler_core.model.pod import Pod
from scheduler_core.model.selectors import PodSelector
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Ints, Mask
from scheduler_core.state.datastructures import distinct
from scheduler_core.state.placed_pods import PlacedPods
from scheduler_core.state.pod_info import AffinityTerm, Mark, PodInfo
from scheduler_core.versions.gates import Gate
from scheduler_core.versions.kubernetes import Features
from scheduler_core.versions.quirks import Quirk

if TYPE_CHECKING:
    from scheduler_core.framework.engine import Engine

_COMPARING = Gate.TOLERATION_COMPARISONS


class Cycle:
    """One attempt to schedule one pod: kube-scheduler's CycleState, plus the cluster."""

    def __init__(
        self,
        state: ClusterState,
        pod: Pod,
        now: datetime,
        *,
        seed: int = 0,
        thorough: bool = False,
        without: frozenset[Quirk] = frozenset(),
    ) -> None:
        self.state = state
        self.version = state.version
        self.nodes = state.nodes
        self.pods = state.pods
        self.info = PodInfo(pod, state.version)
        self.pod = pod
        known = pod.spec
        if known.tolerations and not self.version.has(_COMPARING):
            known = SPEC_FIELDS[_COMPARING](known)
        self.tolerations = known.tolerations
        """The pod's, less those that this version does not understand."""
        self.now = now
        self.seed = seed
        self.thorough = thorough
        """True for an explanation, which looks at every node whatever that costs."""
        self.data: dict[str, Any] = {}
        """What each plugin's `pre_filter` returned, by plugin name."""
        self.nodes_look_empty = False
        self.quirks: set[Quirk] = set()
        self.engine: Engine | None = None
        self.hints: Mapping[str, Any] = {}
        """In a dry run through `Imagined`, the values that the calling plugin passed."""
        self.followers: Sequence[PodInfo] = ()
        """Waiting pods that get a node if this one does: the rest of its gang."""
        self.memory: dict[str, Any] | None = None
        """A dict kept across the attempts of one scheduling loop. None outside such a loop."""
        self.seen_bound = False
        """True when it reconstructs another scheduler's attempt, which found a node."""
        self.live = False
        """True when the answer will be carried out in a real cluster."""
        self.doubt = ""
        """A plugin's reason why the answer cannot be trusted, as a clause. It is then withheld."""
        self.post_filters = True
        self.reports: list[PluginReport] = []
        self.stopwatch: Stopwatch | None = None
        self._without = without

    def report(self, plugin: str, title: str, text: str) -> None:
        """A sentence or two that are stored with the decision, and shown under its verdict."""
        self.reports.append(PluginReport(str(plugin), str(title), str(text)))

    def lap(self, point: str) -> None:
        """Records that an extension point has ended. Only a live scheduler times them."""
        if self.stopwatch:
            self.stopwatch.lap(point)

    @property
    def features(self) -> Features:
        """The gates that are on and the quirks to follow, for work that is cached across cycles.

        Its user still has to ask `mirrors` about each bug that had a say.
        """
        return self.version.features - self._without if self._without else self.version.features

    def mirrors(self, quirk: Quirk) -> bool:
        """Whether to follow an upstream bug. Ask only where it could make a difference."""
        if not self.version.has(quirk):
            return False
        self.quirks.add(quirk)
        return quirk not in self._without

    def draw(self, options: int) -> int:
        """A pseudo-random index that breaks a tie. It depends only on the seed and the pod."""
        if options == 1:
            return 0
        digest = hashlib.blake2b(f"{self.seed}:{self.info.key}".encode(), digest_size=8).digest()
        return int.from_bytes(digest) % options

    @property
    def nominated_node(self) -> str:
        """The node that an earlier preemption cleared for this pod; empty if there is none."""
        return self.state.nominations.get(self.info.key, "")

    @property
    def scored_pods(self) -> PlacedPods:
        """The pods that a score finds on the node it is scoring."""
        return PlacedPods(self.nodes) if self.nodes_look_empty else self.pods


class PodBatch:
    """Pods to add to, or remove from, the nodes in `rows` in a dry run.

    Each node sees only its own part of the batch, so one filter call can try preemption on every
    node at once.
    """

    def __init__(self, infos: Sequence[PodInfo], rows: Sequence[int], node_count: int) -> None:
        self.infos = infos
        self.rows: Ints = np.array(rows, dtype=np.intp)
        self._node_count = node_count
        self._cache: dict[str | PodSelector | Mark, Ints] = {}

    def __iter__(self) -> Iterator[tuple[PodInfo, int]]:
        return zip(self.infos, self.rows.tolist(), strict=True)

    def sum(self, amount_of: Callable[[PodInfo], int]) -> Ints:
        """For each node, the sum over its pods in the batch."""
        return self._total(np.fromiter(map(amount_of, self.infos), np.int64))

    def size(self) -> Ints:
        return np.bincount(self.rows, minlength=self._node_count)

    def requested(self, resource: str) -> Ints:
        return self._total(self._amounts(resource))

    def count(self, what: PodSelector | Mark) -> Ints:
        return self._total(self._amounts(what))

    def holding(self, mark: Mark) -> "PodBatch":
        """The pods of the batch that have a mark."""
        return self.part(self._amounts(mark) > 0)

    def part(self, which: Mask | Ints) -> "PodBatch":
        """Some of the pods, given by a mask over the batch or by their places in it."""
        infos = [self.infos[place] for place in np.arange(len(self.rows))[which].tolist()]
        return PodBatch(infos, self.rows[which].tolist(), self._node_count)

    @cached_property
    def new_terms(self) -> list[AffinityTerm]:
        """Its pods' distinct affinity terms. Those that the state counts may be left out."""
        return distinct(term for info in self.infos for term in info.terms)

    def _total(self, amounts: Ints) -> Ints:
        total = np.zeros(self._node_count, dtype=np.int64)
        np.add.at(total, self.rows, amounts.astype(np.int64, copy=False))
        return total

    def _amounts(self, what: str | PodSelector | Mark) -> Ints:
        """Each pod's request of a resource, or its count for a selector or mark."""
        if what not in self._cache:
            amounts: list[int]
            if isinstance(what, str):
                amounts = [info.requests.get(what, 0) for info in self.infos]
            elif isinstance(what, Mark):
                amounts = [info.marks.get(what, 0) for info in self.infos]
            else:
                kinds = [(info.identity, info.pod.terminating) for info in self.infos]
                samples = dict(zip(kinds, self.infos, strict=True))
                selected = {kind for kind, info in samples.items() if info.is_selected(what)}
                amounts = [kind in selected for kind in kinds]
            self._cache[what] = np.array(amounts, dtype=np.int64)
        return self._cache[what]


class PlacedBatch(PodBatch):
    """A batch of placed pods, by slot. Its sums come from the state's columns."""

    def __init__(
        self, pods: PlacedPods, slots: Ints, columns: dict[PodSelector | Mark, Ints] | None = None
    ) -> None:
        self.slots = slots
        self.rows = pods.table.rows[slots]
        self.new_terms = []
        self._pods = pods
        self._node_count = len(pods.per_node)
        self._cache = {}
        self._columns = {} if columns is None else columns

    @cached_property
    def infos(self) -> Sequence[PodInfo]:  # type: ignore[override]
        return self._pods.table.at(self.slots)

    def part(self, which: Mask | Ints) -> "PlacedBatch":
        return self.of(self.slots[which])

    def of(self, slots: Ints) -> "PlacedBatch":
        """Another batch of the same state, which shares the columns that either works out."""
        return PlacedBatch(self._pods, slots, self._columns)

    def _amounts(self, what: str | PodSelector | Mark) -> Ints:
        if isinstance(what, str):
            column = self._pods.table.amounts(what)
            return super()._amounts(what) if column is None else column[self.slots]
        if what not in self._columns:
            self._columns[what] = self._pods.by_slot(what)
        return self._columns[what][self.slots]
