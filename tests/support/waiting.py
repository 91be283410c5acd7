"""Waiting for what happens in the background."""

import time

PATIENCE_SECONDS = 60


def eventually(check, patience_seconds=PATIENCE_SECONDS, period_seconds=0.05):
    """The first truthy answer of `check`."""
    deadline = time.monotonic() + patience_seconds
    while not (answer := check()):
        assert time.monotonic() < deadline, f"still {answer!r} after {patience_seconds} s"
        time.sleep(period_seconds)
    return answer


def throughout(check, seconds):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert check()
        time.sleep(0.005)
