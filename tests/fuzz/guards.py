"""Failures that would otherwise go unseen: a hang, an overflow, and a crash inside a plugin."""

import logging
import signal
import warnings
from contextlib import contextmanager

import pytest

from scheduler_core.framework import calling

# Of CPU, so that a busy machine does not count. An example needs a few hundredths of a second.
_HANG_SECONDS = 20


def _hung(*_):
    pytest.fail("it does not come to an end")


@contextmanager
def guarded():
    earlier = signal.signal(signal.SIGVTALRM, _hung)
    signal.setitimer(signal.ITIMER_VIRTUAL, _HANG_SECONDS)
    # The framework turns a plugin's exception into a failed attempt, and only logs it.
    level = calling.logger.level
    calling.logger.setLevel(logging.DEBUG)
    calling.logger.addFilter(_crashed)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", RuntimeWarning)
            yield
    finally:
        calling.logger.removeFilter(_crashed)
        calling.logger.setLevel(level)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, earlier)


def _crashed(record):
    pytest.fail(record.getMessage())
