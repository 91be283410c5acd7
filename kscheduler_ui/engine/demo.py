"""Putting the demo's past into the store."""

from django.db import transaction
from django.utils import timezone

from kscheduler_ui.clusters import history
from kscheduler_ui.clusters.models import Following
from kscheduler_ui.decisions.store import add_decisions
from kscheduler_ui.engine import retention
from scheduler_core.demo.world import DEMO_CONFIG, DemoPast
from scheduler_core.explain import ExplanationContext
from scheduler_core.framework.trace import decode_trace
from scheduler_core.live.records import Record
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.snapshot import Snapshot
from scheduler_core.state import Put


@transaction.atomic
def store_past(following: Following, demo: DemoPast) -> None:
    """Replaces the last one, so that its times are recent. Uploaded snapshots stay."""
    cluster = following.cluster
    retention.purge(cluster)
    cluster.revision, cluster.opened = 0, timezone.now()
    cluster.save()

    def add_checkpoint(snapshot: Snapshot, name: str = "") -> None:
        checkpoint = history.pack(snapshot)
        checkpoint.name, checkpoint.own_configuration = name, following.own
        history.add_checkpoint(cluster, checkpoint, following.mirrored, cluster.revision)

    add_checkpoint(demo.checkpoint)
    history.add_changes(cluster, 0, demo.journal)
    written = [change.obj for _, change in demo.journal if isinstance(change, Put)]
    pods = {pod.metadata.uid: pod for pod in written if isinstance(pod, Pod)}
    nodes = tuple(sorted(node.name for node in demo.checkpoint.of(Node)))
    decisions = [decode_trace(trace, nodes) for trace in demo.traces]
    records = [
        Record(pods[d.pod_uid], d, ExplanationContext("recorded", d.node), d.message)
        for d in decisions
    ]
    add_decisions(cluster, [history.keep_configuration(cluster, DEMO_CONFIG)], records)
    add_checkpoint(demo.snapshot, "at start-up")
