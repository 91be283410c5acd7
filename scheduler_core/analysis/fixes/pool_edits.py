"""Edits that raise a NodePool's limit or a node group's maximum, or widen a requirement."""

import math
import re
import shlex
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace as changed

import msgspec
from msgspec.structs import replace

from scheduler_core.analysis.fixes.edit import Edit, Levels
from scheduler_core.analysis.fixes.patches import patching
from scheduler_core.analysis.fixes.requests import written
from scheduler_core.controllers.autoscalers.cluster_autoscaler.groups import NodeGroup, node_groups
from scheduler_core.controllers.autoscalers.cluster_autoscaler.membership import GroupId
from scheduler_core.controllers.autoscalers.cluster_autoscaler.status import parse_status
from scheduler_core.controllers.autoscalers.common.plan import Launch
from scheduler_core.controllers.autoscalers.common.requirements import Allowed
from scheduler_core.controllers.autoscalers.karpenter.pools import NODES, usage
from scheduler_core.model.cluster_autoscaler import ConfigMap, StatusData
from scheduler_core.model.instance_types import ON_DEMAND, SPOT
from scheduler_core.model.karpenter import CAPACITY_TYPE, NodePool, NodeRequirement
from scheduler_core.model.node import ARCHITECTURE, OS, ZONE
from scheduler_core.model.quantity import CPU, is_bytes, resource_title
from scheduler_core.model.requests import amounts_of
from scheduler_core.model.selectors import label_integer
from scheduler_core.model.text import listed
from scheduler_core.simulate.sandbox import Sandbox
from scheduler_core.state import ClusterState

_GIBIBYTE = 2**30
_LEVELS_FOR_A_SURGE = 63
_COSTS_MORE = "Any pod may use the added room, so the pool may come to cost more."
_REQUIREMENTS = "/spec/template/spec/requirements"
_CLUSTER = '"${CLUSTER:?}"'


def raising_limit(pool: NodePool, resource: str) -> Edit:
    """In whole CPUs, Gi, devices or nodes."""
    step, top = _steps(resource)
    old, name = amounts_of(pool.spec.limits)[resource], resource_title(resource)

    def level(index: int) -> Edit:
        new = written(resource, (old // step + 1 + index) * step)

        def change(sandbox: Sandbox) -> None:
            now = sandbox.state.objects.of(NodePool)[pool.key]
            limits = now.spec.limits | {resource: new}
            sandbox.put(replace(now, spec=replace(now.spec, limits=limits)))

        before, patch = pool.spec.limits[resource], {"spec": {"limits": {resource: str(new)}}}
        return Edit(
            "limit",
            f"{pool.name}/{resource}",
            f"Raise the {name} limit from {before} to {new} in the NodePool {pool.name}",
            1.5,
            (_COSTS_MORE,),
            cluster=change,
            command=patching(f"nodepool/{pool.name}", "", patch, "--type=merge"),
        )

    return _with_levels(top, level)


def _steps(resource: str) -> tuple[int, int]:
    """Their size, and how many are tried at most."""
    if is_bytes(resource):
        return _GIBIBYTE, 2**16
    return (1000, 2**14) if resource == CPU else (1, 2**11)


def level_for(edit: Edit, launches: list[Launch], state: ClusterState) -> int:
    """The level of a raised limit or maximum that leaves room for these launches."""
    if edit.kind == "maximum":
        group = next(each for each in node_groups(state) if each.id == edit.target)
        added = sum(each.pool == group.name for each in launches)
        return max(group.target + added - group.max_size - 1, 0)
    name, _, resource = edit.target.partition("/")
    nodes = (each.new.node for each in launches if each.pool == name)
    needed = sum((amounts_of(n.status.capacity) | {NODES: 1}).get(resource, 0) for n in nodes)
    needed += usage(state).get(name, {}).get(resource, 0)
    old, step = (
        amounts_of(state.objects.of(NodePool)[name].spec.limits)[resource],
        _steps(resource)[0],
    )
    return max(math.ceil(needed / step) - old // step - 1, 0)


def raising_maximum(group: NodeGroup, state: ClusterState) -> Edit:
    def level(index: int) -> Edit:
        most = group.max_size + 1 + index
        command, where = _resizing(group, most, state)
        return Edit(
            "maximum",
            group.id,
            f"Raise the maximum of the node group {group.name} from {group.max_size:,} to {most:,}",
            1.5,
            (_COSTS_MORE, where),
            cluster=lambda sandbox: _report_maximum(sandbox, group.id, most),
            other_command=command,
        )

    return _with_levels(2**10, level)


def _with_levels(top: int, level: Callable[[int], Edit]) -> Edit:
    def at(index: int) -> Edit:
        stronger = Levels(_LEVELS_FOR_A_SURGE, lambda more: level(index + 1 + more))
        return changed(level(index), stronger=stronger)

    return changed(at(top), levels=Levels(top, at))


def _report_maximum(sandbox: Sandbox, group: str, most: int) -> None:
    """cluster-autoscaler learns a maximum from its cloud, and we from its status."""
    for each in list(sandbox.state.objects.of(ConfigMap).values()):
        status = parse_status(each.data.status)
        groups = tuple(
            replace(g, health=replace(g.health, max_size=most)) if g.name == group else g
            for g in status.node_groups
        )
        if groups != status.node_groups:
            text = msgspec.json.encode(replace(status, node_groups=groups)).decode()
            sandbox.put(replace(each, data=StatusData(text)))


def _resizing(group: NodeGroup, most: int, state: ClusterState) -> tuple[str, str]:
    """The provider's command, where the group's ID shows the provider, and a sentence on it."""
    parsed, least = GroupId(group.id), group.min_size
    pool = shlex.quote(parsed.pool or group.name.partition("/")[0])
    if match := re.fullmatch(r"(Machine\w+)/([^/]+)/([^/]+)", group.id):
        if match[2] == "openshift-machine-api":
            return "", "Set maxReplicas in the group's MachineAutoscaler."
        size = f"cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size={most}"
        target = f"{match[1].lower()}/{match[3]}", "-n", match[2]
        command = shlex.join(["kubectl", "annotate", "--overwrite", *target, size])
        return command, "Run the command against the management cluster."
    if "/instanceGroups/" in group.id:
        return (
            f"gcloud container node-pools update {pool} --cluster {_CLUSTER} --location "
            f'"${{LOCATION:?}}" --enable-autoscaling --min-nodes {least} --max-nodes {most}',
            "Set CLUSTER and LOCATION first. GKE applies the maximum to each of the pool's zones.",
        )
    if parsed.pool and group.id.startswith("aks-"):
        return (
            f'az aks nodepool update --resource-group "${{RESOURCE_GROUP:?}}" --cluster-name '
            f"{_CLUSTER} --name {pool} --update-cluster-autoscaler --min-count {least} "
            f"--max-count {most}",
            "Set RESOURCE_GROUP and CLUSTER first.",
        )
    if parsed.pool and group.id.startswith("eks-"):
        return (
            f"aws eks update-nodegroup-config --cluster-name {_CLUSTER} --nodegroup-name {pool} "
            f"--scaling-config maxSize={most}",
            "Set CLUSTER first.",
        )
    flag = f"cluster-autoscaler's flag --nodes={least}:{most}:{group.id}"
    labels = (key for node in state.nodes.objects[:1] for key in node.metadata.labels)
    if group.id.startswith("eksctl-") or any(re.search(r"\.aws\b|amazonaws", k) for k in labels):
        return (
            "aws autoscaling update-auto-scaling-group --auto-scaling-group-name "
            f"{shlex.quote(group.id)} --max-size {most}",
            f"If the group is named in a flag, that must become {flag}.",
        )
    return "", f"Change it where the group is defined: at its cloud, or as {flag}."


def widening(
    pool: NodePool, index: int, values: Collection[str] | None, architectures: Collection[str] = ()
) -> Edit:
    """The requirement also allows these values or, with None, any.

    `architectures` are those that they bring, and that the pool's nodes do not have.
    """
    old = pool.spec.template.spec.requirements[index]
    new = _wider(old, values)

    def change(sandbox: Sandbox) -> None:
        now = sandbox.state.objects.of(NodePool)[pool.key]
        template, rules = now.spec.template, list(now.spec.template.spec.requirements)
        rules[index] = new
        template = replace(template, spec=replace(template.spec, requirements=tuple(rules)))
        sandbox.put(replace(now, spec=replace(now.spec, template=template)))

    fields = {"key": new.key, "operator": new.operator, "values": new.values}
    path, whole = f"{_REQUIREMENTS}/{index}", fields | {"minValues": new.min_values}
    patch = [
        {"op": "test", "path": f"{path}/key", "value": old.key},
        {"op": "replace", "path": path, "value": {k: v for k, v in whole.items() if v}},
    ]
    allowed = f"{old.key}={listed(sorted(values), 4)} too" if values else f"any {old.key}"
    if old.operator not in ("In", "NotIn"):
        allowed = Allowed.by(new).describe(old.key)
    harms = [
        *_harms(old.key, values or ()),
        *(_harms(ARCHITECTURE, architectures) if architectures else ()),
    ]
    remark = "The pool's NodeClass needs a subnet there." if old.key == ZONE else ""
    return Edit(
        "requirement",
        f"{pool.name}/{index}",
        f"Allow {allowed} in the NodePool {pool.name}",
        5 if harms else 1.7,
        (*harms, remark or "The pool may launch such nodes for its other pods too."),
        cluster=change,
        command=patching(f"nodepool/{pool.name}", "", patch, "--type=json"),
    )


def _wider(rule: NodeRequirement, values: Collection[str] | None) -> NodeRequirement:
    numbers = [n for value in values or () if (n := label_integer(value)) is not None]
    if values and rule.operator == "In":
        return replace(rule, values=(*rule.values, *sorted(values)))
    if (
        values
        and rule.operator == "NotIn"
        and (left := [v for v in rule.values if v not in values])
    ):
        return replace(rule, values=tuple(left))
    if numbers and rule.operator in ("Gt", "Gte") and min(numbers) > 0:
        return replace(rule, values=(str(min(numbers) - (rule.operator == "Gt")),))
    if numbers and rule.operator in ("Lt", "Lte"):
        return replace(rule, values=(str(max(numbers) + (rule.operator == "Lt")),))
    return replace(rule, operator="Exists", values=())


def _harms(key: str, values: Collection[str]) -> Iterator[str]:
    if key in (ARCHITECTURE, OS):
        what, new = "an architecture" if key == ARCHITECTURE else "an OS", listed(sorted(values))
        yield (
            f"Any pod that does not select {what} may then get a node with {new}, and fails "
            "there unless its image is built for that. A separate pool with a taint is safer."
        )
    elif key == CAPACITY_TYPE and SPOT in values:
        yield (
            "Karpenter prefers spot, so any of the pool's pods may then be sent or moved to a node "
            "that the cloud can take back at short notice. A separate pool with a taint is safer."
        )
    elif key == CAPACITY_TYPE and ON_DEMAND in values:
        yield "The pool then falls back to on-demand nodes for all its pods, which cost more."
