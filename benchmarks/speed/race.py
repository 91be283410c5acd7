"""kube-scheduler and kscheduler, one after the other, on the same backlog and API server."""

import json
import ssl
import subprocess
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.speed.dashboard import Outcome, run_dashboard
from benchmarks.speed.figures import Figure, Setup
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


def measure(setup: Setup) -> Iterator[Figure]:
    config = setup.folder / "unthrottled.json"
    header = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    config.write_text(json.dumps(header | {"clientConnection": _UNTHROTTLED}))
    for workload in setup.workloads:
        objects = cluster(workload, setup.nodes, 3 * setup.nodes, setup.scaled(2_000))
        simulated = simulate_ms(objects.write(setup.folder / "race.json"))
        with control_plane() as plane:
            create(plane, objects.nodes + objects.placed)
            for figure in _race(plane, objects, config, simulated, 1 if workload == "basic" else 4):
                yield figure.about(workload)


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


def simulate_ms(dump: Path) -> float:
    """A decision's share of all that `simulate` does after loading, traces included."""
    command = [KSCHEDULER, "simulate", "-f", dump, "-o", "json"]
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


def run_headless(waiting: Backlog, config: Path) -> Lap:
    port = free_port()
    command = [KSCHEDULER, "schedule", "--no-leader-elect", "--port", str(port), "--config", config]
    command += ["--kubeconfig", waiting.plane.kubeconfig()]
    with (waiting.plane.folder / "kscheduler.log").open("w") as log, running(command, stderr=log):
        rate = waiting.binds_a_second(with_events=True)
        return Lap(rate, decision_ms(f"http://127.0.0.1:{port}/metrics"))
