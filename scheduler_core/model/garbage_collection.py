"""Every change that kscheduler makes to the settings of Python's cyclic garbage collector.

A large cluster is millions of objects without cycles, and a pass over them takes seconds.
"""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_MANY_OBJECTS = 100_000
# A pass stalls every thread for as long as it takes to walk the forks made since the last one.
_THRESHOLDS = 10_000, 2, 50
# Enough for a command's imports. The first load ends it, as a search leaves forks in cycles, and
# each is megabytes in a few hundred objects.
_THRESHOLDS_AT_THE_START = 200_000, 2, 50
_one_load = threading.Lock()
_finalizers_matter = threading.Event()


def begin_process() -> None:
    gc.set_threshold(*_THRESHOLDS_AT_THE_START)


def free_memory_at_exit() -> None:
    """For other people's code, which may count on its files being flushed when they are freed."""
    _finalizers_matter.set()


def leave_memory_to_the_system(ending: SystemExit) -> None:
    """Python would free a cluster object by object, and then look for cycles in every module."""
    if _finalizers_matter.is_set():
        # Until a pass has sorted them, a file in a cycle is closed before its buffer is flushed.
        gc.collect()
        return
    # The traceback holds the command's variables, and a frozen cycle is never freed.
    kept: list[object] = [ending]
    kept.append(kept)
    gc.freeze()


@contextmanager
def collector_paused() -> Iterator[None]:
    """For work that makes many objects. Looking for cycles meanwhile would double its time."""
    if not gc.isenabled():
        # The thread that paused it may resume it right now, and then nobody would again.
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        if starting := gc.get_threshold() == _THRESHOLDS_AT_THE_START:
            gc.set_threshold(*_THRESHOLDS)
        if (starting or gc.get_count()[0] > _MANY_OBJECTS) and not gc.get_freeze_count():
            # This makes them old at once, where two passes over them would have.
            gc.freeze()
            gc.unfreeze()
        gc.enable()


@contextmanager
def heap_frozen() -> Iterator[None]:
    """Meanwhile the collector skips all that exists now, so that a full pass is a short one."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


@contextmanager
def loading_long_lived() -> Iterator[None]:
    """One load at a time. The collector skips what was loaded until `collect_frozen` is called."""
    with _one_load, collector_paused():
        yield
        gc.freeze()
        gc.set_threshold(*_THRESHOLDS)


def collect_frozen() -> None:
    """Free what was loaded and is no longer used. A cycle would otherwise hold it for good."""
    if gc.get_freeze_count():
        gc.unfreeze()
        gc.collect()
        gc.freeze()
