import random

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis.database import InMemoryExampleDatabase

from tests.fuzz.guards import guarded

_DEEPER = 12
_BYTES_PER_EXAMPLE = 4096


@pytest.fixture
def fuzz(request):
    """Checks a property on examples of a strategy, and returns the set of what it returned.

    The examples are drawn from seeded bytes. Hypothesis's own generator mixes in the literals of
    all modules imported so far, so its examples would depend on the tests that ran before.
    """

    def run(strategy, check, examples):
        results, source = set(), random.Random(0)

        @settings(
            derandomize=False,
            database=InMemoryExampleDatabase(),
            deadline=None,
            phases=[Phase.reuse, Phase.shrink],
            suppress_health_check=list(HealthCheck),
        )
        @given(strategy)
        def holds(example):
            with guarded():
                results.add(check(example))

        try:
            for _ in range(examples * (_DEEPER if request.config.getoption("--full") else 1)):
                holds.hypothesis.fuzz_one_input(source.randbytes(_BYTES_PER_EXAMPLE))
        except (Exception, pytest.fail.Exception):
            holds()  # Finds the failed example in the database, shrinks it and reports it.
            raise
        return results

    return run
