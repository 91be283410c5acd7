import threading
from functools import partial
from types import SimpleNamespace

from scheduler_core.cluster.outbox import Outbox

CLIENT = SimpleNamespace(persist=lambda write: write())


def test_a_backlog_gets_more_senders_and_a_key_keeps_its_order():
    outbox = Outbox("tests", CLIENT, capacity=1000, most_senders=4)
    begun, passed, release, done = threading.Event(), threading.Event(), threading.Event(), []

    def slow():
        begun.set()
        release.wait(10)
        done.append("first")

    outbox.put("key", slow)
    assert begun.wait(10)
    outbox.put("key", partial(done.append, "second"))
    for number in range(300):
        outbox.put(number, passed.set)
    assert passed.wait(10)
    assert done == []
    release.set()
    outbox.close(10)
    assert done == ["first", "second"]
