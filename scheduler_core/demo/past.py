"""The demo's last week of samples, which are worked out at once instead of being lived through."""

import numpy as np

from scheduler_core.analysis.usage.rollup import DAY_SECONDS, Rollup, Series, roll_up
from scheduler_core.analysis.usage.samples import WARM_UP_SECONDS
from scheduler_core.demo.shop.usage import MetricsServer
from scheduler_core.model.metrics import POD_POLL_SECONDS
from scheduler_core.model.workloads import workload_of

_DAYS = 7
_INTERVAL_SECONDS = 3 * POD_POLL_SECONDS


def past_use(metrics: MetricsServer) -> dict[int, Rollup]:
    """By day, of the pods that run now."""
    series, tables = list[Series](), []
    for node, pods in metrics.running().items():
        end = int(metrics.last_heard(node).timestamp())
        week = np.arange(end - _DAYS * DAY_SECONDS, end, _INTERVAL_SECONDS)
        for pod in pods:
            assert pod.status.start_time
            seconds = week[week >= pod.status.start_time.timestamp() + WARM_UP_SECONDS]
            for container in pod.spec.containers + pod.spec.init_containers:
                rows = np.full_like(seconds, len(series))
                series.append(Series(pod.namespace, *workload_of(pod), container.name))
                tables.append(np.stack([rows, seconds, *metrics.use(pod, container, seconds)]))
    table = np.concatenate(tables, axis=1)
    days = table[1] // DAY_SECONDS
    return {
        day: roll_up(series, *table[:, days == day]) for day in range(days.min(), days.max() + 1)
    }
