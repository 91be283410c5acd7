"""Counts how many more replicas of a workload fit, and says what blocks the next one."""

from collections.abc import Iterator
from typing import Annotated, Any

from msgspec import Meta
from msgspec.structs import replace

from scheduler_core.analysis.capacity.answer import Answer, concluded
from scheduler_core.analysis.capacity.replica_source import (
    existing_workload,
    split_manifests,
    workload_from,
)
from scheduler_core.analysis.capacity.replicas_on_new_nodes import Growth, MoreReplicas, growth_text
from scheduler_core.analysis.capacity.trials import Trials, causes, doubt_in
from scheduler_core.controllers.refusals import exceeded_quota
from scheduler_core.controllers.workload import WorkloadController
from scheduler_core.explain import Explanation, ExplanationContext
from scheduler_core.framework.config import ConfigStruct
from scheduler_core.model.decoding import title_of
from scheduler_core.model.errors import InputError, located
from scheduler_core.model.meta import Manifest
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.quantity import format_amount
from scheduler_core.model.requests import pod_requests
from scheduler_core.model.storage import PersistentVolumeClaim
from scheduler_core.model.text import counted, listed
from scheduler_core.simulate.manifests import (
    flattened,
    in_namespace,
)
from scheduler_core.simulate.measures import NodeResult, ResultStruct
from scheduler_core.simulate.outcome import Unjudged
from scheduler_core.simulate.sandbox import Sandbox, is_static_or_daemon
from scheduler_core.simulate.scenario import MAX_REPLICAS
from scheduler_core.simulate.simulation import Simulation
from scheduler_core.simulate.workloads import MAX_ON_NEW_NODES, FoundWorkload, fill

DEFAULT_BOUND = 10_000

_Amount = Annotated[int, Meta(ge=1, le=MAX_REPLICAS)]


class ReplicasQuestion(ConfigStruct, frozen=True):
    workload: str = ""
    """`namespace/name` or `namespace/Kind/name`, of a workload or a pod."""
    manifests: tuple[Manifest, ...] = ()
    """Or one workload or pod, with whatever it needs."""
    at_least: _Amount = 1
    most: _Amount = DEFAULT_BOUND

    def subject(self) -> str:
        """Raises InputError."""
        if bool(self.workload) == bool(self.manifests):
            raise InputError("give either a workload or a manifest")
        return self.workload or title_of(split_manifests(self.manifests)[0])


class NodeReplicas(NodeResult, frozen=True):
    replicas: int


class Obstacle(ResultStruct, frozen=True):
    """One reason why the next replica does not fit, and on how many nodes. A quota has none."""

    caption: str
    nodes: int
    example: str
    """One of those nodes."""
    detail: str


class Replicas(Answer, frozen=True):
    """How many replicas fit, and where."""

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
    with_new_nodes: MoreReplicas | None = None
    """None unless an autoscaler could add to the count."""


def manifests_from(documents: list[Any], file: str, namespace: str = "") -> tuple[Manifest, ...]:
    """`namespace` is for those that name none. Raises InputError."""
    with located(file=file):
        manifests = tuple(in_namespace(each, namespace) for each in flattened(documents))
        split_manifests(manifests)
    return manifests


def count_replicas(given: Trials, question: ReplicasQuestion) -> Replicas:
    """Raises InputError."""
    question.subject()
    trials, after = given.after_scenario()
    sandbox, controller, found = _start(trials, question)

    def foresee(at_least: int) -> None:
        if not sandbox.doubts:
            trials.so_far(f"At least {_count_text(found, question, at_least)}.")

    bound = max(question.most, question.at_least)
    placed, stuck = fill(sandbox, controller, bound, trials.report, foresee)
    last, fit = Simulation(sandbox), placed.total()
    notes = [*trials.notes(), *sandbox.notes]
    model = next(iter(sandbox.created.values()), None)
    cause, obstacles = _refusal(controller)
    if stuck:
        [(pod, cause)] = causes(last, [stuck])
        cause, obstacles = _next_replica_blockers(trials, sandbox, pod, cause, notes)
    if model and len(placed) > 1:
        notes += _shared_disks(sandbox, found, model)
    nodes, doubt = sandbox.state.objects.of(Node), doubt_in(cause)
    doubtful = bool(doubt) and fit < question.at_least
    answer = Replicas(
        _verdict(found, question, fit, cause),
        fit >= question.at_least,
        str(found),
        _requests(model or next(reversed(found.pods), None)),
        fit,
        not cause,
        [
            NodeReplicas(name, nodes[name].zone, nodes[name].pool, replicas)
            for name, replicas in sorted(placed.items(), key=lambda pair: (-pair[1], pair[0]))
        ],
        cause,
        obstacles,
        doubtful=doubtful,
        not_judged=[Unjudged(found.reference, doubt)] * doubtful,
        notes=list(dict.fromkeys(notes)),
    )
    doubts = trials.doubts(last)
    if stuck and not doubt and (grown := trials.with_autoscalers()):
        if not doubts:
            trials.so_far(f"{_count_text(found, question, fit)} without new nodes.")
        growth = Growth(grown, lambda each: _start(each, question)[:2], fit)
        answer, more = _with_new_nodes(answer, growth, found, question, doubts)
        doubts += more
    return concluded(answer, doubts, after)


def _start(
    trials: Trials, question: ReplicasQuestion
) -> tuple[Sandbox, WorkloadController, FoundWorkload]:
    sandbox = trials.sandbox(trials.backlog.state)
    if question.workload:
        found, controller = existing_workload(sandbox, question.workload)
    else:
        found, controller = workload_from(sandbox, question.manifests)
    if found.kind == "DaemonSet" or any(map(is_static_or_daemon, found.pods)):
        raise InputError(f"{found} has one pod on a node, and no replicas to count")
    # Only now, as the controller may copy one of them.
    for pod in trials.set_aside:
        sandbox.put(pod)
    return sandbox, controller, found


def _with_new_nodes(
    answer: Replicas,
    growth: Growth,
    found: FoundWorkload,
    question: ReplicasQuestion,
    told: list[Unjudged],
) -> tuple[Replicas, list[Unjudged]]:
    """Also the doubts about new nodes, if `at_least` rests on them. `told` are those of now."""
    now, wanted = answer.fit, question.at_least
    bound = max(min(question.most, now + MAX_ON_NEW_NODES), wanted)
    more = growth.up_to(bound, question.most)
    needed = None
    if now < wanted <= now + more.fit:
        needed = more if wanted == now + more.fit else growth.up_to(wanted)
    verdict = f"{_count_text(found, question, now)} now." if more.fit else answer.verdict
    verdict += f" {growth_text(more, needed if wanted > 1 else None, now, wanted)}"
    if not needed and (own := [each for each in more.doubts if each not in told]):
        verdict += f" The count with new nodes is in doubt: {own[0].why}."
    ok = now + more.fit >= wanted
    doubt = "" if ok else doubt_in(more.cause)
    answer = replace(
        answer,
        verdict=verdict,
        ok=ok,
        doubtful=bool(doubt),
        not_judged=[Unjudged(found.reference, doubt)] * bool(doubt),
        with_new_nodes=more,
    )
    return answer, needed.doubts if needed else []


def _refusal(controller: WorkloadController) -> tuple[str, list[Obstacle]]:
    if quota := exceeded_quota(controller.refusal):
        caption = f"the ResourceQuota {controller.key.namespace}/{quota.name}"
        return str(quota), [Obstacle(caption, 0, "", quota.amounts)]
    if not controller.refusal:
        return "", []
    refused = "the API server refuses the pod"
    return f"{refused}: {controller.refusal}", [Obstacle(refused, 0, "", controller.refusal)]


def _requests(pod: Pod | None) -> dict[str, str]:
    amounts = pod_requests(pod)[0] if pod else {}
    return {resource: format_amount(resource, n) for resource, n in amounts.items() if n}


def _next_replica_blockers(
    trials: Trials, sandbox: Sandbox, pod: Pod, cause: str, notes: list[str]
) -> tuple[str, list[Obstacle]]:
    """Asks again with preemption and with every blocker, which a simulation does not keep."""
    if not trials.engine.has_profile(pod):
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


def _count_text(found: FoundWorkload, question: ReplicasQuestion, fit: int) -> str:
    noun = "replica" if question.manifests else "more replica"
    count = counted(fit, noun) if fit else f"No {noun}"
    return f"{count} of {found.namespace}/{found.name} {'fit' if fit > 1 else 'fits'}"


def _verdict(found: FoundWorkload, question: ReplicasQuestion, fit: int, cause: str) -> str:
    if not fit and (doubt := doubt_in(cause)):
        return f"kscheduler cannot judge {found.namespace}/{found.name}: {doubt}."
    text = _count_text(found, question, fit)
    if not fit:
        return f"{text}: {cause}."
    if not cause:
        return f"At least {text}. Counting stopped there, at its bound."
    if doubt := doubt_in(cause):
        return f"At least {text}. kscheduler cannot judge the next: {doubt}."
    if fit < question.at_least:
        text = f"Only {text}, not {question.at_least:,}"
    return f"{text}. What stops the next: {cause}."
