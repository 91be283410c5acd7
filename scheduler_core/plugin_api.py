"""Everything that a plugin of your own needs. docs/plugins.md is the guide."""

from scheduler_core.framework.cycle import Cycle, PodBatch
from scheduler_core.framework.events import ClusterEvent
from scheduler_core.framework.per_node import NodeFilter, NodeScore, NodeView
from scheduler_core.framework.permit import WaitingRoom
from scheduler_core.framework.plugin import (
    Args,
    Bind,
    Filter,
    Permit,
    PostBind,
    PostFilter,
    PreBind,
    PreEnqueue,
    PreFilter,
    PreScore,
    QueueSort,
    Reserve,
    Score,
    scale_to_highest,
)
from scheduler_core.framework.results import Blocker, Cause, Rejected, Remedy, Scores, Wait
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.selectors import PodSelector, equalities
from scheduler_core.model.workloads import Service
from scheduler_core.state.arrays import Ints, Mask

__all__ = [
    "Args",
    "Bind",
    "Blocker",
    "Cause",
    "ClusterEvent",
    "Cycle",
    "Filter",
    "Ints",
    "Mask",
    "Node",
    "NodeFilter",
    "NodeScore",
    "NodeView",
    "Permit",
    "Pod",
    "PodBatch",
    "PodSelector",
    "PostBind",
    "PostFilter",
    "PreBind",
    "PreEnqueue",
    "PreFilter",
    "PreScore",
    "QueueSort",
    "Rejected",
    "Remedy",
    "Reserve",
    "Score",
    "Scores",
    "Service",
    "Wait",
    "WaitingRoom",
    "equalities",
    "scale_to_highest",
]
