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
from scheduler_core.explain.restore import with_details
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
            again = at.explainer(stored.configuration).replay(plain.decision, plain.context.basis)
        except (MissingError, InputError) as error:
            details = Details(plain, problem=str(error))
        else:
            notes = plain.context.notes
            notes += tuple(n for n in again.context.notes if n.kind == "bug" and n not in notes)
            decision = with_details(plain.decision, again.decision)
            explanation = Explanation(decision, replace(plain.context, notes=notes))
            details = Details(explanation, at.state.objects.get(Pod, stored.pod))
        yield details
