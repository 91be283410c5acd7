"""Giving a stored decision back the details that were dropped when it was stored."""

from dataclasses import replace

import numpy as np

from scheduler_core.framework.decision import Decision


def with_details(stored: Decision, fresh: Decision) -> Decision:
    """`stored`, with the blockers and scores of `fresh` where the two agree.

    They need not: the first attempt may have sampled nodes or asked an extender, and the engine
    may have been upgraded since. What was decided must stand all the same.
    """
    decision = replace(stored)
    # A gated pod was never put to the filters, so it has no verdicts to complete.
    if stored.nodes != fresh.nodes or (stored.outcome == "gated" and not stored.filters):
        return decision
    detailed = replace(stored, blockers=fresh.blockers, filters=fresh.filters, unchecked=())
    if np.array_equal(stored.feasible, fresh.feasible) and detailed.message == stored.message:
        decision = detailed
    if _scores(stored) == _scores(fresh):
        decision.scores = fresh.scores
    return decision


def _scores(decision: Decision) -> object:
    columns = [(c.plugin, c.weight, c.values.tolist()) for c in decision.scores]
    return decision.scored.tolist(), columns
