"""Counts how many more replicas of a workload fit, and says what blocks the next one."""

from collections.abc import Iterator
from typing import Annotated, Any

from msgspec import Meta

from scheduler_core.analysis.capacity.trials import Trials, causes, doubt_in, doubt_notes
from scheduler_core.controllers.api_server import admission_objects
from scheduler_core.controllers.workload import WorkloadController
from scheduler_core.explain import Explanation, ExplanationContext
from scheduler_core.framework.config import ConfigStruct
from scheduler_core.model.admission import Defaults
from scheduler_core.model.decoding import decode_object, title_of
from scheduler_core.model.errors import InputError, located
from scheduler_core.model.kinds import model_of
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.quantity import format_amount
from scheduler_core.model.requests import pod_requests
from scheduler_core.model.storage import PersistentVolumeClaim
from scheduler_core.model.text import counted, listed
from scheduler_core.model.workloads import Owner, workload_key, workload_of
from scheduler_core.simulate.apply import apply
from scheduler_core.simulate.manifests import flattened
from scheduler_core.simulate.measures import NodeResult, ResultStruct
from scheduler_core.simulate.sandbox import Sandbox, is_static_or_daemon
from scheduler_core.simulate.scenario import MAX_REPLICAS
from scheduler_core.simulate.simulation import Simulation
from scheduler_core.simulate.workloads import FoundWorkload, fill, find_workload
from scheduler_core.state.cluster import on_node

DEFAULT_BOUND = 10_000

_Amount = Annotated[int, Meta(ge=1, le=MAX_REPLICAS)]
_Manifest = dict[str, Any]


class ReplicasQuestion(ConfigStruct, frozen=True):
    workload: str = ""
    """`namespace/name` or `namespace/Kind/name`, of a workload or a pod."""
    manifests: tuple[_Manifest, ...] = ()
    """Or one workload or pod, with whatever it needs."""
    at_least: _Amount = 1
    most: _Amount = DEFAULT_BOUND

    def subject(self) -> str:
        """Raises InputError."""
        if bool(self.workload) == bool(self.manifests):
            raise InputError("give either a workload or a manifest")
        return self.workload or title_of(decode_object(_split_manifests(self.manifests)[0]))


class NodeReplicas(NodeResult, frozen=True):
    replicas: int


class Obstacle(ResultStruct, frozen=True):
    """One reason why the next replica does not fit, and on how many nodes."""

    caption: str
    nodes: int
    example: str
    """One of those nodes."""
    detail: str


class Replicas(ResultStruct, frozen=True):
    """How many replicas fit, and where."""

    verdict: str
    ok: bool
    workload: str
    requests: dict[str, str]
    """Of each replica."""
    fit: int
    bounded: bool
    """Whether counting stopped at the bound, so that more may fit."""
    nodes: list[NodeReplicas]
    cause: str
    obstacles: list[Obstacle]
    """Of the first replica that does not fit."""
    notes: list[str]

    @property
    def doubtful(self) -> bool:
        return bool(doubt_in(self.cause))


def manifests_from(documents: list[Any], file: str) -> tuple[_Manifest, ...]:
    """Raises InputError."""
    manifests = tuple(documents)
    with located(file=file):
        decode_object(_split_manifests(manifests)[0])
    return manifests


def count_replicas(trials: Trials, question: ReplicasQuestion) -> Replicas:
    """Raises InputError."""
    question.subject()
    sandbox = trials.sandbox(trials.settled)
    if question.workload:
        found, controller = _existing(trials, sandbox, question.workload)
    else:
        found, controller = _from_manifests(sandbox, question.manifests)
    if found.kind == "DaemonSet" or any(map(is_static_or_daemon, found.pods)):
        raise InputError(f"{found} has one pod on a node, and no replicas to count")
    placed, stuck = fill(sandbox, controller, max(question.most, question.at_least), trials.report)
    last = Simulation(sandbox)
    notes, fit = [*trials.notes(), *sandbox.notes, *doubt_notes(last)], placed.total()
    model = next(iter(sandbox.created.values()), None)
    cause, obstacles = controller.holdup() if controller.refusal else "", list[Obstacle]()
    if stuck:
        [(pod, cause)] = causes(last, [stuck])
        cause, obstacles = _next_replica_blockers(trials, sandbox, pod, cause, notes)
    if model and len(placed) > 1:
        notes += _shared_disks(sandbox, found, model)
    nodes = sandbox.state.objects.of(Node)
    return Replicas(
        _verdict(found, question, fit, cause),
        fit >= question.at_least,
        str(found),
        _requests(model or next(iter(found.pods), None)),
        fit,
        not cause,
        [
            NodeReplicas(name, nodes[name].zone, nodes[name].pool, replicas)
            for name, replicas in sorted(placed.items(), key=lambda pair: (-pair[1], pair[0]))
        ],
        cause,
        obstacles,
        notes,
    )


def _requests(pod: Pod | None) -> dict[str, str]:
    amounts = pod_requests(pod)[0] if pod else {}
    return {resource: format_amount(resource, n) for resource, n in amounts.items() if n}


def _existing(
    trials: Trials, sandbox: Sandbox, reference: str
) -> tuple[FoundWorkload, WorkloadController]:
    """Looked up in the cluster as it was given, where a Pending pod still has its scheduler."""
    *first, name = reference.split("/")
    pod = trials.state.objects.get(Pod, name, first[0] if first else "default")
    try:
        found = find_workload(trials.state, reference)
    except InputError:
        if pod is None or "/".join(first[1:]).lower() not in ("", "pod"):
            raise
        owning = find_workload(trials.state, "/".join((pod.namespace, *workload_of(pod))))
        return owning, _copying(sandbox, pod)
    if found.owner is None and not found.pods:
        raise InputError(f"{found} has no running pod to copy, and the input lacks its template")
    # Pods that were set aside have lost their scheduler's name.
    for pod in found.pods:
        if pod.key in trials.backlog.unschedulable:
            sandbox.put(pod)
    controller = sandbox.controllers.detached(found.key)
    for pod in found.pods:
        if pod.key in trials.backlog.unschedulable:
            sandbox.put(trials.settled.waiting[pod.key])
    return found, controller


def _copying(sandbox: Sandbox, pod: Pod) -> WorkloadController:
    controller = sandbox.controllers.detached(workload_key(pod))
    controller.take_after(pod)
    return controller


def _from_manifests(
    sandbox: Sandbox, manifests: tuple[_Manifest, ...]
) -> tuple[FoundWorkload, WorkloadController]:
    """Pods that the cluster has under the same name stay: these come on top."""
    manifest, others = _split_manifests(manifests)
    if others:
        apply(sandbox, others)
    obj = Defaults(admission_objects(sandbox.state)).apply(decode_object(manifest))
    if isinstance(obj, Pod):
        # A pod that kubectl printed has a node, which says nothing of its copies.
        found = FoundWorkload(obj.namespace, "Pod", obj.name, None, [on_node(obj, "")])
        return found, _copying(sandbox, found.pods[0])
    assert isinstance(obj, Owner)
    found = FoundWorkload(obj.namespace, obj.kind, obj.name, obj, [])
    controller = sandbox.controllers.detached(found.key)
    controller.update(obj)
    return found, controller


def _split_manifests(manifests: tuple[_Manifest, ...]) -> tuple[_Manifest, list[_Manifest]]:
    """The one manifest that creates pods, and the rest."""
    makers: list[_Manifest] = []
    others: list[_Manifest] = []
    for item in flattened(manifests):
        model = model_of(str(item.get("apiVersion") or ""), str(item.get("kind") or ""))
        makes_pods = model and issubclass(model, Pod | Owner)
        (makers if makes_pods else others).append(item)
    if len(makers) != 1:
        kinds = "Pod, Deployment, StatefulSet, ReplicaSet or Job"
        raise InputError(f"must hold one {kinds}, not {len(makers)}")
    return makers[0], others


def _next_replica_blockers(
    trials: Trials, sandbox: Sandbox, pod: Pod, cause: str, notes: list[str]
) -> tuple[str, list[Obstacle]]:
    """Asks again with preemption and with every blocker, which a simulation does not keep."""
    if pod.scheduler_name not in trials.engine.profiles:
        return cause, []
    decision = trials.engine.decide(sandbox.state, pod, trials.now, seed=trials.seed)
    if decision.preemption:
        chosen = decision.preemption.chosen
        victims = listed(victim.pod for victim in chosen.victims)
        notes.append(f"The next one would get a place on {chosen.node} by preempting {victims}.")
    if decision.node:
        return cause, []
    explanation = Explanation(decision, ExplanationContext("simulated"))
    tied = explanation.confinement
    obstacles = [
        Obstacle(
            group.caption,
            len(group.rows),
            decision.nodes[group.rows[0]],
            explanation.detail(group, group.rows[0]),
        )
        for group in (tied or explanation).obstacles
    ]
    # A spread rule, say, stops it only because the zone that is due has no room.
    if len(obstacles) > 1 and obstacles[0].nodes < len((tied or decision).nodes):
        parts = [f"{o.caption} on {counted(o.nodes, 'node')}" for o in obstacles[:2]]
        if more := len(obstacles) - len(parts):
            parts.append(counted(more, "other blocker"))
        cause = listed(parts)
    if tied:
        others = sorted(set(decision.nodes) - set(tied.nodes))
        obstacles.append(Obstacle(f"{tied.ties} it elsewhere", len(others), others[0], ""))
    return cause, obstacles


def _shared_disks(sandbox: Sandbox, found: FoundWorkload, model: Pod) -> Iterator[str]:
    for volume in model.spec.volumes:
        name = model.claim_name(volume)
        claim = sandbox.state.objects.get(PersistentVolumeClaim, name, model.namespace)
        own = volume.ephemeral or (found.kind == "StatefulSet" and name.endswith(model.name))
        if claim and not own and claim.spec.access_modes == ("ReadWriteOnce",):
            yield (
                f"The replicas share the claim {name}, which is ReadWriteOnce. The scheduler "
                "places them, but only those on one node can mount it."
            )


def _verdict(found: FoundWorkload, question: ReplicasQuestion, fit: int, cause: str) -> str:
    more = "" if question.manifests else "more "
    name = f"{found.namespace}/{found.name}"
    if not fit and (doubt := doubt_in(cause)):
        return f"kscheduler cannot judge {name}: {doubt}."
    if not fit:
        return f"No {more}replica of {name} fits: {cause}."
    text = f"{counted(fit, f'{more}replica')} of {name} {'fits' if fit == 1 else 'fit'}"
    if not cause:
        return f"At least {text}. Counting stopped there, at its bound."
    if doubt := doubt_in(cause):
        return f"At least {text}. kscheduler cannot judge the next: {doubt}."
    if fit < question.at_least:
        text = f"Only {text}, not {question.at_least:,}"
    return f"{text}. What stops the next: {cause}."
