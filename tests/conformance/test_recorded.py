"""Our answers against those recorded from kube-scheduler. No cluster is needed."""

import pytest

from tests.conformance.compare import compare
from tests.conformance.generator import THEMES
from tests.conformance.recording import COMMITTED, COMMITTED_SEEDS, FORMS, load, path_of


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("seed", COMMITTED_SEEDS)
@pytest.mark.parametrize("theme", THEMES)
def test_we_answer_as_kube_scheduler_did(theme, seed, form):
    recording = load(path_of(COMMITTED, theme, seed))
    assert recording.expected
    differences = compare(recording, form)
    assert not differences, "\n".join(f"{pod}: {why}" for pod, why in differences.items())
