"""What a kind of run provides. Each lives in the app of its feature."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar

from django.db.models import Model
from django.http import HttpRequest
from django.utils.module_loading import import_string

from kscheduler_ui.clusters.cache import open_cluster
from kscheduler_ui.clusters.cluster_at import ClusterAt
from kscheduler_ui.runs.models import Run
from scheduler_core import InputError

RUN_TYPES = {
    "scenario": "kscheduler_ui.whatif.run_types.ScenarioRun",
    "fixes": "kscheduler_ui.fixes.run_types.FixesRun",
    "replicas": "kscheduler_ui.capacity.run_types.ReplicasRun",
    "nodes": "kscheduler_ui.capacity.run_types.NodesRun",
    "spare": "kscheduler_ui.capacity.run_types.SpareRun",
    "resilience": "kscheduler_ui.capacity.run_types.ResilienceRun",
    "right-size": "kscheduler_ui.usage.run_types.RightSizeRun",
    "colocation": "kscheduler_ui.usage.run_types.ColocationRun",
    "replay": "kscheduler_ui.replay.run_types.ReplayRun",
    "rebalance": "kscheduler_ui.rebalance.run_types.RebalanceRun",
}

Request = dict[str, Any]
"""Plain JSON. It is part of the API, so its fields are never changed or removed."""


@dataclass(frozen=True)
class RunContext:
    run: Run
    request: Request
    progress: Callable[[int, int], None]
    """Call it often with how many of how many things are done. It raises on a cancel."""

    @contextmanager
    def cluster(self) -> Iterator[ClusterAt]:
        """The cluster at the run's revision. It is cached, so change only a fork of its state."""
        with open_cluster(self.run.cluster, self.run.revision) as at:
            yield at


@dataclass(frozen=True)
class RunOutput:
    verdict: str
    ok: bool
    data: Any
    """Whatever msgspec can write as JSON. It is the export, and the API's `result`."""
    rows: Sequence[Model] = ()
    """Further rows to store with it."""


class RunType(ABC):
    template: ClassVar[str]
    """It extends `runs/run.html`, and fills the block `result`."""
    section: ClassVar[tuple[str, str]] = "runs", "What if"
    """The route and the title of the page that its runs belong under."""

    def storable(self, request: Request) -> Request:
        """Without what must not be stored, such as a manifest's env values. Raises InputError."""
        return request

    @abstractmethod
    def title(self, request: Request) -> str:
        """Also checks the request, before it is stored. Raises InputError."""

    def subject(self, request: Request) -> str:
        return ""

    def split(self, job: RunContext) -> list[Request]:
        """The requests of parts, for several workers to `work` on. With none, it is done whole."""
        return []

    @abstractmethod
    def work(self, job: RunContext) -> RunOutput:
        """On a worker. Raises InputError."""

    def merge(self, job: RunContext, parts: list[Any]) -> RunOutput:
        """From the parts' data, in order."""
        raise NotImplementedError

    @abstractmethod
    def context(self, request: HttpRequest, run: Run, data: Any) -> dict[str, Any]:
        """For the template. `data` is the answer's, read back as plain data."""

    @abstractmethod
    def table(self, data: Any) -> Iterable[Sequence[object]]:
        """The CSV export, with its heading first."""


def run_type_named(name: str) -> RunType:
    if name not in RUN_TYPES:
        raise InputError(f"must be one of {', '.join(RUN_TYPES)}", field="kind")
    kind: RunType = import_string(RUN_TYPES[name])()
    return kind
