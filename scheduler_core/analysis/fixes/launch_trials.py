"""Simulates the autoscalers on an edited pod in an edited cluster."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from scheduler_core.analysis.autoscale import Forecast
from scheduler_core.analysis.context import AnalysisContext
from scheduler_core.analysis.fixes.edit import Edits
from scheduler_core.analysis.fixes.trials import FixTrials
from scheduler_core.analysis.pod_forecast import PodForecast, PodForecasts
from scheduler_core.controllers.autoscalers.cluster_autoscaler.events import CLUSTER_LIMIT
from scheduler_core.controllers.autoscalers.common.plan import Launch, Obstacle
from scheduler_core.explain.startup import events_of
from scheduler_core.model.event import Event
from scheduler_core.model.pod import Pod
from scheduler_core.model.workloads import workload_key
from scheduler_core.simulate.autoscaling import start_autoscalers
from scheduler_core.simulate.launches import Fate, LaunchedNode
from scheduler_core.simulate.sandbox import Sandbox
from scheduler_core.simulate.simulation import settle
from scheduler_core.state import Delete, Put

MAX_WORK = 8_000
"""Pods simulated, in all trials together."""
_SETUP_PODS, _NODES_PER_POD = 5, 200
_MAX_REPLICAS, _MAX_RIVALS, _MAX_CROWD = 200, 100, 1_000


class LaunchTrial(NamedTuple):
    answer: PodForecast
    """For the pod itself."""
    served: int
    """How many of the workload's Pending pods get a node."""
    rivals: int
    """How many of the other Pending pods do."""
    obstacles: Sequence[Obstacle]
    """To the pod or, if that gets a node, to the replicas and displaced rivals that get none."""
    launches: list[Launch]
    """Those for the workload."""
    nodes: list[LaunchedNode]
    """The same, as results."""
    is_on_new_node: bool
    """Whether the workload takes a launch, or the pod a node that is on its way."""
    all_launches: list[Launch]

    @property
    def has_place(self) -> bool:
        return self.answer.has_place


class LaunchTrials:
    """The workload's Pending pods take part, and others that would use up a pool's limits."""

    def __init__(self, trials: FixTrials, context: AnalysisContext, forecast: Forecast) -> None:
        self._trials, self._context, pod = trials, context, trials.source.pod
        waiting, own = context.state.waiting, workload_key(pod)
        replicas = [k for k, each in waiting.items() if workload_key(each) == own and k != pod.key]
        others = waiting.keys() - {pod.key, *replicas}
        rivals = [
            each.pod
            for each in forecast.pods
            if each.pod in others and (each.pool or any(r.kind == "limit" for r in each.pools))
        ]
        reasons = (r for each in forecast.pods if each.pod == pod.key for r in each.pools)
        self.crowded = (
            (len(replicas) >= _MAX_REPLICAS or len(rivals) > _MAX_RIVALS)
            and len(replicas) + len(rivals) < _MAX_CROWD
            and any(reason.kind == "limit" for reason in reasons)
        )
        """A limit is only reached with all of them, which leaves work for few trials."""
        self.replicas = [pod.key, *replicas][: None if self.crowded else _MAX_REPLICAS]
        self._rivals = rivals[: None if self.crowded else _MAX_RIVALS]
        self._promised = {each.pod for each in forecast.pods if each.has_place}
        self._tried = {*self.replicas, *self._rivals}
        self.left_out = 1 + len(replicas) + len(rivals) - len(self._tried)
        self._known: dict[tuple[Edits, int], LaunchTrial | None] = {}
        self.work = 0

    def of(self, edits: Edits, order: int = 0) -> LaunchTrial | None:
        """None if the API server would refuse the pod. Orders after the first are shuffled."""
        key = edits, order if len(self._tried) > 1 and not self.crowded else 0
        if key not in self._known:
            self._known[key] = self._run(*key)
        return self._known[key]

    def _run(self, edits: Edits, order: int) -> LaunchTrial | None:
        context, trial = self._context, self._trials.of(edits)
        if trial is None:
            return None
        state, engine = trial.state.fork(), context.engine
        # As in the search, a scheduler without a profile is played by the default one.
        spec = replace(trial.pod.spec, scheduler_name=engine.profile_for(trial.pod).name)
        revised = self._trials.source.changes_template(edits)
        for pod in filter(None, map(state.waiting.get, self.replicas)):
            if pod.key == trial.pod.key:
                state.apply(Put(replace(trial.pod, spec=spec)))
            elif revised:
                state.apply(Put(Pod(pod.metadata, replace(spec, volumes=pod.spec.volumes))))
            # A refusal of the pod as it was says nothing about it now, unless no pod gets a node.
            for event in events_of(pod, state) if edits else ():
                if event.reason == "NotTriggerScaleUp" and not CLUSTER_LIMIT.search(event.message):
                    state.apply(Delete(Event, event.key))
        sandbox = Sandbox(state, engine, context.now, context.seed + order, shuffled=bool(order))
        start_autoscalers(sandbox)
        for key in state.waiting.keys() - self._tried:
            sandbox.scheduler.queue.remove(key)
        self.work += _SETUP_PODS + len(self._tried) + len(state.nodes) // _NODES_PER_POD
        forecasts = PodForecasts(settle(sandbox), context.now)
        answers = [forecasts.of(key) for key in self.replicas]
        unserved = [each.pod for each in answers if not each.has_place]
        losers = [key for key in self._rivals if not forecasts.of(key).has_place]
        displaced = [key for key in losers if key in self._promised]
        stopped = [*unserved[:1], *displaced] if answers[0].has_place else unserved[:1]
        obstacles = [o for key in stopped for o in forecasts.fates.get(key, Fate()).obstacles]
        everything = [each for plan in sandbox.scale_ups for each in plan.launches]
        launches = [each for each in everything if not set(each.pods).isdisjoint(self.replicas)]
        new = bool(launches) or answers[0].node not in context.state.nodes.row
        nodes = [LaunchedNode.of(each, sandbox) for each in launches]
        return LaunchTrial(
            answers[0],
            len(answers) - len(unserved),
            len(self._rivals) - len(losers),
            obstacles,
            launches,
            nodes,
            new,
            everything,
        )
