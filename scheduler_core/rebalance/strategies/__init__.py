"""The descheduler's strategies. Each is a class whose fields are its arguments."""

from scheduler_core.rebalance.strategies.anti_affinity import (
    RemovePodsViolatingInterPodAntiAffinity,
)
from scheduler_core.rebalance.strategies.base import MovingStrategy, Strategy
from scheduler_core.rebalance.strategies.deleting import (
    PodLifeTime,
    RemoveFailedPods,
    RemovePodsHavingTooManyRestarts,
)
from scheduler_core.rebalance.strategies.duplicates import RemoveDuplicates
from scheduler_core.rebalance.strategies.high_utilization import HighNodeUtilization
from scheduler_core.rebalance.strategies.low_utilization import LowNodeUtilization
from scheduler_core.rebalance.strategies.node_affinity import RemovePodsViolatingNodeAffinity
from scheduler_core.rebalance.strategies.taints import RemovePodsViolatingNodeTaints
from scheduler_core.rebalance.strategies.topology_spread import (
    RemovePodsViolatingTopologySpreadConstraint,
)

# In order of precedence: if two strategies disagree about a move, the earlier one wins.
MOVING: tuple[type[MovingStrategy], ...] = (
    RemovePodsViolatingInterPodAntiAffinity,
    RemovePodsViolatingNodeTaints,
    RemovePodsViolatingNodeAffinity,
    RemovePodsViolatingTopologySpreadConstraint,
    RemoveDuplicates,
    LowNodeUtilization,
    HighNodeUtilization,
)
_DELETING: tuple[type[Strategy], ...] = (
    PodLifeTime,
    RemoveFailedPods,
    RemovePodsHavingTooManyRestarts,
)
STRATEGIES = {strategy.__name__: strategy for strategy in MOVING + _DELETING}
