"""Applies a scenario's steps to a sandbox, and describes them in words."""

from collections.abc import Callable
from typing import Any

from scheduler_core.controllers.api_server import MAX_NEW_PODS, TOO_MANY_PODS, known_as
from scheduler_core.model.errors import InputError
from scheduler_core.model.node import INSTANCE_TYPE
from scheduler_core.model.pod import Pod
from scheduler_core.model.text import counted, listed
from scheduler_core.simulate import drain, node_steps, workload_steps
from scheduler_core.simulate.apply import apply
from scheduler_core.simulate.new_nodes import add_nodes
from scheduler_core.simulate.sandbox import Sandbox, is_static_or_daemon
from scheduler_core.simulate.scenario import (
    MAX_NEW_NODES,
    Nodes,
    NodeSelection,
    Reschedule,
    Scenario,
)
from scheduler_core.simulate.upgrade import upgrade
from scheduler_core.simulate.upgrade_wording import upgrade_phrase
from scheduler_core.simulate.workloads import find_workload


class StepError(InputError):
    """An error in one step. `index` and `reason` let a caller name the step in its own way."""

    def __init__(self, index: int, action: str, reason: InputError) -> None:
        place = f"steps[{index}].{action}"
        if reason.obj:
            super().__init__(reason.problem, obj=f"{place}: {reason.obj}", field=reason.field)
        else:
            super().__init__(reason.problem, field=reason.within(field=place).field)
        self.index = index
        self.reason = reason


def apply_steps(sandbox: Sandbox, scenario: Scenario) -> None:
    """Raises InputError, naming the step."""
    _check_size(sandbox, scenario)
    for index, step in enumerate(scenario.steps):
        name, value = step.action
        later = scenario.steps[index + 1 :]
        try:
            if step.add_nodes and step.add_nodes.wait:
                sandbox.run()
            _ACTIONS[name][0](sandbox, value)
            # Nodes of several kinds are ordered together, and no pod waits for one kind first.
            if not (step.add_nodes and later and later[0].add_nodes):
                sandbox.run()
        except InputError as error:
            raise StepError(index, name, error) from None
        if sandbox.blocked:
            if later:
                phrases = listed(describe(Scenario(steps=later)))
                sandbox.note(f"The drain never ends, so the next steps are not taken: {phrases}.")
            return


def _check_size(sandbox: Sandbox, scenario: Scenario) -> None:
    """Rejects a scenario that is clearly too large, before anything is created."""
    nodes, replicas = 0, {}
    for index, step in enumerate(scenario.steps):
        nodes += step.add_nodes.count if step.add_nodes else 0
        if nodes > MAX_NEW_NODES:
            problem = f"the scenario would add more than {MAX_NEW_NODES:,} nodes"
            raise StepError(index, "addNodes", InputError(problem))
        if step.scale:
            replicas[step.scale.workload] = step.scale.replicas
            if sum(replicas.values()) > MAX_NEW_PODS + len(sandbox.state.objects.of(Pod)):
                raise StepError(index, "scale", InputError(TOO_MANY_PODS))


def describe(scenario: Scenario) -> list[str]:
    """A phrase for each thing that it does."""
    phrases = [_ACTIONS[name][1](value) for name, value in (s.action for s in scenario.steps)]
    change = scenario.scheduler
    phrases += ["use another scheduler config"] * (change.config is not None)
    phrases += [f"score by {change.preset}"] * bool(change.preset)
    return phrases + [f"weigh {name} {weight}" for name, weight in change.weights.items()]


def pods_to_reschedule(sandbox: Sandbox, step: Reschedule) -> list[Pod]:
    if sum(map(bool, (step.pod, step.workload, step.node))) != 1:
        raise InputError("needs exactly one of pod, workload and node")
    if step.workload:
        return find_workload(sandbox.state, step.workload).pods
    if step.node:
        [node] = node_steps.select(sandbox.state, step.node)
        return [pod for pod in sandbox.pods_on(node.name) if not pod.terminating]
    pod = sandbox.state.objects.get(Pod, step.pod if "/" in step.pod else f"default/{step.pod}")
    if pod is None:
        # An earlier step may have replaced it.
        key = step.pod if "/" in step.pod else f"default/{step.pod}"
        heirs = filter(None, map(sandbox.state.objects.of(Pod).get, sandbox.created))
        pod = next((heir for heir in heirs if known_as(heir) == key), None)
    if pod is None:
        raise InputError(f"there is no pod {step.pod}")
    return [pod]


def nodes_phrase(selection: NodeSelection) -> str:
    wanted = node_steps.as_nodes(selection)
    traits = [f"pool {wanted.pool}"] * bool(wanted.pool) + [wanted.zone] * bool(wanted.zone)
    rules = wanted.selector
    traits += [rules] if isinstance(rules, str) else [f"{k}={value}" for k, value in rules.items()]
    if wanted.nodes:
        return listed(wanted.nodes) + (f" in {listed(traits)}" if traits else "")
    return f"the nodes of {listed(traits)}"


def _reschedule(sandbox: Sandbox, step: Reschedule) -> None:
    """Not an eviction: PDBs are ignored, and a bare pod is recreated too."""
    for pod in pods_to_reschedule(sandbox, step):
        if pod.is_static or (step.node and is_static_or_daemon(pod)):
            sandbox.note("Static pods and a node's DaemonSet pods are left where they are.")
            continue
        if pod.metadata.controller is None and pod.spec.node_name:
            sandbox.note(
                "A pod with no controller would not come back by itself if it were deleted."
            )
        sandbox.recreate(pod)


def _lose_zone(sandbox: Sandbox, zone: str) -> None:
    node_steps.lose_nodes(sandbox, Nodes(zone=zone))


def _add_nodes_phrase(step: Any) -> str:
    if step.incoming:
        return "wait for the nodes that are on their way"
    kind = f" like {step.like}" if step.like else f" to pool {step.pool}" if step.pool else ""
    if not step.inherit:
        kind = f" of the type {name}" if (name := step.labels.get(INSTANCE_TYPE)) else ""
    verb = "wait for the scheduler, then add" if step.wait else "add"
    return f"{verb} {counted(step.count, 'node')}{kind}{f' in {step.zone}' if step.zone else ''}"


def _requests_phrase(step: Any) -> str:
    amounts = listed(f"{quantity} {resource}" for resource, quantity in step.requests.items())
    return f"request {amounts} for {step.workload}"


def _to_nodes(verb: str) -> Callable[[Any], str]:
    return lambda selection: f"{verb} {nodes_phrase(selection)}"


_ACTIONS: dict[str, tuple[Callable[[Sandbox, Any], object], Callable[[Any], str]]] = {
    "drain": (drain.drain, _to_nodes("drain")),
    "cordon": (node_steps.cordon, _to_nodes("cordon")),
    "uncordon": (node_steps.uncordon, _to_nodes("uncordon")),
    "removeNodes": (node_steps.remove_nodes, _to_nodes("remove")),
    "loseNodes": (node_steps.lose_nodes, _to_nodes("lose")),
    "loseZone": (_lose_zone, lambda zone: f"lose {zone}"),
    "addNodes": (add_nodes, _add_nodes_phrase),
    "replacePool": (drain.replace_pool, lambda step: f"replace the pool {step.pool}"),
    "label": (node_steps.label, _to_nodes("change the labels of")),
    "taint": (node_steps.taint, _to_nodes("change the taints of")),
    "scale": (workload_steps.scale, lambda s: f"scale {s.workload} to {s.replicas:,}"),
    "setRequests": (workload_steps.set_requests, _requests_phrase),
    "apply": (apply, lambda items: f"apply {counted(len(items), 'manifest')}"),
    "reschedule": (_reschedule, lambda s: f"reschedule {s.pod or s.workload or s.node}"),
    "upgrade": (upgrade, upgrade_phrase),
}
