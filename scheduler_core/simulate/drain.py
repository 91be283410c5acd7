"""Draining nodes through the Eviction API, and replacing a pool's nodes one by one."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from scheduler_core.controllers.api_server import known_as
from scheduler_core.disruption.pdbs import PDBRefusal
from scheduler_core.model.errors import InputError
from scheduler_core.model.meta import Labels, ObjectMeta
from scheduler_core.model.node import ARCHITECTURE, INSTANCE_TYPE_LABELS, Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.pod_spec import all_containers
from scheduler_core.model.quantity import CPU, MEMORY
from scheduler_core.model.text import listed
from scheduler_core.simulate import node_steps
from scheduler_core.simulate.doubts import untried_images
from scheduler_core.simulate.new_nodes import add_copies
from scheduler_core.simulate.sandbox import PoolProgress, Sandbox, is_static_or_daemon
from scheduler_core.simulate.scenario import AddNodes, Nodes, NodeSelection, ReplacePool

_ARCHITECTURE = (ARCHITECTURE, f"beta.{ARCHITECTURE}")
# Providers repeat a type's family, size and GPUs under keys of their own.
_MACHINE_LABEL = re.compile(r"/(instance-|machine-family|sku-|gke-accelerator)|^nvidia\.com/")
# How AWS, Google Cloud and Azure name their Arm machines.
_ARM_TYPE = re.compile(r"a1\.|[a-z]+\d+g[a-z]*\.|(t2|c4|n4)a-|Standard_[A-Z]+\d+p")


def drain(sandbox: Sandbox, selection: NodeSelection) -> None:
    """Evicts as fast as PDBs allow, and waits. Sets `blocked` if some pods never go."""
    names = tuple(node.name for node in node_steps.select_old(sandbox, selection))
    node_steps.cordon(sandbox, selection)
    pods = (pod for name in names for pod in sandbox.pods_on(name))
    listed_once = {
        pod.key: pod.metadata.uid
        for pod in sorted(pods, key=lambda pod: pod.key)
        if not (is_static_or_daemon(pod) or pod.key in sandbox.lost)
    }
    sandbox.catch_up_with([sandbox.state.objects.of(Pod)[key] for key in listed_once])
    while True:
        revision = sandbox.state.revision
        refusals = _evict_allowed(sandbox, _remaining(sandbox, listed_once))
        sandbox.run()
        if not (left := _remaining(sandbox, listed_once)) or sandbox.state.revision == revision:
            break
    for pod in left:
        sandbox.lost.pop(pod.key, None)
        sandbox.placements.pop(pod.key, None)
        sandbox.blocked[pod.key] = refusals.get(pod.key) or _never_stops(sandbox, pod)


def replace_pool(sandbox: Sandbox, step: ReplacePool) -> None:
    old = node_steps.select(sandbox.state, Nodes(pool=step.pool))
    progress = PoolProgress(step.pool, len(old))
    sandbox.pools.append(progress)
    machine = _machine(sandbox, step, old[0])
    labels = _new_labels(step, machine)
    adding = AddNodes(
        pool=step.pool, allocatable=step.allocatable, labels=labels, taints=step.taints
    )
    _doubt_images(sandbox, step, old, labels.get(ARCHITECTURE, ""))
    devices_of = machine.name if machine else None
    size = max(step.surge, 1)
    for batch in (old[start : start + size] for start in range(0, len(old), size)):
        names = tuple(node.name for node in batch)
        models = [_on_machine(node, machine) if machine else node for node in batch]
        if step.surge:
            add_copies(sandbox, models, adding, devices_of)
            sandbox.run()
        drain(sandbox, names)
        if sandbox.blocked:
            progress.blocked_at = sandbox.state.objects.of(Pod)[min(sandbox.blocked)].spec.node_name
            return
        node_steps.remove_nodes(sandbox, names)
        if not step.surge:
            sandbox.run()
            add_copies(sandbox, models, adding, devices_of)
        sandbox.run()
        progress.replaced += len(batch)
        since = progress.stranded_at
        progress.stranded_at = {
            key: since.get(key, listed(names)) for key in _without_node(sandbox)
        }


def _remaining(sandbox: Sandbox, listed_once: dict[str, str]) -> list[Pod]:
    """A pod that comes back to the node, because it tolerates the cordon, is not waited for."""
    pods = map(sandbox.state.objects.of(Pod).get, listed_once)
    return [
        pod for pod in pods if pod and pod.metadata.uid == listed_once[pod.key] and not pod.finished
    ]


def _evict_allowed(sandbox: Sandbox, pods: list[Pod]) -> dict[str, PDBRefusal]:
    pdbs, refusals = sandbox.pdbs(), {}
    running = sandbox.in_any_order([pod for pod in pods if not pod.terminating])
    for pod in running:
        if refusal := pdbs.try_evicting(pod):
            refusals[pod.key] = refusal
    for pod in pods:
        if pod.terminating and pod.key not in sandbox.removed:
            sandbox.evict(pod)
    for pod in running:
        if pod.key not in refusals:
            sandbox.drained_namespaces.add(pod.namespace)
            sandbox.drained.setdefault(known_as(pod), pod)
            sandbox.evict(pod)
    return refusals


def _never_stops(sandbox: Sandbox, pod: Pod) -> PDBRefusal:
    if sandbox.state.objects.of(Node)[pod.spec.node_name].ready:
        return PDBRefusal((), "it has long been terminating, and a drain waits until it is gone")
    return PDBRefusal((), "its node is not Ready, so nothing confirms that it has stopped")


def _without_node(sandbox: Sandbox) -> Iterator[str]:
    yield from (
        known_as(pod) for key, pod in sandbox.state.waiting.items() if key in sandbox.created
    )
    yield from map(known_as, sandbox.lost.values())
    for controller in sandbox.controllers.running.values():
        yield from map(known_as, controller.unreplaced())


def _machine(sandbox: Sandbox, step: ReplacePool, old: Node) -> Node | None:
    """A node of the new instance type. If the cluster has none, a plain one without a name."""
    if not step.instance_type:
        return None
    for node in sandbox.before.nodes.objects:
        if step.instance_type in map(node.metadata.labels.get, INSTANCE_TYPE_LABELS):
            return node
    if not {CPU, MEMORY} <= step.allocatable.keys():
        problem = f"needs cpu and memory, as no node is a {step.instance_type} to take them from"
        raise InputError(problem, field="allocatable")
    was_arm = _ARM_TYPE.match(old.metadata.labels.get(INSTANCE_TYPE_LABELS[0], ""))
    guess = "arm64" if _ARM_TYPE.match(step.instance_type) else "amd64" if was_arm else ""
    room = {name: amount for name, amount in old.status.allocatable.items() if "/" not in name}
    labels = dict.fromkeys(_ARCHITECTURE if guess else (), guess)
    return Node(ObjectMeta(labels=labels), status=replace(old.status, allocatable=room))


def _on_machine(node: Node, machine: Node) -> Node:
    labels = {k: v for k, v in node.metadata.labels.items() if not _MACHINE_LABEL.search(k)}
    return Node(replace(node.metadata, labels=labels), node.spec, machine.status)


def _new_labels(step: ReplacePool, machine: Node | None) -> Labels:
    known = machine.metadata.labels if machine else {}
    labels = {k: v for k, v in known.items() if _MACHINE_LABEL.search(k) or k in _ARCHITECTURE}
    for keys, value in (
        (INSTANCE_TYPE_LABELS, step.instance_type),
        (_ARCHITECTURE, step.architecture),
    ):
        labels |= dict.fromkeys(keys if value else (), value)
    return labels | step.labels


def _doubt_images(sandbox: Sandbox, step: ReplacePool, old: list[Node], architecture: str) -> None:
    if architecture and not step.multi_arch:
        pods = (pod for node in old for pod in sandbox.pods_on(node.name))
        images = {container.image for pod in pods for container in all_containers(pod.spec)}
        if why := untried_images(sandbox.state, images, architecture):
            sandbox.doubt(f"the pool {step.pool}", f"{why}; if so, set multiArch: true")
