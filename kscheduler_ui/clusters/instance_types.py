"""The list of instance types that is kept for a cluster. It is a setting, so it has no history."""

from datetime import datetime
from functools import lru_cache

import zstandard
from django.db import transaction
from django.utils import timezone

from kscheduler_ui.clusters.models import Cluster, InstanceTypesFile
from scheduler_core.model.decoding import decode_json, encode_json
from scheduler_core.model.instance_types import InstanceTypes
from scheduler_core.model.text import counted


def instance_types_of(cluster: Cluster) -> InstanceTypes | None:
    """The same object for as long as the list stays the same. Raises InputError."""
    changed = cluster.instance_types_changed
    return _stored(cluster.pk, changed) if changed else None


@lru_cache(maxsize=16)
def _stored(cluster_pk: int, changed: datetime) -> InstanceTypes | None:
    row = InstanceTypesFile.objects.filter(cluster=cluster_pk).first()
    return decode_json(zstandard.decompress(bytes(row.data)), InstanceTypes) if row else None


@transaction.atomic
def save_instance_types(cluster: Cluster, types: InstanceTypes, file: str) -> str:
    """Returns the words for the audit log, or "" if the cluster had this list already."""
    # A file's name need not be valid Unicode.
    name = file.encode(errors="replace").decode()[-200:]
    data = zstandard.compress(encode_json(types))
    if InstanceTypesFile.objects.filter(cluster=cluster, name=name, data=data).exists():
        return ""
    _mark_changed(cluster)
    fields = {"name": name, "data": data}
    InstanceTypesFile.objects.update_or_create(cluster=cluster, defaults=fields)
    return f"set the instance types to the {counted(len(types.types), 'type')} of {name}"


@transaction.atomic
def remove_instance_types(cluster: Cluster) -> str:
    """Returns the words for the audit log, or "" if the cluster had no list."""
    if not InstanceTypesFile.objects.filter(cluster=cluster).delete()[0]:
        return ""
    _mark_changed(cluster)
    return "removed the instance types"


def _mark_changed(cluster: Cluster) -> None:
    cluster.instance_types_changed = timezone.now()
    cluster.save(update_fields=["instance_types_changed"])
