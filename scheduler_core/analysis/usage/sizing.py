"""Works out the requests that a workload should have from its usage, or why it is left alone."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from scheduler_core.analysis.fixes.patches import in_shell, patching, spec_patch, under
from scheduler_core.analysis.usage.profiles import (
    DEFAULT_MIN_HOURS,
    ContainerUsage,
    Profiles,
    RunningWorkload,
)
from scheduler_core.analysis.usage.rollup import MEASURED
from scheduler_core.controllers.api_server import admission_of
from scheduler_core.controllers.hpa import hpa_of
from scheduler_core.framework.config import ConfigStruct
from scheduler_core.model.errors import InputError
from scheduler_core.model.kinds import KINDS
from scheduler_core.model.pod import Container, PodSpec, Resources
from scheduler_core.model.pod_defaults import with_containers
from scheduler_core.model.pod_spec import all_containers, qos_class, request_of
from scheduler_core.model.quantity import CPU, MEMORY, Quantity, parse_quantity, resource_title
from scheduler_core.model.workloads import Owner, StatefulSet, WorkloadKey
from scheduler_core.simulate.measures import ResultStruct
from scheduler_core.simulate.scenario import SetRequests, Step
from scheduler_core.state import ClusterState
from scheduler_core.state.cluster import on_node

_MIB = 2**20
_MIN_REQUESTS = {CPU: 10, MEMORY: 32 * _MIB}
_STEP = {CPU: 10, MEMORY: 16 * _MIB}
# A smaller difference is within what the next week will bring, and is not worth a rollout.
_MIN_CHANGE_PERCENT = 15
_PATCHABLE = "Deployment", "StatefulSet", "ReplicaSet", "ReplicationController"
_UNPATCHABLE = {
    "DaemonSet": "a DaemonSet's use depends on the node, and one request has to do for all",
    "Job": "a Job's requests cannot be changed: set them in what makes the Job",
    "Pod": "it has no template to patch",
}

_Headroom = Annotated[int, Meta(ge=0, le=500)]


class RightSizeQuestion(ConfigStruct, frozen=True):
    percentile: Annotated[int, Meta(ge=50, le=100)] = 95
    """Of CPU. Memory always goes by its peak."""
    cpu_headroom: _Headroom = 15
    memory_headroom: _Headroom = 25
    min_hours: Annotated[int, Meta(ge=2, le=10_000)] = DEFAULT_MIN_HOURS
    ignore_zones: bool = False
    """As for `spare`."""

    def rule(self) -> str:
        cpu = "the peak" if self.percentile == 100 else f"p{self.percentile}"
        return f"CPU at {cpu} + {self.cpu_headroom}%, memory at the peak + {self.memory_headroom}%"


class Resize(ResultStruct, frozen=True):
    """A new request for one container and resource. Amounts are millicores or bytes, per pod."""

    container: str
    resource: str
    request: int
    used: int
    """The percentile of CPU, or the peak of memory."""
    to: int
    samples: int
    hours: int

    @property
    def quantity(self) -> Quantity:
        cpu = self.resource == CPU
        return Quantity.from_milli(self.to) if cpu else parse_quantity(f"{self.to // _MIB}Mi")


class Advice(ResultStruct, frozen=True):
    """A workload's new requests, and the kubectl command that sets them."""

    workload: str
    """`namespace/Kind/name`."""
    pods: int
    changes: list[Resize]
    command: str
    cautions: list[str]

    def steps(self) -> list[Step]:
        requests: dict[str, dict[str, Quantity]] = {}
        for change in self.changes:
            requests.setdefault(change.container, {})[change.resource] = change.quantity
        return [Step(set_requests=SetRequests(self.workload, r, c)) for c, r in requests.items()]


class LeftAlone(ResultStruct, frozen=True):
    workload: str
    reason: str
    """`samples`, `kind`, `rollout`, `held`, `refused`, `stalls` or `no room`."""
    why: str


class Sizer:
    def __init__(
        self, state: ClusterState, profiles: Profiles, now: datetime, question: RightSizeQuestion
    ) -> None:
        self._state = state
        self._profiles = profiles
        self._now = now
        self._question = question
        self._cpu = profiles.rollup.percentile(CPU, question.percentile).tolist()

    def resizes(self, container: Container, profile: ContainerUsage) -> list[Resize]:
        """The changes that usage alone calls for. The profile must have enough samples."""
        question, found = self._question, []
        for resource, used, headroom in (
            (CPU, self._cpu[profile.row], question.cpu_headroom),
            (MEMORY, profile.memory.peak, question.memory_headroom),
        ):
            request, step = request_of(container, resource), _STEP[resource]
            to = max(-(-used * (100 + headroom) // (100 * step)) * step, _MIN_REQUESTS[resource])
            worth = abs(to - request) > max(request * _MIN_CHANGE_PERCENT // 100, step)
            if worth or used > request:
                facts = request, used, to, profile.samples, profile.hours
                found.append(Resize(container.name, resource, *facts))
        return found

    def size(self, workload: RunningWorkload) -> Advice | LeftAlone | None:
        """None if its requests are about right."""
        wanted, doubts = [], {}
        for container in workload.containers:
            profile = self._profiles.get(workload.key_of(container))
            if profile is None:
                doubts[container.name] = "it has no samples"
            elif doubt := profile.doubt(self._now, self._question.min_hours):
                doubts[container.name] = doubt
            else:
                wanted += self.resizes(container, profile)
        held = [f"{name} stays as it is: {doubt}" for name, doubt in doubts.items()]
        if doubts and not wanted:
            why = held[0] if len(doubts) < len(workload.containers) else next(iter(doubts.values()))
            return LeftAlone(workload.reference, "samples", why)
        if not wanted:
            return None
        if obstacle := _obstacle(workload):
            return LeftAlone(workload.reference, *obstacle)
        owner = self._state.objects.get(KINDS[workload.kind], workload.name, workload.namespace)
        assert isinstance(owner, Owner | None)
        template = owner.spec.template.spec if owner else None
        holds = [_why_held(workload, template, change) for change in wanted]
        changes = [change for change, hold in zip(wanted, holds, strict=True) if not hold]
        held = [*dict.fromkeys(filter(None, holds)), *held]
        if not changes:
            return LeftAlone(workload.reference, "held", held[0])
        if isinstance(owner, StatefulSet):
            held += _not_updated(owner)
        if above := owner and owner.metadata.controller:
            held.append(f"{above.kind} {above.name} controls it, and may undo the patch")
        return self._advice(workload, changes, held)

    def _advice(
        self, workload: RunningWorkload, changes: list[Resize], cautions: list[str]
    ) -> Advice | LeftAlone:
        before = after = workload.model.spec
        for container in dict.fromkeys(change.container for change in changes):
            own = [change for change in changes if change.container == container]
            after = _resized(after, own, cautions)
            try:
                admission_of(self._state).admit(on_node(replace(workload.model, spec=after), ""))
            except InputError as error:
                why = f"the API server would refuse the new requests: {error.problem}"
                return LeftAlone(workload.reference, "refused", why)
        if not any(request_of(c, r) for c in workload.containers for r in MEASURED):
            cautions.append("it has no requests now, so its QoS class becomes Burstable")
        if workload.kind in ("ReplicaSet", "ReplicationController"):
            cautions.append("only pods that are made after the patch get the new requests")
        if hpa := hpa_of(
            self._state, WorkloadKey(workload.namespace, workload.kind, workload.name)
        ):
            cautions.append(f"the HPA {hpa.name} scales it: adjust its target with the patch")
        patch = under("spec.template.spec", spec_patch(before, after))
        target = f"{workload.kind.lower()}/{workload.name}"
        command = in_shell(patching(target, workload.namespace, patch), ())
        return Advice(workload.reference, workload.placed, changes, command, cautions)


def _obstacle(workload: RunningWorkload) -> tuple[str, str] | None:
    if workload.kind not in _PATCHABLE:
        other = f"kscheduler cannot patch a {workload.kind}"
        return "kind", _UNPATCHABLE.get(workload.kind, other)
    revisions = {
        (owner.name, pod.metadata.labels.get("controller-revision-hash"))
        for pod in workload.pods
        if (owner := pod.metadata.controller)
    }
    if len(revisions) > 1:
        return "rollout", "it is in the middle of a rollout"
    spec = workload.model.spec
    if spec.resources and (spec.resources.requests or spec.resources.limits):
        return "kind", "it is sized as a whole pod, in spec.resources"
    if any(pod.spec.containers != spec.containers for pod in workload.pods):
        return "held", "its pods differ from one another, as when an autoscaler sizes them"
    return None


def _not_updated(owner: StatefulSet) -> list[str]:
    strategy = owner.spec.update_strategy
    if strategy.type == "OnDelete":
        return ["its strategy is OnDelete, so a pod gets the new requests only once it is deleted"]
    partition = strategy.rolling_update.partition
    return [f"pods below its partition, {partition:,}, keep their requests"] * bool(partition)


def _why_held(workload: RunningWorkload, template: PodSpec | None, change: Resize) -> str:
    """Why one change is not made."""
    name, lower = change.container, change.to < change.request
    if template and all(c.name != name for c in all_containers(template)):
        return f"{name} is added by a webhook, so the template cannot size it"
    if lower and qos_class(workload.model.spec) == "Guaranteed":
        return "lower requests would cost it its Guaranteed QoS class"
    restarted = (
        status.name == name and status.restart_count
        for pod in workload.pods
        for status in pod.status.container_statuses + pod.status.init_container_statuses
    )
    if lower and change.resource == MEMORY and any(restarted):
        return f"{name} keeps its memory: it has restarted, and samples miss what came just before"
    return ""


def _resized(spec: PodSpec, changes: list[Resize], cautions: list[str]) -> PodSpec:
    """As `setRequests` does it: a limit is only ever raised, and only to the request."""

    def resize(container: Container) -> Container:
        if container.name != changes[0].container:
            return container
        requests, limits = dict(container.resources.requests), dict(container.resources.limits)
        for change in changes:
            resource, quantity = change.resource, change.quantity
            requests[resource] = quantity
            if resource in limits and limits[resource].milli < quantity.milli:
                limits[resource] = quantity
                title = resource_title(resource)
                cautions.append(f"the {title} limit of {container.name} goes up to {quantity} too")
        return replace(container, resources=Resources(requests, limits))

    return with_containers(spec, resize)
