"""The DaemonSet controller: one pod on each node that its template allows."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from scheduler_core.framework.cycle import Cycle
from scheduler_core.model.affinity import Affinity, NodeAffinity
from scheduler_core.model.errors import InputError
from scheduler_core.model.node import Node, Toleration, is_tolerated
from scheduler_core.model.pod import Pod, PodSpec
from scheduler_core.model.selectors import NodeSelector, NodeSelectorTerm, Requirement
from scheduler_core.model.workloads import DaemonSet
from scheduler_core.plugins.node_rules import wanted_nodes
from scheduler_core.simulate.sandbox import Sandbox, is_daemon
from scheduler_core.simulate.workloads import find_workload, prototype, renamed
from scheduler_core.state.cluster import on_node
from scheduler_core.state.pod_info import PodInfo

# The controller gives its pods these, so that a node's troubles do not keep them away.
_TOLERATIONS = tuple(
    Toleration(f"node.kubernetes.io/{key}", "Exists", effect=effect)  # type: ignore[arg-type]
    for effect, keys in (
        ("NoExecute", ("not-ready", "unreachable")),
        ("NoSchedule", ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")),
    )
    for key in keys
)


def reconcile(sandbox: Sandbox, nodes: Sequence[Node]) -> None:
    """After nodes have come or changed."""
    for owner in list(sandbox.state.objects.of(DaemonSet).values()):
        found = find_workload(sandbox.state, f"{owner.namespace}/DaemonSet/{owner.name}")
        try:
            _reconcile(sandbox, owner, prototype(sandbox, found), found.pods, nodes)
        except InputError as error:
            sandbox.note(f"{found} is left out, as its pods would be refused: {error.problem}.")


def roll_out(sandbox: Sandbox, owner: DaemonSet, model: Pod) -> None:
    pods = find_workload(sandbox.state, f"{owner.namespace}/DaemonSet/{owner.name}").pods
    _reconcile(sandbox, owner, model, pods, sandbox.state.nodes.objects)


def copy_unlisted(sandbox: Sandbox, model: Node, node: Node) -> None:
    """Static pods, and DaemonSets that the input lacks, are known only by the model's pods."""
    for pod in sorted(
        (i.pod for i in sandbox.before.pods.on_node(model.name)), key=lambda p: p.key
    ):
        owner = pod.metadata.controller
        fresh = Pod(replace(pod.metadata, creation_timestamp=None), pod.spec)
        if pod.is_static:
            name = f"{pod.name.removesuffix(f'-{model.name}')}-{node.name}"
            sandbox.create(on_node(renamed(fresh, name), node.name))
        elif owner and is_daemon(pod) and not pod.terminating:
            unlisted = sandbox.state.objects.get(DaemonSet, owner.name, pod.namespace) is None
            if unlisted:
                _start(sandbox, owner.name, fresh, node)


def _reconcile(
    sandbox: Sandbox, owner: DaemonSet, model: Pod, pods: Iterable[Pod], nodes: Sequence[Node]
) -> None:
    template, table = owner.spec.template.spec, sandbox.state.nodes
    selected = wanted_nodes(Pod(owner.metadata, template), table)
    present = {node: pod for pod in pods for node in _target(pod)}
    tolerations = template.tolerations + _TOLERATIONS
    for node in nodes:
        hard = [taint for taint in node.spec.taints if taint.effect != "PreferNoSchedule"]
        if not selected[table.row[node.name]]:
            if node.name in present:
                sandbox.remove(present[node.name])
        elif node.name not in present and all(is_tolerated(t, tolerations) for t in hard):
            _start(sandbox, owner.name, model, node)


def _start(sandbox: Sandbox, name: str, model: Pod, node: Node) -> None:
    """It gets its room at once: other pods reach a new node only when its daemons run."""
    pod = renamed(replace(model, spec=_tied(model.spec, node.name)), f"{name}-{node.name}")
    pod = sandbox.create(pod)
    if sandbox.engine.attempt(Cycle(sandbox.state, PodInfo(pod), sandbox.now)).decision.node:
        sandbox.put(on_node(pod, node.name))
        del sandbox.origins[pod.key]


def _tied(spec: PodSpec, node: str) -> PodSpec:
    term = NodeSelectorTerm(match_fields=(Requirement("metadata.name", "In", (node,)),))
    affinity = replace(
        spec.affinity or Affinity(), node_affinity=NodeAffinity(NodeSelector((term,)))
    )
    missing = tuple(t for t in _TOLERATIONS if t not in spec.tolerations)
    return replace(spec, node_name="", affinity=affinity, tolerations=spec.tolerations + missing)


def tied_to(pod: Pod, node: str) -> bool:
    return node in _target(pod)


def _target(pod: Pod) -> Iterator[str]:
    """A daemon's node, also while it waits for room there."""
    rules = pod.spec.affinity.node_affinity if pod.spec.affinity else None
    if pod.spec.node_name:
        yield pod.spec.node_name
    elif rules and rules.required:
        for term in rules.required.node_selector_terms:
            yield from (name for field in term.match_fields for name in field.values)
