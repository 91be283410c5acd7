"""Filtering stored decisions by a URL's query, and their JSON form."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import product
from typing import Any, Literal

from django.db import connection
from django.db.models import Case, F, Q, QuerySet, When
from django.db.models.lookups import LessThanOrEqual
from django.http import QueryDict
from django.urls import reverse

from kscheduler_ui.clusters.models import Cluster
from kscheduler_ui.decisions.models import DISAGREEMENTS, StoredDecision

Filters = Mapping[str, Sequence[str]]
"""The values that each column may have, the most selective column first."""

# Decisions are numbered in nearly the order of their revisions: a slow binding comes late.
_OUT_OF_ORDER = 2_000
_FEW_ROWS = 20_000
_ANY = Q()
PAGE_SIZE = 50
OUTCOMES = {
    "bound": "Placed",
    "unschedulable": "No node",
    "preempts": "Preempts",
    "gated": "Held",
    "failed": "Failed",
}

_COLUMNS = ("node", "workload", "namespace", "outcome", "scheduler")
_WORKLOAD_KINDS = ("Deployment", "StatefulSet", "DaemonSet", "Job", "ReplicaSet", "Pod")
_MAX_NUMBER = 2**63 - 1


def newest(
    cluster_id: int, filters: Filters, limit: int, within: Q = _ANY, revision: int | None = None
) -> list[StoredDecision]:
    """Without their traces. `within` bounds the number or the key, and `revision` the moment."""
    mine = StoredDecision.objects.filter(cluster=cluster_id)
    past = Q()
    if revision is not None:
        last = _outermost_number(mine.filter(revision__lte=revision), "-")
        first_later = _outermost_number(mine.filter(revision__gt=revision), "")
        within &= Q(number__lte=last)
        # Few rows then have to be read. As a sum, or SQLite would use the index of revisions.
        past = Q(number__lt=first_later) | Q(LessThanOrEqual(F("revision") + 0, revision))
    numbers = _among_few(mine, within, filters, past, limit)
    if numbers is None:
        numbers = sorted(_by_indexes(mine.filter(within), filters, past, limit))[-limit:]
    chosen = mine.filter(number__in=numbers)
    return list(chosen.defer("trace", "context").order_by("-number"))


def _outermost_number(rows: QuerySet[StoredDecision], sign: Literal["", "-"]) -> int:
    """The lowest, or with `-` the highest. 0 if there are no rows.

    Keys are in the order of numbers, and the index of revisions has them, so one row is read.
    """
    near = rows.order_by(f"{sign}revision").values("pk")[:_OUT_OF_ORDER]
    found = StoredDecision.objects.filter(pk__in=near).order_by(f"{sign}pk")
    return found.values_list("number", flat=True).first() or 0


def _among_few(
    mine: QuerySet[StoredDecision], within: Q, filters: Filters, past: Q, limit: int
) -> list[int] | None:
    """None unless one of several filters leaves few rows, to look up in the others' indexes."""
    tests = [Q((f"{column}__in", values)) for column, values in filters.items()]
    for rare in tests if len(tests) > 1 else ():
        found = mine.filter(rare)
        if found[:_FEW_ROWS].count() < _FEW_ROWS:
            for other in (test for test in tests if test is not rare):
                found = mine.filter(other, number__in=found.values("number"))
            if bounds := within & past:
                # As a CASE, or SQLite would walk the range of numbers instead.
                found = found.filter(Case(When(bounds, then=True), default=False))
            return list(found.order_by("-number").values_list("number", flat=True)[:limit])
    return None


def _by_indexes(
    rows: QuerySet[StoredDecision], filters: Filters, past: Q, limit: int
) -> Iterator[int]:
    for values in product(*filters.values()):
        first, *others = [Q(pair) for pair in zip(filters, values, strict=True)] or [Q()]
        found = rows.filter(first, past).values_list("number", flat=True)
        if connection.vendor == "sqlite" and others:
            # It walks the indexes side by side, and stops at the limit.
            found = found.intersection(*(rows.filter(q).values_list("number") for q in others))
        else:
            found = found.filter(*others)
        yield from found.order_by("-number")[:limit]


def matching(cluster: Cluster, query: QueryDict) -> QuerySet[StoredDecision]:
    """For a short range of numbers. To search them all, give `filters_in` to `newest`."""
    wanted = {f"{column}__in": values for column, values in filters_in(query).items()}
    return StoredDecision.objects.filter(cluster=cluster, **wanted).defer("trace", "context")


def filters_in(query: Mapping[str, Any]) -> Filters:
    filters = {name: [text] for name in _COLUMNS if (text := _text(query, name))}
    for workload in filters.get("workload", [])[:1]:
        filters["workload"] += [f"{kind}/{workload}" for kind in _WORKLOAD_KINDS]
    return filters | ({"agreement": list(DISAGREEMENTS)} if query.get("disagreed") else {})


def number_in(query: QueryDict, name: str) -> int | None:
    text = _text(query, name)
    return min(int(text[:20]), _MAX_NUMBER) if text.isascii() and text.isdigit() else None


def to_json(cluster: Cluster, row: StoredDecision) -> dict[str, Any]:
    """Fields may be added here, but never changed or removed."""
    return {
        "number": row.number,
        "time": row.time.isoformat(),
        "pod": row.pod,
        "uid": row.uid,
        "workload": row.workload,
        "scheduler": row.scheduler,
        "basis": row.basis,
        "outcome": row.outcome,
        "node": row.node or None,
        "cause": row.cause,
        "message": row.message,
        "nodes": row.node_count,
        "feasible": row.feasible,
        "agreement": row.agreement or None,
        "rank": row.rank,
        "kubernetes": row.kubernetes.to_json(),
        "url": f"{_feed_address(cluster.slug)}{row.number}/",
    }


@lru_cache(maxsize=64)
def _feed_address(slug: str) -> str:
    """A decision's page is below it. Reversing each would cost more than the rest of its JSON."""
    return reverse("feed", args=[slug])


def _text(query: Mapping[str, Any], name: str) -> str:
    return str(query.get(name, "")).replace("\0", "").strip()
