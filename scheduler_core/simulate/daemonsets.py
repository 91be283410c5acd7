"""The pods that a new or changed node gets before any other: DaemonSet pods and static pods."""

from collections.abc import Sequence
from itertools import islice

from msgspec.structs import replace

from scheduler_core.controllers.daemon_pods import target_nodes
from scheduler_core.controllers.daemonset import DaemonSetController
from scheduler_core.framework.cycle import Cycle
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.workloads import DaemonSet, WorkloadKey, workload_key
from scheduler_core.simulate.sandbox import Sandbox
from scheduler_core.state import ClusterState
from scheduler_core.state.cluster import on_node


def reconcile(sandbox: Sandbox, nodes: Sequence[Node]) -> None:
    """Creates and deletes DaemonSet pods on nodes that are new or changed."""
    for owner in list(sandbox.state.objects.of(DaemonSet).values()):
        controller = _controller(sandbox, WorkloadKey(owner.namespace, owner.kind, owner.name))
        controller.look_at(node.name for node in nodes)
        _start_at_once(sandbox, controller)


def copy_unlisted(sandbox: Sandbox, source: ClusterState, model: str, node: Node) -> None:
    """Copies the model node's static pods, and its pods of DaemonSets that the input lacks."""
    for pod in sorted((info.pod for info in source.pods.on_node(model)), key=lambda p: p.key):
        if pod.is_static:
            name = sandbox.pod_name(pod, f"{pod.name.removesuffix(f'-{model}')}-{node.name}")
            meta = replace(pod.metadata, name=name, creation_timestamp=None)
            sandbox.count_new_pods(1)
            sandbox.create(on_node(Pod(meta, pod.spec), node.name))
        elif is_unlisted(sandbox, pod):
            controller = _controller(sandbox, workload_key(pod))
            controller.run_on(node.name, pod)
            _start_at_once(sandbox, controller)


def is_unlisted(sandbox: Sandbox, pod: Pod) -> bool:
    """Whether it is the pod of a DaemonSet that the input lacks."""
    owner = pod.metadata.controller
    if owner is None or not pod.is_daemon or pod.terminating:
        return False
    return sandbox.state.objects.get(DaemonSet, owner.name, pod.namespace) is None


def _controller(sandbox: Sandbox, key: WorkloadKey) -> DaemonSetController:
    controller = sandbox.controllers.of(key)
    assert isinstance(controller, DaemonSetController)
    return controller


def _start_at_once(sandbox: Sandbox, controller: DaemonSetController) -> None:
    """Other pods reach a new node only after its DaemonSet pods run, so these skip the queue."""
    known = len(sandbox.created)
    controller.sync()
    if controller.refusal:
        sandbox.note(f"{controller.key} gets no pod on some nodes, as {controller.holdup()}.")
    for pod in islice(reversed(sandbox.created.values()), len(sandbox.created) - known):
        if sandbox.engine.attempt(Cycle(sandbox.state, pod, sandbox.now)).decision.node:
            sandbox.bind(pod, next(target_nodes(pod)))
