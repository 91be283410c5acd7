"""PreScore, Score and NormalizeScore for one attempt."""

from functools import partial
from typing import Any

import numpy as np

from scheduler_core.framework.calling import call, expect, failure
from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.decision import ScoreColumn
from scheduler_core.framework.plugin import PreScore, Score
from scheduler_core.framework.profile import Profile
from scheduler_core.framework.results import MAX_SCORE, Scores, in_words
from scheduler_core.state.arrays import Ints, Mask


def run_scores(cycle: Cycle, profile: Profile, nodes: Mask, rows: Ints) -> list[ScoreColumn]:
    """A column for each plugin with something to say. `rows` are the indices of `nodes`."""
    data: dict[str, Any] = {
        plugin.name: call("PreScore", plugin.name, plugin.pre_score, cycle, nodes)
        for plugin in profile.pre_scores
    }
    cycle.lap("PreScore")
    columns = []
    for plugin in profile.scores:
        name = plugin.name
        if isinstance(plugin, PreScore):
            if name not in data:
                if plugin.score_needs_pre_score:
                    raise failure("Score", name, "its preScore is disabled in the profile")
                data[name] = call("Score", name, plugin.score_data, cycle, nodes)
            if data[name] is None:
                continue
        column = call("Score", name, _column, plugin, cycle, data.get(name), nodes, rows)
        column.weight = profile.weights[name]
        columns.append(column)
    return columns


def _column(plugin: Score, cycle: Cycle, data: Any, nodes: Mask, rows: Ints) -> ScoreColumn:
    scores = plugin.score(cycle, data, nodes)
    expect("Score", plugin.name, scores, Scores)
    if np.shape(scores.values) != nodes.shape:
        raise TypeError("scores need one element a node")
    values = plugin.normalize(cycle, _picked(scores.values, nodes, rows))
    if values.shape != rows.shape or values.dtype.kind not in "iu":
        raise TypeError("normalised scores must be whole numbers, one for each feasible node")
    values = values.astype(np.int64, copy=False)
    # Seen as unsigned, a negative score is huge, so one comparison checks both ends.
    if np.maximum.reduce(values.view(np.uint64)) > MAX_SCORE:
        raise ValueError(f"scores run from {values.min()} to {values.max()}, not within 0 to 100")
    detail = partial(in_words, scores.detail) if scores.detail else None
    return ScoreColumn(plugin.name, 1, values, plugin.purpose, detail)


def _picked(values: Ints, nodes: Mask, rows: Ints) -> Ints:
    """A new array, which the plugin may normalise in place."""
    return values.copy() if len(rows) == len(nodes) else values[rows]
