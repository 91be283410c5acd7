"""The autoscalers' part of a what-if's result page."""

from typing import Any

from scheduler_core.model.text import listed
from scheduler_core.simulate.autoscaled_wording import (
    launch_remarks,
    launch_rows,
    refusals_that_matter,
)
from scheduler_core.simulate.outcome import Outcome

_MAX_GROUPS = 30


def autoscaling_context(outcome: Outcome) -> dict[str, Any]:
    if (found := outcome.autoscaling) is None:
        return {}
    refused = refusals_that_matter(outcome)[:_MAX_GROUPS]
    return {
        "refused": [(listed(group.pods, 2), group) for group in refused],
        "launches": launch_rows(found.launches),
        "remarks": list(launch_remarks(found)),
        "waits": found.waits,
        "waiting": {key for each in found.waits for key in each.pods},
    }
