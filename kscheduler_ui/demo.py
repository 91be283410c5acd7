"""Putting the demo cluster and its past into the store."""

from django.db import transaction
from django.utils import timezone

from kscheduler_ui.clusters import history
from kscheduler_ui.clusters.models import Cluster
from kscheduler_ui.decisions.store import add_decision
from scheduler_core.explain import Context
from scheduler_core.framework.config import SchedulerConfig
from scheduler_core.framework.trace import decode_trace
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.simulate.demo import build_demo
from scheduler_core.state import Put


@transaction.atomic
def store_demo() -> Cluster:
    """Replaces the last one, so that its times are recent. Uploaded snapshots stay."""
    demo = build_demo(timezone.now())
    Cluster.objects.filter(source=Cluster.Source.DEMO).delete()
    cluster = history.create_cluster("demo", Cluster.Source.DEMO)
    configuration = history.keep_configuration(cluster, SchedulerConfig())
    history.add_checkpoint(cluster, history.pack(demo.checkpoint), configuration, 0)
    history.add_changes(cluster, 0, demo.journal)
    newest = history.pack(demo.snapshot)
    newest.name = "at start-up"
    history.add_checkpoint(cluster, newest, configuration, cluster.revision)
    written = [change.obj for _, change in demo.journal if isinstance(change, Put)]
    pods = {pod.metadata.uid: pod for pod in written if isinstance(pod, Pod)}
    nodes = tuple(sorted(node.name for node in demo.checkpoint.of(Node)))
    for trace in demo.traces:
        decision = decode_trace(trace, nodes)
        context = Context("recorded", bound_to=decision.node)
        add_decision(cluster, configuration, pods[decision.pod_uid], decision, context)
    return cluster
