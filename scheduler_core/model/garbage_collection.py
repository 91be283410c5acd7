"""Keeping the cyclic garbage collector out of work that makes millions of objects and no cycles."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_MANY_OBJECTS = 100_000


@contextmanager
def collector_paused() -> Iterator[None]:
    """Looking for cycles meanwhile would double the time."""
    if not gc.isenabled():
        # The thread that paused it may resume it right now, and then nobody would again.
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        if gc.get_count()[0] > _MANY_OBJECTS and not gc.get_freeze_count():
            # This makes them old at once, where two passes over them would have.
            gc.freeze()
            gc.unfreeze()
        gc.enable()


@contextmanager
def heap_set_aside() -> Iterator[None]:
    """Meanwhile the collector skips all that exists now, so that a full pass is a short one."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
