"""What a what-if cannot judge about the nodes that autoscalers launch for it."""

from scheduler_core.model.node import ARCHITECTURE
from scheduler_core.model.text import listed
from scheduler_core.simulate.autoscaled import Autoscaled
from scheduler_core.simulate.autoscaling import MAY_NEVER_START, pool_reference
from scheduler_core.simulate.doubts import images_on
from scheduler_core.simulate.launches import nodes_that_came
from scheduler_core.simulate.simulation import Simulation


def doubt_launches(simulation: Simulation, found: Autoscaled) -> None:
    """Keeps and adds doubts only about the nodes that the change needs or brings about."""
    sandbox, relied_on = simulation.sandbox, {each.node for each in found.launches}
    relied_on |= {simulation.placements[key] for each in found.waits for key in each.pods}
    launches = [each for plan in sandbox.scale_ups for each in plan.launches]
    needed = {pool_reference(each) for each in launches if each.name in relied_on}
    for subject in set(map(pool_reference, launches)) - needed:
        if sandbox.doubts.get(subject, "").startswith(MAY_NEVER_START):
            del sandbox.doubts[subject]
    came = nodes_that_came(sandbox)
    others = (*sandbox.before.nodes.objects, *sandbox.state.nodes.objects) if came else ()
    known = {n.metadata.labels.get(ARCHITECTURE) for n in others if n.name not in came} - {None}
    for architecture, images in images_on(sandbox, relied_on & came if known else ()).items():
        if architecture not in known:
            why = (
                f"the autoscaler would launch the cluster's first {architecture} node, and nothing "
                f"shows that {listed(sorted(images))} can run on it"
            )
            sandbox.doubt("Image", f"{why}; if so, accept the kind Image")
