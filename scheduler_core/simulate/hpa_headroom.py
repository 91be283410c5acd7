"""Whether a workload could reach its HPA's maximum once a scenario has ended."""

from scheduler_core.controllers.autoscalers import has_autoscaler
from scheduler_core.controllers.hpa import hpa_of
from scheduler_core.controllers.workload import WorkloadController
from scheduler_core.model.pod import Pod
from scheduler_core.simulate.autoscaled import launches_in, no_nodes
from scheduler_core.simulate.autoscaling import start_autoscalers
from scheduler_core.simulate.measures import ResultStruct
from scheduler_core.simulate.sandbox import Sandbox
from scheduler_core.simulate.simulation import Simulation
from scheduler_core.simulate.workloads import MAX_ON_NEW_NODES, fill, fill_at_once
from scheduler_core.state import Delete

MAX_HEADROOM = 2_000


class Headroom(ResultStruct, frozen=True):
    """Whether an HPA's maximum would fit afterwards, with no preemption."""

    hpa: str
    min_replicas: int
    max_replicas: int
    fit: int
    """How many replicas would, up to the maximum."""
    max_fits: bool | None
    """None if counting stopped at its limit, or at a pod that cannot be judged."""
    why: str
    new_nodes: int = 0
    """How many the autoscalers would launch for those that fit."""


def headroom_of(controller: WorkloadController, simulation: Simulation) -> Headroom | None:
    hpa, done = hpa_of(simulation.state, controller.key), simulation.sandbox
    if hpa is None or not controller.size:
        return None
    state = simulation.state.fork()
    for key in list(state.waiting):
        state.apply(Delete(Pod, key))
    sandbox = Sandbox(state, done.engine.without_preemption(), done.now, done.seed)
    extra, lacking = (
        sandbox.controllers.detached(controller.key),
        hpa.spec.max_replicas - controller.size,
    )
    placed, stuck = fill(sandbox, extra, min(lacking, MAX_HEADROOM))
    more, bound = placed.total(), MAX_HEADROOM
    if stuck and done.autoscales and has_autoscaler(state):
        sandbox.closed_zones, bound = set(done.closed_zones), more + MAX_ON_NEW_NODES
        start_autoscalers(sandbox)
        more, stuck = fill_at_once(sandbox, extra, min(lacking, bound))
    last = Simulation(sandbox)
    why = last.cause(stuck, {}) if stuck else extra.refusal and extra.holdup()
    if refused := no_nodes(last, [stuck]):
        why += f"; {refused[0].why}"
    fits = None if stuck in last.undecided or (not why and lacking > bound) else not why
    spec, fit, nodes = hpa.spec, controller.size + more, len(launches_in(sandbox))
    return Headroom(hpa.key, spec.min_replicas, spec.max_replicas, fit, fits, why, nodes)
