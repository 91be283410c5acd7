import threading
from functools import partial
from types import SimpleNamespace

from scheduler_core.cluster.write_queue import WriteQueue

CLIENT = SimpleNamespace(retry=lambda write: write())


def test_a_backlog_gets_more_workers_and_a_key_keeps_its_order():
    queue = WriteQueue("tests", CLIENT, capacity=1000, max_workers=4)
    begun, passed, release, done = threading.Event(), threading.Event(), threading.Event(), []

    def slow():
        begun.set()
        release.wait(10)
        done.append("first")

    queue.put("key", slow)
    assert begun.wait(10)
    queue.put("key", partial(done.append, "second"))
    for number in range(300):
        queue.put(number, passed.set)
    assert passed.wait(10)
    assert done == []
    release.set()
    queue.close(10)
    assert done == ["first", "second"]
