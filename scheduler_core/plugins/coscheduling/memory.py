"""Each member of a gang asks the same question, so the answer is kept while it holds."""

from collections.abc import Callable

from scheduler_core.model.kinds import KINDS
from scheduler_core.plugin_api import Cycle, Pod
from scheduler_core.plugins.coscheduling.gang import Gang
from scheduler_core.plugins.coscheduling.trial import Outcome

# Reporting on one member changes its Pod and makes an Event, and neither bears on the next.
_BEARING = [kind for name, kind in KINDS.items() if name not in ("Pod", "Event")]
_SECONDS = 10


def remembered(cycle: Cycle, owner: object, gang: Gang, search: Callable[[], Outcome]) -> Outcome:
    state = cycle.state
    moment = state.pods.version, cycle.seed, cycle.now.timestamp() // _SECONDS
    kept: list[tuple[object, Outcome]] = state.derive((owner, gang.key, moment), _BEARING, list)
    nominees = [
        (_view(state.waiting[key]), node) for key, node in sorted(state.nominations.items())
    ]
    question = list(map(_view, gang.pending)), gang.lacking, nominees, set(state.condemned)
    if not (kept and kept[0][0] == question):
        kept[:] = [(question, search())]
    return kept[0][1]


def _view(pod: Pod) -> tuple[object, ...]:
    return pod.key, pod.spec, pod.metadata.labels, pod.status.resource_claim_statuses
