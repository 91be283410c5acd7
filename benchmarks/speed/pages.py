"""The dashboard's pages, over HTTP, while a followed cluster with a long history keeps changing."""

import json
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import urllib3

from benchmarks.speed import realistic
from benchmarks.speed.figures import Figure, Setup
from benchmarks.speed.pages_addresses import WHOLE_ANSWERS, addresses
from tests.support.dashboard.server import KSCHEDULER, environment, manage, serving

_MAX_MS = 300
_MAX_KB = 300
_REQUESTS = 20
_LOADING = 202
_PATIENCE_SECONDS = 600


class Reader:
    """Asks again while the answer is the loading page, as a browser does."""

    def __init__(self, origin: str, cookie: str) -> None:
        # Any value will do against CSRF, if the cookie and the header agree.
        token = "x" * 32
        headers = {"Cookie": f"{cookie}; kscheduler_csrf={token}", "X-CSRFToken": token}
        self._pool = urllib3.connection_from_url(origin, headers=headers, retries=False)
        self.times: list[float] = []
        self.sizes: list[int] = []
        self.waits: list[float] = []

    def get(self, address: str) -> bytes:
        first = time.perf_counter()
        while (began := time.perf_counter()) - first < _PATIENCE_SECONDS:
            response = self._pool.request("GET", address, redirect=False)
            self.times.append(1000 * (time.perf_counter() - began))
            self.sizes.append(len(response.data))
            if response.status >= 400:
                raise RuntimeError(f"{address} answered {response.status}: {response.data[:300]}")
            if response.status != _LOADING:
                if began - first > 0.1:
                    self.waits.append(time.perf_counter() - first)
                return response.data
            time.sleep(int(response.headers["Retry-After"]))
        raise RuntimeError(f"{address} is still loading")

    def json(self, address: str) -> dict:
        return json.loads(self.get(address))

    def run(self, kind: str, request: dict) -> int:
        body = {"cluster": "prod", "kind": kind, "request": request}
        pk = self._pool.request("POST", "/api/v1/runs", json=body).json()["id"]
        while (run := self.json(f"/api/v1/runs/{pk}"))["state"] in ("queued", "running"):
            time.sleep(0.5)
        if run["state"] != "done":
            raise RuntimeError(f"the {kind} run is {run['state']}: {run['verdict']}")
        return pk

    def until(self, address: str, words: bytes) -> None:
        """Waits for a page to say so."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while words not in self.get(address):
            if time.monotonic() > deadline:
                raise RuntimeError(f"{address} never says {words}")
            time.sleep(0.5)

    def figures(self, name: str, address: Callable[[], str], requests: int) -> Iterator[Figure]:
        times, sizes, self.waits = [], [], []
        for _ in range(requests):
            chosen = address()
            self.times, self.sizes = times, sizes
            self.get(chosen)
            self.times, self.sizes = [], []
        limits = (None, None) if name in WHOLE_ANSWERS else (_MAX_MS, _MAX_KB)
        yield Figure(f"{name}: p95", float(np.percentile(times, 95)), "ms", limits[0])
        yield Figure(f"{name}: largest", max(sizes) / 1000, "KB", limits[1])
        if self.waits:
            yield Figure(f"{name}: longest time shown as loading", max(self.waits), "s")


def measure(setup: Setup) -> Iterator[Figure]:
    folder = _seeded(setup)
    facts = json.loads((folder / "facts.json").read_text())
    with _growing(folder, setup) as (cookie, add_autoscaler), serving(folder) as server:
        reader = Reader(server.url, cookie)
        yield from reader.figures("first page after a start", lambda: "/clusters/prod/", 1)
        for name, address in addresses(facts, reader, add_autoscaler):
            yield from reader.figures(name, address, _REQUESTS)


def _seeded(setup: Setup) -> Path:
    folder = setup.folder.resolve() / f"pages-{setup.nodes}"
    facts = folder / "facts.json"
    if not facts.exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
    manage(folder, "migrate")
    if not facts.exists():
        arguments = str(realistic.dump(setup)), setup.scaled(1_000_000), str(facts)
        if _in_django(folder, "seed", *arguments).wait():
            raise RuntimeError("the store could not be seeded")
    return folder


@contextmanager
def _growing(folder: Path, setup: Setup) -> Iterator[tuple[str, Callable[[], None]]]:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    facts = str(folder / "facts.json")
    with _in_django(folder, "keep_growing", facts, setup.nodes, **pipes) as engine:

        def add_autoscaler() -> None:
            print(file=engine.stdin, flush=True)
            engine.stdout.readline()

        yield engine.stdout.readline().strip(), add_autoscaler
        if engine.poll() is not None:
            raise RuntimeError("the history stopped growing")
        engine.communicate()


def _in_django(folder: Path, function: str, *arguments: object, **options) -> subprocess.Popen:
    code = f"from benchmarks.speed.pages_store import {function}; {function}(*{arguments!r})"
    command = [KSCHEDULER, "manage", "--data-dir", folder / "data", "shell", "-v0", "-c", code]
    root = str(Path(__file__).parents[2])
    return subprocess.Popen(command, env=environment(PYTHONPATH=root), **options)
