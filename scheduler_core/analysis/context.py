"""AnalysisContext: the inputs that fixes, capacity questions and rebalancing all take."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from scheduler_core.disruption.check import DisruptionCheck, Running
from scheduler_core.framework.engine import Engine
from scheduler_core.simulate.sandbox import Progress
from scheduler_core.state import ClusterState


@dataclass
class AnalysisContext:
    state: ClusterState
    """The cluster as it was given. An analysis changes only forks of it."""
    engine: Engine
    now: datetime
    seed: int = 0
    running: Running = field(default_factory=dict)
    progress: Progress = lambda done, total: None
    so_far: Callable[[str], None] = field(default=lambda answer: None, kw_only=True)
    """Takes the best answer yet, in a sentence or two that hold whatever is found later."""

    @cached_property
    def disruption(self) -> DisruptionCheck:
        return DisruptionCheck(self.state, self.engine, self.now, self.running)

    @cached_property
    def engine_without_preemption(self) -> Engine:
        return self.engine.without_preemption()
