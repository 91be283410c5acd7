"""PreScore, Score and NormalizeScore for one attempt."""

from functools import partial
from typing import Any

import numpy as np

from scheduler_core.framework.calling import check_return, plugin_error, raise_as_failure
from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.decision import ScoreColumn
from scheduler_core.framework.plugin import PreScore, Score
from scheduler_core.framework.profile import Profile
from scheduler_core.framework.results import MAX_SCORE, SameScore, Scores, safe_detail
from scheduler_core.state.arrays import Ints, Mask, all_the_same


def run_scores(cycle: Cycle, profile: Profile, nodes: Mask, rows: Ints) -> list[ScoreColumn]:
    """A column for each score plugin that was not skipped. `rows` are the indices of `nodes`."""
    data: dict[str, Any] = {}
    try:
        for early in profile.pre_scores:
            data[early.name] = early.pre_score(cycle, nodes)
    except Exception as error:
        raise_as_failure("PreScore", early.name, error)
    cycle.lap("PreScore")
    columns = []
    try:
        for plugin in profile.scores:
            name = plugin.name
            if name not in data and isinstance(plugin, PreScore):
                if plugin.score_needs_pre_score:
                    raise plugin_error("Score", name, "its preScore is disabled in the profile")
                data[name] = plugin.score_data(cycle, nodes)
            if name in data and data[name] is None:
                continue
            scores = plugin.score(cycle, data.get(name), nodes)
            if isinstance(scores, SameScore):
                values = all_the_same(scores.value, len(rows))
            else:
                values = _normalised(plugin, cycle, scores, rows)
            detail = partial(safe_detail, scores.detail) if scores.detail else None
            columns.append(ScoreColumn(name, profile.weights[name], values, plugin.purpose, detail))
    except Exception as error:
        raise_as_failure("Score", plugin.name, error)
    return columns


def _normalised(plugin: Score, cycle: Cycle, scores: Scores, rows: Ints) -> Ints:
    check_return("Score", plugin.name, scores, Scores)
    raw, every = scores.values, cycle.nodes.all
    if getattr(raw, "shape", None) != every.shape:
        raise TypeError("scores need one element a node")
    # Always a new array, since the plugin may normalise it in place.
    values = plugin.normalize(cycle, raw.copy() if len(rows) == len(every) else raw[rows])
    if values.shape != rows.shape or values.dtype.kind not in "iu":
        raise TypeError("normalised scores must be whole numbers, one for each feasible node")
    values = values.astype(np.int64, copy=False)
    # Seen as unsigned, a negative score is huge, so one comparison checks both ends.
    if not 0 <= values.item(values.view(np.uint64).argmax()) <= MAX_SCORE:
        raise ValueError(f"scores run from {values.min()} to {values.max()}, not within 0 to 100")
    return values
