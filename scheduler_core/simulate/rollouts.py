"""How each workload that a scenario applied or scaled ends up, and what holds a stalled one."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Literal

from scheduler_core.controllers.api_server import known_as
from scheduler_core.controllers.argo_rollout import RolloutController
from scheduler_core.controllers.daemon_pods import target_nodes
from scheduler_core.controllers.daemonset import DaemonSetController
from scheduler_core.controllers.deployment import DeploymentController, rollout_limits
from scheduler_core.controllers.job import JobController
from scheduler_core.controllers.refusals import exceeded_quota
from scheduler_core.controllers.statefulset import StatefulSetController
from scheduler_core.controllers.workload import Progress, WorkloadController
from scheduler_core.explain import Explanation, ExplanationContext
from scheduler_core.explain.rejections import blockers_of, obstacles_among
from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.decision import CANNOT_JUDGE, Decision
from scheduler_core.model.errors import ForbiddenError
from scheduler_core.model.pod import Pod
from scheduler_core.model.pod_spec import hard_constraints, pod_terms
from scheduler_core.model.text import counted, listed, place_word
from scheduler_core.model.workloads import WorkloadKey
from scheduler_core.plugins.pod_topology_spread.constraints import constraints_for, fully_labelled
from scheduler_core.simulate.apply import RUN_SUFFIX
from scheduler_core.simulate.hpa_headroom import Headroom, headroom_of
from scheduler_core.simulate.measures import ResultStruct
from scheduler_core.simulate.sandbox import WatchedRollout
from scheduler_core.simulate.simulation import Simulation
from scheduler_core.state import ClusterState, Delete
from scheduler_core.state.arrays import rows_of

MAX_TIMELINE = 200
MANIFEST_REFUSED = "the API server refuses the manifest"

NodeState = Literal["updated", "pending", "old", "missing", "unwanted"]


class RolloutStep(ResultStruct, frozen=True):
    old: int
    updated: int
    pending: int
    available: int

    @property
    def pods(self) -> int:
        return self.old + self.updated + self.pending


class NodeGroup(ResultStruct, frozen=True):
    """The nodes on which a DaemonSet ends up alike."""

    state: NodeState
    why: str
    nodes: list[str]


class RolloutFix(ResultStruct, frozen=True):
    """A change with which the whole rollout completes."""

    kind: str
    title: str
    side_effects: list[str] = []
    commands: list[str] = []
    """For a POSIX shell, in order."""
    patch: str = ""
    """YAML to merge into the manifest, for a change to the workload itself."""


class RolloutResult(ResultStruct, frozen=True):
    workload: str
    """As `namespace/Kind/name`."""
    outcome: Literal["completes", "stalls"]
    updated: int
    old: int
    pending: int
    why: str
    wanted: int
    revised: bool
    """Whether its template changed."""
    fails: bool
    """False for a stall that it had anyway, or that cannot be judged."""
    timeline: list[RolloutStep]
    skew: str = ""
    """How it leaves a spread constraint broken."""
    nodes: list[NodeGroup] = []
    autoscaling: Headroom | None = None
    fixes: list[RolloutFix] = []
    """The mildest first. `analysis.fixes` fills them in."""

    @property
    def name(self) -> str:
        namespace, _, name = self.workload.split("/", 2)
        return f"{namespace}/{name}"

    @property
    def owner(self) -> str:
        """The workload that its pods are listed under."""
        namespace, kind, name = self.workload.split("/", 2)
        return f"{namespace}/Job/{name}{RUN_SUFFIX}" if kind == "CronJob" else self.workload


def stalls(watched: WatchedRollout) -> bool:
    return bool(watched.refusal) or not (watched.ended or watched.controller.is_complete)


def rollout_fails(watched: WatchedRollout, simulation: Simulation) -> bool:
    controller, messages = watched.controller, simulation.sandbox.messages
    if watched.refusal or not stalls(watched):
        return bool(watched.refusal)
    waiting = [key for key, state in controller.states.items() if state == "pending"]
    if waiting and all(
        messages.get(key, "").startswith(CANNOT_JUDGE)
        or known_as(controller.pods[key]) in simulation.undecided
        for key in waiting
    ):
        return False
    unfinished = controller.revised or len(controller.old_pods()) > controller.held
    return unfinished or watched.was_under_way or controller.wanted > watched.wanted_before


def rollout_result(key: WorkloadKey, simulation: Simulation) -> RolloutResult:
    watched = simulation.sandbox.rollouts[key]
    controller, stalled = watched.controller, stalls(watched)
    end: Progress = watched.timeline[-1] if watched.ended else controller.progress()
    return RolloutResult(
        str(key),
        "stalls" if stalled else "completes",
        end.updated,
        end.old,
        end.pending,
        why_stalled(watched, simulation) if stalled else _why_held(watched),
        end.updated if watched.ended or watched.refusal else controller.wanted,
        controller.revised,
        rollout_fails(watched, simulation),
        [RolloutStep(*each) for each in _thinned(watched.timeline)],
        broken_spread(watched, simulation),
        _node_groups(controller, simulation)
        if isinstance(controller, DaemonSetController) and not watched.refusal
        else [],
        None if stalled else headroom_of(controller, simulation),
    )


def why_stalled(watched: WatchedRollout, simulation: Simulation) -> str:
    """What holds it, as a clause."""
    controller = watched.controller
    if watched.refusal:
        return f"{MANIFEST_REFUSED}: {watched.refusal}"
    if stale := stale_pod(controller):
        return (
            f"{stale.name} is Pending with an older template, and its StatefulSet will not "
            "replace it until it is deleted"
        )
    waiting = [controller.pods[key] for key, has in controller.states.items() if has == "pending"]
    new = [pod for pod in waiting if controller.revision_of(pod) == controller.target]
    if new and known_as(new[0]) in simulation.undecided:
        return _cause(new[0], simulation)
    if new:
        why = _old_pods_in_the_way(new[0], controller, simulation)
        return why + _limit(controller) if why else _cause(new[0], simulation)
    if why := controller.why_stuck:
        return why + _limit(controller)
    if why := controller.holdup():
        return why + (_limit(controller) if why == str(exceeded_quota(controller.refusal)) else "")
    if waiting:
        return f"an old pod is Pending: {simulation.cause(known_as(waiting[0]), {})}"
    stuck = sorted(pod.name for pod in controller.pods.values() if not controller.is_ready(pod))
    return f"it waits for {listed(stuck)}, which will neither become Ready nor go"


def stale_pod(controller: WorkloadController) -> Pod | None:
    """The Pending pod of an older template for which an ordered StatefulSet waits for ever."""
    if not (isinstance(controller, StatefulSetController) and controller.is_ordered):
        return None
    pod = controller.waits_for()
    outdated = pod and pod.awaits_node and controller.revision_of(pod) != controller.target
    return pod if pod and outdated and controller.would_update(pod) else None


def broken_spread(watched: WatchedRollout, simulation: Simulation) -> str:
    """Old pods count while new ones are placed, so the skew can pass maxSkew once they go."""
    controller = watched.controller
    pod = next(iter(controller.active[controller.target].values()), None)
    if pod is None or stalls(watched) or not hard_constraints(pod.spec):
        return ""
    if not controller.revised and controller.wanted == watched.wanted_before:
        return ""
    cycle = Cycle(simulation.state, pod, simulation.sandbox.now)
    rules = constraints_for(cycle, (), "DoNotSchedule")
    for rule in rules:
        key, per_node, counts = rule.spec.topology_key, rule.counts, Counter[str]()
        for row in rows_of(rule.included(cycle) & fully_labelled(cycle, rules)):
            counts[cycle.nodes.objects[row].metadata.labels[key]] += int(per_node[row])
        ranked = sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))
        if ranked and ranked[0][1] - ranked[-1][1] > rule.spec.max_skew:
            (fullest, most), (emptiest, fewest) = ranked[0], ranked[-1]
            return (
                f"{counted(most, 'pod')} in {fullest} and {fewest or 'none'} in {emptiest}, "
                f"although its maxSkew by {place_word(key)} is {rule.spec.max_skew}"
            )
    return ""


def _why_held(watched: WatchedRollout) -> str:
    """For one that completes: what it leaves undone, or what slows it."""
    controller = watched.controller
    if isinstance(controller, JobController) and controller.job and controller.job.spec.suspend:
        return "it is suspended, and makes no pod until it is resumed or admitted"
    if isinstance(controller, DeploymentController) and controller.pauses:
        return "its quota has no room for the surge, so it may pause for up to 17 minutes"
    if not (old := len(controller.old_pods())):
        return ""
    keep = f"{counted(old, 'pod')} {'keeps' if old == 1 else 'keep'} the old template"
    if isinstance(controller, DeploymentController):
        return f"it is paused, so {keep}"
    if isinstance(controller, StatefulSetController) and controller.partition:
        return f"{keep}, below the partition"
    return f"{keep} until deleted"


def _limit(controller: WorkloadController) -> str:
    """What keeps the old pods from going first, to follow a clause about them."""
    if not controller.old_pods():
        return ""
    if isinstance(controller, DaemonSetController):
        return ", and with maxSurge none goes first" if controller.limits[0] else ""
    if not isinstance(controller, DeploymentController):
        return ""
    if isinstance(controller, RolloutController) and controller.keeps_old:
        return ", and its strategy keeps every old pod until all new ones are Ready"
    surge, unavailable = rollout_limits(controller.spec)
    if unavailable:
        return f", and maxUnavailable lets only {unavailable:,} go first"
    stated = controller.spec.strategy.rolling_update.max_unavailable
    why = "is 0" if stated in (0, "0%") else f"({stated or '25%'}) rounds down to 0"
    return f", and no old pod may go first, as maxUnavailable {why}" if surge else ""


def _without_old_pods(controller: WorkloadController, simulation: Simulation) -> ClusterState:
    state = simulation.state.fork()
    for pod in controller.old_pods():
        state.apply(Delete(Pod, pod.key))
    return state


def _decide(pod: Pod, state: ClusterState, simulation: Simulation) -> Decision:
    sandbox = simulation.sandbox
    return sandbox.engine.without_preemption().decide(state, pod, sandbox.now, seed=sandbox.seed)


def _old_pods_in_the_way(pod: Pod, controller: WorkloadController, simulation: Simulation) -> str:
    """How they keep the pod out. Empty if it would have no node without them either."""
    if not (old := controller.old_pods()):
        return ""
    freed = _decide(pod, _without_old_pods(controller, simulation), simulation)
    now = _decide(pod, simulation.state, simulation)
    if freed.node is None or now.node:
        return ""
    first = obstacles_among(now, freed.feasible)[0]
    terms = pod_terms(pod.spec, anti=True) + pod_terms(old[0].spec, anti=True)
    place = place_word(terms[0].topology_key) if terms else "node"
    how = {
        "InterPodAffinity": f"fill every {place} that its anti-affinity allows",
        "NodePorts": "hold its host port on every node that it can use",
        "PodTopologySpread": "count in its spread constraint, which leaves no node for a new one",
        "NodeResourcesFit": f"hold the room, so a new one finds {first.caption}",
    }
    return f"the old revision's pods {how.get(first.plugin, f'are in the way ({first.caption})')}"


def _node_groups(controller: DaemonSetController, simulation: Simulation) -> list[NodeGroup]:
    groups = defaultdict[tuple[NodeState, str], list[str]](list)
    for name, account in _node_accounts(controller, simulation):
        groups[account].append(name)
    order = ("pending", "missing", "old", "updated", "unwanted")
    ranked = sorted(groups.items(), key=lambda pair: (order.index(pair[0][0]), -len(pair[1])))
    return [NodeGroup(*account, names) for account, names in ranked]


def _node_accounts(
    controller: DaemonSetController, simulation: Simulation
) -> Iterator[tuple[str, tuple[NodeState, str]]]:
    """A node that the rollout never reaches is tried too, as it would be in its turn."""
    surges = controller.limits[0]
    turn = simulation.state if surges else _without_old_pods(controller, simulation)
    for node in simulation.state.nodes.objects:
        pods = [pod for pod in controller.on_node[node.name].values() if not pod.terminating]
        new = next((pod for pod in pods if controller.revision_of(pod) == controller.target), None)
        if new and new.spec.node_name:
            yield node.name, ("updated", "")
        elif new:
            yield node.name, ("pending", _on_node(simulation.decision(known_as(new)), node.name))
        elif why := controller.why_unwanted(node):
            yield node.name, ("unwanted", why)
        elif pods:
            yield node.name, ("old", _would_fit(controller, node.name, turn, simulation))
        else:
            yield node.name, ("missing", controller.holdup() or "its old pod never stops")


def _would_fit(
    controller: DaemonSetController, node: str, state: ClusterState, simulation: Simulation
) -> str:
    try:
        pod = controller.pod_for(node)
    except ForbiddenError as error:
        return f"the new pod would be refused: {error.problem}"
    decision = simulation.sandbox.engine.decide(state, pod, simulation.sandbox.now)
    if decision.node or decision.preemption:
        return f"the new pod would fit{'' if decision.node else ' by preemption'}"
    return f"the new pod would not fit: {_on_node(decision, node)}"


def _cause(pod: Pod, simulation: Simulation) -> str:
    if node := pod.is_daemon and next(target_nodes(pod), ""):
        return f"on {node}, {_on_node(simulation.decision(known_as(pod)), node)}"
    return simulation.cause(known_as(pod), {})


def _on_node(decision: Decision | None, node: str) -> str:
    """Why a pod that has only this node does not get it."""
    if decision is None:
        return "its scheduler has no profile here"
    found = blockers_of(decision, decision.nodes.index(node)) if node in decision.nodes else []
    return (
        found[0].caption if found else Explanation(decision, ExplanationContext("simulated")).cause
    )


def _thinned(timeline: list[Progress]) -> list[Progress]:
    """Evenly spaced moments, with the first, the last, and the one with the fewest available."""
    last = len(timeline) - 1
    if last < MAX_TIMELINE:
        return timeline
    kept = {last * step // (MAX_TIMELINE - 2) for step in range(MAX_TIMELINE - 1)}
    kept.add(min(range(last), key=lambda index: timeline[index].available))
    return [timeline[index] for index in sorted(kept)]
