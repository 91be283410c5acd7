"""Pods come and go under `kscheduler serve` in live mode. Do memory and storage level off?

It exits with 1 if not. A visitor keeps reading pages, and a socket stays open.
"""

import argparse
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from statistics import median

from benchmarks.speed.figures import Figure
from tests.support.build import node
from tests.support.cluster.control_plane import control_plane
from tests.support.cluster.load import load_on
from tests.support.dashboard.server import manage, serving, stream
from tests.support.dashboard.visitor import Visitor
from tests.support.waiting import eventually

NODES, PODS, PODS_PER_SECOND = 50, 1_000, 15
RETENTION_MB = 4
MAX_GROWTH_PERCENT = 5
# The limit is on an estimate of the rows. SQLite adds its tables' frames and a log of 4 MB.
MAX_STORED_MB = 2 * RETENTION_MB + 5

_SAMPLE_SECONDS = 5
_PAGES = ("", "pods/", "nodes/", "decisions/", "history/", "schedulers/", "queue/")

Sample = dict[str, float]


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.churn", description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    minutes = parser.parse_args().minutes
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with tempfile.TemporaryDirectory() as folder:
        samples = list(_churn(Path(folder), 60 * minutes))
    figures = list(_judged(samples))
    print(*figures, sep="\n")
    return any(figure.missed for figure in figures)


def _churn(folder: Path, seconds: float) -> Iterator[Sample]:
    # Events live for an hour by default, and would make a cluster that grows for that long.
    with control_plane("--event-ttl=1m") as plane:
        plane.create_all([node(f"n{number}") for number in range(NODES)])
        flags = "--kubeconfig", plane.kubeconfig(), "--name", "prod"
        with serving(folder, *flags, KSCHEDULER_RETENTION_MB=str(RETENTION_MB)) as server:
            visitor = Visitor(server.url, server.link)
            visitor.go_live("prod")
            bearer = {"Authorization": f"Bearer {manage(folder, 'token', 'admin', 'churn')}"}
            with (
                load_on(plane, PODS_PER_SECOND, PODS),
                stream(server, "", "prod", additional_headers=bearer) as socket,
            ):
                eventually(lambda: visitor.api("decisions")["items"])
                end, turn = time.monotonic() + seconds, 0
                while (now := time.monotonic()) < end:
                    newest = visitor.api("decisions")["items"][0]
                    for page in (
                        f"/clusters/prod/{_PAGES[turn % len(_PAGES)]}",
                        f"{newest['url']}?details",
                    ):
                        visitor.get(page).raise_for_status()
                    yield _sample(server.process.pid, folder / "data") | {
                        "decisions": newest["number"]
                    }
                    turn += 1
                    with suppress(TimeoutError):
                        while (left := now + _SAMPLE_SECONDS - time.monotonic()) > 0:
                            socket.recv(left)


def _sample(web: int, data: Path) -> Sample:
    tasks = Path(f"/proc/{web}/task").glob("*/children")
    children = [pid for task in tasks for pid in _read(task).split()]
    [engine] = [pid for pid in children if "\0engine\0" in _read(Path(f"/proc/{pid}/cmdline"))]
    stored = sum(file.stat().st_size for file in data.glob("kscheduler.sqlite3*"))
    return {
        "the web process": _resident_mb(web),
        "the engine": _resident_mb(engine),
        "the database": stored / 2**20,
    }


def _read(path: Path) -> str:
    """A request's thread may end meanwhile."""
    with suppress(OSError):
        return path.read_text()
    return ""


def _resident_mb(pid: int | str) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmRSS:")[2].split()[0]) / 1024


def _judged(samples: list[Sample]) -> Iterator[Figure]:
    """Caches and retention fill during the first half, so the last two quarters are compared."""
    size = len(samples) // 4
    yield Figure("decisions", samples[-1]["decisions"], "")
    for name in ("the web process", "the engine", "the database"):
        quarters = [median(s[name] for s in samples[n * size : (n + 1) * size]) for n in range(4)]
        for number, value in enumerate(quarters, 1):
            yield Figure(f"quarter {number}", value, "MB").about(name)
        if name != "the database":  # Its file only ever shows the most that it has held.
            growth = 100 * (quarters[3] / quarters[2] - 1)
            yield Figure("growth", growth, "%", at_most=MAX_GROWTH_PERCENT).about(name)
    largest = max(sample["the database"] for sample in samples)
    yield Figure("the database: largest", largest, "MB", at_most=MAX_STORED_MB)


if __name__ == "__main__":
    raise SystemExit(main())
