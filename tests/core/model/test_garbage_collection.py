import gc
from contextlib import ExitStack

from scheduler_core.model.garbage_collection import collector_paused


def test_the_collector_runs_again_after_the_outermost_pause():
    with collector_paused():
        with collector_paused():
            assert not gc.isenabled()
        assert not gc.isenabled()
    assert gc.isenabled()


def test_a_pause_that_ends_while_another_begins_does_not_stop_the_collector(monkeypatch):
    other_thread, is_enabled = ExitStack(), gc.isenabled
    other_thread.enter_context(collector_paused())

    def interrupted():
        answer = is_enabled()
        other_thread.close()
        return answer

    monkeypatch.setattr(gc, "isenabled", interrupted)
    with collector_paused():
        pass
    running = is_enabled()
    gc.enable()
    assert running
