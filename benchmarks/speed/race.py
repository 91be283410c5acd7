"""kscheduler and kube-scheduler, or a release, in turn on the same backlog and API server."""

import json
import ssl
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.speed.dashboard import Outcome, run_dashboard
from benchmarks.speed.figures import Figure, Row, Setup
from benchmarks.speed.processes import children_cpu_seconds
from benchmarks.speed.release import Versions, versions
from benchmarks.speed.track import Backlog, backlog, create, decision_ms
from benchmarks.speed.workloads import Cluster, cluster
from tests.support.cluster.control_plane import ControlPlane, control_plane, free_port, running
from tests.support.dashboard.server import KSCHEDULER

# What the tests' kube-scheduler gets too.
_UNTHROTTLED = {"qps": 5000, "burst": 5000}
# Ours are over in seconds, so one collection of garbage in the API server can decide them.
_LAPS = 3


class Lap(NamedTuple):
    binds_a_second: float
    decision_ms: float


def measure(setup: Setup) -> Iterator[Figure | Row]:
    config = setup.folder / "unthrottled.json"
    header = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    config.write_text(json.dumps(header | {"clientConnection": _UNTHROTTLED}))
    for workload in setup.workloads:
        objects = cluster(workload, setup.nodes, 3 * setup.nodes, setup.scaled(2_000))
        dump = objects.write(setup.folder / "race.json")
        if setup.race_release:
            with versions(setup.release, connecting=True) as both:
                yield from _race_release(workload, both, objects, config, dump)
            continue
        simulated = simulate_ms(dump)
        with _filled_plane(objects) as plane:
            for figure in _race(plane, objects, config, simulated, 1 if workload == "basic" else 4):
                yield figure.about(workload)


@contextmanager
def _filled_plane(objects: Cluster) -> Iterator[ControlPlane]:
    with control_plane() as plane:
        create(plane, objects.nodes + objects.placed)
        yield plane


def _race(
    plane: ControlPlane, objects: Cluster, config: Path, simulated: float, lead: int
) -> Iterator[Figure]:
    with backlog(plane, objects.pending, "default-scheduler") as waiting:
        thorough = run_kube_scheduler(waiting, 100)
    with backlog(plane, objects.pending, "default-scheduler") as waiting:
        default = run_kube_scheduler(waiting, 0)
    headless, dashboard = [], []
    for _ in range(_LAPS):
        with backlog(plane, objects.pending, "kscheduler") as waiting:
            headless.append(run_headless(waiting, config))
        with backlog(plane, objects.pending, "kscheduler") as waiting:
            dashboard.append(run_dashboard(waiting, config))
    ours = Lap(*map(median, zip(*headless, strict=True)))
    shown = Outcome(*map(median, zip(*dashboard, strict=True)))
    yield Figure("decision, kube-scheduler on all nodes", thorough.decision_ms, "ms")
    yield Figure("decision, kube-scheduler sampling", default.decision_ms, "ms")
    yield Figure("decision, live", ours.decision_ms, "ms")
    yield Figure("decision, simulate", simulated, "ms")
    yield Figure("simulate is faster by", thorough.decision_ms / simulated, "times", at_least=20)
    yield Figure("bindings, kube-scheduler sampling", default.binds_a_second, "a second")
    yield Figure("bindings, schedule", ours.binds_a_second, "a second")
    yield Figure("bindings, dashboard", shown.binds_a_second, "a second")
    ahead, kept = ours.binds_a_second / default.binds_a_second, shown[0] / ours.binds_a_second
    yield Figure("schedule is faster by", ahead, "times", at_least=lead)
    yield Figure("the dashboard keeps", 100 * kept, "%", at_least=70)
    yield Figure("a decision reaches a client, p95", shown.delay_ms, "ms", at_most=500)


def _race_release(
    workload: str, both: Versions, objects: Cluster, config: Path, dump: Path
) -> Iterator[Row]:
    def simulate(program: list[str]) -> dict[str, float]:
        return {"a decision, ms": simulate_ms(dump, program)}

    def schedule(program: list[str]) -> dict[str, float]:
        with backlog(plane, objects.pending, "kscheduler") as waiting:
            lap = run_headless(waiting, config, program)
        return {"a decision, ms": lap.decision_ms, "a binding, ms": 1000 / lap.binds_a_second}

    yield from _take_turns(f"{workload}: simulate", both, simulate)
    with _filled_plane(objects) as plane:
        yield from _take_turns(f"{workload}: schedule", both, schedule)


def _take_turns(
    subject: str, both: Versions, lap: Callable[[list[str]], dict[str, float]]
) -> Iterator[Row]:
    """A row for each time that a lap gives. The ratio is the median of those within a pair."""

    def timed(program: list[str]) -> dict[str, float]:
        before = children_cpu_seconds()
        return lap(program) | {"CPU in all, s": children_cpu_seconds() - before}

    theirs, ours = [], []
    turns = [(theirs, both.release), (ours, both.tree)]
    for _ in range(_LAPS):
        for laps, program in turns:
            laps.append(timed(program))
        turns.reverse()
    for name in ours[0]:
        old, new = ([each[name] for each in laps] for laps in (theirs, ours))
        ratios = [before / now for before, now in zip(old, new, strict=True)]
        yield Row(
            f"{subject}, {name}",
            Figure("release", median(old), ""),
            Figure("now", median(new), ""),
            Figure("faster by", median(ratios), "", at_least=1),
            Figure("worst pair", min(ratios), ""),
            Figure("best pair", max(ratios), ""),
            width=len(subject) + 16,
        )


def simulate_ms(dump: Path, program: Sequence[str | Path] = (KSCHEDULER,)) -> float:
    """A decision's share of all that `simulate` does after loading."""
    command = [*program, "simulate", "-f", dump, "-o", "json"]
    timing = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["timing"]
    return 1000 * timing["scheduleSeconds"] / timing["decisions"]


def run_kube_scheduler(waiting: Backlog, percentage: int) -> Lap:
    plane, port = waiting.plane, free_port()
    serving = "--bind-address=127.0.0.1", f"--secure-port={port}", f"--cert-dir={plane.folder}"
    open_metrics = "--authorization-always-allow-paths=/metrics"
    with plane.scheduler({"percentageOfNodesToScore": percentage}, *serving, open_metrics):
        # It drops Events when it is behind, so the clock does not wait for them.
        rate = waiting.binds_a_second(with_events=False)
        trusted = ssl.create_default_context(cafile=plane.folder / "kube-scheduler.crt")
        return Lap(rate, decision_ms(f"https://127.0.0.1:{port}/metrics", trusted))


def run_headless(
    waiting: Backlog, config: Path, program: Sequence[str | Path] = (KSCHEDULER,)
) -> Lap:
    port = free_port()
    command = [*program, "schedule", "--no-leader-elect", "--port", str(port), "--config", config]
    command += ["--kubeconfig", waiting.plane.kubeconfig()]
    path = waiting.plane.folder / "kscheduler.log"
    with path.open("w") as log, running(command, stderr=log):
        try:
            rate = waiting.binds_a_second(with_events=True)
        except (TimeoutError, RuntimeError) as error:
            error.add_note(f"The log of {program} ends:\n{path.read_text()[-2000:]}")
            raise
        return Lap(rate, decision_ms(f"http://127.0.0.1:{port}/metrics"))
