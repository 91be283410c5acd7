"""The NodeClaims whose nodes take no pods yet: how far each has come, and whether it is stuck."""

from collections.abc import Iterator
from datetime import timedelta

from msgspec.structs import replace

from scheduler_core.controllers.api_server import ApiServer
from scheduler_core.controllers.autoscalers.common.plan import Incoming, NewNode
from scheduler_core.controllers.autoscalers.common.requirements import merged, of_rules
from scheduler_core.controllers.autoscalers.karpenter.pools import node_of, nodes_of, with_size
from scheduler_core.model.karpenter import INITIALIZED, REGISTERED, NodeClaim
from scheduler_core.model.meta import Condition, ObjectMeta
from scheduler_core.model.node import HOSTNAME, INSTANCE_TYPE, Node, NodeSpec, NodeStatus, Taint
from scheduler_core.model.text import listed, span_text

# Karpenter gives a NodeClaim up after these. It waits for initialisation for ever.
_LAUNCH_TIMEOUT = timedelta(minutes=5)
_REGISTRATION_TIMEOUT = timedelta(minutes=15)
_WHILE_STARTING = (
    "karpenter.sh/unregistered",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unreachable",
    "readiness.k8s.io/",
)
_STAGES = ("Launched", "Registered", "Initialized")
STARTED = {REGISTERED: "true", INITIALIZED: "true"}


def incoming_claims(api: ApiServer) -> Iterator[Incoming]:
    """In the order in which Karpenter fills them."""
    for _, claim in sorted(api.state.objects.of(NodeClaim).items()):
        node = node_of(claim, api.state)
        started = claim.status.holds("Initialized") or (
            node and INITIALIZED in node.metadata.labels
        )
        if not (started or claim.metadata.deletion_timestamp):
            yield _incoming(api, claim, node)


def _incoming(api: ApiServer, claim: NodeClaim, node: Node | None) -> Incoming:
    ready = _once_started(with_size(claim, api.before), node)
    stage, stuck = _progress(api, claim, node)
    if ready.zone in api.closed_zones:
        stuck = f"its zone, {ready.zone}, is lost"
    kind = ready.metadata.labels.get(INSTANCE_TYPE, "")
    peers = [each for each in nodes_of(api.before, claim.pool) if each.name != ready.name]
    twin = next((n.name for n in peers if n.metadata.labels.get(INSTANCE_TYPE) == kind), "")
    like = twin or next((each.name for each in peers), "")
    conditions = tuple(Condition(stage, "True") for stage in _STAGES)
    done = replace(claim, status=replace(claim.status, node_name=ready.name, conditions=conditions))
    return Incoming(
        "Karpenter",
        claim.pool,
        claim.name,
        kind,
        claim.metadata.creation_timestamp,
        stage,
        stuck,
        NewNode(ready) if node else NewNode(ready, like, twin),
        writes=(done,),
    )


def _progress(api: ApiServer, claim: NodeClaim, node: Node | None) -> tuple[str, str]:
    age = api.now - (claim.metadata.creation_timestamp or api.now)
    launched, waited = claim.status.condition("Launched"), span_text(age.total_seconds())
    if node:
        stage = f"its node has joined, but {_holdup(claim, node)}"
        return stage, f"it is not initialised after {waited}" * (age > _REGISTRATION_TIMEOUT)
    if claim.status.holds("Launched") or claim.status.allocatable:
        stuck = f"no node has joined after {waited}" * (age > _REGISTRATION_TIMEOUT)
        return "its machine is starting", stuck
    stage = "the cloud has not started a machine yet"
    if launched and launched.reason not in ("", "AwaitingReconciliation"):
        return stage, f"its launch failed ({launched.reason})"
    return stage, f"it is not launched after {waited}" * (age > _LAUNCH_TIMEOUT)


def _holdup(claim: NodeClaim, node: Node) -> str:
    if not node.ready:
        return "is not Ready"
    if taints := [taint.key for taint in node.spec.taints if _goes_away(taint, claim)]:
        return f"still has the taint {listed(taints)}"
    has = {name for name, amount in node.status.allocatable.items() if amount.milli}
    if lacking := [r for r, q in claim.spec.resources.requests.items() if q.milli and r not in has]:
        return f"does not offer {listed(lacking)}"
    return "is not initialised"


def _goes_away(taint: Taint, claim: NodeClaim) -> bool:
    startup = ((each.key, each.effect) for each in claim.spec.startup_taints)
    return taint.key.startswith(_WHILE_STARTING) or (taint.key, taint.effect) in startup


def _once_started(claim: NodeClaim, node: Node | None) -> Node:
    promised = claim.status.allocatable or claim.status.capacity
    if node is None:
        rules = merged(of_rules(claim.spec.requirements))
        labels = {
            key: value for key, each in rules.items() if (value := each.example()) and each.only
        }
        if not rules.get(INSTANCE_TYPE) or not rules[INSTANCE_TYPE].single:
            labels.pop(INSTANCE_TYPE, None)
        name = claim.status.node_name or claim.name
        meta = ObjectMeta(name, labels=labels | claim.metadata.labels | {HOSTNAME: name})
        node = Node(meta, NodeSpec(taints=claim.spec.taints))
    reported = {name: amount for name, amount in node.status.allocatable.items() if amount.milli}
    status: NodeStatus = replace(
        node.status,
        capacity=claim.status.capacity or node.status.capacity,
        allocatable=promised | reported,
        conditions=(),
    )
    taints = tuple(taint for taint in node.spec.taints if not _goes_away(taint, claim))
    meta = replace(node.metadata, labels=node.metadata.labels | STARTED)
    return Node(meta, replace(node.spec, taints=taints), status)
