"""How another scheduler's decisions compare with ours."""

from collections.abc import Sequence

from scheduler_core.framework.decision import Decision
from scheduler_core.live.records import Agreement

_MIN_WINS = 10
_WINS_PER_LOSS = 4
_BINDINGS_PER_WIN = 4


def compare(decision: Decision, node: str) -> Agreement:
    """`node` is the other scheduler's choice, or empty if it found none."""
    if decision.failed:
        return ""
    if not node:
        return "overlooked" if decision.node else "refused"
    if node not in decision.nodes:
        return ""
    row = decision.nodes.index(node)
    if not decision.feasible[row]:
        return "infeasible"
    return "best" if row in decision.best_rows else "lower"


def best_preset(ranks: Sequence[tuple[int, dict[str, int]]]) -> str | None:
    """The preset that clearly explains the bindings better than the present config, if any does.

    Each item is one binding's rank under the present config, and under each preset. A scheduler
    that samples nodes often misses rank 1 under its own config, so ranks are compared with each
    other: a preset wins a binding by halving its rank, and loses it by any worse rank.
    """
    clear = {}
    for name in sorted({name for _, tried in ranks for name in tried}):
        pairs = [(present, tried[name]) for present, tried in ranks if name in tried]
        wins = sum(2 * preset <= present for present, preset in pairs)
        losses = sum(preset > present for present, preset in pairs)
        if wins >= max(_MIN_WINS, _WINS_PER_LOSS * losses, len(pairs) / _BINDINGS_PER_WIN):
            clear[name] = wins - losses
    return max(clear, key=clear.__getitem__, default=None)
