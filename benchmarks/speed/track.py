"""A backlog on a real API server, and the clock that runs while a scheduler works through it."""

import json
import re
import ssl
import time
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

from benchmarks.speed.workloads import Manifest
from tests.support.cluster.control_plane import ControlPlane

_METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
_PATIENCE_SECONDS = 180


def create(plane: ControlPlane, objects: list[Manifest]) -> None:
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(plane.create, objects))


@dataclass
class Backlog:
    plane: ControlPlane
    size: int
    bindings: Iterator[bytes]

    def binds_a_second(self, *, with_events: bool) -> float:
        """From the first binding to the last or, `with_events`, until each has its Event too."""
        times = []
        for line in self.bindings:
            if json.loads(line)["type"] == "ADDED":
                times.append(time.perf_counter())
            if len(times) == self.size:
                break
        else:
            raise RuntimeError(f"only {len(times)} of {self.size} pods were bound")
        end = times[-1]
        while with_events and self._events() < self.size:
            if end - times[-1] > _PATIENCE_SECONDS:
                raise RuntimeError(f"only {self._events()} of {self.size} Events were written")
            time.sleep(0.02)
            end = time.perf_counter()
        return (self.size - 1) / (end - times[0])

    def _events(self) -> int:
        page = self.plane.call("GET", "/api/v1/namespaces/default/events?limit=1")
        return len(page["items"]) + page["metadata"].get("remainingItemCount", 0)


@contextmanager
def backlog(plane: ControlPlane, pods: list[Manifest], scheduler: str) -> Iterator[Backlog]:
    """The pods wait for that scheduler. Afterwards they are gone, and so are their Events."""
    plane.compact()
    with plane.scratch():
        create(plane, [pod | {"spec": pod["spec"] | {"schedulerName": scheduler}} for pod in pods])
        version = plane.call("GET", "/api/v1/pods?limit=1")["metadata"]["resourceVersion"]
        watch = urllib.request.Request(
            f"{plane.url}/api/v1/pods?watch=1&fieldSelector=spec.nodeName!=&resourceVersion={version}",
            headers={
                "Authorization": f"Bearer {plane.tokens['admin']}",
                "Accept": _METADATA_ONLY,
            },
        )
        trusted = ssl.create_default_context(cafile=plane.certificate)
        with urllib.request.urlopen(watch, context=trusted, timeout=_PATIENCE_SECONDS) as lines:
            yield Backlog(plane, len(pods), lines)


def decision_ms(metrics_url: str, trusted: ssl.SSLContext | None = None) -> float:
    """The mean time for filtering and scoring, which both schedulers export under one name."""
    with urllib.request.urlopen(metrics_url, context=trusted, timeout=30) as answer:
        text = answer.read().decode()
    pattern = r"^scheduler_scheduling_algorithm_duration_seconds_{} (\S+)"
    total, count = (re.findall(pattern.format(part), text, re.M)[0] for part in ("sum", "count"))
    return 1000 * float(total) / float(count)
