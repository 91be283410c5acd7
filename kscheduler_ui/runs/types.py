"""The interface of a run type, such as a scenario or a replay. Each lives in its feature's app."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, cast

import msgspec
from django.db.models import Model
from django.http import HttpRequest
from django.utils.module_loading import import_string

from kscheduler_ui.clusters.cache import open_cluster
from kscheduler_ui.clusters.cluster_at import ClusterAt
from kscheduler_ui.clusters.models import version_json
from kscheduler_ui.clusters.status import running_schedulers_of
from kscheduler_ui.runs.models import Run
from scheduler_core import InputError
from scheduler_core.analysis.capacity.trials import Trials
from scheduler_core.analysis.context import AnalysisContext
from scheduler_core.versions.kubernetes import KubernetesVersion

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

RunRequest = dict[str, Any]
"""Plain JSON. It is part of the API, so its fields are never changed or removed."""
Table = Iterable[Sequence[object]]


@dataclass(frozen=True)
class RunContext:
    run: Run
    request: RunRequest
    progress: Callable[[int, int], None]
    """Call it often with how many of how many things are done. It raises on a cancel."""
    so_far: Callable[[str], None]
    """Takes the best answer yet, for the run's page."""

    @contextmanager
    def cluster(self) -> Iterator[ClusterAt]:
        """The cluster at the run's revision. It is cached, so change only a fork of its state."""
        with open_cluster(self.run.cluster, self.run.revision) as at:
            if not self.run.version_json:
                self.record_version(at.version)
            # The setting of a cluster of dumps may change between two parts of a run.
            yield at.under(self.run.kubernetes)

    def record_version(self, version: KubernetesVersion) -> None:
        """`cluster` does it. Only a run that begins from another state has to call it."""
        self.run.version_json = version_json(version)
        Run.objects.filter(pk=self.run.pk).update(version_json=self.run.version_json)

    def analysis(self, at: ClusterAt) -> AnalysisContext:
        engine, running = at.simulation_engine(), running_schedulers_of(self.run.cluster)
        return AnalysisContext(
            at.state, engine, at.now, running=running, progress=self.progress, so_far=self.so_far
        )

    def trials(self, at: ClusterAt) -> Trials:
        """Simulations on a fork."""
        engine, running = at.simulation_engine(), running_schedulers_of(self.run.cluster)
        state = at.state.fork()
        return Trials(
            state, engine, at.now, running=running, progress=self.progress, so_far=self.so_far
        )


@dataclass(frozen=True)
class RunOutput:
    verdict: str
    ok: bool
    data: Any
    """Whatever msgspec can write as JSON. It is the export, and the API's `result`."""
    rows: Sequence[Model] = ()
    """Further rows to store with it."""
    judged: bool = True
    """False if nothing failed, but something could not be judged: the command's exit code 3."""


class RunType(ABC):
    template: ClassVar[str]
    """It extends `runs/run.html`, and fills the block `result`."""
    result_type: ClassVar[Any] = Any
    """What its page reads the result as. A struct is several times as quick as plain data."""
    section: ClassVar[tuple[str, str]] = "runs", "What if"
    """The route and the title of the page that its runs belong under."""

    def storable(self, request: RunRequest) -> RunRequest:
        """Without what must not be stored, such as a manifest's env values. Raises InputError."""
        return request

    @abstractmethod
    def title(self, request: RunRequest) -> str:
        """Also checks the request, before it is stored. Raises InputError."""

    def subject(self, request: RunRequest) -> str:
        return ""

    def is_short(self, request: RunRequest) -> bool:
        """Whether somebody has clicked, and expects the answer in about a second."""
        return False

    def split(self, ctx: RunContext) -> list[RunRequest]:
        """The requests of parts, for several workers to `work` on. With none, it is done whole."""
        return []

    @abstractmethod
    def work(self, ctx: RunContext) -> RunOutput:
        """Computes the result, on a worker. Raises InputError."""

    def so_far(self, parts: list[Any]) -> str:
        """The answer so far of a run that was split, from the data of the parts that are done."""
        return ""

    def merge(self, ctx: RunContext, parts: list[Any]) -> RunOutput:
        """Combines the parts' data, which come in order."""
        raise NotImplementedError

    def read(self, stored: bytes) -> Any:
        """The RunOutput's data, from its JSON."""
        return msgspec.json.decode(stored, type=self.result_type)

    @abstractmethod
    def context(self, request: HttpRequest, run: Run, result: Any, /) -> dict[str, Any]:
        """The template's context. `result` is what `read` returned."""

    @abstractmethod
    def table(self, data: Any) -> Table:
        """The CSV export, with its heading first."""


def run_type_named(name: str) -> RunType:
    if name not in RUN_TYPES:
        raise InputError(f"must be one of {', '.join(RUN_TYPES)}", field="kind")
    return cast(RunType, import_string(RUN_TYPES[name])())
