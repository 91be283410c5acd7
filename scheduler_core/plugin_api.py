"""Everything that a plugin of your own needs. docs/plugins.md is the guide."""

from scheduler_core.framework.cycle import Cycle, PodBatch
from scheduler_core.framework.decision import Decision
from scheduler_core.framework.dry_run import Imagined
from scheduler_core.framework.events import ClusterEvent
from scheduler_core.framework.filtering import Filtering
from scheduler_core.framework.per_node import NodeFilter, NodeScore, NodeView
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
    VictimRules,
    scale_to_highest,
)
from scheduler_core.framework.queue import QueuedPod
from scheduler_core.framework.results import (
    MAX_SCORE,
    Blocker,
    Candidate,
    Cause,
    Preemption,
    Rejected,
    Remedy,
    SchedulingError,
    Scores,
    Victim,
    Wait,
)
from scheduler_core.framework.waiting_pods import WaitingRoom
from scheduler_core.framework.writer import ClusterWriter
from scheduler_core.model.admission import SYSTEM_PRIORITY
from scheduler_core.model.errors import InputError
from scheduler_core.model.metrics import NODE_EXPIRY_SECONDS, NodeMetrics
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.pod_groups import ElasticQuota, PodGroup
from scheduler_core.model.quantity import format_amount, resource_title
from scheduler_core.model.selectors import PodSelector, equalities
from scheduler_core.model.text import counted, listed
from scheduler_core.model.workloads import Service
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Ints, Mask
from scheduler_core.state.pod_info import PodInfo
from scheduler_core.state.usage import MEASURED

__all__ = [
    "MAX_SCORE",
    "MEASURED",
    "NODE_EXPIRY_SECONDS",
    "SYSTEM_PRIORITY",
    "Args",
    "Bind",
    "Blocker",
    "Candidate",
    "Cause",
    "ClusterEvent",
    "ClusterState",
    "ClusterWriter",
    "Cycle",
    "Decision",
    "ElasticQuota",
    "Filter",
    "Filtering",
    "Imagined",
    "InputError",
    "Ints",
    "Mask",
    "Node",
    "NodeFilter",
    "NodeMetrics",
    "NodeScore",
    "NodeView",
    "Permit",
    "Pod",
    "PodBatch",
    "PodGroup",
    "PodInfo",
    "PodSelector",
    "PostBind",
    "PostFilter",
    "PreBind",
    "PreEnqueue",
    "PreFilter",
    "PreScore",
    "Preemption",
    "QueueSort",
    "QueuedPod",
    "Rejected",
    "Remedy",
    "Reserve",
    "SchedulingError",
    "Score",
    "Scores",
    "Service",
    "Victim",
    "VictimRules",
    "Wait",
    "WaitingRoom",
    "counted",
    "equalities",
    "format_amount",
    "listed",
    "resource_title",
    "scale_to_highest",
]
