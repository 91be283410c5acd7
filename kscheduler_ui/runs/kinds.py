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

KINDS = {
    "scenario": "kscheduler_ui.whatif.kind.ScenarioKind",
    "fixes": "kscheduler_ui.fixes.kind.FixesKind",
    "replicas": "kscheduler_ui.capacity.kinds.ReplicasKind",
    "nodes": "kscheduler_ui.capacity.kinds.NodesKind",
    "spare": "kscheduler_ui.capacity.kinds.SpareKind",
    "resilience": "kscheduler_ui.capacity.kinds.ResilienceKind",
    "right-size": "kscheduler_ui.usage.kinds.RightSizeKind",
    "colocation": "kscheduler_ui.usage.kinds.ColocationKind",
    "replay": "kscheduler_ui.replay.kind.ReplayKind",
    "rebalance": "kscheduler_ui.rebalance.kind.RebalanceKind",
}

Request = dict[str, Any]
"""Plain JSON. It is part of the API, so its fields are never changed or removed."""


@dataclass(frozen=True)
class Job:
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
class Answer:
    verdict: str
    ok: bool
    data: Any
    """Whatever msgspec can write as JSON. It is the export, and the API's `result`."""
    rows: Sequence[Model] = ()
    """Further rows to store with it."""


class Kind(ABC):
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

    def split(self, job: Job) -> list[Request]:
        """The requests of parts, for several workers to `work` on. With none, it is done whole."""
        return []

    @abstractmethod
    def work(self, job: Job) -> Answer:
        """On a worker. Raises InputError."""

    def merge(self, job: Job, parts: list[Any]) -> Answer:
        """From the parts' data, in order."""
        raise NotImplementedError

    @abstractmethod
    def context(self, request: HttpRequest, run: Run, data: Any) -> dict[str, Any]:
        """For the template. `data` is the answer's, read back as plain data."""

    @abstractmethod
    def table(self, data: Any) -> Iterable[Sequence[object]]:
        """The CSV export, with its heading first."""


def kind_named(name: str) -> Kind:
    if name not in KINDS:
        raise InputError(f"must be one of {', '.join(KINDS)}", field="kind")
    kind: Kind = import_string(KINDS[name])()
    return kind
