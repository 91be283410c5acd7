"""The searches through stored decisions, against a look at every row."""

from random import Random

import pytest

from kscheduler_ui.decisions import queries
from kscheduler_ui.decisions.models import StoredDecision
from tests.support.build import node, pod
from tests.support.dashboard.running import Running

VALUES = {
    "node": [f"n{number}" for number in range(12)],
    "namespace": ["a", "b"],
    "outcome": ["bound", "gated", "failed"],
}


@pytest.fixture
def rows():
    running, random = Running(node("n1"), pod("web")), Random(0)
    running.observe("web", "n1")
    running.recorder.flush()
    row = StoredDecision.objects.get()
    for number in range(2, 120):
        # A slow binding is stored after decisions of later revisions.
        row.pk, row.number, row.revision = None, number, number + random.randrange(5)
        vars(row).update({column: random.choice(values) for column, values in VALUES.items()})
        row.save()
    return list(StoredDecision.objects.order_by("-number"))


def test_every_way_of_searching_finds_the_newest_rows_that_match(rows, monkeypatch):
    monkeypatch.setattr(queries, "_FEW_ROWS", 45)
    monkeypatch.setattr(queries, "_OUT_OF_ORDER", 6)
    random = Random(1)
    for _ in range(80):
        columns = [column for column in VALUES if random.random() < 0.7]
        filters = {each: random.sample(VALUES[each], random.randint(1, 2)) for each in columns}
        revision = random.choice([None, random.randrange(130)])
        expected = [
            row
            for row in rows
            if all(getattr(row, column) in values for column, values in filters.items())
            and (revision is None or row.revision <= revision)
        ]
        assert queries.newest(rows[0].cluster_id, filters, 5, revision=revision) == expected[:5]
