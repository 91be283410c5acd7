import pytest

from scheduler_core.cluster.rate_limit import Backoff, RateLimiter


@pytest.mark.parametrize(("qps", "seconds"), [(50, 2), (0, 0), (-1, 0), (float("nan"), 0)])
def test_a_burst_is_free_and_the_rest_is_paced(qps, seconds):
    now = 0
    limit = RateLimiter(qps, 100, lambda: now)
    now = 1000
    for _ in range(200):
        now += limit.reserve()
    assert now - 1000 == pytest.approx(seconds, abs=1e-3)
    assert limit.waiting == 0


def test_backoff_doubles_with_jitter_up_to_its_limit():
    backoff = Backoff(1, 4)
    for _ in range(2):
        delays = [backoff.next_seconds() for _ in range(5)]
        assert all(most / 2 <= d <= most for d, most in zip(delays, [1, 2, 4, 4, 4], strict=True))
        assert len(set(delays)) == 5
        backoff.reset()
