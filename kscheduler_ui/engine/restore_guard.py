"""Switches live mode and automatic rebalancing off in a database that was restored or copied."""

import logging
import os
from contextlib import suppress
from pathlib import Path

from django.db import connection, transaction

from kscheduler_ui.audit.log import audit_as
from kscheduler_ui.audit.models import AuditEntry
from kscheduler_ui.clusters.models import Cluster, Following
from kscheduler_ui.common.startup import restored_mark
from kscheduler_ui.deployed.models import Installation
from kscheduler_ui.rebalance import approving
from kscheduler_ui.rebalance.models import Application, Schedule

logger = logging.getLogger(__name__)

_WHY = "as the database was restored or moved"


def disarm_if_restored() -> None:
    """Call it before reading whether live mode is on."""
    fingerprint, mark = _fingerprint(), restored_mark()
    if connection.vendor == "sqlite":
        _mark_if_rolled_back(mark)
    if Installation.get().fingerprint == fingerprint and not mark.exists():
        return
    with transaction.atomic():
        known = Installation.get().fingerprint
        if mark.exists() or (known != fingerprint if known else _loaded_from_a_dump()):
            _disarm()
        Installation.record(fingerprint=fingerprint)
    mark.unlink(missing_ok=True)


def _mark_if_rolled_back(mark: Path) -> None:
    """A file that is copied back in place keeps its inode, but lacks the latest audit entries."""
    witness = mark.with_name("last-change")
    # Before the database is asked, so that another process cannot get the witness ahead of it.
    seen = witness.read_text() if witness.exists() else ""
    entries = AuditEntry.objects.filter(cluster__source=Cluster.Source.LIVE)
    newest = entries.order_by("pk").last()
    latest = f"{newest.pk} {newest.time.isoformat()}" if newest else ""
    if seen == latest:
        return
    pk, _, time = seen.partition(" ")
    if time and not entries.filter(pk=pk, time=time).exists():
        mark.touch()
    with suppress(OSError):  # A full disk must not stop the scheduling.
        draft = witness.with_suffix(f".{os.getpid()}")
        draft.write_text(latest)
        draft.replace(witness)


def _disarm() -> None:
    switches = (
        ("live mode", Following.objects.filter(live=True), "live"),
        ("automatic rebalancing", Schedule.objects.filter(automatic=True), "automatic"),
    )
    for name, rows, field in switches:
        for cluster in [row.cluster for row in rows]:
            audit_as("kscheduler", f"switched {name} off, {_WHY}", cluster)
            logger.warning("%s of %s was switched off, %s", name, cluster.slug, _WHY)
        rows.update(**{field: False})
    approving.end(Application.objects.all(), f"It was not carried on, {_WHY}.")


def _fingerprint() -> str:
    where = connection.settings_dict
    if connection.vendor == "sqlite":
        path = Path(where["NAME"]).resolve()
        return f"{path} {path.stat().st_ino}" if path.exists() else "in memory"
    # pg_restore makes the tables anew. A failover keeps them, and its address.
    oid = _scalar("SELECT 'django_migrations'::regclass::oid || ' ' || 'auth_user'::regclass::oid")
    return f"{where['HOST']} {where['NAME']} {oid}"


def _loaded_from_a_dump() -> bool:
    """For a database without a fingerprint. Migrations commit one by one, and a dump at once."""
    first_two = "SELECT xmin::text AS writer FROM django_migrations ORDER BY id LIMIT 2"
    return connection.vendor == "postgresql" and (
        _scalar(f"SELECT count(DISTINCT writer) FROM ({first_two}) AS migrations") == 1
    )


def _scalar(query: str) -> object:
    with connection.cursor() as cursor:
        cursor.execute(query)
        return cursor.fetchone()[0]
