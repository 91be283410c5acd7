import pytest

from scheduler_core.analysis.capacity import proof


@pytest.fixture
def short_proofs(monkeypatch):
    """For tests that are not about rare orders. test_plans_hold.py has the whole proof."""
    monkeypatch.setattr(proof, "MAX_PROOF_ORDERS", 20)
