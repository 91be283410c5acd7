"""Running DaemonSets in a sandbox: one pod on each node that the template allows."""

from collections.abc import Iterable, Sequence
from itertools import chain, count

from msgspec.structs import replace

from scheduler_core.controllers.daemonset import (
    daemon_tolerations,
    pinned_to_node,
    target_nodes,
    tolerates_node,
)
from scheduler_core.framework.cycle import Cycle
from scheduler_core.model.errors import InputError
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.workloads import DaemonSet
from scheduler_core.plugins.common.node_selectors import matching_nodes
from scheduler_core.simulate.sandbox import Sandbox
from scheduler_core.simulate.workloads import find_workload, prototype, renamed
from scheduler_core.state.cluster import on_node
from scheduler_core.state.pod_info import PodInfo


def reconcile(sandbox: Sandbox, nodes: Sequence[Node]) -> None:
    """Creates and deletes DaemonSet pods on nodes that are new or changed."""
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
    """Copies the model node's static pods, and its pods of DaemonSets that the input lacks."""
    pods = (info.pod for info in sandbox.before.pods.on_node(model.name))
    for pod in sorted(pods, key=lambda pod: pod.key):
        owner = pod.metadata.controller
        if pod.is_static:
            fresh = Pod(replace(pod.metadata, creation_timestamp=None), pod.spec)
            stem = pod.name.removesuffix(f"-{model.name}")
            sandbox.count_new_pods(1)
            sandbox.create(on_node(_named(sandbox, fresh, stem, node), node.name))
        elif owner and is_unlisted(sandbox, pod):
            selected = pod.spec.node_selector.items() <= node.metadata.labels.items()
            if selected and tolerates_node(pod.spec, node):
                sandbox.count_new_pods(1)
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
    selected = matching_nodes(Pod(owner.metadata, template), table)
    present = {node: pod for pod in pods for node in target_nodes(pod)}
    lacking = []
    for node in nodes:
        if not selected[table.row[node.name]] or template.node_name not in ("", node.name):
            if node.name in present:
                sandbox.remove(present[node.name])
        elif node.name not in present and tolerates_node(template, node):
            lacking.append(node)
    sandbox.count_new_pods(len(lacking))
    for node in lacking:
        _start(sandbox, owner.name, model, node)


def _named(sandbox: Sandbox, model: Pod, stem: str, node: Node) -> Pod:
    first = f"{stem}-{node.name}"
    names = chain([first], (f"{first}-{number}" for number in count(2)))
    return renamed(
        model, next(name for name in names if sandbox.is_name_free(model.namespace, name))
    )


def _start(sandbox: Sandbox, name: str, model: Pod, node: Node) -> None:
    """Binds the pod at once: other pods reach a new node only after its DaemonSet pods run."""
    spec = replace(
        pinned_to_node(model.spec, node.name), tolerations=daemon_tolerations(model.spec)
    )
    pod = sandbox.create(_named(sandbox, replace(model, spec=spec), name, node))
    if sandbox.engine.attempt(Cycle(sandbox.state, PodInfo(pod), sandbox.now)).decision.node:
        sandbox.put(on_node(pod, node.name))
        del sandbox.origins[pod.key]
