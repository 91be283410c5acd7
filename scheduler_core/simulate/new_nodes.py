"""The addNodes step: new nodes with their CSINodes, ResourceSlices and DaemonSet pods."""

from collections import Counter
from collections.abc import Iterator
from itertools import cycle, islice

from msgspec.structs import replace

from scheduler_core.controllers.autoscalers import scale_up
from scheduler_core.controllers.autoscalers.common.plan import NewNode
from scheduler_core.controllers.node_lifecycle import fresh_copy, is_transient
from scheduler_core.model.devices import Device, ResourcePool, ResourceSlice, ResourceSliceSpec
from scheduler_core.model.errors import InputError
from scheduler_core.model.meta import ObjectMeta
from scheduler_core.model.node import (
    ARCHITECTURE,
    INSTANCE_TYPE,
    OS,
    Node,
    NodeSpec,
    NodeStatus,
)
from scheduler_core.model.quantity import CPU, MEMORY, PODS, parse_quantity
from scheduler_core.model.storage import CSINode
from scheduler_core.plugins.dynamic_resources.pools import by_pool, pool_id
from scheduler_core.simulate import daemonsets
from scheduler_core.simulate.node_steps import check_labels, parse_taint, select
from scheduler_core.simulate.sandbox import Sandbox
from scheduler_core.simulate.scenario import AddNodes, Nodes
from scheduler_core.simulate.upgrade import with_new_kubelet
from scheduler_core.state import ClusterState

_USUAL_LABELS = (OS, ARCHITECTURE)


def add_nodes(sandbox: Sandbox, step: AddNodes) -> list[Node]:
    """Raises InputError."""
    return _join_incoming(sandbox) if step.incoming else join(sandbox, nodes_for(sandbox, step))


def nodes_for(sandbox: Sandbox, step: AddNodes) -> list[NewNode]:
    """The nodes that the step adds, for `join`. Raises InputError."""
    models = list(islice(cycle(_models(sandbox, step)), step.count))
    return _copies(sandbox, models, step, None if step.inherit else _twin(sandbox, step))


def preview(sandbox: Sandbox, step: AddNodes) -> tuple[Node, Node]:
    """The node that the step would copy first, and the copy. Raises InputError."""
    model = _models(sandbox, step)[0]
    return model, _copy(model, "new", step)


def add_copies(
    sandbox: Sandbox, models: list[Node], step: AddNodes, devices_of: str | None = None
) -> list[Node]:
    """One new node for each model, changed as the step says. Raises InputError.

    `devices_of` names the node whose ResourceSlices they get instead of their model's.
    """
    return join(sandbox, _copies(sandbox, models, step, devices_of))


def _copies(
    sandbox: Sandbox, models: list[Node], step: AddNodes, devices_of: str | None
) -> list[NewNode]:
    check_labels(step.labels, "labels")
    stem = step.pool or (models[0] if step.inherit else _copy(models[0], "", step)).pool or "node"
    return [
        NewNode(
            _copy(model, sandbox.node_name(stem), step),
            model.name,
            model.name if devices_of is None else devices_of,
        )
        for model in models
    ]


def join(sandbox: Sandbox, new: list[NewNode]) -> list[Node]:
    """The nodes become Ready, with their CSINodes, ResourceSlices and DaemonSet pods."""
    nodes = []
    for node in (each.node for each in new):
        if sandbox.upgraded:
            node = replace(node, status=with_new_kubelet(node.status, sandbox.state.version))
        nodes.append(node)
        sandbox.put(node)
    # All of them first, so that the table of nodes is rebuilt once.
    for each in new:
        _copy_node_objects(sandbox, each)
    daemonsets.reconcile(sandbox, nodes)
    sandbox.end_back_offs()
    return nodes


def _join_incoming(sandbox: Sandbox) -> list[Node]:
    coming = [each for each in scale_up(sandbox, ()).incoming if not each.stuck]
    nodes = join(sandbox, [each.new for each in coming])
    for obj in (obj for each in coming for obj in each.writes):
        sandbox.put(obj)
    return nodes


def _twin(sandbox: Sandbox, step: AddNodes) -> str:
    """A node of the same instance type, which has the same devices."""
    nodes = sandbox.before.nodes
    rows = nodes.labels.topology(INSTANCE_TYPE).members.get(step.labels.get(INSTANCE_TYPE, ""))
    return nodes.names[rows[0]] if rows else ""


def _models(sandbox: Sandbox, step: AddNodes) -> list[Node]:
    """The nodes to copy, one for each zone. A node that an earlier step removed can be copied."""
    if step.like and step.pool:
        raise InputError("give `like` or `pool`, not both")
    if not (step.like or step.pool):
        return [_plain(sandbox, step)]
    wanted = Nodes((step.like,)) if step.like else Nodes(pool=step.pool)
    found = select(sandbox.before, wanted)
    found = [node for node in found if node.zone == step.zone] or found
    now = sandbox.state.objects.of(Node)
    found = [node for node in found if now.get(node.name, node).ready] or found
    by_zone: dict[str, list[Node]] = {}
    for node in found:
        by_zone.setdefault(node.zone, []).append(node)
    return [_typical(nodes) for _, nodes in sorted(by_zone.items())]


def _typical(nodes: list[Node]) -> Node:
    sizes = Counter(node.status.allocatable.get(CPU) for node in nodes)
    return max(nodes, key=lambda node: sizes[node.status.allocatable.get(CPU)])


def _plain(sandbox: Sandbox, step: AddNodes) -> Node:
    if not {CPU, MEMORY} <= step.allocatable.keys():
        raise InputError(
            "needs cpu and memory, unless `like` or `pool` is given", field="allocatable"
        )
    nodes = sandbox.before.nodes.objects
    if nodes and any(
        daemonsets.is_unlisted(sandbox, info.pod) for info in sandbox.before.pods.on(0)
    ):
        sandbox.note(
            "The input lacks some DaemonSets, so plain new nodes do not get their pods. Copies "
            "of a node or of a pool's nodes do."
        )
    labels: dict[str, str] = {}
    for key in _USUAL_LABELS:
        values = Counter(node.metadata.labels[key] for node in nodes if key in node.metadata.labels)
        if values:
            labels[key] = values.most_common(1)[0][0]
    status = NodeStatus({}, {PODS: parse_quantity("110")})
    kubelets = Counter((node.status.node_info, node.status.declared_features) for node in nodes)
    for (info, features), _ in kubelets.most_common(1):
        status = replace(status, node_info=info, declared_features=features)
    return Node(ObjectMeta(labels=labels), status=status)


def _copy(model: Node, name: str, step: AddNodes) -> Node:
    if not step.inherit:
        model = Node(ObjectMeta(model.name), status=replace(model.status, allocatable={}))
    model = fresh_copy(model, name, step.zone)
    labels, taints = model.metadata.labels | step.labels, model.spec.taints
    if step.taints is not None:
        taints = tuple(map(parse_taint, step.taints))
    allocatable = model.status.allocatable | step.allocatable
    status = NodeStatus(
        allocatable,
        allocatable,
        node_info=model.status.node_info,
        declared_features=model.status.declared_features,
    )
    return Node(ObjectMeta(name, labels=labels), NodeSpec(taints=taints), status)


def _copy_node_objects(sandbox: Sandbox, new: NewNode) -> None:
    source, node = (
        sandbox.before if new.like in sandbox.before.nodes.row else sandbox.state,
        new.node,
    )
    if drivers := source.objects.get(CSINode, new.like):
        # An annotation says which in-tree volumes the node hands to CSI.
        meta = ObjectMeta(node.name, annotations=drivers.metadata.annotations)
        sandbox.put(CSINode(meta, drivers.spec))
    for each in _copied_slices(source, new.devices_of, node.name):
        sandbox.put(each)
    daemonsets.copy_unlisted(sandbox, source, new.like, node)


def _copied_slices(source: ClusterState, model: str, node: str) -> Iterator[ResourceSlice]:
    """The new node gets whole pools of its own, with their counters, wherever those are."""
    own = source.objects.index(ResourceSlice, _slice_node)[model].values()
    for pool in sorted(set(map(pool_id, own))):
        slices = list(source.objects.index(ResourceSlice, by_pool)[pool].values())
        newest = max(each.spec.pool.generation for each in slices if each.spec.node_name == model)
        originals = [
            each
            for each in slices
            if each.spec.pool.generation == newest
            and (each.spec.node_name == model or not each.spec.devices)
        ]
        copy = ResourcePool(f"{node}-{pool[1]}", newest, len(originals))
        for each in originals:
            devices = tuple(map(_in_good_order, each.spec.devices))
            spec = ResourceSliceSpec(
                pool[0],
                copy,
                node,
                devices=devices,
                shared_counters=each.spec.shared_counters,
                unmodelled=each.spec.unmodelled,
            )
            yield ResourceSlice(ObjectMeta(f"{node}-{each.name}"), spec)


def _in_good_order(device: Device) -> Device:
    if not device.taints:
        return device
    return replace(device, taints=tuple(t for t in device.taints if not is_transient(t)))


def _slice_node(found: ResourceSlice) -> Iterator[str]:
    if found.spec.node_name:
        yield found.spec.node_name
