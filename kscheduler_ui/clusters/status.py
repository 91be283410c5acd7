"""The state of the connection to a cluster, as pages and the API show it."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import msgspec
from django.utils import timezone

from kscheduler_ui.clusters import history
from kscheduler_ui.clusters.engines import engine_for
from kscheduler_ui.clusters.models import ENGINE_TIMEOUT, Cluster
from scheduler_core.live.status import Status

State = Literal["connected", "connecting", "disconnected", "down", "paused"]

_LABELS = {
    "connecting": "Connecting",
    "disconnected": "Disconnected",
    "down": "Engine not running",
    "paused": "Not followed",
    "observing": "Observing",
    "scheduling": "Live: scheduling",
    "standby": "Live: standing by",
    "catching up": "Live: catching up",
    "switched off": "Live: stopped from the command line",
}
_PARTIAL = "Some nodes or pods may not be read, so counts can be too low."
_DOWN = (
    "No engine has reported lately, so nothing is being recorded. Unless it has only lost the "
    "database, it is not scheduling either."
)


@dataclass(frozen=True)
class ConnectionStatus:
    state: State
    status: Status
    live: bool
    """Whether live mode is switched on, even if nothing is being bound."""
    as_of: datetime | None

    @property
    def connected(self) -> bool:
        return self.state == "connected"

    @property
    def scheduling(self) -> bool:
        return self.connected and self.status.phase == "scheduling" and not self.refused

    @property
    def refused(self) -> bool:
        """Whether it tries to bind pods, and the API server lets none through."""
        failures = self.status.binding_failures
        return self.connected and failures is not None and failures.total

    @property
    def label(self) -> str:
        if self.refused:
            return "Live: bindings fail"
        return _LABELS[self.status.phase if self.connected else self.state]

    @property
    def tone(self) -> str:
        if self.refused:
            return "bad"
        if self.connected:
            well = self.status.phase in ("observing", "scheduling")
            return "good" if well and not self.status.health.partial else "warn"
        return "warn" if self.state in ("connecting", "paused") else "bad"

    @property
    def problem(self) -> str:
        if self.state in ("down", "paused"):
            return _DOWN if self.state == "down" else ""
        health = self.status.health
        return health.problem or self.status.standing.problem or _PARTIAL * health.partial


def connection_status(cluster: Cluster) -> ConnectionStatus | None:
    """None for a cluster of dumps. Fetch the cluster `with_status`, to save queries."""
    if not hasattr(cluster, "following"):
        return None
    following, engine = cluster.following, cluster.engine
    status = msgspec.convert(engine.status, Status)
    running = engine.holder and engine.seen and timezone.now() - engine.seen < ENGINE_TIMEOUT
    state: State
    if not following.enabled:
        state = "paused"
    elif not running:
        state = "connecting" if timezone.now() - cluster.opened < ENGINE_TIMEOUT else "down"
    elif status.phase == "starting":
        state = "disconnected" if status.health.failing else "connecting"
    else:
        state = "connected" if status.health.connected else "disconnected"
    as_of = status.health.heard_at or _last_stored(cluster)
    return ConnectionStatus(state, status, following.live, as_of)


def running_schedulers_of(cluster: Cluster) -> dict[str, bool]:
    """For the schedulerNames that only live mode takes, whether it is binding their pods."""
    connection = connection_status(Cluster.objects.get(pk=cluster.pk))
    if connection is None:
        return {}
    ours = engine_for(cluster.following.own).profiles
    theirs = engine_for(cluster.following.mirrored).profiles
    return dict.fromkeys(ours.keys() - theirs.keys(), connection.scheduling)


def _last_stored(cluster: Cluster) -> datetime | None:
    checkpoint = history.checkpoint_before(cluster, cluster.revision)
    return history.time_at(cluster, cluster.revision) or (checkpoint.time if checkpoint else None)
