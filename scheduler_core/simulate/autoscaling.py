"""Lets the autoscalers act in a sandbox: they decide, and their nodes start."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator
from datetime import timedelta
from functools import cached_property, partial

from scheduler_core.controllers.autoscalers import KINDS, has_autoscaler, scale_up
from scheduler_core.controllers.autoscalers.common.liveness import why_not_running
from scheduler_core.controllers.autoscalers.common.plan import Autoscaler, Incoming, Launch, ScaleUp
from scheduler_core.controllers.controller import workload_pods
from scheduler_core.framework.decision import CANNOT_JUDGE
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.workloads import DaemonSet, WorkloadKey, workload_key
from scheduler_core.simulate.new_nodes import join
from scheduler_core.simulate.packing import Packing
from scheduler_core.simulate.sandbox import Sandbox
from scheduler_core.simulate.scenario import MAX_NEW_NODES
from scheduler_core.simulate.zones import zones_down
from scheduler_core.state import ClusterState
from scheduler_core.state.objects import Kind

# The scheduler may give a pod's node to others. A pod that misses so many is not helped by nodes.
_MAX_NODES_PER_POD = 4
_MAX_WAVES = 3
_READ: tuple[Kind, ...] = *KINDS, Node, DaemonSet
_BETWEEN_WAVES = timedelta(milliseconds=30)
MAY_NEVER_START = "its new nodes may never start"


def start_autoscalers(sandbox: Sandbox) -> None:
    """They act only if the cluster has any, or once a step has given it one."""
    sandbox.autoscale, sandbox.autoscales = _Autoscaling(sandbox).act, True


def running_pods(state: ClusterState, workload: WorkloadKey) -> int:
    pods = (pod for pod in workload_pods(state, *workload) if not (pod.finished or pod.terminating))
    nodes = (state.objects.get(Node, pod.spec.node_name) for pod in pods)
    return sum(node.ready for node in nodes if node)


def pool_kind(autoscaler: Autoscaler) -> str:
    return "NodePool" if autoscaler == "Karpenter" else "NodeGroup"


def pool_reference(launch: Launch | Incoming) -> str:
    return f"{pool_kind(launch.autoscaler)}/{launch.pool}"


def stuck_pools(incoming: Iterable[Incoming], closed_zones: Container[str]) -> dict[str, str]:
    """Why each pool's next nodes may not start either. A lost zone says nothing about the pool."""
    return {
        each.pool: f"its node {each.name} is stuck, as {each.stuck}"
        for each in incoming
        if each.stuck and each.new.node.zone not in closed_zones
    }


class _Autoscaling:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._tries = Counter[str]()
        self._nominated: dict[str, str] = {}
        self._idle_at: object = None
        """What they saw when they last did nothing."""
        self._launched = 0

    def act(self) -> bool:
        sandbox, state = self._sandbox, self._sandbox.state
        if not (state.waiting and has_autoscaler(state)):
            return False
        if self._release_unused_room():
            return True
        pods = list(self._unschedulable())
        seen = {pod.key for pod in pods}, *map(state.objects.version, _READ)
        if not pods or seen == self._idle_at:
            return False
        sandbox.closed_zones |= self._zones_down
        sandbox.scale_ups.append(plan := scale_up(sandbox, pods, partial(Packing.beside, sandbox)))
        self._launched += len(plan.launches)
        coming: list[Launch | Incoming] = [each for each in plan.incoming if not each.stuck]
        if self._launched <= MAX_NEW_NODES:
            coming += plan.launches
        else:
            sandbox.doubt(Node.__name__, f"more than {MAX_NEW_NODES:,} nodes would be launched")
        self._doubt(plan)
        if not coming:
            self._idle_at = seen
            return False
        self._tries.update(key for each in plan.launches for key in each.pods)
        for workload in set(map(workload_key, pods)):
            now = running_pods(state, workload)
            sandbox.fewest_running[workload] = min(now, sandbox.fewest_running.get(workload, now))
        sandbox.gambled |= len(pods) > 1
        if sandbox.shuffled:
            self._start_in_any_order(coming)
        else:
            self._start(coming)
            self._follow(plan)
        return True

    @cached_property
    def _zones_down(self) -> set[str]:
        return zones_down(self._sandbox.before)

    def _unschedulable(self) -> Iterator[Pod]:
        sandbox = self._sandbox
        for key, pod in sandbox.state.waiting.items():
            if pod.is_daemon or pod.spec.scheduling_gates or key in sandbox.state.nominations:
                continue
            if sandbox.engine.has_profile(pod):
                refused = key in sandbox.messages and not sandbox.messages[key].startswith(
                    CANNOT_JUDGE
                )
            else:
                condition = pod.condition("PodScheduled")
                refused = (
                    bool(condition and condition.reason == "Unschedulable") and not self._tries[key]
                )
            if refused and self._tries[key] < _MAX_NODES_PER_POD:
                yield pod

    def _doubt(self, plan: ScaleUp) -> None:
        sandbox = self._sandbox
        stuck = stuck_pools(plan.incoming, sandbox.closed_zones)
        acting = {launch.autoscaler for launch in plan.launches}
        stopped = {each: why_not_running(sandbox, each) for each in acting}
        for launch in plan.launches:
            if why := stopped[launch.autoscaler] or stuck.get(launch.pool, launch.doubt):
                sandbox.doubt(pool_reference(launch), f"{MAY_NEVER_START}: {why}")

    def _start(self, coming: list[Launch | Incoming]) -> None:
        join(self._sandbox, [each.new for each in coming])
        for each in coming:
            for obj in each.writes if isinstance(each, Incoming) else ():
                self._sandbox.put(obj)

    def _start_in_any_order(self, coming: list[Launch | Incoming]) -> None:
        """The scheduler knows nothing of the plan, and fills the nodes that start first."""
        sandbox = self._sandbox
        coming = sandbox.in_any_order(coming)
        waves = sandbox.random.randint(1, min(len(coming), _MAX_WAVES))
        for wave in range(waves):
            sandbox.at(
                sandbox.now + wave * _BETWEEN_WAVES, partial(self._start, coming[wave::waves])
            )

    def _follow(self, plan: ScaleUp) -> None:
        """In the plain order each pod tries the node that was meant for it, as a nominee does."""
        sandbox, waiting = self._sandbox, self._sandbox.state.waiting
        self._nominated = {
            key: node
            for key, node in plan.planned().items()
            if key in waiting and sandbox.engine.has_profile(waiting[key])
        }
        sandbox.state.nominations |= self._nominated
        sandbox.steered |= self._nominated
        sandbox.requeue([waiting[key] for key in self._nominated])

    def _release_unused_room(self) -> bool:
        """True if some pods did not get their nodes, which others may now have."""
        state = self._sandbox.state
        missed = [
            key for key, node in self._nominated.items() if state.nominations.get(key) == node
        ]
        for key in missed:
            del state.nominations[key]
        retry = any(key in state.waiting for key in self._nominated)
        self._nominated = {}
        if retry:
            self._sandbox.requeue([each.pod for each in self._sandbox.scheduler.queue])
        return retry
