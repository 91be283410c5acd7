"""Finding, adding and deleting snapshots, for the pages and the API alike."""

from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest

from kscheduler_ui.audit.log import audit
from kscheduler_ui.clusters.models import Checkpoint, Cluster
from kscheduler_ui.common.errors import MissingError
from kscheduler_ui.snapshots.forms import UploadForm


def snapshots() -> QuerySet[Checkpoint]:
    return Checkpoint.objects.exclude(name="").defer("data").select_related("cluster")


def find(pk: int) -> Checkpoint:
    snapshot = snapshots().filter(pk=pk).first()
    if snapshot is None:
        raise MissingError("There is no such snapshot. It may have been deleted.")
    return snapshot


def add(request: HttpRequest, form: UploadForm) -> Checkpoint:
    stored = form.save()
    audit(request, stored.cluster, f"uploaded the snapshot {stored.name}")
    return stored


@transaction.atomic
def delete(request: HttpRequest, snapshot: Checkpoint) -> None:
    audit(request, snapshot.cluster, f"deleted the snapshot {snapshot.name}")
    if snapshot.cluster.source == Cluster.Source.DUMPS:
        snapshot.delete()
    else:
        # History may rest on it. Without a name, it goes when retention no longer needs it.
        Checkpoint.objects.filter(pk=snapshot.pk).update(name="")
