"""What a plugin is given: one attempt to schedule one pod."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

import numpy as np

from scheduler_core.framework.clock import Stopwatch
from scheduler_core.framework.quirks import Quirk
from scheduler_core.framework.results import Report
from scheduler_core.model.selectors import PodSelector
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Ints
from scheduler_core.state.marks import Mark
from scheduler_core.state.placed import PlacedPods
from scheduler_core.state.pod_info import Identity, PodInfo

if TYPE_CHECKING:
    from scheduler_core.framework.engine import Engine


class Cycle:
    def __init__(
        self,
        state: ClusterState,
        info: PodInfo,
        now: datetime,
        *,
        seed: int = 0,
        thorough: bool = False,
        without: frozenset[Quirk] = frozenset(),
    ) -> None:
        self.state = state
        self.nodes = state.nodes
        self.pods = state.pods
        self.info = info
        self.pod = info.pod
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
        """In a trial that a plugin runs through `Imagined`, what it passed along."""
        self.followers: Sequence[PodInfo] = ()
        """Waiting pods that get a node if this one does: the rest of its gang."""
        self.memory: dict[str, Any] | None = None
        """Lasts from attempt to attempt of one scheduling loop. None outside of such a loop."""
        self.seen_bound = False
        """True when it reconstructs another scheduler's attempt, which found a node."""
        self.post_filters = True
        self.reports: list[Report] = []
        self.stopwatch: Stopwatch | None = None
        self._without = without

    def report(self, plugin: str, title: str, text: str) -> None:
        """A sentence or two that are stored with the decision, and shown under its verdict."""
        self.reports.append(Report(str(plugin), str(title), str(text)))

    def lap(self, point: str) -> None:
        """An extension point has ended. Only a live scheduler times them."""
        if self.stopwatch:
            self.stopwatch.lap(point)

    def mirrors(self, quirk: Quirk) -> bool:
        """Whether to follow an upstream bug. Ask only where it could make a difference."""
        self.quirks.add(quirk)
        return quirk not in self._without

    def draw(self, options: int) -> int:
        """A choice among equals that depends only on the seed and the pod."""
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
    """Pods to imagine added to, or removed from, the nodes in `rows`.

    Each node is a separate experiment: it sees its own part of the batch, and none of the rest.
    That is what lets one filter call try preemption on every node at once.
    """

    def __init__(self, infos: Sequence[PodInfo], rows: Sequence[int], node_count: int) -> None:
        self.infos = infos
        self.rows: Ints = np.array(rows, dtype=np.intp)
        self._node_count = node_count

    def __iter__(self) -> Iterator[tuple[PodInfo, int]]:
        return zip(self.infos, self.rows.tolist(), strict=True)

    def sum(self, amount_of: Callable[[PodInfo], int]) -> Ints:
        """For each node, the sum over its pods in the batch."""
        total = np.zeros(self._node_count, dtype=np.int64)
        np.add.at(total, self.rows, np.fromiter(map(amount_of, self.infos), np.int64))
        return total

    def size(self) -> Ints:
        return np.bincount(self.rows, minlength=self._node_count)

    def requested(self, resource: str) -> Ints:
        return self.sum(lambda info: info.requests.get(resource, 0))

    def count(self, what: PodSelector | Mark) -> Ints:
        if isinstance(what, Mark):
            return self.sum(lambda info: info.marks.get(what, 0))
        identities: set[Identity] = {info.identity for info in self.infos}
        selected = {identity for identity in identities if identity.is_selected(what)}
        return self.sum(lambda info: info.identity in selected)
