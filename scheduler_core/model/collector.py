"""Keeping the cyclic garbage collector out of work that makes millions of objects and no cycles."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Looking for cycles meanwhile would double the time."""
    was_running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_running:
            gc.enable()


@contextmanager
def heap_set_aside() -> Iterator[None]:
    """Meanwhile the collector skips all that exists now, so that a full pass is a short one."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
