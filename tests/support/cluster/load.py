"""A steady flow of new pods for live mode, each of which replaces the oldest."""

import threading
from collections import deque
from contextlib import contextmanager, suppress
from itertools import count

from tests.support.cluster.api import ApiError
from tests.support.cluster.objects import node_of, ours
from tests.support.waiting import eventually


class Load:
    def __init__(self, api, pods_a_second, most_pods):
        self._api, self._pause, self._most = api, 1 / pods_a_second, most_pods
        self.pods = deque()
        self.made = 0

    def run(self, stopped):
        for number in count():
            if stopped.wait(self._pause):
                return
            # The API server may be what is down.
            with suppress(ApiError, OSError):
                pod = ours(f"load-{number}", requests={"cpu": "1m"}, labels={"n": str(number)})
                self.pods.append(self._api.create(pod))
                self.made += 1
                if len(self.pods) > self._most:
                    self._api.remove(self.pods.popleft())

    def goes_on(self, pods=5):
        """Waits until so many pods that are yet to be made are bound, and returns their keys."""
        wanted = self.made + 1 + pods
        eventually(lambda: self.made >= wanted)
        fresh = list(self.pods)[-pods:]
        eventually(lambda: all(node_of(self._api, pod) for pod in fresh), 120, 0.2)
        return {f"default/{pod['metadata']['name']}" for pod in fresh}


@contextmanager
def load_on(api, pods_a_second=5, most_pods=100_000):
    load, stopped = Load(api, pods_a_second, most_pods), threading.Event()
    thread = threading.Thread(target=load.run, args=[stopped])
    thread.start()
    try:
        yield load
    finally:
        stopped.set()
        thread.join()


def recorded_once(visitor, pods):
    """Waits until each has its binding in the history, whose numbers must leave none out."""
    eventually(lambda: pods <= {each["pod"] for each in visitor.decisions(outcome="bound")}, 120, 1)
    stored = visitor.decisions()
    assert [each["number"] for each in stored] == list(range(len(stored), 0, -1))
    bound = [each["pod"] for each in stored if each["outcome"] == "bound"]
    assert len(bound) == len(set(bound))


def gaps(visitor):
    return visitor.get("/clusters/prod/history/").text.count("Gap</span>")
