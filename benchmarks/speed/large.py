"""A cluster of 30 realistic pods a node: loading it, holding it, forking it and losing nodes.

Each measurement has a fresh process, so that its peak memory is its own.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import NamedTuple, TypeVar

from benchmarks.speed.figures import Figure, Setup
from benchmarks.speed.observed import observe
from benchmarks.speed.processes import apart, own_peak_mb
from benchmarks.speed.realistic import dump, node_name
from scheduler_core import build_engine, load
from scheduler_core.explain.explainer import time_of
from scheduler_core.simulate.rehearsal import rehearse_on
from scheduler_core.simulate.scenario import scenario_from
from scheduler_core.snapshot import dumps
from scheduler_core.state import ClusterState

T = TypeVar("T")

_FORKS = 21
_LOADS = 3


class Costs(NamedTuple):
    dump_seconds: float
    index_seconds: float
    fork_ms: float
    loss_seconds: float
    attempts: int
    largest_trace_kb: float
    peak_mb: float


def measure(setup: Setup) -> Iterator[Figure]:
    small = replace(setup, nodes=max(5, setup.nodes // 10))
    yield Figure("the JSON dump", dump(setup).stat().st_size / 1e6, "MB")
    dump(small)
    full, tenth = (apart(_costs, each) for each in (setup, small))
    yield Figure("loading the JSON dump", full.dump_seconds, "s", at_most=20)
    stored, small_stored = (
        median(apart(_stored_seconds, each) for _ in range(_LOADS)) for each in (setup, small)
    )
    yield Figure("loading the stored snapshot", stored, "s", at_most=5)
    yield Figure("indexing it", full.index_seconds, "s")
    yield Figure("a fork", full.fork_ms, "ms", at_most=50)
    loss = f"losing {setup.scaled(100)} nodes, with {full.attempts:,} attempts"
    yield Figure(loss, full.loss_seconds, "s", at_most=10)
    yield Figure("the largest trace", full.largest_trace_kb, "KB", at_most=10)
    yield Figure("peak memory, from the dump to the verdict", full.peak_mb, "MB", at_most=1500)
    yield Figure("peak memory, observing", apart(_observing_mb, setup), "MB", at_most=1500)
    for name, ratio in {
        "loading the JSON dump": full.dump_seconds / tenth.dump_seconds,
        "loading the stored snapshot": stored / small_stored,
        "indexing it": full.index_seconds / tenth.index_seconds,
        "peak memory": full.peak_mb / tenth.peak_mb,
    }.items():
        yield Figure(name, ratio, "times", at_most=12).about("ten times the input")


def _timed(work: Callable[[], T]) -> tuple[T, float]:
    start = perf_counter()
    return work(), perf_counter() - start


def _stored(setup: Setup) -> Path:
    return setup.folder / f"large-{setup.nodes}.json.gz"


def _costs(setup: Setup) -> Costs:
    snapshot, dump_seconds = _timed(lambda: load([dump(setup)]))
    state, index_seconds = _timed(lambda: ClusterState(snapshot.objects))
    fork_ms = 1000 * median(_timed(state.fork)[1] for _ in range(_FORKS))
    lost = setup.scaled(100)
    names = [node_name(number * setup.nodes // lost) for number in range(lost)]
    scenario = scenario_from({"steps": [{"loseNodes": names}]})

    def rehearse() -> list[bytes]:
        found = rehearse_on(state, build_engine(), time_of(snapshot), scenario, traced=True)
        return [trace.data for trace in found.simulation.sandbox.traces if trace]

    traces, loss_seconds = _timed(rehearse)
    largest_kb, peak_mb = max(map(len, traces)) / 1000, own_peak_mb()
    _stored(setup).write_bytes(dumps(snapshot))
    return Costs(
        dump_seconds, index_seconds, fork_ms, loss_seconds, len(traces), largest_kb, peak_mb
    )


def _stored_seconds(setup: Setup) -> float:
    return _timed(lambda: load([_stored(setup)]))[1]


def _observing_mb(setup: Setup) -> float:
    observe(_stored(setup), setup.scaled(1_000))
    return own_peak_mb()
