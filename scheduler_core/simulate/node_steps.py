"""Cordoning, losing, removing, labelling and tainting nodes."""

from collections.abc import Iterable

from msgspec.structs import replace

from scheduler_core.controllers.api_server import known_as
from scheduler_core.controllers.daemon_pods import targets_node
from scheduler_core.controllers.node_lifecycle import toleration_seconds
from scheduler_core.model.coercion import did_you_mean
from scheduler_core.model.decoding import convert
from scheduler_core.model.errors import InputError, located
from scheduler_core.model.meta import Condition, Labels
from scheduler_core.model.node import CORDON, ZONE, Node, NodeSpec, Taint, is_tolerated
from scheduler_core.model.pod import Pod
from scheduler_core.model.selector_syntax import parse_selector
from scheduler_core.model.selectors import Requirement, equalities, matches
from scheduler_core.model.text import listed
from scheduler_core.model.workloads import reference_of, workload_of
from scheduler_core.simulate import daemonsets, zones
from scheduler_core.simulate.sandbox import Sandbox, is_static_or_daemon
from scheduler_core.simulate.scenario import Label, Nodes, NodeSelection, Taints
from scheduler_core.state import ClusterState

UNREACHABLE = (
    Taint("node.kubernetes.io/unreachable", "NoSchedule"),
    Taint("node.kubernetes.io/unreachable", "NoExecute"),
)
_ONLY_BY_FORCE = (
    "it gets its pods back only once the dead node is deleted or marked out of service, or its "
    "pods there are deleted by force"
)
_REPEATED_EVICTIONS = (
    "Some pods tolerate a new NoExecute taint for a limited time. Their replacements may be put on "
    "the same nodes, to be evicted again."
)


def as_nodes(selection: NodeSelection) -> Nodes:
    if isinstance(selection, Nodes):
        return selection
    return Nodes((selection,) if isinstance(selection, str) else selection)


def select(state: ClusterState, selection: NodeSelection) -> list[Node]:
    """The selected nodes, sorted by name. Raises InputError if there are none."""
    wanted, known = as_nodes(selection), state.objects.of(Node)
    if not (wanted.nodes or wanted.zone or wanted.pool or wanted.selector):
        raise InputError("names no nodes: give nodes, zone, pool or selector")
    for name in wanted.nodes:
        if name not in known:
            raise InputError(f"there is no node {name}{did_you_mean(name, list(known))}")
    nodes = [known[name] for name in sorted(set(wanted.nodes) or known)]
    for field in ("zone", "pool"):
        if value := getattr(wanted, field):
            others = {getattr(node, field) for node in nodes} - {""}
            if value not in others:
                choices = f"; there is {listed(sorted(others), 8)}" if others else ""
                raise InputError(f"no node is in the {field} {value}{choices}")
            nodes = [node for node in nodes if getattr(node, field) == value]
    with located(field="selector"):
        rules = wanted.selector
        selector = parse_selector(rules) if isinstance(rules, str) else equalities(rules)
    nodes = [node for node in nodes if matches(selector, node.metadata.labels)]
    if not nodes:
        raise InputError("no node has these labels", field="selector")
    return nodes


def select_old(sandbox: Sandbox, selection: NodeSelection) -> list[Node]:
    """Without the nodes that earlier steps added, unless they are named or no other matches."""
    nodes, old = select(sandbox.state, selection), sandbox.before.objects.of(Node)
    return nodes if as_nodes(selection).nodes else [n for n in nodes if n.name in old] or nodes


def parse_taint(text: str) -> Taint:
    pair, colon, effect = text.rpartition(":")
    if not colon:
        raise InputError(f"{text!r} is not a taint: write key=value:NoSchedule")
    key, _, value = pair.partition("=")
    try:
        return convert({"key": key, "value": value, "effect": effect}, Taint)
    except InputError as error:
        raise InputError(f"{text!r} is not a taint: its {error.field} {error.problem}") from None


def check_labels(labels: Labels, field: str) -> None:
    for key, value in labels.items():
        if flaw := Requirement(key, "In", (value,)).parse_error:
            raise InputError(flaw, field=f"{field}.{key}")


def cordon(sandbox: Sandbox, selection: NodeSelection) -> None:
    nodes = select_old(sandbox, selection)
    for node in nodes:
        sandbox.put(replace(node, spec=NodeSpec(True, _taints_with(node, [CORDON]))))
        sandbox.closed_nodes.add(node.name)
    if _names_a_zone(selection):
        zones.close_zones_of(sandbox, nodes, by_name=True)


def uncordon(sandbox: Sandbox, selection: NodeSelection) -> None:
    for node in select(sandbox.state, selection):
        taints = tuple(taint for taint in node.spec.taints if taint.key != CORDON.key)
        sandbox.put(replace(node, spec=NodeSpec(False, taints)))
        if node.ready:
            sandbox.closed_nodes.discard(node.name)
            sandbox.closed_zones.discard(node.zone)


def remove_nodes(sandbox: Sandbox, selection: NodeSelection) -> None:
    nodes = select_old(sandbox, selection)
    for node in nodes:
        for pod in sandbox.pods_on(node.name):
            if not is_static_or_daemon(pod):
                sandbox.drained.setdefault(known_as(pod), pod)
            _take_off(sandbox, pod, force=True)
    for pod in [pod for pod in sandbox.state.waiting.values() if pod.is_daemon]:
        if any(targets_node(pod, node.name) for node in nodes):
            sandbox.evict(pod)
    for node in nodes:
        sandbox.delete(node)
        sandbox.closed_nodes.add(node.name)
    zones.forget_node_claims(sandbox, nodes)
    if _names_a_zone(selection):
        zones.close_zones_of(sandbox, nodes, by_name=True)


def stays_on_dead_node(pod: Pod) -> bool:
    return toleration_seconds(pod, UNREACHABLE) is None


def lose_nodes(sandbox: Sandbox, selection: NodeSelection) -> None:
    """A dead node stays in the cluster, and its zone still counts for topology spread.

    Its pods terminate until somebody deletes the node or forces them out. That is tried last.
    """
    nodes, doomed = select(sandbox.state, selection), []
    for node in nodes:
        status = replace(node.status, conditions=(Condition("Ready", "Unknown"),))
        spec = replace(node.spec, taints=_taints_with(node, UNREACHABLE))
        sandbox.put(Node(node.metadata, spec, status))
        sandbox.closed_nodes.add(node.name)
        for pod in sandbox.pods_on(node.name):
            sandbox.controllers.recount(pod)
            if is_static_or_daemon(pod):
                continue
            if stays_on_dead_node(pod) and not pod.terminating:
                sandbox.lost[pod.key] = pod
                sandbox.placements.pop(pod.key, None)
            else:
                doomed.append(pod)
    zones.forget_node_claims(sandbox, nodes)
    zones.close_zones_of(sandbox, nodes, by_name=_names_a_zone(selection))
    for pod in sandbox.in_any_order(doomed):
        sandbox.evict(pod)
    sandbox.run()
    held = [key for key in (*sandbox.state.waiting, *sandbox.stuck) if key in sandbox.created]
    held += (pod.key for pod in doomed if workload_of(pod)[0] == "StatefulSet")
    for pod in doomed:
        if left := sandbox.state.objects.get(Pod, pod.key):
            sandbox.remove(left)
    sandbox.run()
    for key in filter(sandbox.placements.__contains__, held):
        sandbox.doubt(reference_of(sandbox.created[key]), _ONLY_BY_FORCE)


def label(sandbox: Sandbox, step: Label) -> None:
    if not (step.set or step.remove):
        raise InputError("changes nothing: give set or remove")
    check_labels(step.set, "set")
    nodes, changed = select(sandbox.state, step), []
    _note_absent(sandbox, "label", step.remove, {k for node in nodes for k in node.metadata.labels})
    for node in nodes:
        kept = {key: value for key, value in node.metadata.labels.items() if key not in step.remove}
        changed.append(replace(node, metadata=replace(node.metadata, labels=kept | step.set)))
        sandbox.put(changed[-1])
    daemonsets.reconcile(sandbox, changed)


def taint(sandbox: Sandbox, step: Taints) -> None:
    if not (step.add or step.remove):
        raise InputError("changes nothing: give add or remove")
    added, changed = [parse_taint(text) for text in step.add], []
    nodes = select(sandbox.state, step)
    _note_absent(sandbox, "taint", step.remove, {t.key for node in nodes for t in node.spec.taints})
    for node in nodes:
        taints = tuple(
            t for t in _taints_with(node, added) if t in added or t.key not in step.remove
        )
        changed.append(replace(node, spec=replace(node.spec, taints=taints)))
        sandbox.put(changed[-1])
        evicting = [taint for taint in added if taint.effect == "NoExecute"]
        for pod in sandbox.pods_on(node.name):
            if not pod.is_static and toleration_seconds(pod, evicting) is not None:
                _take_off(sandbox, pod)
                if all(is_tolerated(taint, pod.spec.tolerations) for taint in evicting):
                    sandbox.note(_REPEATED_EVICTIONS)
    daemonsets.reconcile(sandbox, changed)


def _names_a_zone(selection: NodeSelection) -> bool:
    wanted = as_nodes(selection)
    return bool(wanted.zone) or ZONE in wanted.selector


def _note_absent(sandbox: Sandbox, noun: str, keys: Iterable[str], present: set[str]) -> None:
    """A note, not an error: a saved scenario may be rerun after the real change was made."""
    for key in keys:
        if key not in present:
            sandbox.note(
                f"Nothing to remove: none of the chosen nodes has a {noun} with the key "
                f"{key}{did_you_mean(key, sorted(present)) or '.'}"
            )


def _take_off(sandbox: Sandbox, pod: Pod, *, force: bool = False) -> None:
    """A static pod belongs to its node, so it does not count as lost."""
    if pod.is_static:
        sandbox.remove(pod)
    else:
        sandbox.evict(pod, force=force)


def _taints_with(node: Node, added: Iterable[Taint]) -> tuple[Taint, ...]:
    return tuple({(t.key, t.effect): t for t in (*node.spec.taints, *added)}.values())
