"""Evicting members only to keep a gang whole. Unlike a preemption's victims, they can be spared."""

from collections.abc import Sequence

from scheduler_core.disruption.check import DisruptionCheck, Reason
from scheduler_core.disruption.pdbs import PDBTracker
from scheduler_core.plugin_api import Cycle, Pod

# A part of a gang gets no work done, so it has none to lose.
_ACCEPTED: set[Reason] = {
    "gang",
    "job",
    "controller",
    "local data",
    "system pod",
    "scheduler",
    "template",
}
# Once a gang has lost a member to preemption, nothing is gained by keeping the rest alive.
_AFTER_A_PREEMPTION: set[Reason] = {*_ACCEPTED, "bare pod", "failed job"}


def why_kept(cycle: Cycle, members: Sequence[Pod], victims: Sequence[Pod] = ()) -> str:
    """Empty if they may all be evicted, after the `victims` of a preemption."""
    assert cycle.engine is not None
    check = DisruptionCheck(cycle.state, cycle.engine, cycle.now)
    budgets = PDBTracker(cycle.state, cycle.state, ())
    accepted = _AFTER_A_PREEMPTION if victims else _ACCEPTED
    for victim in victims:
        budgets.try_evicting(victim)
    for pod in members:
        if objection := check.objection(pod, accepted, members):
            return objection.about(pod)
        if refusal := budgets.try_evicting(pod):
            return refusal.why
    return ""
