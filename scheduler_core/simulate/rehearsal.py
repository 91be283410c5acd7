"""`rehearse`, the public function that runs a scenario on a snapshot."""

from scheduler_core.explain.explainer import time_of
from scheduler_core.framework.config import SchedulerConfig
from scheduler_core.model.snapshot import Snapshot
from scheduler_core.plugins import build_engine
from scheduler_core.simulate.outcome import Outcome, outcome_of
from scheduler_core.simulate.scenario import Scenario
from scheduler_core.simulate.simulation import simulate
from scheduler_core.simulate.verdict import verdict_of
from scheduler_core.state import ClusterState


def rehearse(
    snapshot: Snapshot, scenario: Scenario, config: SchedulerConfig | None = None, *, seed: int = 0
) -> tuple[str, Outcome]:
    """The verdict, and the rest of the result. Raises InputError."""
    engine = build_engine(scenario.scheduler.applied_to(config or SchedulerConfig()))
    state = ClusterState(snapshot.objects)
    outcome = outcome_of(simulate(state, engine, time_of(snapshot), scenario, seed=seed))
    return verdict_of(scenario, outcome), outcome
