"""From the options of `kscheduler simulate` to one scenario."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from scheduler_core.framework.engine import Engine
from scheduler_core.model.decoding import title_of
from scheduler_core.model.errors import InputError, located
from scheduler_core.model.meta import Manifest
from scheduler_core.model.pod import Pod
from scheduler_core.model.text import listed
from scheduler_core.model.workloads import TOP_KINDS
from scheduler_core.plugins import build_engine
from scheduler_core.simulate.manifests import (
    Applied,
    flattened,
    in_namespace,
    read_manifest,
)
from scheduler_core.simulate.scenario import (
    KIND,
    Nodes,
    NodeSelection,
    Reschedule,
    Scenario,
    Step,
    Upgrade,
    read_scenario,
)
from scheduler_core.simulate.steps import StepError
from scheduler_core.simulate.workloads import find_workload
from scheduler_core.snapshot.manifest_files import STDIN, manifest_files
from scheduler_core.state import ClusterState

_SELECTOR = re.compile(r"[=!(]")
"""No node's name has these."""
_KUBECTL_KINDS = {kind.lower() for kind in (*TOP_KINDS, "Pod")}


class ScenarioBuilder:
    """A scenario file's steps, then those of the options. An error names its file or option."""

    def __init__(self, file: str | None, namespace: str | None) -> None:
        self.scenario = read_scenario(file) if file else Scenario()
        self._file = file or ""
        self._namespace = namespace
        self._sources: dict[int, str] = {}
        self._files: dict[str, str] = {}
        """By an applied object's title, the file that holds it."""
        with located(file=self._file, obj=KIND):
            steps = tuple(_in_namespace(step, namespace) for step in self.scenario.steps)
        self.scenario = replace(self.scenario, steps=steps)

    def add(self, source: str, step: Step) -> None:
        self._sources[len(self.scenario.steps)] = source
        self.scenario = replace(self.scenario, steps=(*self.scenario.steps, step))

    def upgrade(self, version: str, gates: list[str]) -> None:
        if step := Upgrade.parse(version, ",".join(gates), ("--upgrade-to", "--upgrade-gates")):
            self.add("--upgrade-to", Step(upgrade=step))

    def apply(self, sources: list[str]) -> None:
        """All in one step, as one `kubectl apply` takes them."""
        manifests: list[Manifest] = []
        for source in sources:
            known = len(manifests)
            for file, documents in manifest_files(source):
                with located(file=file):
                    manifests += (self._checked(each, file) for each in flattened(documents))
            if len(manifests) == known:
                raise InputError("holds no manifests", file="stdin" if source == STDIN else source)
        if sources:
            self.add(listed(sources), Step(apply=tuple(manifests)))

    def lose_zone(self, zone: str) -> None:
        self.add("--lose-zone", Step(lose_zone=zone))

    def drain(self, targets: list[str]) -> None:
        # `kubectl get nodes -o name` writes them with the prefix, and `kubectl drain` takes that.
        names = tuple(each.removeprefix("node/") for each in targets if not _SELECTOR.search(each))
        selections: list[NodeSelection] = [names] if names else []
        selections += (Nodes(selector=each) for each in targets if _SELECTOR.search(each))
        # Or a pod could move to a node that is drained next.
        for selection in selections[1:]:
            self.add("--drain", Step(cordon=selection))
        for selection in selections:
            self.add("--drain", Step(drain=selection))

    def ignore(self, kinds: list[str]) -> None:
        more = filter(None, (kind.strip() for each in kinds for kind in each.split(",")))
        self.scenario = replace(self.scenario, ignore_kinds=(*self.scenario.ignore_kinds, *more))

    def stop_autoscalers(self) -> None:
        self.scenario = replace(self.scenario, no_autoscaling=True)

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
                raise error.reason.within(file=self._files.get(error.reason.obj, source)) from None
            raise error.within(file=self._file, obj=KIND) from None

    def _checked(self, manifest: Manifest, file: str) -> Manifest:
        """In the default namespace. It is read here already, so that an error names its file."""
        manifest = in_namespace(manifest, self._namespace)
        if isinstance(found := read_manifest(manifest), Applied):
            self._files[title_of(found.obj)] = file
        return manifest


def _in_namespace(step: Step, namespace: str | None) -> Step:
    if not (step.apply and namespace):
        return step
    return replace(step, apply=tuple(in_namespace(m, namespace) for m in flattened(step.apply)))


def _first_workload(references: list[str], state: ClusterState) -> str:
    problem = ""
    for reference in references:
        try:
            return find_workload(state, reference).reference
        except InputError as error:
            problem = error.problem.replace("no workload", "no pod or workload")
    raise InputError(problem, file="--reschedule")
