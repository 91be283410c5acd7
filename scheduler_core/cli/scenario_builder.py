"""From the options of `kscheduler simulate` to one scenario."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from msgspec.structs import replace

from scheduler_core.framework.engine import Engine
from scheduler_core.model.errors import InputError, located
from scheduler_core.model.kinds import KINDS
from scheduler_core.model.pod import Pod
from scheduler_core.model.workloads import TOP_KINDS
from scheduler_core.plugins import build_engine
from scheduler_core.simulate.manifests import flattened
from scheduler_core.simulate.scenario import KIND, Reschedule, Scenario, Step, read_scenario
from scheduler_core.simulate.steps import StepError
from scheduler_core.simulate.workloads import find_workload
from scheduler_core.snapshot import read_documents
from scheduler_core.state import ClusterState

_KUBECTL_KINDS = {kind.lower() for kind in (*TOP_KINDS, "Pod")}


class ScenarioBuilder:
    """A scenario file's steps, then those of the options. An error names its file or option."""

    def __init__(self, file: str | None, namespace: str | None) -> None:
        self.scenario = read_scenario(file) if file else Scenario()
        self._file = file or ""
        self._namespace = namespace
        self._sources: dict[int, str] = {}

    def add(self, source: str, step: Step) -> None:
        self._sources[len(self.scenario.steps)] = source
        self.scenario = replace(self.scenario, steps=(*self.scenario.steps, step))

    def apply(self, file: str) -> None:
        with located(file=file):
            manifests = flattened([each for each in read_documents(file) if each is not None])
        self.add(file, Step(apply=tuple(map(self._in_namespace, manifests))))

    def reschedule(self, target: str, state: ClusterState) -> None:
        """Only the cluster can tell a pod's name from a workload's."""
        first, slash, rest = target.partition("/")
        namespace = self._namespace or "default"
        if slash and first == "node":
            self.add("--reschedule", Step(reschedule=Reschedule(node=rest)))
            return
        options = [target if slash else f"{namespace}/{target}"]
        if first.lower() in _KUBECTL_KINDS and rest and "/" not in rest:
            options.append(f"{namespace}/{rest if first.lower() == 'pod' else target}")
        pod = next((key for key in options if key in state.objects.of(Pod)), "")
        workload = "" if pod else _first_workload(options, state)
        self.add("--reschedule", Step(reschedule=Reschedule(pod=pod, workload=workload)))

    def engine(self, base: Engine) -> Engine:
        with located(file=self._file, obj=KIND):
            config = self.scenario.scheduler.applied_to(base.config)
        with located(file=self._file, obj=KIND, field="scheduler"):
            return base if config == base.config else build_engine(config)

    @contextmanager
    def locating_errors(self) -> Iterator[None]:
        try:
            yield
        except StepError as error:
            if source := self._sources.get(error.index):
                raise error.reason.within(file=source) from None
            raise error.within(file=self._file, obj=KIND) from None

    def _in_namespace(self, manifest: dict[str, Any]) -> dict[str, Any]:
        model, meta = KINDS.get(str(manifest.get("kind"))), manifest.get("metadata")
        if not (self._namespace and model and model.namespaced and isinstance(meta, dict)):
            return manifest
        namespace = meta.get("namespace") or self._namespace
        return manifest | {"metadata": meta | {"namespace": namespace}}


def _first_workload(references: list[str], state: ClusterState) -> str:
    problem = ""
    for reference in references:
        try:
            return find_workload(state, reference).reference
        except InputError as error:
            problem = error.problem.replace("no workload", "no pod or workload")
    raise InputError(problem, file="--reschedule")


def build_scenario(
    files: list[str],
    manifests: list[str],
    zones: list[str],
    nodes: list[str],
    namespace: str | None,
) -> ScenarioBuilder:
    if len(files) > 1:
        raise InputError("--scenario takes one file: put all the steps in it")
    builder = ScenarioBuilder(files[0] if files else None, namespace)
    for file in manifests:
        builder.apply(file)
    for zone in zones:
        builder.add("--lose-zone", Step(lose_zone=zone))
    if nodes:
        # `kubectl get nodes -o name` writes them with the prefix, and `kubectl drain` takes that.
        builder.add("--drain", Step(drain=tuple(name.removeprefix("node/") for name in nodes)))
    return builder
