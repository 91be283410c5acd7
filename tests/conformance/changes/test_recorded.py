"""Our verdicts against changes recorded from the real controllers. No cluster is needed."""

import pytest

from tests.conformance.changes.compare import compare
from tests.conformance.changes.generator import FAMILIES
from tests.conformance.changes.recording import COMMITTED, load


@pytest.fixture(scope="module")
def changes():
    return load(COMMITTED)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_recording_has_both_outcomes(changes, family):
    assert {bool(change.stalls) for change in changes if change.family == family} == {True, False}


@pytest.mark.parametrize("family", FAMILIES)
def test_a_change_ends_as_it_really_did(changes, family):
    comparisons = [compare(change) for change in changes if change.family == family]
    wrong = [str(each) for each in comparisons if each.disagreement]
    assert not wrong, "\n".join(wrong)
