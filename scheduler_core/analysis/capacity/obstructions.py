"""What stands in the way of a drain, and on which node."""

from scheduler_core.analysis.capacity.trials import Trials, grouped
from scheduler_core.controllers.api_server import known_as
from scheduler_core.controllers.node_lifecycle import why_unfit
from scheduler_core.framework.cycle import Cycle
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.pod_spec import has_hard_pod_rules
from scheduler_core.model.workloads import reference_of
from scheduler_core.plugins.common.node_selectors import required_node_affinity
from scheduler_core.simulate.sandbox import is_static_or_daemon
from scheduler_core.simulate.simulation import Simulation
from scheduler_core.state.cluster import on_node

Obstruction = tuple[str, str]
"""A KeptNode's reason and why."""


def obstructions_by_node(trials: Trials, simulation: Simulation) -> dict[str, Obstruction]:
    """What went wrong, by the node that the pod came from."""

    def source(key: str) -> str:
        return simulation.origin(key).node or trials.backlog.placements.get(key, "")

    found: dict[str, Obstruction] = {}
    nodes = trials.state.objects.of(Node)
    for pod, _, preemptor in simulation.evictions:
        found.setdefault(source(preemptor), ("no room", f"{preemptor} would preempt {pod}"))
    stuck: dict[str, list[tuple[Pod, str]]] = {}
    for stranded, cause in trials.newly_stuck(simulation):
        stuck.setdefault(source(known_as(stranded)), []).append((stranded, cause))
    for node, its_own in stuck.items():
        group = grouped(its_own, there=len(simulation.sandbox.closed_nodes) == 1)[0]
        if simulation.pod(group.pods[0]).spec.node_name:
            why = f"{group.members} would not be replaced: {group.cause}"
            found.setdefault(node, ("not replaced", why))
        else:
            found.setdefault(node, ("no room", f"no place for {group.members}: {group.cause}"))
    # A Job that fails loses its pods on other nodes too.
    for key, why in simulation.lost.items():
        if simulation.pod(key).metadata.controller and key in simulation.sandbox.drained:
            found.setdefault(source(key), ("failed job", why))
    # Checked later, as a PDB also blocks when a pod that it allowed to go has found no node.
    for key, (node, refusal) in simulation.blocked.items():
        why = f"{key} cannot be evicted: {refusal.why}"
        found.setdefault(node, ("budget", why))
    for key, node in simulation.placements.items():
        if node in simulation.sandbox.closed_nodes and not is_static_or_daemon(simulation.pod(key)):
            why = f"{key} tolerates a cordon, and would land on the drained {node}"
            found.setdefault(source(key), ("no room", why))
        elif simulation.origin(key).node and (unfit := why_unfit(nodes[node])):
            found.setdefault(source(key), ("no room", f"{key} would land on {node}, which {unfit}"))
    for doubt in trials.doubts(simulation):
        drained = simulation.sandbox.drained.values()
        own = [pod for pod in drained if reference_of(pod) == doubt.object]
        for each in own or drained:
            why = f"kscheduler cannot judge {doubt.object}: {doubt.why}"
            found.setdefault(each.spec.node_name, ("unknown", why))
    return found


def seems_pinned(trials: Trials, node: str) -> bool:
    """Whether a PDB or a rule seems to hold a pod on the node, whatever other nodes go.

    It only says which nodes deserve a drain of their own. That drain decides.
    """
    state, pdbs, filters = trials.settled, trials.disruption.pdbs, trials.engine.only_filters()
    for info in state.pods.on_node(node):
        pod, spec = info.pod, info.pod.spec
        if is_static_or_daemon(pod):
            continue
        covering = pdbs.covering(pod)
        if len(covering) > 1:
            return True
        for pdb in covering:
            if not pdb.status.disruptions_allowed:
                healthy, desired = pdbs.healthy_counts(pdb)
                if healthy <= desired:
                    return True
        selects = spec.node_selector or required_node_affinity(pod)
        if selects or pod.pvc_names or spec.resource_claims or has_hard_pod_rules(spec):
            cycle = Cycle(state, on_node(pod, ""), trials.now)
            feasible = filters.attempt(cycle).decision.feasible
            if not (feasible & ~state.nodes.named([node])).any():
                return True
    return False
