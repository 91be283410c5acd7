"""Keeping a moment for good, as a named snapshot."""

from django.db import transaction

from kscheduler_ui.clusters import history
from kscheduler_ui.clusters.cache import open_cluster
from kscheduler_ui.clusters.models import Checkpoint, Cluster
from kscheduler_ui.clusters.scope import Scope


def save_moment(scope: Scope, name: str) -> tuple[Checkpoint, bool]:
    """The snapshot, and whether it is new: one that has a name already keeps it."""
    with open_cluster(scope.cluster, scope.revision) as at:
        revision, snapshot = at.revision, at.snapshot()
    packed = history.pack(snapshot)
    with transaction.atomic():
        cluster = Cluster.objects.select_for_update().get(pk=scope.cluster.pk)
        earlier = history.checkpoint_before(cluster, revision) or at.checkpoint
        if earlier.revision != revision:
            packed.name = name
            history.add_checkpoint(cluster, packed, earlier.configuration, revision)
            return packed, True
        if earlier.name:
            return earlier, False
        earlier.name = name
        earlier.save(update_fields=["name"])
        return earlier, True
