"""From typing `kscheduler explain` to its answer, on a small dump."""

import os
import subprocess
from collections.abc import Iterator
from dataclasses import replace
from statistics import median
from time import perf_counter

from benchmarks.speed.figures import Figure, Setup
from benchmarks.speed.realistic import dump
from scheduler_core import load
from scheduler_core.cli.terminal import NO_PLACE
from scheduler_core.model.pod import Pod
from tests.support.dashboard.server import KSCHEDULER

_NODES = 10
_RUNS = 7


def measure(setup: Setup) -> Iterator[Figure]:
    path = dump(replace(setup, nodes=_NODES))
    pod = next(obj for obj in load([path]).objects if isinstance(obj, Pod) and obj.awaits_node)
    command = [KSCHEDULER, "explain", pod.key, "-f", path]

    def seconds(cache: str, *, writable: bool) -> float:
        """With a bytecode cache of its own, whatever the installation has."""
        environment = os.environ | {
            "PYTHONPYCACHEPREFIX": str(setup.folder / cache),
            "PYTHONDONTWRITEBYTECODE": "" if writable else "1",
        }
        start = perf_counter()
        done = subprocess.run(command, env=environment, capture_output=True, check=False)
        if done.returncode not in (0, NO_PLACE) or not done.stdout:
            raise RuntimeError(f"explain failed: {done.stderr.decode()}")
        return perf_counter() - start

    seconds("bytecode", writable=True)
    usual = median(seconds("bytecode", writable=True) for _ in range(_RUNS))
    yield Figure(f"explain, on a dump of {_NODES} nodes", usual, "s", at_most=0.7)
    yield Figure("with no bytecode cached, not even Python's", seconds("none", writable=False), "s")
