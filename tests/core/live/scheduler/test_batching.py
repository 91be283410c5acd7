from concurrent.futures import ThreadPoolExecutor, wait
from threading import Barrier

import pytest

from scheduler_core.live.scheduler.batching import MAX_BATCH_SIZE, BatchingExecutor


@pytest.fixture
def pool():
    with ThreadPoolExecutor(2 * MAX_BATCH_SIZE) as pool:
        yield pool


def test_writes_wait_for_the_release_and_then_run_side_by_side(pool):
    batcher, together = BatchingExecutor(pool, max_delay_seconds=60), Barrier(3)
    futures = [batcher.submit(together.wait, 30) for _ in range(3)]
    assert not wait(futures, 0.1).done
    batcher.flush()
    assert sorted(future.result(30) for future in futures) == [0, 1, 2]


def test_a_full_burst_needs_no_release(pool):
    batcher = BatchingExecutor(pool, max_delay_seconds=60)
    futures = [batcher.submit(abs, -number) for number in range(MAX_BATCH_SIZE)]
    assert [future.result(30) for future in futures] == list(range(MAX_BATCH_SIZE))


def test_a_slow_decision_does_not_hold_earlier_writes_back(pool):
    batcher = BatchingExecutor(pool)
    assert [batcher.submit(abs, -number).result(30) for number in (1, 2)] == [1, 2]


def test_a_failure_is_only_its_own_write_s(pool):
    batcher = BatchingExecutor(pool)
    failing, fine = batcher.submit(int, "x"), batcher.submit(int, "1")
    assert isinstance(failing.exception(30), ValueError)
    assert fine.result(30) == 1
