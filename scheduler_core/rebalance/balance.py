"""How evenly a cluster is loaded."""

import numpy as np

from scheduler_core.model.quantity import CPU, MEMORY, PODS
from scheduler_core.rebalance.plan import Balance
from scheduler_core.simulate.measures import columns, measure
from scheduler_core.state import ClusterState


def balance_of(state: ClusterState) -> Balance:
    nodes = state.nodes
    open_ = np.array([node.ready for node in nodes.objects], dtype=bool) & ~nodes.cordoned
    uses = {}
    for resource in (CPU, MEMORY, PODS):
        requested, allocatable = columns(state, resource)
        counted = open_ & (allocatable > 0)
        percents = 100.0 * requested[counted] / allocatable[counted]
        uses[resource] = percents if len(percents) else np.zeros(1)
    return Balance(
        measure(state, {}).nodes_in_use,
        *(
            {resource: round(float(figure(use)), 1) for resource, use in uses.items()}
            for figure in (np.std, np.min, np.max)
        ),
    )
