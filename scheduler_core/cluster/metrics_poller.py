"""Polls metrics.k8s.io, which has no watch. Its failures never affect the other kinds."""

import logging
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import cast

from scheduler_core.cluster.connection import ApiError, ClusterError, Connection
from scheduler_core.cluster.interfaces import Update
from scheduler_core.cluster.lister import FORBIDDEN_OR_NOT_SERVED, Lister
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

METRICS_KINDS: tuple[type[Sample], ...] = (NodeMetrics, PodMetrics)
TIMEOUT_SECONDS = 5.0

# The scheduling thread drains its inbox before it tries another pod, so updates go in batches.
_BATCH = 500
_BATCH_PAUSE_SECONDS = 0.1


class MetricsFetch:
    """Lists the metrics once, in the background, while the other kinds are being listed."""

    def __init__(self, connection: Connection) -> None:
        self._began = time.monotonic()
        self._found: dict[type[Sample], list[KubeObject]] = {}
        self._threads = [
            threading.Thread(target=self._read, args=(connection, model), daemon=True)
            for model in METRICS_KINDS
        ]
        for thread in self._threads:
            thread.start()

    def samples(self) -> list[KubeObject]:
        """Waits for the samples for a few seconds, or as long as the other lists took."""
        now = time.monotonic()
        deadline = now + max(TIMEOUT_SECONDS, now - self._began)
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))
        return [sample for model in METRICS_KINDS for sample in self._found.get(model, ())]

    def _read(self, connection: Connection, model: type[Sample]) -> None:
        try:
            self._found[model] = list(Lister(connection, model).list().objects.values())
        except (ClusterError, InputError) as error:
            logger.debug("%s cannot be read: %s", model.__name__, error)


class MetricsPoller:
    """Polls one kind of metrics. `run` needs its own thread, which need not be joined."""

    def __init__(
        self, connection: Connection, model: type[Sample], stopped: threading.Event
    ) -> None:
        self._model = model
        self._stopped = stopped
        self._lister = Lister(connection, model, self._guard)
        self._store: dict[str, Sample] = {}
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
            # Polling is cheap while there are no samples, so it uses the shorter period.
            period = poll_seconds(self._model if self._store else NodeMetrics, len(self._store))
            self._stopped.wait(max(period - (time.monotonic() - began), period / 2))

    def _guard(self) -> None:
        if self._stopped.is_set():
            raise StoppedError

    def _list(self) -> dict[str, Sample]:
        """After a transient failure, the last samples are kept and grow older."""
        try:
            found = cast("dict[str, Sample]", self._lister.list().objects)
        except (ClusterError, InputError) as error:
            if self._store and not self._failing:
                logger.info("%s cannot be read: %s", self._model.__name__, error)
            self._failing = True
            return (
                {}
                if isinstance(error, ApiError) and error.status in FORBIDDEN_OR_NOT_SERVED
                else self._store
            )
        self._failing = False
        return found

    def _updates(self, found: dict[str, Sample]) -> list[Update]:
        known, now = self._store, datetime.now(UTC)
        updates = [Update(old, deleted=True) for key, old in known.items() if key not in found]
        # A node's sample is sent again when it expires. In a quiet cluster, nothing else would
        # advance the history's clock or requeue the pods that the sample kept off the node.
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
        self._store, self._expired = found, expired
        return updates
