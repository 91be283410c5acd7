"""Opening a simulated decision."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import msgspec

from kscheduler_ui.clusters.cache import open_cluster
from kscheduler_ui.common.errors import MissingError
from kscheduler_ui.decisions.details import Details, replayed
from kscheduler_ui.runs.models import Run, RunTrace
from scheduler_core import Explanation, InputError
from scheduler_core.explain import ExplanationContext
from scheduler_core.framework.trace import decode_trace
from scheduler_core.history.journal import decode_journal


def find_trace(run: Run, attempt: int) -> RunTrace:
    trace = run.runtrace_set.filter(attempt=attempt).first()
    if trace is None:
        raise MissingError(f"Run {run.pk} has no trace {attempt}.")
    return trace


def stored_explanation(trace: RunTrace) -> Explanation:
    """From the stored columns alone. Raises InputError."""
    decision = decode_trace(bytes(trace.trace), tuple(trace.run.history.nodes))
    return Explanation(decision, msgspec.convert(trace.context, ExplanationContext))


@contextmanager
def detailed(run: Run, plain: Explanation) -> Iterator[Details]:
    """The run keeps its own changes, but the cluster they were made to is kept only by history."""
    with ExitStack() as held:
        try:
            at = held.enter_context(open_cluster(run.cluster, run.revision, wait=False)).fork()
            changes = decode_journal(bytes(run.history.journal))
            at.advance(changes[: plain.decision.moment.revision - run.revision])
            details = replayed(plain, at, run.history.configuration)
        except (MissingError, InputError) as error:
            details = Details(plain, problem=str(error))
        yield details
