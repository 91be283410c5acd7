"""Which proofs a search for spare nodes can afford.

A proof drains all the nodes again, and the loss of each zone then moves every pod of the cluster.
"""

from collections.abc import Collection

from scheduler_core.state import ClusterState

LARGE_PODS = 10_000
"""From here on, the search leaves a margin so that its first proof holds, and is its only one."""

MAX_MOVES_PER_NODE = 1_000
"""What a further proof may cost on a large cluster, for each node that it would add."""

MAX_FAILED_WORK = 50_000
"""Failed proofs times the cluster's pods, after which no further turn begins."""

_SMALL_SHARE = 0.01


def is_large(state: ClusterState) -> bool:
    return len(state.pods) >= LARGE_PODS


class ProofLimits:
    def __init__(self, state: ClusterState, *, zones: bool, draft: bool) -> None:
        self._state, self._zones, self._draft = state, zones, draft
        self.large = is_large(state)
        self.first_put_back = max(int(len(state.nodes) * _SMALL_SHARE) * self.large, 1)
        """How many nodes leave a set at once, when its first proof has failed."""

    def is_spent(self, failures: int) -> bool:
        return failures * len(self._state.pods) > MAX_FAILED_WORK

    def is_worth_it(self, spare: Collection[str], more: Collection[str], failures: int) -> bool:
        """Whether to prove that `more` can go with `spare`. After a failure, any gain is."""
        nodes, pods = self._state.nodes, self._state.pods
        if self._draft and spare and len(more) < len(nodes) * _SMALL_SHARE:
            return False
        if not self.large or (failures and not spare):
            return True
        drained = int(pods.per_node[nodes.named([*spare, *more])].sum())
        return drained + len(pods) * self._zones <= MAX_MOVES_PER_NODE * len(more)
