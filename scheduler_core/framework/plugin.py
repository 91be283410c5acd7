"""The extension points, which plugins subclass."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import msgspec

from scheduler_core.framework.cycle import Cycle, PodBatch
from scheduler_core.framework.events import ClusterEvent
from scheduler_core.framework.results import (
    MAX_SCORE,
    Blocker,
    Leeway,
    Remedy,
    SameScore,
    Scores,
    Wait,
)
from scheduler_core.framework.writer import ClusterWriter
from scheduler_core.model.meta import KubeObject
from scheduler_core.model.pod import Pod
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Ints, Mask, highest
from scheduler_core.state.pod_info import PodInfo
from scheduler_core.versions.gates import Gate
from scheduler_core.versions.quirks import Quirk

if TYPE_CHECKING:
    from scheduler_core.framework.filtering import Filtering
    from scheduler_core.framework.queue import QueuedPod
    from scheduler_core.framework.waiting_pods import WaitingRoom


class Args(msgspec.Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """A plugin's `args` in the config. Raise InputError from the plugin's constructor to refuse."""


class Plugin:
    """The base class of plugins. Each profile has its own instance, named after the class."""

    args_type: ClassVar[type[Args]] = Args
    wakes_on: ClassVar[tuple[type[KubeObject], ...]] = (KubeObject,)
    """EventsToRegister: the kinds whose changes can undo this plugin's rejection of a pod."""
    idle_points: ClassVar[tuple[str, ...]] = ()
    """Extension points at which a config may list the plugin, though it does nothing there."""
    stand_ins: ClassVar[Mapping[str, str]] = {}
    """For each idle point, the plugin to enable there instead, unless the config has one."""
    indivisible: ClassVar[bool] = False
    """Whether enabling it at one point enables it at all, except where it is disabled by name."""
    add_ons: ClassVar[tuple[type[KubeObject], ...]] = ()
    """The custom resources that it reads. An input without them gets a warning."""
    gate: ClassVar[Gate | Quirk | None] = None
    """A feature gate or quirk without which the plugin is left out of every profile."""
    default_with: ClassVar[Quirk | None] = None
    """For a plugin that only some versions run by default, the quirk of those versions."""
    only_for_claims: ClassVar[bool] = False
    """Whether it skips every pod that has no disk, PVC, ResourceClaim or extended resource."""

    def __init__(self, args: Any) -> None:
        self.args = args
        self.name = type(self).__name__

    def may_help(self, pod: Pod, event: ClusterEvent) -> bool:
        """The QueueingHint: whether to retry a pod that this plugin rejected. If unsure, True."""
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
        """The pod's sub-queue. `sort_key` orders a lane's pods, and `lane_keys` the lanes."""
        return None

    def lane_keys(self, lanes: Sequence[Hashable], state: ClusterState) -> list[tuple[float, ...]]:
        """A key for each lane, asked before each attempt. The lane with the least goes first."""
        return [()] * len(lanes)


class PreFilter(Plugin, ABC):
    filter_needs_pre_filter: ClassVar[bool] = True
    """Whether a config that enables only the filter makes attempts fail, as it does upstream."""

    @abstractmethod
    def pre_filter(self, cycle: Cycle) -> Any:
        """Return the data for `filter`, or None to skip it. Raise Rejected if no node can do."""

    def rule_out(self, cycle: Cycle, data: Any) -> Blocker | None:
        """A blocker for the nodes that need no filtering, as in upstream's PreFilterResult."""
        return None

    def add_pods(self, cycle: Cycle, data: Any, batch: PodBatch) -> Any:
        """AddPod: new data with these pods added. `data` itself must not be changed."""
        return self.recount(cycle, data, batch, +1)

    def remove_pods(self, cycle: Cycle, data: Any, batch: PodBatch) -> Any:
        """RemovePod: new data with these pods removed."""
        return self.recount(cycle, data, batch, -1)

    def recount(self, cycle: Cycle, data: Any, batch: PodBatch, sign: int) -> Any:
        """Both of the above in one, for plugins that only add and subtract."""
        return data


class Filter(Plugin, ABC):
    costly: ClassVar[bool] = False
    """A costly filter answers only for `nodes`. Any other answers for every node."""
    ignores_pods: ClassVar[bool] = False
    """Whether its verdict on a node depends on nothing but the pod and that node."""

    @abstractmethod
    def filter(self, cycle: Cycle, data: Any, nodes: Mask) -> list[Blocker]:
        """Every reason for which the plugin rejects nodes, in the order of reporting."""

    def leeway(self, cycle: Cycle, data: Any) -> Leeway | None:
        """None promises nothing. Anything else also promises that it has nothing to reserve.

        Only built-in plugins are asked, so no subclass can break the promise.
        """
        return Leeway() if self.ignores_pods else None


class PostFilter(Plugin, ABC):
    @abstractmethod
    def post_filter(self, cycle: Cycle, filtering: Filtering) -> Remedy:
        """Look for a way to make room. Changes nothing: the decision may be only a what-if."""


class VictimRules(Plugin):
    """A mixin through which a plugin limits or extends DefaultPreemption's victims."""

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
    def score(self, cycle: Cycle, data: Any, nodes: Mask) -> Scores | SameScore: ...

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
        """Called while pods wait at Permit, when `pod` got no node or was deleted."""

    def is_overdue(self, pod: Pod, state: ClusterState) -> bool:
        """Whether a scheduler that has just become leader should try this pod first."""
        return False


# The last three run on binding threads while other pods are scheduled, so they must not read
# `cycle.state`, `cycle.nodes` or `cycle.pods`.


class PreBind(Plugin, ABC):
    @abstractmethod
    def pre_bind(self, cycle: Cycle, node: str, writer: ClusterWriter) -> None: ...

    def pre_bind_pre_flight(self, cycle: Cycle, node: str) -> bool:
        """Whether `pre_bind` has work for this pod, so that the binding is worth announcing."""
        return False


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
    top = highest(raw)
    return raw * MAX_SCORE // top if top else raw
