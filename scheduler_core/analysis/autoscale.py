"""What the cluster's autoscalers will do about its Pending pods."""

from collections import Counter

from scheduler_core.analysis.context import AnalysisContext
from scheduler_core.analysis.event_forecast import EventForecasts
from scheduler_core.analysis.pod_forecast import Outcome, PodForecast, PodForecasts
from scheduler_core.analysis.view import ClusterView
from scheduler_core.controllers.autoscalers import has_autoscaler, scale_up
from scheduler_core.framework.not_judged import require_whole_cluster, why_incomplete
from scheduler_core.model.text import counted
from scheduler_core.simulate.launches import (
    Fate,
    IncomingNode,
    LaunchedNode,
    listed_as,
    nodes_phrase,
    total_price,
)
from scheduler_core.simulate.measures import ResultStruct
from scheduler_core.simulate.outcome import Unjudged
from scheduler_core.simulate.simulation import Simulation, simulate
from scheduler_core.state import ClusterState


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


_FAILURES = ("refused", "stranded", "stuck", "ignored")
_ONLY_EVENTS = "The input has an autoscaler's Events, but not its NodePools or status."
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
    sandbox, pods = simulation.sandbox, _pod_forecasts(simulation, context)
    first = sandbox.scale_ups[0] if sandbox.scale_ups else scale_up(sandbox, [])
    launched = [LaunchedNode.of(n, sandbox) for plan in sandbox.scale_ups for n in plan.launches]
    at_first = {listed_as(key, sandbox) for key in first.refused}
    doubts = [
        Unjudged(p.pod.replace("/", "/Pod/"), p.why) for p in pods if p.outcome == "not judged"
    ]
    notes = [*context.engine.warnings_about(context.state.waiting.values()), *sandbox.notes]
    notes += (f"{subject}: {why}." for subject, why in sandbox.doubts.items())
    notes += (f"The nodes are an estimate: {n.estimated}." for n in launched if n.estimated)
    promised = {p.pod for p in pods if p.basis == "events" and p.is_coming}
    if any(promised.intersection(node.pods) for node in launched):
        notes.append("Some of the launches stand for nodes that Events say are on their way.")
    return Forecast(
        _verdict(pods, launched, has_autoscaler(context.state)),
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


def _pod_forecasts(simulation: Simulation, context: AnalysisContext) -> list[PodForecast]:
    simulated, state = PodForecasts(simulation, context.now), context.state
    events = EventForecasts(state, context.now)
    if not has_autoscaler(state):
        return [
            (
                each.outcome in ("stranded", "not judged")
                and (pod := state.waiting.get(each.pod))
                and events.of(pod)
            )
            or each
            for each in simulated.all()
        ]
    incoming = {n.name: n for plan in simulation.sandbox.scale_ups[:1] for n in plan.incoming}
    return [
        events.weighed(p, simulated.fates.get(p.pod, Fate()), incoming) for p in simulated.all()
    ]


def _verdict(pods: list[PodForecast], launched: list[LaunchedNode], simulated: bool) -> str:
    if not pods:
        return "No pod is Pending, so no node is launched." if simulated else _NO_AUTOSCALER
    count = Counter(each.outcome for each in pods)
    others = {p.pod for p in pods if p.outcome != "launch"}
    sure = [node for node in launched if not (node.pods and others.issuperset(node.pods))]
    leads: dict[Outcome, str] = {
        "launch": f"For {{}}, the autoscaler will launch {nodes_phrase(sure)}" if sure else "",
        "incoming": "For {}, a node is on its way",
        "stuck": "For {}, a new node is stuck",
        "refused": "For {}, no pool will launch a node",
        "stranded": "For {}, no new node helps" if simulated else "For {}, there is no place",
        "ignored": "For {}, no autoscaler acts",
        "not judged": "For {}, kscheduler cannot tell whether a node will come",
        "fits": "For {}, no node has to be launched",
    }
    said = any(each.basis == "events" for each in pods)
    parts = [] if simulated else [_ONLY_EVENTS if said else _NO_AUTOSCALER]
    # A type's name is the user's text, and may hold braces.
    parts += (
        lead.replace("{}", counted(count[outcome], "pod"), 1) + "."
        for outcome, lead in leads.items()
        if count[outcome]
    )
    parts += ["Some of the new nodes may never start."] * any(each.doubt for each in pods)
    return " ".join(parts)
