"""PrioritySort: higher priority first, then whoever has been in the queue longest."""

from scheduler_core.framework.plugin import QueueSort
from scheduler_core.framework.queue import QueuedPod


class PrioritySort(QueueSort):
    def sort_key(self, queued: QueuedPod) -> tuple[float, ...]:
        return -queued.pod.priority, queued.since.timestamp()
