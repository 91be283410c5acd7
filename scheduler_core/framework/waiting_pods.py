"""The pods that are assumed on a node and wait for Permit plugins to allow or reject them."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime

from scheduler_core.model.pod import Pod

logger = logging.getLogger(__name__)


@dataclass
class WaitingPod:
    pod: Pod
    node: str
    deadlines: dict[str, datetime]
    """The plugins that have yet to allow it, and how long each may take."""
    settle: Callable[[str, str | None], None]
    """Called once, with the deciding plugin and its reason if the pod is refused."""


class WaitingRoom:
    """The pods that wait at Permit. Threads other than the scheduler's must use `call_soon`."""

    def __init__(
        self,
        post: Callable[[Callable[[], None]], None],
        hurry: Callable[[Iterable[str]], None] = lambda keys: None,
    ) -> None:
        self.hurry = hurry
        """Has the pods with these keys tried next, in order, until one of them gets no node."""
        self._pods: dict[str, WaitingPod] = {}
        self._post = post
        # Deferred, as a pod is often allowed from another's Permit, which must finish first.
        self._callbacks: deque[Callable[[], None]] = deque()

    def __iter__(self) -> Iterator[WaitingPod]:
        return iter(list(self._pods.values()))

    def __len__(self) -> int:
        return len(self._pods)

    def __contains__(self, key: str) -> bool:
        return key in self._pods

    def allow(self, key: str, plugin: str) -> None:
        """The pod goes on to be bound once every plugin that holds it has allowed it."""
        if waiting := self._pods.get(key):
            waiting.deadlines.pop(plugin, None)
            if not waiting.deadlines:
                self._settle(key, plugin, None)

    def reject(self, key: str, plugin: str, reason: str) -> None:
        if key in self._pods:
            self._settle(key, plugin, reason)

    def call_soon(self, work: Callable[[], None]) -> None:
        """From any thread: have `work`, which may allow or reject, run on the scheduling thread."""

        def guarded() -> None:
            try:
                work()
            except Exception:
                logger.exception("A Permit plugin's callback failed")

        self._post(guarded)

    def enter(self, waiting: WaitingPod) -> None:
        self._pods[waiting.pod.key] = waiting

    def expire(self, now: datetime) -> None:
        for waiting in self:
            for plugin, deadline in waiting.deadlines.items():
                if deadline <= now:
                    self.reject(waiting.pod.key, plugin, f"timed out waiting at plugin {plugin}")

    def carry_out_verdicts(self) -> bool:
        """Runs `settle` for the pods that were allowed or rejected. Returns whether any were."""
        any_given = bool(self._callbacks)
        while self._callbacks:
            self._callbacks.popleft()()
        return any_given

    def next_deadline(self) -> datetime | None:
        return min((d for pod in self._pods.values() for d in pod.deadlines.values()), default=None)

    def _settle(self, key: str, plugin: str, refusal: str | None) -> None:
        waiting = self._pods.pop(key)
        self._callbacks.append(lambda: waiting.settle(plugin, refusal))
