"""An operator's whole questions: against a release, and on a cluster ten times the size.

Times are CPU seconds of the whole command, since the wall clock follows the machine's load.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from time import process_time
from typing import NamedTuple

from benchmarks.speed.figures import Figure, Row, Setup
from benchmarks.speed.helm_cluster import write_input
from benchmarks.speed.processes import LIMIT_SECONDS, Run, apart, own_peak_mb, run
from benchmarks.speed.release import Versions, versions
from scheduler_core import build_engine, load
from scheduler_core.analysis.view import ClusterView

_MINUTE, _GROWTH = 60, 12


class Question(NamedTuple):
    arguments: str
    needed: int | None
    """How many times as fast as the release it has to be."""
    large: bool = False
    """Whether the release is asked on the large cluster. Most questions would take it too long."""
    only_now: str = ""
    """An option that the release lacks."""
    answer: str = r"\A.*"
    """Matches what sums up the output."""

    @property
    def argv(self) -> list[str]:
        return [*self.arguments.split(), *self.only_now.split()]


QUESTIONS = {
    "nodes": Question("simulate nodes -f cluster.json -f pending.json", 10),
    "spare": Question("simulate spare -f cluster.json", 4),
    # The release kept no room for the loss of a zone, so this is the same question as its `spare`.
    "spare-ignore-zones": Question("simulate spare -f cluster.json", 4, only_now="--ignore-zones"),
    "resilience": Question("simulate resilience -f cluster.json", 4),
    "replay": Question("simulate replay --preset bin-packing -f cluster.json", 3),
    "right-size": Question(
        "simulate right-size earlier.json --min-hours 2 -f cluster.json -f metrics.json", 4
    ),
    "zone-loss": Question("simulate --lose-zone z0 -f cluster.json", 3, large=True),
    "replicas": Question("simulate replicas team-1/w1 -f cluster.json", 3, large=True),
    "fixes": Question(
        "explain --pending --fixes -f cluster.json -f stuck.json",
        None,
        large=True,
        answer=r"\n  \d\. (.*)",
    ),
}
LOADS = {"load-json": "cluster.json", "load-yaml": "cluster.yaml"}


def measure(setup: Setup) -> Iterator[Row]:
    names = setup.questions or (*QUESTIONS, *LOADS)
    if unknown := set(names) - {*QUESTIONS, *LOADS}:
        known = ", ".join([*QUESTIONS, *LOADS])
        raise SystemExit(f"There is no question {min(unknown)!r}: choose from {known}")
    with versions(setup.release) as both:
        bench = _Bench(setup, both)
        yield from (bench.against_release(name) for name in names if name in QUESTIONS)
        yield from map(bench.growth, names)


class _Bench:
    def __init__(self, setup: Setup, both: Versions) -> None:
        self._setup, self._both = setup, both
        self._small = max(3, setup.scaled(100))
        self._large = 10 * self._small
        self._measured: dict[tuple[str, int], Run] = {}

    def against_release(self, name: str) -> Row:
        question = QUESTIONS[name]
        nodes = self._large if question.large else self._small
        # The working tree runs before and after the release, which evens out a drift in speed.
        ours, theirs = [self._run_tree(name, nodes)], []
        for _ in range(self._setup.runs):
            command = self._both.release + question._replace(only_now="").argv
            theirs.append(run(command, self._input(nodes)))
            ours.append(self._run_tree(name, nodes))
        old, new = _median(theirs), _median(ours)
        self._measured[name, nodes] = new
        return Row(
            name,
            Figure("nodes", nodes, ""),
            Figure("release", old.cpu_seconds, "s", note=_answer(question, old)),
            Figure("now", new.cpu_seconds, "s", note=_answer(question, new)),
            Figure("faster by", old.cpu_seconds / new.cpu_seconds, "", at_least=question.needed),
        )

    def growth(self, name: str) -> Row:
        small, large = (
            self._measured.get((name, nodes))
            or _median([self._run_tree(name, nodes) for _ in range(self._setup.runs)])
            for nodes in (self._small, self._large)
        )
        few, many = f"{self._small:,} nodes", f"{self._large:,} nodes"
        stopped = large.output is None
        note = "Stopped there, so it costs and grows more than is shown." if stopped else ""
        bound = None if stopped else _GROWTH
        return Row(
            name,
            Figure(few, small.cpu_seconds, "s"),
            Figure(many, large.cpu_seconds, "s", at_most=_MINUTE, note=note),
            Figure("time grows by", large.cpu_seconds / small.cpu_seconds, "", at_most=bound),
            Figure(f"peak, {few}", small.peak_mb, "MB"),
            Figure(f"peak, {many}", large.peak_mb, "MB"),
            Figure("memory grows by", large.peak_mb / small.peak_mb, "", at_most=bound),
        )

    def _run_tree(self, name: str, nodes: int) -> Run:
        if file := LOADS.get(name):
            return apart(_load, self._input(nodes) / file)
        command = self._both.tree + QUESTIONS[name].argv
        return run(command, self._input(nodes))

    def _input(self, nodes: int) -> Path:
        folder = self._setup.folder / f"questions-{nodes}-seed-{self._setup.seed}"
        if not folder.exists():
            write_input(folder, nodes, self._setup.seed)
        return folder


def _load(path: Path) -> Run:
    """Reading and indexing, less the cost of starting, which would hide how they grow."""
    engine, start, before_mb = build_engine(), process_time(), own_peak_mb()
    ClusterView(load([path]), engine)
    # A tiny cluster may fit in memory that the process has already.
    return Run(process_time() - start, max(own_peak_mb() - before_mb, 0.1), "")


def _median(runs: list[Run]) -> Run:
    seconds, peaks, outputs = zip(*runs, strict=True)
    return Run(median(seconds), median(peaks), None if None in outputs else outputs[0])


def _answer(question: Question, done: Run) -> str:
    if done.output is None:
        return f"Stopped after {LIMIT_SECONDS} s, without an answer."
    return "; ".join(re.findall(question.answer, done.output))
