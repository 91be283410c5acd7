"""Reading metrics.k8s.io, which cannot be watched and whose troubles must be nobody else's."""

import logging
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import cast

from scheduler_core.cluster.connection import ApiError, ClusterError, Connection
from scheduler_core.cluster.interfaces import Update
from scheduler_core.cluster.listing import REFUSALS, Collection
from scheduler_core.cluster.reflector import StoppedError
from scheduler_core.model.errors import InputError
from scheduler_core.model.meta import KubeObject
from scheduler_core.model.metrics import (
    NODE_EXPIRY_SECONDS,
    NodeMetrics,
    PodMetrics,
    Sample,
    poll_seconds,
)

logger = logging.getLogger(__name__)

SAMPLED: tuple[type[Sample], ...] = (NodeMetrics, PodMetrics)
PATIENCE_SECONDS = 5.0

# The scheduling thread takes in all that is waiting before it tries another pod.
_BATCH = 500
_BATCH_PAUSE_SECONDS = 0.1


class OneReading:
    """Begins at once, in the background, beside the listing of the other kinds."""

    def __init__(self, connection: Connection) -> None:
        self._began = time.monotonic()
        self._found: dict[type[Sample], list[KubeObject]] = {}
        self._threads = [
            threading.Thread(target=self._read, args=(connection, model), daemon=True)
            for model in SAMPLED
        ]
        for thread in self._threads:
            thread.start()

    def samples(self) -> list[KubeObject]:
        """Those that come in time. A cluster that took long to list is given as long again."""
        now = time.monotonic()
        deadline = now + max(PATIENCE_SECONDS, now - self._began)
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))
        return [sample for model in SAMPLED for sample in self._found.get(model, ())]

    def _read(self, connection: Connection, model: type[Sample]) -> None:
        try:
            self._found[model] = list(Collection(connection, model).list().objects.values())
        except (ClusterError, InputError) as error:
            logger.debug("%s cannot be read: %s", model.__name__, error)


class Poller:
    """`run` has a thread to itself, which nobody waits for."""

    def __init__(
        self, connection: Connection, model: type[Sample], stopped: threading.Event
    ) -> None:
        self._model = model
        self._stopped = stopped
        self._collection = Collection(connection, model, self._guard)
        self._known: dict[str, Sample] = {}
        self._expired: set[str] = set()
        self._failing = False

    def run(self, listener: Callable[[Update], None]) -> None:
        while not self._stopped.is_set():
            began = time.monotonic()
            try:
                found = self._list()
                for count, update in enumerate(self._updates(found), 1):
                    self._guard()
                    listener(update)
                    if count % _BATCH == 0:
                        self._stopped.wait(_BATCH_PAUSE_SECONDS)
            except StoppedError:
                return
            except Exception:
                logger.exception("Polling %s failed", self._model.__name__)
            # Until there are samples, asking costs next to nothing.
            period = poll_seconds(self._model if self._known else NodeMetrics, len(self._known))
            self._stopped.wait(max(period - (time.monotonic() - began), period / 2))

    def _guard(self) -> None:
        if self._stopped.is_set():
            raise StoppedError

    def _list(self) -> dict[str, Sample]:
        """Through a failure the last samples stand, and age."""
        try:
            found = cast("dict[str, Sample]", self._collection.list().objects)
        except (ClusterError, InputError) as error:
            if self._known and not self._failing:
                logger.info("%s cannot be read: %s", self._model.__name__, error)
            self._failing = True
            return {} if isinstance(error, ApiError) and error.status in REFUSALS else self._known
        self._failing = False
        return found

    def _updates(self, found: dict[str, Sample]) -> list[Update]:
        known, now = self._known, datetime.now(UTC)
        updates = [Update(old, deleted=True) for key, old in known.items() if key not in found]
        # A node's sample is told once more when it expires. In a quiet cluster nothing else would
        # move history's clock on, or wake the pods that the sample was keeping off the node.
        expired = {
            key
            for key, sample in found.items()
            if isinstance(sample, NodeMetrics) and sample.age_seconds(now) > NODE_EXPIRY_SECONDS
        }
        lapsed = expired - self._expired
        updates += (
            Update(sample)
            for key, sample in found.items()
            if key not in known or known[key].timestamp != sample.timestamp or key in lapsed
        )
        self._known, self._expired = found, expired
        return updates
