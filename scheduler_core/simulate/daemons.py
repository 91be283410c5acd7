"""The DaemonSet controller: one pod on each node that its template allows."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count

from msgspec.structs import replace

from scheduler_core.framework.cycle import Cycle
from scheduler_core.model.errors import InputError
from scheduler_core.model.node import Node, Toleration, is_tolerated
from scheduler_core.model.pod import Pod, PodSpec
from scheduler_core.model.workloads import DaemonSet
from scheduler_core.plugins.node_rules import wanted_nodes
from scheduler_core.simulate.placing import tied
from scheduler_core.simulate.sandbox import Sandbox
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
_ON_HOST_NETWORK = Toleration(
    "node.kubernetes.io/network-unavailable", "Exists", effect="NoSchedule"
)


def reconcile(sandbox: Sandbox, nodes: Sequence[Node]) -> None:
    """After nodes have come or changed."""
    for owner in list(sandbox.state.objects.of(DaemonSet).values()):
        found = find_workload(sandbox.state, f"{owner.namespace}/DaemonSet/{owner.name}")
        try:
            model = prototype(sandbox, found)
        except InputError as error:
            sandbox.note(f"{found} is left out, as its pods would be refused: {error.problem}.")
        else:
            _reconcile(sandbox, owner, model, found.pods, nodes)


def roll_out(sandbox: Sandbox, owner: DaemonSet, model: Pod) -> None:
    pods = find_workload(sandbox.state, f"{owner.namespace}/DaemonSet/{owner.name}").pods
    _reconcile(sandbox, owner, model, pods, sandbox.state.nodes.objects)


def copy_unlisted(sandbox: Sandbox, model: Node, node: Node) -> None:
    """Static pods, and DaemonSets that the input lacks, are known only by the model's pods."""
    pods = (info.pod for info in sandbox.before.pods.on_node(model.name))
    for pod in sorted(pods, key=lambda pod: pod.key):
        owner = pod.metadata.controller
        if pod.is_static:
            fresh = Pod(replace(pod.metadata, creation_timestamp=None), pod.spec)
            stem = pod.name.removesuffix(f"-{model.name}")
            sandbox.expect(1)
            sandbox.create(on_node(_named(sandbox, fresh, stem, node), node.name))
        elif owner and is_unlisted(sandbox, pod):
            selected = pod.spec.node_selector.items() <= node.metadata.labels.items()
            if selected and _tolerates(pod.spec, node):
                sandbox.expect(1)
                _start(sandbox, owner.name, sandbox.successor(pod), node)


def is_unlisted(sandbox: Sandbox, pod: Pod) -> bool:
    """Whether it is the pod of a DaemonSet that the input lacks."""
    owner = pod.metadata.controller
    if owner is None or not pod.is_daemon or pod.terminating:
        return False
    return sandbox.state.objects.get(DaemonSet, owner.name, pod.namespace) is None


def _reconcile(
    sandbox: Sandbox, owner: DaemonSet, model: Pod, pods: Iterable[Pod], nodes: Sequence[Node]
) -> None:
    template, table = owner.spec.template.spec, sandbox.state.nodes
    selected = wanted_nodes(Pod(owner.metadata, template), table)
    present = {node: pod for pod in pods for node in _target(pod)}
    lacking = []
    for node in nodes:
        if not selected[table.row[node.name]] or template.node_name not in ("", node.name):
            if node.name in present:
                sandbox.remove(present[node.name])
        elif node.name not in present and _tolerates(template, node):
            lacking.append(node)
    sandbox.expect(len(lacking))
    for node in lacking:
        _start(sandbox, owner.name, model, node)


def _tolerations(spec: PodSpec) -> tuple[Toleration, ...]:
    added = _TOLERATIONS + (_ON_HOST_NETWORK,) * spec.host_network
    # Those that admission gave a time limit are replaced.
    limited = {(t.key, t.effect) for t in added}
    return tuple(t for t in spec.tolerations if (t.key, t.effect) not in limited) + added


def _tolerates(spec: PodSpec, node: Node) -> bool:
    hard = (taint for taint in node.spec.taints if taint.effect != "PreferNoSchedule")
    return all(is_tolerated(taint, _tolerations(spec)) for taint in hard)


def _named(sandbox: Sandbox, model: Pod, stem: str, node: Node) -> Pod:
    first = f"{stem}-{node.name}"
    names = chain([first], (f"{first}-{number}" for number in count(2)))
    return renamed(model, next(name for name in names if sandbox.is_free(model.namespace, name)))


def _start(sandbox: Sandbox, name: str, model: Pod, node: Node) -> None:
    """It gets its room at once: other pods reach a new node only when its daemons run."""
    spec = replace(tied(model.spec, node.name), tolerations=_tolerations(model.spec))
    pod = sandbox.create(_named(sandbox, replace(model, spec=spec), name, node))
    if sandbox.engine.attempt(Cycle(sandbox.state, PodInfo(pod), sandbox.now)).decision.node:
        sandbox.put(on_node(pod, node.name))
        del sandbox.origins[pod.key]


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
