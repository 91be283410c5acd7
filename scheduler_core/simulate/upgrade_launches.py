"""Whether a pod that an upgrade leaves without a place would get a new node."""

from collections.abc import Iterator
from functools import cache, partial

from msgspec.structs import replace

from scheduler_core.controllers.api_server import known_as
from scheduler_core.framework.decision import CANNOT_JUDGE
from scheduler_core.model.pod import Pod
from scheduler_core.simulate.autoscaling import start_autoscalers
from scheduler_core.simulate.sandbox import Sandbox
from scheduler_core.simulate.simulation import Simulation, settle
from scheduler_core.simulate.version_differences import BestNodes, Difference, UpgradeResult
from scheduler_core.state import Delete

_MAX_TRIALS = 100


def with_new_nodes(result: UpgradeResult, done: Sandbox) -> UpgradeResult:
    """What cannot be judged goes to the sandbox's doubts."""
    return replace(result, differences=list(_reconsidered(result.differences, done)))


def _reconsidered(differences: list[Difference], done: Sandbox) -> Iterator[Difference]:
    pods = cache(lambda: {known_as(pod): pod for pod in done.state.objects.of(Pod).values()})
    trial = cache(partial(_alone, done))
    first: dict[tuple[str, ...], str] = {}
    for each in differences:
        # Without a plugin, the version refuses the pod on any node.
        if each.effect != "fitsNowhere" or not each.plugin:
            yield each
            continue
        alike = each.reference, each.why, *pods()[each.pod].pvc_names
        if alike not in first and len(first) >= _MAX_TRIALS:
            yield each
            continue
        key = first.setdefault(alike, each.pod)
        simulation = trial(pods()[key].key)
        fate = simulation.fates.get(key)
        if key in simulation.undecided:
            done.doubt(each.reference, simulation.unschedulable[key].removeprefix(CANNOT_JUDGE))
        elif key in simulation.placements and fate and (new := fate.launch or fate.incoming):
            after = BestNodes(1, [f"a new node of {new.pool}"])
            yield replace(each, effect="placedDifferently", after=after, needs_node=True)
        else:
            yield each


def _alone(done: Sandbox, key: str) -> Simulation:
    """Schedules the pod again, with no other pod Pending."""
    state = done.state.fork()
    for other in state.waiting.keys() - {key}:
        state.apply(Delete(Pod, other))
    sandbox = Sandbox(state, done.engine, done.now, done.seed)
    sandbox.upgraded, sandbox.closed_zones = True, set(done.closed_zones)
    start_autoscalers(sandbox)
    sandbox.recreate(state.objects.of(Pod)[key])
    return settle(sandbox)
