"""PrioritySort: higher priority first, then whoever has been in the queue longest."""

from scheduler_core.plugin_api import QueuedPod, QueueSort


class PrioritySort(QueueSort):
    def sort_key(self, queued: QueuedPod) -> tuple[float, ...]:
        return -queued.pod.priority, queued.since.timestamp()
