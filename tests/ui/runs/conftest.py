import pytest

from kscheduler_ui.runs import types
from tests.support.build import node
from tests.support.dashboard.pages import stored


@pytest.fixture
def sums(db, monkeypatch):
    stored(node("n1"))
    monkeypatch.setitem(types.RUN_TYPES, "sum", "tests.support.dashboard.sums.Sum")
