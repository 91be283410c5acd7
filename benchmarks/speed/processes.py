"""Measuring in a fresh process. This module imports little, so that such a process starts small."""

import resource
import signal
import subprocess
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

# Passes, fails, not judged.
ANSWERED = 0, 1, 3
LIMIT_SECONDS = 120


class Run(NamedTuple):
    cpu_seconds: float
    peak_mb: float
    output: str | None
    """None if the command was stopped at LIMIT_SECONDS of CPU time."""


def apart(work: Callable[..., T], *arguments: Any) -> T:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def run(command: Sequence[str | Path], folder: Path) -> Run:
    """What a command and its children cost. One that gives no answer is an error."""
    # A child's peak memory starts from that of its parent, so the parent has to be small.
    return apart(_run, command, folder)


def _run(command: Sequence[str | Path], folder: Path) -> Run:
    def limit() -> None:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_CPU, (LIMIT_SECONDS, LIMIT_SECONDS + 1))

    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, preexec_fn=limit)
    stopped = done.returncode == -signal.SIGXCPU
    # A traceback exits with 1 too.
    crashed = "Traceback (most recent call last)" in done.stderr
    if not stopped and (crashed or done.returncode not in ANSWERED or not done.stdout):
        raise RuntimeError(f"{command} exited with {done.returncode}:\n{done.stderr[-2000:]}")
    peak_mb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6
    return Run(children_cpu_seconds(), peak_mb, None if stopped else done.stdout)


def children_cpu_seconds() -> float:
    """Of all the children that have ended."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def own_peak_mb() -> float:
    """Not `ru_maxrss`, which starts from the parent's."""
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
