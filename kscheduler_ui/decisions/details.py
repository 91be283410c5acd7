"""A stored decision with the facts that only the state of its moment can give."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from msgspec.structs import replace

from kscheduler_ui.clusters.cache import open_cluster
from kscheduler_ui.clusters.cluster_at import ClusterAt
from kscheduler_ui.clusters.models import Configuration
from kscheduler_ui.decisions.models import StoredDecision
from kscheduler_ui.decisions.store import explanation_of
from kscheduler_ui.web.errors import MissingError
from scheduler_core import Explanation, InputError
from scheduler_core.model.pod import Pod


@dataclass(frozen=True)
class Details:
    explanation: Explanation
    pod: Pod | None = None
    problem: str = ""
    """Why the explanation has only its stored columns."""


@contextmanager
def detailed(stored: StoredDecision) -> Iterator[Details]:
    plain = explanation_of(stored)
    with ExitStack() as held:
        try:
            at = held.enter_context(open_cluster(stored.cluster, stored.revision))
            details = replayed(plain, at, stored.configuration)
        except (MissingError, InputError) as error:
            details = Details(plain, problem=str(error))
        yield details


def replayed(plain: Explanation, at: ClusterAt, configuration: Configuration) -> Details:
    """`at` must be of the decision's revision. Raises InputError."""
    decision, context = plain.decision, plain.context
    again = at.explainer(configuration).replay(decision, context.basis, bound_to=context.bound_to)
    bugs = [note for note in again.context.notes if note.kind == "bug"]
    notes = tuple(dict.fromkeys([*context.notes, *bugs]))
    explanation = Explanation(again.decision, replace(context, notes=notes))
    return Details(explanation, at.state.objects.get(Pod, decision.pod))
