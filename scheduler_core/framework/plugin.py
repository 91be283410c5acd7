"""The extension points. A plugin subclasses each one that it takes part in."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import msgspec

from scheduler_core.framework.cycle import Cycle, PodBatch
from scheduler_core.framework.events import ClusterEvent
from scheduler_core.framework.results import MAX_SCORE, Blocker, Remedy, Scores, Wait
from scheduler_core.framework.writer import ClusterWriter
from scheduler_core.model.meta import KubeObject
from scheduler_core.model.pod import Pod
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Ints, Mask
from scheduler_core.state.pod_info import PodInfo

if TYPE_CHECKING:
    from scheduler_core.framework.filtering import Filtering
    from scheduler_core.framework.permit import WaitingRoom
    from scheduler_core.framework.queue import QueuedPod


class Args(msgspec.Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """A plugin's `args` in the config. Raise InputError from the plugin's constructor to refuse."""


class Plugin:
    """Its name in configs and traces is its class's name. One instance serves one profile."""

    args_type: ClassVar[type[Args]] = Args
    wakes_on: ClassVar[tuple[type[KubeObject], ...]] = (KubeObject,)
    """The kinds of object whose changes can undo this plugin's rejection of a pod."""
    idle_points: ClassVar[tuple[str, ...]] = ()
    """Points at which a config may name the plugin, though it has nothing to do there."""
    stand_ins: ClassVar[Mapping[str, str]] = {}
    """For idle points, the plugin that runs there in its place unless the config has its own."""
    indivisible: ClassVar[bool] = False
    """Whether enabling it at one point enables it at all, except where it is disabled by name."""
    add_ons: ClassVar[tuple[type[KubeObject], ...]] = ()
    """Custom resources that it reads, so that an input without them is pointed out."""

    def __init__(self, args: Any) -> None:
        self.args = args
        self.name = type(self).__name__

    def may_help(self, pod: Pod, event: ClusterEvent) -> bool:
        """Whether a pod that this plugin rejected deserves another try. In doubt, say yes."""
        return True


class PreEnqueue(Plugin, ABC):
    @abstractmethod
    def pre_enqueue(self, pod: Pod, state: ClusterState) -> None:
        """Raise Rejected to keep the pod out of the queue."""


class QueueSort(Plugin, ABC):
    @abstractmethod
    def sort_key(self, queued: QueuedPod) -> tuple[float, ...]:
        """The pod with the least key goes first."""

    def lane(self, pod: Pod) -> Hashable:
        """`sort_key` orders the pods of a lane, and `lane_keys` the lanes."""
        return None

    def lane_keys(self, lanes: Sequence[Hashable], state: ClusterState) -> list[tuple[float, ...]]:
        """One for each lane, and the least goes first. It is asked anew before each attempt."""
        return [()] * len(lanes)


class PreFilter(Plugin, ABC):
    filter_needs_pre_filter: ClassVar[bool] = True
    """Whether a config that enables only the filter makes attempts fail, as it does upstream."""

    @abstractmethod
    def pre_filter(self, cycle: Cycle) -> Any:
        """Return the data for `filter`, or None to skip it. Raise Rejected if no node can do."""

    def rule_out(self, cycle: Cycle, data: Any) -> Blocker | None:
        """Nodes that need not be filtered at all."""
        return None

    def add_pods(self, cycle: Cycle, data: Any, batch: PodBatch) -> Any:
        """AddPod: new data for a world with these pods. `data` itself must stay as it is."""
        return self.recount(cycle, data, batch, +1)

    def remove_pods(self, cycle: Cycle, data: Any, batch: PodBatch) -> Any:
        """RemovePod: new data for a world without these pods."""
        return self.recount(cycle, data, batch, -1)

    def recount(self, cycle: Cycle, data: Any, batch: PodBatch, sign: int) -> Any:
        """Both of the above in one, for plugins that only add and subtract."""
        return data


class Filter(Plugin, ABC):
    costly: ClassVar[bool] = False
    """A costly filter answers only for `nodes`. Any other answers for every node."""

    @abstractmethod
    def filter(self, cycle: Cycle, data: Any, nodes: Mask) -> list[Blocker]:
        """Everything that the plugin holds against nodes, in the order it is to be reported."""


class PostFilter(Plugin, ABC):
    @abstractmethod
    def post_filter(self, cycle: Cycle, filtering: Filtering) -> Remedy:
        """Look for a way to make room. Changes nothing: the decision may be only a what-if."""


class VictimRules(Plugin):
    """Beside any extension point: a say in whom DefaultPreemption evicts for the cycle's pod."""

    def reclaims(self, cycle: Cycle) -> bool:
        """Whether pods of the same or higher priority are to be considered too."""
        return False

    def may_evict(self, cycle: Cycle, victim: PodInfo) -> bool:
        return True

    def also_evicted(self, cycle: Cycle, victims: Sequence[PodInfo]) -> list[PodInfo] | None:
        """Pods anywhere that must go with one node's victims, or None to rule those out.

        If any plugin adds some, all are asked again, and only the last answers count.
        """
        return []

    def keeps_room_for(self, cycle: Cycle, nominee: PodInfo) -> bool:
        """Whether the pod must leave alone the room of a nominated pod of lower priority."""
        return False


class PreScore(Plugin, ABC):
    score_needs_pre_score: ClassVar[bool] = True
    """Whether a config that enables only the score makes attempts fail, as it does upstream."""

    @abstractmethod
    def pre_score(self, cycle: Cycle, nodes: Mask) -> Any:
        """Return the data for `score`, or None to skip it."""

    def score_data(self, cycle: Cycle, nodes: Mask) -> Any:
        """The data for `score` under a config that has disabled `pre_score`."""
        return self.pre_score(cycle, nodes)


class Score(Plugin, ABC):
    purpose: str = ""
    """What a high score means, to follow "prefers": "nodes that have the image"."""

    @abstractmethod
    def score(self, cycle: Cycle, data: Any, nodes: Mask) -> Scores: ...

    def normalize(self, cycle: Cycle, raw: Ints) -> Ints:
        """NormalizeScore: bring the feasible nodes' raw scores into the range 0 to 100."""
        return raw


class Reserve(Plugin, ABC):
    reserves_in_state: ClassVar[bool] = False
    """Whether `reserve` changes only `cycle.state`, so that it can run in a plugin's trials."""

    @abstractmethod
    def reserve(self, cycle: Cycle, node: str) -> None:
        """Hold what the pod needs on the chosen node. Raise Rejected to give the node up."""

    @abstractmethod
    def unreserve(self, cycle: Cycle, node: str) -> None:
        """Undo `reserve`. Also called when `reserve` never ran or failed."""


class Permit(Plugin, ABC):
    @abstractmethod
    def permit(self, cycle: Cycle, node: str, waiting: WaitingRoom) -> Wait | None:
        """Return None to allow the binding or Wait to hold it. Raise Rejected to deny it."""

    def fell_through(self, pod: Pod, waiting: WaitingRoom) -> None:
        """While some pods wait here, this one's attempt ended without a node, or it was deleted."""

    def is_overdue(self, pod: Pod, state: ClusterState) -> bool:
        """When a scheduler takes over: whether to try this pod before all others."""
        return False


# The last three run on binding threads while other pods are scheduled, so they must not read
# `cycle.state`, `cycle.nodes` or `cycle.pods`.


class PreBind(Plugin, ABC):
    @abstractmethod
    def pre_bind(self, cycle: Cycle, node: str, writer: ClusterWriter) -> None: ...


class Bind(Plugin, ABC):
    @abstractmethod
    def bind(self, cycle: Cycle, node: str, writer: ClusterWriter) -> bool:
        """Bind the pod, or return False to leave it to the next plugin."""


class PostBind(Plugin, ABC):
    @abstractmethod
    def post_bind(self, cycle: Cycle, node: str) -> None: ...


EXTENSION_POINTS: dict[str, type[Plugin]] = {
    "preEnqueue": PreEnqueue,
    "queueSort": QueueSort,
    "preFilter": PreFilter,
    "filter": Filter,
    "postFilter": PostFilter,
    "preScore": PreScore,
    "score": Score,
    "reserve": Reserve,
    "permit": Permit,
    "preBind": PreBind,
    "bind": Bind,
    "postBind": PostBind,
}


def scale_to_highest(raw: Ints) -> Ints:
    """The usual normalisation: the highest raw score becomes 100, and 0 stays 0."""
    highest = int(raw.max())
    return raw * MAX_SCORE // highest if highest else raw
