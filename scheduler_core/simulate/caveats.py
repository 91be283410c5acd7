"""Notes on what a simulation assumed, or what its input lacked."""

from collections.abc import Callable

from scheduler_core.controllers.autoscalers import has_autoscaler
from scheduler_core.controllers.autoscalers.cluster_autoscaler.groups import node_groups
from scheduler_core.controllers.autoscalers.karpenter import pools
from scheduler_core.model.karpenter import NodePool
from scheduler_core.model.pod import Pod
from scheduler_core.model.text import counted, listed
from scheduler_core.plugins.common.gangs import gang_key
from scheduler_core.simulate.scenario import Scenario
from scheduler_core.simulate.simulation import Simulation

# The comparison schedules the Pending pods a second time, which is too slow for many.
_MAX_PODS_COMPARED = 200


def caveats(
    scenario: Scenario, simulation: Simulation, unchanged: Callable[[], Simulation]
) -> list[str]:
    """`unchanged` simulates the cluster without the steps."""
    notes = (
        _placed_anyway(scenario, simulation, unchanged),
        _closed_nodes_count(simulation),
        _released_gangs(simulation),
        _closed_zones(simulation),
        _past_the_limits(scenario, simulation),
    )
    return [note for note in notes if note]


def _closed_zones(simulation: Simulation) -> str:
    sandbox = simulation.sandbox
    if not (sandbox.closed_zones and sandbox.scale_ups):
        return ""
    note = (
        f"No node is launched in {listed(sorted(sandbox.closed_zones))}, as it is taken to be lost."
    )
    if any(node.ready for node in sandbox.state.nodes.objects if node.zone in sandbox.closed_zones):
        note += " A cordon does not tell the real autoscaler that: take the zone out of its pools."
    return note


def _past_the_limits(scenario: Scenario, simulation: Simulation) -> str:
    """`addNodes` adds them all the same, as one can by hand."""
    before, after = simulation.sandbox.before, simulation.state
    if not (has_autoscaler(after) and any(step.add_nodes for step in scenario.steps)):
        return ""
    then, now = pools.usage(before), pools.usage(after)
    over = [
        name
        for name, pool in after.objects.of(NodePool).items()
        if now.get(name) != then.get(name)
        if any(left < 0 for left in pools.headroom(pool, now.get(name, {})).values())
    ]
    over += (g.name for g in node_groups(after, before) if len(g.nodes) > g.max_size)
    if not over:
        return ""
    return f"The added nodes take {listed(over)} past the limit or maximum that its autoscaler has."


def _released_gangs(simulation: Simulation) -> str:
    """A note on gangs that were evicted whole, as their pods are listed as preempted."""
    pod = simulation.pod
    gangs = {
        key
        for victim, _, by in simulation.evictions
        if (key := gang_key(pod(victim))) and key == gang_key(pod(by))
    }
    if not gangs:
        return ""
    return (
        "A gang that cannot replace a member has its other pods evicted after its timeout. That "
        f"happens to {listed(sorted(gangs))}, whose pods are listed as preempted."
    )


def _placed_anyway(
    scenario: Scenario, simulation: Simulation, unchanged: Callable[[], Simulation]
) -> str:
    """A note on Pending pods that would be placed without the steps too."""
    sandbox = simulation.sandbox
    stranded = any(simulation.origin(key).why != "pending" for key in simulation.unschedulable)
    if stranded or simulation.blocked or simulation.lost:
        return ""  # The verdict is then about those, and claims nothing for Pending pods.
    placed = {key for key in simulation.placements if simulation.origin(key).why == "pending"}
    changes = any(step.reschedule is None for step in scenario.steps)
    if not (placed and changes) or len(sandbox.before.waiting) > _MAX_PODS_COMPARED:
        return ""
    anyway = placed & unchanged().placements.keys()
    if not anyway:
        return ""
    if anyway == placed:
        return "Every Pending pod that is placed here would be placed without these steps too."
    return (
        f"Of the {counted(len(placed), 'Pending pod')} placed here, {len(anyway):,} would be "
        f"placed without these steps too. The steps help {listed(sorted(placed - anyway))}."
    )


def _closed_nodes_count(simulation: Simulation) -> str:
    state = simulation.state
    stuck = (
        simulation.pod(key)
        for key, message in simulation.unschedulable.items()
        if "topology spread" in message and simulation.origin(key).why != "pending"
    )
    closed = any(name in state.nodes.row for name in simulation.sandbox.closed_nodes)
    if not (closed and any(map(_ignores_taints, stuck))):
        return ""
    return (
        "Nodes that are cordoned or down still count for topology spread, unless the constraint "
        "has nodeTaintsPolicy: Honor."
    )


def _ignores_taints(pod: Pod) -> bool:
    return any(
        rule.when_unsatisfiable == "DoNotSchedule" and rule.node_taints_policy != "Honor"
        for rule in pod.spec.topology_spread_constraints
    )
