"""Draining nodes through the Eviction API, and replacing a pool's nodes one by one."""

from collections.abc import Iterator

from msgspec.structs import replace

from scheduler_core.controllers.api_server import known_as
from scheduler_core.disruption.pdbs import PDBRefusal
from scheduler_core.model.errors import InputError
from scheduler_core.model.meta import Labels
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.pod_spec import all_containers
from scheduler_core.model.quantity import CPU, MEMORY
from scheduler_core.model.text import listed
from scheduler_core.simulate import node_steps
from scheduler_core.simulate.new_nodes import add_copies
from scheduler_core.simulate.sandbox import PoolProgress, Sandbox, is_static_or_daemon
from scheduler_core.simulate.scenario import AddNodes, Nodes, NodeSelection, ReplacePool

_INSTANCE_TYPE = ("node.kubernetes.io/instance-type", "beta.kubernetes.io/instance-type")
_ARCHITECTURE = ("kubernetes.io/arch", "beta.kubernetes.io/arch")


def drain(sandbox: Sandbox, selection: NodeSelection) -> None:
    """Evicts as fast as PDBs allow, and waits. Sets `blocked` if some pods never go."""
    names = tuple(node.name for node in node_steps.select_old(sandbox, selection))
    node_steps.cordon(sandbox, names)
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
    example = _example_node(sandbox, step)
    labels = _new_labels(step, example)
    adding = AddNodes(
        pool=step.pool, allocatable=step.allocatable, labels=labels, taints=step.taints
    )
    _doubt_images(sandbox, step, old, labels.get(_ARCHITECTURE[0], ""))
    size = max(step.surge, 1)
    for batch in (old[start : start + size] for start in range(0, len(old), size)):
        names = tuple(node.name for node in batch)
        models = [replace(node, status=(example or node).status) for node in batch]
        if step.surge:
            add_copies(sandbox, models, adding)
            sandbox.run()
        drain(sandbox, names)
        if sandbox.blocked:
            progress.blocked_at = sandbox.state.objects.of(Pod)[min(sandbox.blocked)].spec.node_name
            return
        node_steps.remove_nodes(sandbox, names)
        if not step.surge:
            sandbox.run()
            add_copies(sandbox, models, adding)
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


def _example_node(sandbox: Sandbox, step: ReplacePool) -> Node | None:
    if not step.instance_type:
        return None
    nodes = sandbox.before.nodes.objects
    found = (n for n in nodes if step.instance_type in map(n.metadata.labels.get, _INSTANCE_TYPE))
    example = next(found, None)
    if example is None and not {CPU, MEMORY} <= step.allocatable.keys():
        problem = f"needs cpu and memory, as no node is a {step.instance_type} to take them from"
        raise InputError(problem, field="allocatable")
    return example


def _new_labels(step: ReplacePool, example: Node | None) -> Labels:
    known = example.metadata.labels if example else {}
    # Providers repeat the type's family, size and CPUs under keys of their own.
    labels = {k: v for k, v in known.items() if "/instance-" in k or k in _ARCHITECTURE}
    for keys, value in ((_INSTANCE_TYPE, step.instance_type), (_ARCHITECTURE, step.architecture)):
        labels |= dict.fromkeys(keys if value else (), value)
    return labels | step.labels


def _doubt_images(sandbox: Sandbox, step: ReplacePool, old: list[Node], architecture: str) -> None:
    """No object says for which architectures an image is built, unless it runs on one already."""

    def images_on(nodes: Iterator[Node]) -> set[str]:
        pods = (pod for node in nodes for pod in sandbox.pods_on(node.name))
        return {container.image for pod in pods for container in all_containers(pod.spec)}

    def has_it(node: Node) -> bool:
        return node.metadata.labels.get(_ARCHITECTURE[0]) == architecture

    if architecture and not step.multi_arch:
        moving = images_on(node for node in old if not has_it(node))
        if untried := sorted(moving - images_on(filter(has_it, sandbox.state.nodes.objects))):
            why = f"nothing shows that {listed(untried)} can run on {architecture}"
            sandbox.doubt(f"the pool {step.pool}", f"{why}; if so, set multiArch: true")
