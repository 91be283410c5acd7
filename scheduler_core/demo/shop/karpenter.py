"""The demo's Karpenter. The model decides what is launched, and this plays it out over time."""

from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from functools import partial

from msgspec.structs import replace

from scheduler_core.controllers.api_server import ApiServer
from scheduler_core.controllers.autoscalers import scale_up
from scheduler_core.controllers.autoscalers.common.catalog import added
from scheduler_core.controllers.autoscalers.common.plan import Launch, Obstacle
from scheduler_core.controllers.autoscalers.karpenter.claims import STARTED
from scheduler_core.demo.shop.control_plane import DemoControlPlane
from scheduler_core.demo.shop.node_pools import EMPTY_FOR_SECONDS
from scheduler_core.demo.shop.nodes import KUBELET_READY
from scheduler_core.model.karpenter import (
    INITIALIZED,
    NODE_POOL,
    ClaimResources,
    NodeClaim,
    NodeClaimStatus,
    NodePool,
)
from scheduler_core.model.meta import Condition, ObjectMeta
from scheduler_core.model.node import HOSTNAME, Node, Taint
from scheduler_core.model.pod import Pod
from scheduler_core.model.quantity import CPU, Quantity
from scheduler_core.model.requests import Amounts, pod_requests

_INTERVAL = timedelta(seconds=5)
# Counted from the NodeClaim's creation. A cloud takes about twice as long.
_LAUNCHED, _REGISTERED, _INITIALIZED = (timedelta(seconds=each) for each in (3, 25, 35))
_SHUTDOWN = timedelta(seconds=8)
_NOT_READY = Taint("node.kubernetes.io/not-ready", "NoSchedule")
_DISRUPTED = Taint("karpenter.sh/disrupted", "NoSchedule")


class DemoKarpenter:
    def __init__(self, cluster: DemoControlPlane) -> None:
        self._cluster = cluster
        self._due = cluster.now
        self._empty_since: dict[str, datetime] = {}

    def adopt_nodes(self) -> None:
        """Gives NodeClaims to the nodes that were launched before the demo's past begins."""
        stages = "Launched", "Registered", "Initialized"
        for node in self._cluster.of(Node).values():
            if NODE_POOL in node.metadata.labels:
                self._cluster.put(self._at_stage(self._new_claim(node, {}), node, *stages))

    def poll(self) -> None:
        cluster = self._cluster
        if cluster.now < self._due:
            return
        self._due = cluster.now + _INTERVAL
        # Until a NodeClaim is launched, nobody knows how much of a limit it takes.
        if all(claim.status.holds("Launched") for claim in cluster.of(NodeClaim).values()):
            self._provision()
        self._remove_empty_nodes()

    def _provision(self) -> None:
        cluster = self._cluster
        pods = [pod for pod in cluster.state.waiting.values() if _is_unschedulable(pod)]
        api = ApiServer(cluster.state, cluster.engine, cluster.now, cluster.random.getrandbits(32))
        plan = scale_up(api, pods)
        claims = [(each.name, each.pods) for each in plan.incoming]
        claims += [(self._launch(each), each.pods) for each in plan.launches]
        for name, keys in claims:
            for key in keys:
                self._say(key, "Nominated", f"Pod should schedule on: nodeclaim/{name}")
        for key, obstacles in plan.refused.items():
            first = {each.pool: each for each in reversed(obstacles)}
            errors = "; ".join(self._error(first[pool]) for pool in sorted(first))
            self._say(key, "FailedScheduling", f"Failed to schedule pod, {errors}")

    def _launch(self, launch: Launch) -> str:
        cluster, planned = self._cluster, launch.new.node
        name = f"{launch.pool}-{planned.zone[-1]}-{cluster.names.suffix()}"
        node = replace(
            planned, metadata=ObjectMeta(name, labels=planned.metadata.labels | {HOSTNAME: name})
        )
        daemons = (pod for pod in cluster.pods_on(launch.new.like) if pod.is_daemon)
        requests: Amounts = {}
        for pod in (*daemons, *(cluster.of(Pod)[key] for key in launch.pods)):
            requests = added(requests, pod_requests(pod)[0] | {"pods": 1})
        claim = self._new_claim(node, requests)
        # Its type and its zone are not known until it is launched.
        labels = cluster.of(NodePool)[claim.pool].spec.template.metadata.labels
        meta = replace(claim.metadata, labels=labels | {NODE_POOL: claim.pool})
        cluster.put(replace(claim, metadata=meta))
        stages: dict[timedelta, Callable[[NodeClaim, Node], None]] = {
            _LAUNCHED: self._start_machine,
            _REGISTERED: self._register,
            _INITIALIZED: self._initialize,
        }
        for delay, act in stages.items():
            cluster.at(cluster.now + delay, partial(act, claim, node))
        return claim.name

    def _new_claim(self, node: Node, requests: Amounts) -> NodeClaim:
        cluster = self._cluster
        labels = {k: v for k, v in node.metadata.labels.items() if k not in (HOSTNAME, *STARTED)}
        amounts = {r: Quantity.from_milli(n if r == CPU else n * 1000) for r, n in requests.items()}
        template = cluster.of(NodePool)[node.pool].spec.template.spec
        meta = ObjectMeta(f"{node.pool}-{cluster.names.suffix()}", labels=labels)
        return cluster.served(NodeClaim(meta, replace(template, resources=ClaimResources(amounts))))

    def _at_stage(self, claim: NodeClaim, node: Node, *stages: str) -> NodeClaim:
        stored = self._cluster.of(NodeClaim).get(claim.key, claim).status.conditions
        reached = (Condition(s, "True", s, last_transition_time=self._cluster.now) for s in stages)
        name = "" if stages == ("Launched",) else node.name
        size = node.status.capacity, node.status.allocatable
        return replace(claim, status=NodeClaimStatus((*stored, *reached), name, *size))

    def _start_machine(self, claim: NodeClaim, node: Node) -> None:
        self._cluster.put(self._at_stage(claim, node, "Launched"))

    def _register(self, claim: NodeClaim, node: Node) -> None:
        labels = {key: value for key, value in node.metadata.labels.items() if key != INITIALIZED}
        starting = Node(
            replace(node.metadata, labels=labels),
            replace(node.spec, taints=(*node.spec.taints, _NOT_READY)),
            replace(node.status, conditions=(Condition("Ready", "False", "KubeletNotReady"),)),
        )
        self._cluster.put(self._at_stage(claim, node, "Registered"))
        self._cluster.add_node(starting)

    def _initialize(self, claim: NodeClaim, node: Node) -> None:
        stored = self._cluster.of(Node)[node.name]
        meta = replace(stored.metadata, labels=node.metadata.labels)
        self._cluster.put(
            Node(meta, node.spec, replace(stored.status, conditions=(KUBELET_READY,)))
        )
        self._cluster.put(self._at_stage(claim, node, "Initialized"))

    def _remove_empty_nodes(self) -> None:
        """Each pool's disruption budget lets one node go at a time."""
        cluster, now = self._cluster, self._cluster.now
        self._empty_since = {name: self._empty_since.get(name, now) for name in self._empty()}
        claims = cluster.of(NodeClaim)
        busy = {claim.pool for claim in claims.values() if claim.metadata.deletion_timestamp}
        for name, since in self._empty_since.items():
            claim = claims[name]
            if claim.pool not in busy and (now - since).total_seconds() >= EMPTY_FOR_SECONDS:
                busy.add(claim.pool)
                node = cluster.of(Node)[claim.status.node_name]
                tainted = replace(node.spec, taints=(*node.spec.taints, _DISRUPTED))
                for obj in (claim, replace(node, spec=tainted)):
                    cluster.put(
                        replace(obj, metadata=replace(obj.metadata, deletion_timestamp=now))
                    )
                cluster.at(now + _SHUTDOWN, partial(self._terminate, claim))

    def _empty(self) -> Iterator[str]:
        for claim in self._cluster.of(NodeClaim).values():
            pods = self._cluster.pods_on(claim.status.node_name)
            if claim.status.holds("Initialized") and all(pod.is_daemon for pod in pods):
                yield claim.name

    def _terminate(self, claim: NodeClaim) -> None:
        self._cluster.delete_node(claim.status.node_name)
        self._cluster.delete(claim)

    def _say(self, key: str, reason: str, message: str) -> None:
        """Only its latest word on a pod is kept, so that Events do not pile up."""
        cluster, pod = self._cluster, self._cluster.of(Pod)[key]
        earlier = [event for event in cluster.events_about(pod) if event.from_autoscaler]
        if [event.message for event in earlier] != [message]:
            for event in earlier:
                cluster.delete(event)
            cluster.record_event("karpenter", pod, reason, message)

    def _error(self, obstacle: Obstacle) -> str:
        """The start of the real Karpenter's message."""
        key, template = obstacle.key, self._cluster.of(NodePool).get(obstacle.pool)
        if template is None:
            return obstacle.why
        claim = template.spec.template
        has = (claim.metadata.labels | {NODE_POOL: obstacle.pool}).get(key)
        match obstacle.kind:
            case "taint":
                return f"did not tolerate taint (taint={claim.spec.taints[0]})"
            case "limit":
                return (
                    "all available instance types exceed limits for nodepool "
                    f"(NodePool={obstacle.pool})"
                )
            case "requirement" if has:
                wanted = f"{key} In [{' '.join(obstacle.values)}]"
                return f"incompatible requirements, key {key}, {wanted} not in {key} In [{has}]"
            case "topology":
                return f"unsatisfiable topology constraint, key={key}"
            case "size":
                return "no instance type has enough resources"
        return "incompatible requirements"


def _is_unschedulable(pod: Pod) -> bool:
    condition = pod.condition("PodScheduled")
    failed = condition is not None and condition.reason == "Unschedulable"
    return failed and not (pod.is_daemon or pod.status.nominated_node_name)
