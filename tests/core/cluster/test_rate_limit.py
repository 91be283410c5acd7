import pytest

from scheduler_core.cluster import rate_limit
from scheduler_core.cluster.rate_limit import Backoff, RateLimit, unguarded


class Clock:
    now = 0.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += max(seconds, 1e-9)


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(rate_limit, "time", Clock())
    return rate_limit.time


@pytest.mark.parametrize(("qps", "seconds"), [(50, 2), (0, 0), (-1, 0), (float("nan"), 0)])
def test_a_burst_is_free_and_the_rest_is_paced(clock, qps, seconds):
    limit = RateLimit(qps, 100)
    clock.now = 1000
    for _ in range(200):
        limit.take(unguarded)
    assert clock.now - 1000 == pytest.approx(seconds, abs=1e-3)
    assert limit.waiting == 0


def test_backoff_doubles_with_jitter_up_to_its_limit():
    backoff = Backoff(1, 4)
    for _ in range(2):
        delays = [backoff.next_seconds() for _ in range(5)]
        assert all(most / 2 <= d <= most for d, most in zip(delays, [1, 2, 4, 4, 4], strict=True))
        assert len(set(delays)) == 5
        backoff.reset()
