"""Failures that would otherwise go unseen: a hang, an overflow, and a crash inside a plugin."""

import signal
import warnings
from contextlib import contextmanager
from unittest.mock import patch

import pytest

from scheduler_core.framework import plugin

# Of CPU, so that a busy machine does not count. An example needs a few hundredths of a second.
_HANG_SECONDS = 20


def _hung(*_):
    pytest.fail("it does not come to an end")


@contextmanager
def guarded():
    earlier = signal.signal(signal.SIGVTALRM, _hung)
    signal.setitimer(signal.ITIMER_VIRTUAL, _HANG_SECONDS)
    try:
        # The framework turns a plugin's exception into a failed attempt, and only logs it.
        with patch.object(plugin.logger, "debug", _crashed), warnings.catch_warnings():
            warnings.simplefilter("error", RuntimeWarning)
            yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, earlier)


def _crashed(text, *args, **_):
    pytest.fail(text % args)
