"""Opening a simulated decision, and comparing it with the decision that placed the pod."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import zip_longest

import msgspec
import numpy as np

from kscheduler_ui.clusters.cache import open_cluster
from kscheduler_ui.common.http import MissingError, first_or_404
from kscheduler_ui.decisions import store
from kscheduler_ui.decisions.models import StoredDecision
from kscheduler_ui.decisions.store import DecisionDetails, replayed
from kscheduler_ui.runs.models import Run, RunTrace
from scheduler_core import Explanation, InputError
from scheduler_core.explain import ExplanationContext
from scheduler_core.explain.rejections import blockers_of
from scheduler_core.framework.trace import decode_trace
from scheduler_core.history.journal import decode_journal
from scheduler_core.model.text import counted, listed
from scheduler_core.simulate.outcome import Placement, Stranded

_MAX_CHANGES = 6


def find_trace(run: Run, attempt: int) -> RunTrace:
    found = run.runtrace_set.filter(attempt=attempt)
    return first_or_404(found, f"Run {run.pk} has no trace {attempt}.")


def absent_nodes(every: Sequence[str], present: Sequence[str]) -> bytes:
    """One bit for each of a run's nodes. Empty if a trace has them all."""
    return b"" if len(every) == len(present) else np.packbits(~np.isin(every, present)).tobytes()


def stored_explanation(trace: RunTrace) -> Explanation:
    """From the stored columns alone. Raises InputError."""
    every = trace.run.history.nodes
    absent = np.unpackbits(np.frombuffer(bytes(trace.absent_nodes), np.uint8)).tolist()
    nodes = tuple(name for name, lacks in zip_longest(every, absent[: len(every)]) if not lacks)
    decision = decode_trace(bytes(trace.trace), nodes)
    return Explanation(decision, msgspec.convert(trace.context, ExplanationContext))


@contextmanager
def detailed(run: Run, plain: Explanation) -> Iterator[DecisionDetails]:
    """The run keeps its own changes, but the cluster they were made to is kept only by history."""
    with ExitStack() as held:
        try:
            at = held.enter_context(open_cluster(run.cluster, run.revision, wait=False)).fork()
            made = plain.decision.moment.revision - run.revision
            at.advance(decode_journal(bytes(run.history.journal), stop=made))
            details = replayed(plain, at, run.history.configuration)
        except (MissingError, InputError) as error:
            details = DecisionDetails(plain, problem=str(error))
        yield details


@dataclass(frozen=True)
class DecisionSummary:
    node: str | None
    verdict: str
    fitting: int
    nodes: int


@dataclass(frozen=True)
class ThenAndNow:
    pod: Placement | Stranded
    stored: StoredDecision | None
    then: DecisionSummary | None
    """None if we did not see the pod being placed."""
    now: DecisionSummary
    old_node: str
    """How its old node fares now, if the pod would not go back."""
    changes: list[str]
    compared: list[str]
    """The nodes of the score table."""
    scores: list[tuple[str, list[tuple[int | None, int | None]]]]
    """For each plugin whose points moved, each of those nodes' then and now."""


def then_and_now(trace: RunTrace, pod: Placement | Stranded, now: Explanation) -> ThenAndNow:
    attempts = store.attempts_of(trace.run.cluster, pod.pod, trace.run.revision)
    stored = attempts.filter(
        uid=trace.replaced_uid or now.decision.pod_uid, node=pod.source or ""
    ).first()
    left = pod.source if pod.source in now.row and pod.source != now.decision.node else None
    old_node = now.why_not(left) if left else ""
    if stored is None:
        return ThenAndNow(pod, None, None, _side(now), old_node, [], [], [])
    then = store.explanation_of(stored)
    nodes = list(dict.fromkeys(filter(None, (pod.source, now.decision.node))))
    changes, scores = _changes(then, now), _scores(then, now, nodes)
    return ThenAndNow(pod, stored, _side(then), _side(now), old_node, changes, nodes, scores)


def _side(explanation: Explanation) -> DecisionSummary:
    decision = explanation.decision
    verdict = explanation.verdict.replace(decision.pod, "It", 1).replace(
        "It is on", "It went to", 1
    )
    node = explanation.context.bound_to
    return DecisionSummary(node, verdict, int(decision.feasible.sum()), len(decision.nodes))


def _changes(then: Explanation, now: Explanation) -> list[str]:
    """Which nodes have begun or ceased to fit, by the reason."""
    found: dict[tuple[str, str], list[str]] = defaultdict(list)
    for name in sorted(then.row.keys() | now.row.keys()):
        before, after = _first_blocker(then, name), _first_blocker(now, name)
        if before == "" and after != "":
            found["no longer", "gone from the cluster" if after is None else after].append(name)
        elif before != "" and after == "":
            found["now", "new" if before is None else f"then, {before}"].append(name)
    largest = sorted(found.items(), key=lambda pair: -len(pair[1]))
    sentences = [
        f"{listed(names)} {when} {'fits' if len(names) == 1 else 'fit'}: {why}."
        for (when, why), names in largest[:_MAX_CHANGES]
    ]
    if more := sum(len(names) for _, names in largest[_MAX_CHANGES:]):
        sentences.append(f"{counted(more, 'more node')} changed for other reasons.")
    if then.decision.config != now.decision.config and _weights(then) != _weights(now):
        sentences.append("The scores that count, or their weights, are not the same.")
    return sentences


def _weights(explanation: Explanation) -> dict[str, int]:
    return {column.plugin: column.weight for column in explanation.decision.scores}


def _first_blocker(explanation: Explanation, name: str) -> str | None:
    """Empty if the node fits, and None if there was no such node."""
    if (row := explanation.row.get(name)) is None:
        return None
    if explanation.decision.feasible[row]:
        return ""
    return next((b.caption for b in blockers_of(explanation.decision, row)), "an error")


def _scores(
    then: Explanation, now: Explanation, nodes: list[str]
) -> list[tuple[str, list[tuple[int | None, int | None]]]]:
    pairs = [(_points(then, node), _points(now, node)) for node in nodes]
    plugins = dict.fromkeys(plugin for pair in pairs for side in pair for plugin in side)
    rows = [
        (plugin, [(old.get(plugin), new.get(plugin)) for old, new in pairs]) for plugin in plugins
    ]
    comparable = [bool(old and new) for old, new in pairs]
    return [
        (plugin, cells)
        for plugin, cells in rows
        if any(both and old != new for both, (old, new) in zip(comparable, cells, strict=True))
    ]


def _points(explanation: Explanation, node: str) -> dict[str, int]:
    row = explanation.row.get(node)
    parts = [] if row is None else explanation.ranking.parts(row)
    points = {part.plugin: part.points for part in parts}
    return points | {"Total": sum(points.values())} if points else {}
