"""What the cluster's autoscalers will do about its Pending pods."""

from collections import Counter
from collections.abc import Hashable
from typing import Literal

from scheduler_core.analysis.context import AnalysisContext
from scheduler_core.analysis.view import ClusterView
from scheduler_core.controllers.autoscalers import has_autoscaler, scale_up
from scheduler_core.controllers.autoscalers.plan import Launch
from scheduler_core.framework.decision import CANNOT_JUDGE
from scheduler_core.framework.not_judged import require_whole_cluster, why_incomplete
from scheduler_core.model.text import counted, money
from scheduler_core.simulate.launches import (
    Fate,
    IncomingNode,
    LaunchedNode,
    PoolReason,
    fates_of,
    listed_as,
    nodes_phrase,
    refusal_clause,
    total_price,
    unknown_clause,
)
from scheduler_core.simulate.measures import ResultStruct
from scheduler_core.simulate.outcome import Unjudged
from scheduler_core.simulate.simulation import Simulation, simulate
from scheduler_core.state import ClusterState

Outcome = Literal["fits", "incoming", "stuck", "launch", "refused", "stranded", "not judged"]


class PodForecast(ResultStruct, frozen=True):
    pod: str
    outcome: Outcome
    """`fits` needs no new node. `stranded` has no place, although no pool has refused it."""
    why: str
    """One or two sentences."""
    node: str = ""
    """The launch or the incoming node that is meant for it."""
    pools: list[PoolReason] = []


class Forecast(ResultStruct, frozen=True):
    verdict: str
    ok: bool
    launches: list[LaunchedNode]
    """What is launched before any new node has started."""
    later: list[LaunchedNode]
    """What is launched after that, for pods that the scheduler still has no node for."""
    price: float | None
    """Of `launches` and `later`. None unless every one has a price."""
    incoming: list[IncomingNode]
    refused: list[PodForecast]
    pods: list[PodForecast]
    """Every Pending pod, and every pod that one of them displaces."""
    not_judged: list[Unjudged]
    notes: list[str]

    @property
    def doubtful(self) -> bool:
        return bool(self.not_judged) and not any(each.outcome in _FAILURES for each in self.pods)


_FAILURES = ("refused", "stranded", "stuck")
_NO_AUTOSCALER = "The input shows no autoscaler: no NodePool, and no status of cluster-autoscaler."


def can_forecast(state: ClusterState) -> bool:
    return has_autoscaler(state) and not why_incomplete(state)


def forecast_of(view: ClusterView) -> Forecast | None:
    """Once for each revision. None without an autoscaler, or if nodes or pods may be missing."""
    if not can_forecast(view.state):
        return None
    return view.remember(
        "forecast",
        lambda: forecast(
            AnalysisContext(view.state, view.simulation_engine(), view.now, view.seed)
        ),
    )


def forecast(context: AnalysisContext) -> Forecast:
    """Raises InputError if the cluster is incomplete."""
    require_whole_cluster(context.state)
    simulation = simulate(
        context.state, context.engine, context.now, seed=context.seed, progress=context.progress
    )
    sandbox, pods = simulation.sandbox, _PodForecasts(simulation).all()
    first = sandbox.scale_ups[0] if sandbox.scale_ups else scale_up(sandbox, [])
    launched = [LaunchedNode.of(n, sandbox) for plan in sandbox.scale_ups for n in plan.launches]
    at_first = {listed_as(key, sandbox) for key in first.refused}
    doubts = [
        Unjudged(p.pod.replace("/", "/Pod/"), p.why) for p in pods if p.outcome == "not judged"
    ]
    notes = [*context.engine.warnings_about(context.state.waiting.values()), *sandbox.notes]
    notes += (f"{subject}: {why}." for subject, why in sandbox.doubts.items())
    notes += (f"The nodes are an estimate: {n.estimated}." for n in launched if n.estimated)
    return Forecast(
        _verdict(pods, launched) if has_autoscaler(context.state) else _NO_AUTOSCALER,
        not (doubts or any(each.outcome in _FAILURES for each in pods)),
        launched[: len(first.launches)],
        launched[len(first.launches) :],
        total_price(launched),
        [IncomingNode.of(each, sandbox) for each in first.incoming],
        [p for p in pods if p.outcome == "refused" or (p.outcome == "fits" and p.pod in at_first)],
        pods,
        doubts,
        list(dict.fromkeys(notes)),
    )


class _PodForecasts:
    def __init__(self, simulation: Simulation) -> None:
        self._simulation, self._fates = simulation, fates_of(simulation.sandbox)
        self._causes: dict[Hashable, str] = {}

    def all(self) -> list[PodForecast]:
        simulation = self._simulation
        keys = [*simulation.sandbox.before.waiting, *self._fates, *simulation.unschedulable]
        return [self._of(key) for key in dict.fromkeys(keys) if not simulation.pod(key).is_daemon]

    def _of(self, key: str) -> PodForecast:
        simulation, fate = self._simulation, self._fates.get(key, Fate())
        message = simulation.unschedulable.get(key)
        placed = message is None or not simulation.sandbox.engine.has_profile(simulation.pod(key))
        reasons = [PoolReason.of(each) for each in fate.obstacles]
        if fate.incoming and fate.incoming.stuck:
            why = (
                f"The node {fate.incoming.name} was asked for, but is stuck: {fate.incoming.stuck}."
            )
            return PodForecast(key, "stuck", why, fate.incoming.name)
        if fate.incoming and placed:
            why = f"The node {fate.incoming.name} is on its way: {fate.incoming.stage}."
            return PodForecast(key, "incoming", why, fate.incoming.name)
        if fate.launch and placed:
            return PodForecast(key, "launch", _launch_text(fate.launch), fate.launch.name)
        if message is None:
            return PodForecast(key, "fits", self._fits_text(key, fate), pools=reasons)
        if fate.unknown:
            clause = unknown_clause(fate.unknown)
            return PodForecast(
                key, "not judged", f"{clause[0].upper()}{clause[1:]}.", pools=reasons
            )
        if fate.obstacles:
            why = f"No pool will launch a node. {refusal_clause(fate.obstacles)}."
            return PodForecast(key, "refused", why, pools=reasons)
        if message.startswith(CANNOT_JUDGE):
            doubt = message.removeprefix(CANNOT_JUDGE)
            return PodForecast(key, "not judged", f"kscheduler cannot judge the pod: {doubt}.")
        return PodForecast(key, "stranded", self._stranded_text(key, fate))

    def _fits_text(self, key: str, fate: Fate) -> str:
        node = self._simulation.placements.get(key)
        if node is None:
            return "It needs no node, as its controller replaces it."
        if not any(fate):
            return f"It needs no new node: it fits on {node}."
        return f"No node is launched for it, but it fits on {node} once the others have theirs."

    def _stranded_text(self, key: str, fate: Fate) -> str:
        cause = self._simulation.cause(key, self._causes)
        if meant := fate.launch or fate.incoming:
            return f"The pool {meant.pool} adds a node, but the scheduler rejects it too: {cause}."
        if fate.expected_on:
            return (
                f"No node is launched, as the autoscaler expects it on {fate.expected_on}. "
                f"The scheduler disagrees: {cause}."
            )
        return f"No autoscaler acts for it: {cause}."


def _launch_text(launch: Launch) -> str:
    kind = f"{launch.capacity_type} {launch.instance_type}".strip()
    place = f" in {launch.zone}" * bool(launch.zone)
    price = "" if launch.price is None else f", at a price of {money(launch.price)}"
    joint = ", such as" if launch.estimated else ":"
    return f"The pool {launch.pool} will launch a node{joint} {kind}{place}{price}."


def _verdict(pods: list[PodForecast], launched: list[LaunchedNode]) -> str:
    if not pods:
        return "No pod is Pending, so no node is launched."
    count = Counter(each.outcome for each in pods)
    leads: dict[Outcome, str] = {
        "launch": f"The autoscaler will launch {nodes_phrase(launched)}, for" if launched else "",
        "incoming": "A node is on its way for",
        "stuck": "A node that was asked for is stuck, for",
        "refused": "No pool will launch a node for",
        "stranded": "No new node helps",
        "not judged": "kscheduler cannot tell whether a node will come for",
        "fits": "No node has to be launched for",
    }
    return " ".join(f"{lead} {counted(count[k], 'pod')}." for k, lead in leads.items() if count[k])
