"""The newest decisions that pass some filters, found in the indexes alone.

Each filter has an index that ends with the decision's number. A query that leaves the choice among
them to SQLite, or that has an `IN`, may read every row, trace and all.
"""

from collections.abc import Mapping, Sequence
from itertools import product

from django.db import connection
from django.db.models import Q

from kscheduler_ui.decisions.models import StoredDecision

Filters = Mapping[str, Sequence[str]]
"""The values that each column may have, the most telling column first."""

# Decisions are numbered in nearly the order of their revisions: a slow binding comes late.
_OUT_OF_ORDER = 2_000
_ANY = Q()


def newest(
    cluster_id: int, filters: Filters, limit: int, within: Q = _ANY, revision: int | None = None
) -> list[StoredDecision]:
    """Without their traces. `within` bounds the number or the key, and `revision` the moment."""
    mine = StoredDecision.objects.filter(cluster=cluster_id)
    rows, past = mine.filter(within), Q()
    if revision is not None:
        past = Q(revision__lte=revision)
        last = mine.filter(past).order_by("-revision").values_list("number", flat=True)
        rows = rows.filter(number__lte=max(last[:_OUT_OF_ORDER], default=0))
    numbers: list[int] = []
    for values in product(*filters.values()):
        first, *others = [Q(pair) for pair in zip(filters, values, strict=True)] or [Q()]
        found = rows.filter(first, past).values_list("number", flat=True)
        if connection.vendor == "sqlite" and others:
            # It walks the indexes side by side, and stops at the limit.
            found = found.intersection(*(rows.filter(q).values_list("number") for q in others))
        else:
            found = found.filter(*others)
        numbers += found.order_by("-number")[:limit]
    chosen = mine.filter(number__in=sorted(numbers)[-limit:])
    return list(chosen.defer("trace", "context").order_by("-number"))
