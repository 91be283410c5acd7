"""A stored decision with the facts that only the state of its moment can give."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from msgspec.structs import replace

from kscheduler_ui.clusters.cache import open_cluster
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
            explainer, context = at.explainer(stored.configuration), plain.context
            again = explainer.replay(plain.decision, context.basis, bound_to=context.bound_to)
        except (MissingError, InputError) as error:
            details = Details(plain, problem=str(error))
        else:
            notes = plain.context.notes
            notes += tuple(n for n in again.context.notes if n.kind == "bug" and n not in notes)
            explanation = Explanation(again.decision, replace(plain.context, notes=notes))
            details = Details(explanation, at.state.objects.get(Pod, stored.pod))
        yield details
