"""Decision: the result of one scheduling attempt, with its filter and score arrays."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Literal

import msgspec
import numpy as np

from scheduler_core.framework.fit_error import NO_NODES, count_reasons, fit_error_message, histogram
from scheduler_core.framework.results import Blocker, Detail, PluginReport, Preemption, safe_detail
from scheduler_core.state import Moment
from scheduler_core.state.arrays import Ints, Mask, holds_one_value
from scheduler_core.versions import __version__
from scheduler_core.versions.kubernetes import DEFAULT_VERSION, KubernetesVersion
from scheduler_core.versions.quirks import Quirk

Outcome = Literal["fits", "preempts", "unschedulable", "gated"]
PickedBy = Literal["", "score", "only", "nomination", "announcement"]
"""The last two are the pod's nominated node, from a preemption or a binding under way."""

NOT_JUDGED = "NotJudged"
"""The plugin name in the blockers of an attempt that could not be judged."""
CANNOT_JUDGE = "cannot judge: "


class ScoreColumn(msgspec.Struct):
    """One plugin's normalised score for each scored node, in row order."""

    plugin: str
    weight: int
    values: Ints
    purpose: str = ""
    detail: Detail | None = None

    def describe(self, row: int) -> str:
        return safe_detail(self.detail, row) if self.detail else ""


def weighted_sum(columns: list[ScoreColumn], length: int) -> Ints:
    totals, common = np.zeros(length, dtype=np.int64), 0
    for column in columns:
        values, weight = column.values, column.weight
        if holds_one_value(values):
            common += values.item(0) * weight
        else:
            totals += values if weight == 1 else values * weight
    totals += common
    return totals


class PluginEvent(msgspec.Struct, frozen=True, array_like=True):
    """A plugin's result that is not a filter or score, such as Permit's or an extender's."""

    point: str
    plugin: str
    result: str


@dataclass
class Decision:
    pod: str
    """The pod's `namespace/name`."""
    pod_uid: str
    nodes: tuple[str, ...]
    """Every node's name. Arrays follow this order, and decisions share the tuple."""
    time: datetime
    moment: Moment
    profile: str
    config: str
    """The digest of the configuration."""
    seed: int
    feasible: Mask
    scored: Ints
    """The rows that were scored: the feasible ones, or a sample of them, or none."""
    engine_version: str = __version__
    filters: tuple[str, ...] = ()
    """The filters that had something to check, in order."""
    blockers: list[Blocker] = field(default_factory=list)
    unchecked: tuple[str, ...] = ()
    """Costly filters that did not look at nodes which were already rejected."""
    scores: list[ScoreColumn] = field(default_factory=list)
    node: str | None = None
    picked_by: PickedBy = ""
    post_filter_message: str = ""
    preemption: Preemption | None = None
    quirks: frozenset[Quirk] = frozenset()
    """The upstream bugs that the attempt came across, whether or not they changed it."""
    steps: list[PluginEvent] = field(default_factory=list)
    durations: dict[str, float] = field(default_factory=dict)
    """Seconds at each extension point that was reached, in order. Empty unless it was live."""
    reports: list[PluginReport] = field(default_factory=list)
    kubernetes: KubernetesVersion = DEFAULT_VERSION
    repeated_reason: str = ""
    """An extender's reason for rejecting the nominated node, if the message counts it twice."""

    @property
    def outcome(self) -> Outcome:
        if self.node is not None:
            return "fits"
        if self.preemption:
            return "preempts"
        return "gated" if self._first_stage == "PreEnqueue" else "unschedulable"

    @property
    def failed(self) -> bool:
        """Whether the attempt ended in an error instead of an answer."""
        return self._first_stage == "Error"

    @property
    def doubt(self) -> str:
        """Why the answer was withheld, as a clause. Such an attempt has also `failed`."""
        withheld = self.failed and self.blockers[0].plugin == NOT_JUDGED
        return self.message.removeprefix(CANNOT_JUDGE) if withheld else ""

    @property
    def message(self) -> str:
        """What kube-scheduler reports when no node is feasible."""
        if self.node is not None:
            return ""
        if self._first_stage in ("PreEnqueue", "Error"):
            return self.blockers[0].cause.reason
        if not self.nodes:
            return NO_NODES
        if self._first_stage == "PreFilter":
            body = self.blockers[0].cause.reason
        else:
            body = histogram(self._reason_counts())
        return fit_error_message(len(self.nodes), body, self.post_filter_message)

    def _reason_counts(self) -> dict[str, int]:
        counts = count_reasons(self.blockers, ~self.feasible)
        if self.repeated_reason:
            counts[self.repeated_reason] = counts.get(self.repeated_reason, 0) + 1
        shortlist = next((b.cause.reason for b in self.blockers if b.stage == "Shortlist"), None)
        if shortlist and self.kubernetes.has(Quirk.SHORTLIST_UNCOUNTED):
            del counts[shortlist]
        elif shortlist:
            # A node that an extender drops without a reason has no status, like those left out.
            counts[shortlist] += counts.pop("", 0)
        return counts

    @cached_property
    def totals(self) -> Ints:
        """The weighted sum for each scored node."""
        return weighted_sum(self.scores, len(self.scored))

    @property
    def best_rows(self) -> list[int]:
        """The nodes that could as well have been chosen: all those tied for the top score."""
        if self.picked_by == "score":
            rows: list[int] = self.scored[self.totals == self.totals.max()].tolist()
            return rows
        return [] if self.node is None else [self.nodes.index(self.node)]

    def drop_details(self) -> None:
        """Drops the detail callbacks, which read the state. Call it before the state changes."""
        for blocker in self.blockers:
            blocker.detail = None
        for column in self.scores:
            column.detail = None

    @property
    def _first_stage(self) -> str:
        return self.blockers[0].stage if self.blockers else ""
