"""A stored decision with the facts that only the state of its moment can give."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from kscheduler_ui.clusters.cache import open_cluster
from kscheduler_ui.clusters.cluster_at import ClusterAt
from kscheduler_ui.clusters.engines import engine_for
from kscheduler_ui.clusters.models import Configuration
from kscheduler_ui.common.errors import MissingError
from kscheduler_ui.decisions.models import StoredDecision
from kscheduler_ui.decisions.store import explanation_of
from scheduler_core import Explanation, InputError
from scheduler_core.explain import Note
from scheduler_core.model.pod import Pod

_FOUND_LATE = ("bug", "missing", "config")


@dataclass(frozen=True)
class Details:
    explanation: Explanation
    pod: Pod | None = None
    problem: str = ""
    """Why the explanation has only its stored columns."""
    notes: Sequence[Note] = ()
    """Caveats that were not worked out when the decision was made."""


@contextmanager
def detailed(stored: StoredDecision, *, wait: bool = True) -> Iterator[Details]:
    """Without `wait`, it may raise LoadingError."""
    plain = explanation_of(stored)
    with ExitStack() as held:
        try:
            at = held.enter_context(open_cluster(stored.cluster, stored.revision, wait=wait))
            details = replayed(plain, at, stored.configuration)
        except (MissingError, InputError) as error:
            details = Details(plain, problem=str(error))
        yield details


def replayed(plain: Explanation, at: ClusterAt, configuration: Configuration) -> Details:
    """`at` must be of the decision's revision. Raises InputError."""
    decision, context = plain.decision, plain.context
    again = at.explainer(engine_for(configuration)).replay(
        decision, context.basis, bound_to=context.bound_to
    )
    notes = [n for n in again.context.notes if n.kind in _FOUND_LATE and n not in context.notes]
    pod = at.state.objects.get(Pod, decision.pod)
    return Details(Explanation(again.decision, context), pod, notes=notes)
