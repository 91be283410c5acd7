"""Where a reflector's findings go: into the first snapshot, and after that to the listener."""

import threading
from collections.abc import Callable

from scheduler_core.cluster.interfaces import Update
from scheduler_core.model.meta import KubeObject
from scheduler_core.model.snapshot import Unread


class Handover:
    def __init__(self) -> None:
        self.objects: list[KubeObject] | None = None
        """Those of the initial list, which are not sent to the listener."""
        self.done = threading.Event()
        """Set once the initial list was read or refused, and a watch has been tried."""
        self.lock = threading.RLock()
        """The thread that waits for `done` may give up, and set it itself."""
        self._reported: dict[str, Unread] = {}

    def report(self, found: list[Unread], listener: Callable[[Update], None]) -> None:
        """`found` is all that cannot be read now."""
        with self.lock:
            before, self._reported = self._reported, {each.key: each for each in found}
            new = [each for each in found if each != before.get(each.key)]
            if not self.done.is_set():
                self.objects = [*(self.objects or ()), *new]
                return
            for each in new:
                listener(Update(each))
            for key in before.keys() - self._reported.keys():
                listener(Update(before[key], deleted=True))
