"""The engine's part in `clicks`: a followed cluster that keeps changing. Needs Django set up."""

import select
import sys
from dataclasses import replace
from itertools import cycle, islice

from django.db import transaction
from django.utils import timezone

from kscheduler_ui.clusters import history
from kscheduler_ui.clusters.models import Cluster
from scheduler_core.framework.config import SchedulerConfig
from scheduler_core.model.pod import Pod
from scheduler_core.snapshot import load
from scheduler_core.state import Delete, Put
from scheduler_core.state.cluster import on_node

# 150 changes a second.
_TICK_SECONDS = 0.2
_PODS_PER_TICK = 10


def follow(dump: str) -> None:
    """Prints a line once the cluster is stored, and then replaces pods until its input ends."""
    snapshot = replace(load([dump]), taken_at=timezone.now())
    cluster = history.create_cluster("prod", Cluster.Source.LIVE)
    config = history.store_configuration(cluster, SchedulerConfig())
    history.add_checkpoint(cluster, history.pack(snapshot), config, 1)
    print(flush=True)
    turns = cycle(pod for pod in snapshot.of(Pod) if pod.spec.node_name)
    while not select.select([sys.stdin], [], [], _TICK_SECONDS)[0]:
        changes = [
            (timezone.now(), change)
            for pod in islice(turns, _PODS_PER_TICK)
            for change in (Delete(Pod, pod.key), Put(on_node(pod, "")), Put(pod))
        ]
        with transaction.atomic():
            history.add_changes(cluster, cluster.revision, changes)
