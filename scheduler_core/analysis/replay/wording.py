"""A replay in words: its verdict, and the table of its totals."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import NamedTuple

from scheduler_core.analysis.replay.metrics import Totals
from scheduler_core.model.text import counted, listed, span_text
from scheduler_core.simulate.measures import Measures
from scheduler_core.simulate.scenario import SchedulerChange, Upgrade

# Smaller differences are not worth a place in the verdict.
_NOTABLE_WAIT_SECONDS = 1
_NOTABLE_WAIT_SHARE = 0.01
_NOTABLE_NODES = 0.1


class TotalsRow(NamedTuple):
    title: str
    values: list[str]


def name_of(change: SchedulerChange, file: str = "", upgrade: Upgrade | None = None) -> str:
    """What to call the scheduler that a change leads to. Empty if it changes nothing."""
    parts = [file or "the uploaded config"] if file or change.config is not None else []
    parts += [change.preset] if change.preset else []
    if weights := [f"{plugin} at {weight}" for plugin, weight in change.weights.items()]:
        parts.append(listed(weights) if len(weights) < 3 else "other weights")
    if upgrade is None:
        return " with ".join(parts)
    settings = listed(
        filter(None, [*upgrade.choice.feature_gates.split(","), " with ".join(parts)])
    )
    return " with ".join(filter(None, [upgrade.to and f"Kubernetes {upgrade.to}", settings]))


def verdict(current: Totals, other: Totals, name: str, moved: int, *, upgrade: bool) -> str:
    """Where pods go is the very question of an `upgrade`, and only a detail otherwise."""
    if not (current.placed or current.unplaced or other.placed or other.unplaced):
        subject = "version" if upgrade else "config"
        return f"No pod needed a node in this time, so the {subject} makes no difference."
    effects = []
    if extra := other.unplaced - current.unplaced:
        figures = f"{other.unplaced:,}, not {current.unplaced:,}"
        effects.append(f"leaves {_more(extra, 'pod')} without a node ({figures})")
    if extra := other.preempted - current.preempted:
        effects.append(f"preempts {_more(extra, 'pod')}")
    before, after = current.waited_seconds, other.waited_seconds
    if abs(after - before) >= max(_NOTABLE_WAIT_SECONDS, _NOTABLE_WAIT_SHARE * before):
        way = "longer" if after > before else "less"
        effects.append(f"has pods wait {span_text(abs(after - before))} {way} in all")
    nodes = other.mean_nodes_in_use - current.mean_nodes_in_use
    if abs(nodes) >= _NOTABLE_NODES:
        effects.append(f"uses {_more(nodes, 'node')} on average")
    if extra := other.stranded_gpus - current.stranded_gpus:
        effects.append(f"strands {_more(extra, 'GPU')}")
    where = f"puts {counted(moved, 'pod')} elsewhere" if moved else "moves no pod"
    if effects and upgrade and moved:
        effects.insert(other.unplaced != current.unplaced, where)
    if not effects:
        size = "hardly any" if moved else "no"
        effects = [where, f"makes {size} difference to waiting or to the nodes in use"]
    elif other.unplaced == current.unplaced:
        effects.append(f"leaves {'no more pods' if other.unplaced else 'no pod'} without a node")
    return f"Switching to {name} {listed(effects, len(effects))}."


def interim(
    current: Measures, other: Measures, name: str, played: timedelta, whole: timedelta
) -> str:
    """How the sides compare when a part of the time has been played."""
    spans = (span_text(each.total_seconds()) for each in (played, whole))
    return (
        f"After {' of '.join(spans)}, {name} has {counted(other.nodes_in_use, 'node')} in use and "
        f"{counted(other.pending, 'Pending pod')}. The current side has "
        f"{current.nodes_in_use:,} and {current.pending:,}."
    )


def rows(columns: Sequence[Totals]) -> list[TotalsRow]:
    """The table's rows. Those that are usually zero are left out if they are."""

    def row(title: str, value: Callable[[Totals], str], wanted: bool = True) -> list[TotalsRow]:
        return [TotalsRow(title, [value(totals) for totals in columns])] if wanted else []

    def rare(title: str, number: Callable[[Totals], int]) -> list[TotalsRow]:
        return row(title, lambda totals: f"{number(totals):,}", any(map(number, columns)))

    gpus = any(totals.has_gpus for totals in columns)
    return [
        *row("Pods placed", lambda t: f"{t.placed:,}"),
        *row("Pending at the end", lambda t: f"{t.pending:,}"),
        *rare("Deleted while Pending", lambda t: t.left_waiting),
        *rare("Preempted", lambda t: t.preempted),
        *rare("Moved off a drained or lost node", lambda t: t.displaced),
        *rare("Evicted with no controller", lambda t: t.lost),
        *row("Waiting, all pods together", lambda t: span_text(t.waited_seconds)),
        *row("Longest wait that ended on a node", lambda t: span_text(t.longest_wait_seconds)),
        *row("Nodes in use, mean", lambda t: f"{t.mean_nodes_in_use:,.1f}"),
        *row("CPU requested, mean", lambda t: f"{t.mean_cpu_percent:.1f}%"),
        *row("Memory requested, mean", lambda t: f"{t.mean_memory_percent:.1f}%"),
        *row("GPUs requested, mean", lambda t: f"{t.mean_gpu_percent:.1f}%", gpus),
        *row("Stranded GPUs at the end", lambda t: f"{t.stranded_gpus:,}", gpus),
    ]


def _more(difference: float, noun: str) -> str:
    size = f"{abs(difference):,.1f}".removesuffix(".0")
    return f"{size} {'more' if difference > 0 else 'fewer'} {noun}{'' if size == '1' else 's'}"
