"""How evenly a cluster is loaded."""

from datetime import datetime

import numpy as np

from scheduler_core.model.metrics import NODE_EXPIRY_SECONDS
from scheduler_core.model.quantity import CPU, MEMORY, PODS
from scheduler_core.rebalance.plan import Balance
from scheduler_core.simulate.measures import columns, measure
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Ints, Mask
from scheduler_core.state.usage import MEASURED


def balance_of(state: ClusterState) -> Balance:
    return _balance(state, state.nodes.all, {})


def measured_balance(state: ClusterState, now: datetime) -> Balance:
    """Of the nodes that have a fresh sample."""
    used = {resource: state.usage.expected(resource) for resource in MEASURED}
    return _balance(state, state.usage.fresh(now, NODE_EXPIRY_SECONDS), used)


def _balance(state: ClusterState, among: Mask, used: dict[str, Ints]) -> Balance:
    nodes = state.nodes
    open_ = np.array([node.ready for node in nodes.objects], dtype=bool) & ~nodes.cordoned
    uses = {}
    for resource in (CPU, MEMORY, PODS):
        requested, allocatable = columns(state, resource)
        counted = among & open_ & (allocatable > 0)
        percents = 100.0 * used.get(resource, requested)[counted] / allocatable[counted]
        uses[resource] = percents if len(percents) else np.zeros(1)
    return Balance(
        measure(state, {}).nodes_in_use,
        *(
            {resource: round(float(figure(use)), 1) for resource, use in uses.items()}
            for figure in (np.std, np.min, np.max)
        ),
    )
