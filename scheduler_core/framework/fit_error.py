"""kube-scheduler's FailedScheduling message (its FitError), built from all the blockers."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby

import numpy as np

from scheduler_core.framework.results import Blocker
from scheduler_core.state.arrays import Mask

NO_NODES = "no nodes available to schedule pods"


def reported_blockers(blockers: Iterable[Blocker], among: Mask) -> Iterator[tuple[Blocker, Mask]]:
    """Each blocker with the nodes for which kube-scheduler, which stops early, would name it."""
    remaining = among
    for _, of_one_plugin in groupby(blockers, key=lambda b: (b.stage, b.plugin)):
        reached = remaining
        for blocker in of_one_plugin:
            yield blocker, blocker.nodes & (reached if blocker.cause.joint else remaining)
            remaining = remaining & ~blocker.nodes


def count_reasons(blockers: Iterable[Blocker], among: Mask) -> dict[str, int]:
    nodes: dict[str, Mask] = {}
    for blocker, mask in reported_blockers(blockers, among):
        reason = blocker.cause.reason
        nodes[reason] = nodes[reason] | mask if reason in nodes else mask
    return {reason: int(np.count_nonzero(mask)) for reason, mask in nodes.items()}


def unresolvable_nodes(blockers: Iterable[Blocker], among: Mask) -> Mask:
    """The nodes whose status is UnschedulableAndUnresolvable."""
    hopeless = np.zeros_like(among)
    for blocker, mask in reported_blockers(blockers, among):
        if blocker.cause.unresolvable:
            hopeless |= mask
    return hopeless


def histogram(counts: Mapping[str, int]) -> str:
    # Sorted as text, so "10 ..." comes before "2 ...".
    return ", ".join(sorted(f"{n} {reason}" for reason, n in counts.items() if n and reason))


def fit_error_message(node_count: int, body: str, suffix: str = "") -> str:
    parts = [f"0/{node_count} nodes are available:", f"{body}." if body else "", suffix]
    return " ".join(part for part in parts if part)
