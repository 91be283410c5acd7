"""PreScore, Score and NormalizeScore for one attempt."""

from typing import Any

import numpy as np

from scheduler_core.framework.calling import check_return, plugin_error, raise_as_failure
from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.decision import ScoreColumn
from scheduler_core.framework.plugin import PreScore, Score
from scheduler_core.framework.profile import Profile
from scheduler_core.framework.results import MAX_SCORE, SameScore, Scores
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
            if (own := data.get(name)) is None:
                if name in data:
                    continue
                if isinstance(plugin, PreScore):
                    own = _data_without_pre_score(plugin, cycle, nodes)
                    if own is None:
                        continue
            scores = plugin.score(cycle, own, nodes)
            if isinstance(scores, SameScore):
                values = all_the_same(scores.value, len(rows))
            else:
                values = _normalised(plugin, cycle, scores, rows)
            weight = profile.weights[name]
            columns.append(ScoreColumn(name, weight, values, plugin.purpose, scores.detail))
    except Exception as error:
        raise_as_failure("Score", plugin.name, error)
    return columns


def _data_without_pre_score(plugin: PreScore, cycle: Cycle, nodes: Mask) -> Any:
    if plugin.score_needs_pre_score:
        raise plugin_error("Score", plugin.name, "its preScore is disabled in the profile")
    return plugin.score_data(cycle, nodes)


def _normalised(plugin: Score, cycle: Cycle, scores: Scores, rows: Ints) -> Ints:
    if not isinstance(scores, Scores):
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
