"""A seed names one change."""

from tests.conformance.changes import admission, drains, rollouts
from tests.conformance.changes.draft import Case, Draft

# How many of each 20 consecutive seeds a family gets.
SHARES = {
    rollouts.deployments: 4,
    rollouts.priorities: 1,
    rollouts.statefulsets: 2,
    rollouts.daemonsets: 1,
    rollouts.autoscalers: 1,
    admission.quotas: 2,
    admission.admission: 2,
    admission.jobs: 2,
    drains.drains: 2,
    drains.steps: 1,
    drains.pools: 2,
}
FAMILIES = [family.__name__ for family in SHARES]
_TURNS = [family for family, share in SHARES.items() for _ in range(share)]


def generate(seed: int) -> Case:
    family, draft = _TURNS[seed % len(_TURNS)], Draft(seed)
    family(draft)
    return Case(seed, family.__name__, draft.features, draft.setup, draft.steps)
