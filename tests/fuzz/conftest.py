import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis.internal.conjecture import providers
from hypothesis.internal.constants_ast import Constants

from tests.fuzz.guards import guarded

_DEEPER = 12


@pytest.fixture
def fuzz(request, monkeypatch):
    """Checks a property on examples of a strategy, and returns the set of what it returned."""
    # Hypothesis mixes in the literals of all modules imported so far, which other tests decide.
    monkeypatch.setattr(providers, "_get_local_constants", Constants)
    monkeypatch.setattr(providers, "CONSTANTS_CACHE", type(providers.CONSTANTS_CACHE)(1024))

    def run(strategy, check, examples):
        results = set()

        @settings(
            derandomize=True,
            max_examples=examples * (_DEEPER if request.config.getoption("--full") else 1),
            deadline=None,
            phases=[Phase.generate, Phase.shrink],
            suppress_health_check=list(HealthCheck),
        )
        @given(strategy)
        def holds(example):
            with guarded():
                results.add(check(example))

        holds()
        return results

    return run
