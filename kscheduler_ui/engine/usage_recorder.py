"""Collects a followed cluster's PodMetrics into daily rollups."""

import logging
import time
from collections.abc import Mapping
from concurrent.futures import Executor, Future
from datetime import datetime

from django.db import connection, transaction
from django.db.models import Max
from django.utils import timezone

from kscheduler_ui.clusters.models import UsageRollup
from kscheduler_ui.clusters.usage import fields_of
from kscheduler_ui.engine.leadership import Leadership
from scheduler_core.analysis.usage.rollup import decode_rollup, merged
from scheduler_core.analysis.usage.samples import Samples, measured_pods
from scheduler_core.model.meta import KubeObject
from scheduler_core.model.metrics import PodMetrics
from scheduler_core.model.pod import Pod

logger = logging.getLogger(__name__)

# What is held while the database is down, at 32 bytes each.
_MAX_SAMPLES = 2_000_000

Objects = Mapping[tuple[type[KubeObject], str], KubeObject]


class UsageRecorder:
    """Called from the recorder's thread. It merges and writes on the executor's."""

    write_seconds = 60

    def __init__(self, cluster_id: int, leadership: Leadership, executor: Executor) -> None:
        self._cluster_id = cluster_id
        self._leadership = leadership
        self._executor = executor
        self._samples = Samples()
        self._writing: Future[None] | None = None
        self._due = time.monotonic()
        self._counted_until: int | None = None

    def begin(self, objects: Objects) -> None:
        """Takes the samples that the cluster came with, unless an earlier engine has."""
        if self._counted_until is not None:
            return
        rows = UsageRollup.objects.filter(cluster_id=self._cluster_id)
        self._counted_until = rows.aggregate(last=Max("last_seconds"))["last"] or 0
        now = timezone.now()
        for pod, sample in measured_pods(objects.values()):
            self._add(pod, sample, now)

    def add_sample(self, sample: PodMetrics, now: datetime, objects: Objects) -> None:
        """`objects` is the cluster just before it."""
        pod, last = objects.get((Pod, sample.key)), objects.get((PodMetrics, sample.key))
        repeated = isinstance(last, PodMetrics) and last.timestamp == sample.timestamp
        if isinstance(pod, Pod) and not repeated:
            self._add(pod, sample, now)

    def write_if_due(self) -> None:
        idle = self._writing is None or self._writing.done()
        if self._samples and idle and time.monotonic() >= self._due:
            samples, self._samples = self._samples, Samples()
            self._due = time.monotonic() + self.write_seconds
            self._writing = self._executor.submit(self._write, samples)

    def _add(self, pod: Pod, sample: PodMetrics, now: datetime) -> None:
        new = sample.timestamp and int(sample.timestamp.timestamp()) > (self._counted_until or 0)
        if new and len(self._samples) < _MAX_SAMPLES:
            self._samples.add(pod, sample, now)

    def _write(self, samples: Samples) -> None:
        rows = UsageRollup.objects.filter(cluster_id=self._cluster_id)
        try:
            for day, rollup in samples.by_day():
                stored = rows.filter(day=day).values_list("data", flat=True)
                fields = fields_of(merged([*(decode_rollup(bytes(d)) for d in stored), rollup]))
                with transaction.atomic():
                    self._leadership.confirm()
                    rows.update_or_create(fields, cluster_id=self._cluster_id, day=day)
        except Exception:
            logger.exception("measured use could not be written")
        finally:
            connection.close()
