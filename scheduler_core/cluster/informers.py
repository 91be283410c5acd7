"""Informers for every kind that scheduling uses: a snapshot first, and then each change."""

import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import UTC, datetime
from http import HTTPStatus
from urllib.parse import quote

from scheduler_core.cluster.connection import ApiError, ClusterError, Connection
from scheduler_core.cluster.interfaces import Health, Update
from scheduler_core.cluster.lister import refusal_warnings, snapshot_of
from scheduler_core.cluster.metrics_poller import METRICS_KINDS, MetricsPoller
from scheduler_core.cluster.rate_limit import Backoff
from scheduler_core.cluster.reflector import (
    MAX_RETRY_SECONDS,
    Reflector,
    ReflectorOptions,
    StoppedError,
)
from scheduler_core.cluster.server_version import VersionOptions, VersionPoller, server_version
from scheduler_core.model.control_plane import ControlPlane
from scheduler_core.model.errors import InputError
from scheduler_core.model.event import Event
from scheduler_core.model.kinds import WATCHED
from scheduler_core.model.meta import KubeObject
from scheduler_core.model.metrics import Sample
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.snapshot import Snapshot
from scheduler_core.model.text import counted

_STOP_SECONDS = 2.0
# How long the first snapshot waits for the autoscalers' kinds, once it has all others.
_OPTIONAL_SECONDS = 0.5


class Informers:
    """The `ClusterWatcher` for a real cluster, with one reflector per kind. It starts only once."""

    def __init__(
        self,
        connection: Connection,
        metrics_kinds: Iterable[type[Sample]] = METRICS_KINDS,
        *,
        events: bool = True,
        options: ReflectorOptions | None = None,
        version_options: VersionOptions | None = None,
    ) -> None:
        """Watching `events` makes the API server decode every Event that anyone writes."""
        self.metrics_kinds = set(metrics_kinds)
        """The kinds of metrics to poll. They come only as updates, and do not affect health."""
        self._connection = connection
        watched = [model for model in WATCHED if events or model is not Event]
        options = options or ReflectorOptions()
        self._poller = VersionPoller(connection, version_options or VersionOptions())
        self._reflectors = {
            model: Reflector(connection, model, options, self._reconnect, self._poller.ask_soon)
            for model in watched
        }
        self._threads: list[threading.Thread] = []
        self._stopped = threading.Event()
        self._connecting = self._problem = f"Connecting to {connection.server}."
        self._heard_at: datetime | None = None
        self._version = ""

    def start(self, listener: Callable[[Update], None]) -> Snapshot | None:
        version = self._wait_for_server()
        if version is None:
            return None
        self._version, taken_at = version, datetime.now(UTC)
        for model in self.metrics_kinds:
            poll, name = (
                MetricsPoller(self._connection, model, self._stopped).run,
                f"poll-{model.plural}",
            )
            threading.Thread(target=poll, args=(listener,), name=name, daemon=True).start()
        reflectors = self._reflectors.values()
        for each in reflectors:
            name = f"watch-{each.model.plural}"
            thread = threading.Thread(target=each.run, args=(listener,), name=name, daemon=True)
            thread.start()
            self._threads.append(thread)
        self._problem = ""
        objects: list[KubeObject] = []
        refused = {}
        self._wait_for_lists()
        for each in reflectors:
            objects += each.initial.objects or ()
            each.initial.objects = []
            if each.refused_status and not each.listed:
                refused[each.model] = each.refused_status
            elif each.only_namespaces:
                refused[each.model] = HTTPStatus.FORBIDDEN
        if self._stopped.is_set():
            return None
        threading.Thread(
            target=self._follow_version, args=(version, listener), name="poll-version", daemon=True
        ).start()
        snapshot = snapshot_of(objects, refused, version, taken_at)
        return replace(snapshot, warnings=self.health().warnings)

    def refresh(self, then: Callable[[], None]) -> None:
        self._reflectors[Pod].refresh(then)

    def health(self) -> Health:
        problem, expected = self._problem, self._problem == self._connecting
        if self._stopped.is_set():
            problem, expected = "Stopped.", True
        elif not problem:
            problem, expected = self._sync_problem()
        if not problem:
            newest = max(each.heard_at for each in self._reflectors.values())
            self._heard_at = datetime.fromtimestamp(newest, UTC)
        partial = any(
            each.only_namespaces or each.refused_status == HTTPStatus.FORBIDDEN
            for each in (self._reflectors[Node], self._reflectors[Pod])
        )
        return Health(not problem, problem, self._warnings(), self._heard_at, expected, partial)

    def stop(self) -> None:
        self._stopped.set()
        self._poller.stop()
        for reflector in self._reflectors.values():
            reflector.stop()
        deadline = time.monotonic() + _STOP_SECONDS
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))

    def _wait_for_server(self) -> str | None:
        """Retries until the server answers and lets us list. Returns its version."""
        backoff = Backoff(0.1, MAX_RETRY_SECONDS)
        server = self._connection.server
        while not self._stopped.is_set():
            try:
                version = server_version(self._connection, self._guard)
                home = self._connection.namespace
                if any(map(self._may_list, ("nodes", "pods", f"namespaces/{quote(home)}/pods"))):
                    return version
                self._problem = f"You may list neither nodes nor pods, not even those of {home}."
            except StoppedError:
                break
            except (ClusterError, InputError) as error:
                self._problem = f"Cannot read the cluster at {server}: {error}."
            self._stopped.wait(backoff.next_seconds())
        return None

    def _wait_for_lists(self) -> None:
        reflectors = self._reflectors.values()
        for each in reflectors:
            if not each.optional:
                each.initial.done.wait()
        deadline = time.monotonic() + _OPTIONAL_SECONDS
        for each in reflectors:
            if not each.initial.done.wait(max(0, deadline - time.monotonic())):
                each.stop_waiting()

    def _follow_version(self, first: str, listener: Callable[[Update], None]) -> None:
        def rediscover() -> None:
            for reflector in self._reflectors.values():
                reflector.rediscover()

        def switch(version: str) -> None:
            self._version = version
            listener(Update(ControlPlane(server_version=version)))

        self._poller.run(first, rediscover, switch)

    def _may_list(self, plural: str) -> bool:
        try:
            self._connection.request("GET", f"/api/v1/{plural}", {"limit": 1}, guard=self._guard)
        except ApiError as error:
            if error.status != HTTPStatus.FORBIDDEN:
                raise
            return False
        return True

    def _guard(self) -> None:
        if self._stopped.is_set():
            raise StoppedError

    def _reconnect(self) -> None:
        """If one watch has timed out, the other connections are probably dead too."""
        self._connection.close()
        for reflector in self._reflectors.values():
            reflector.reconnect("the connection went silent")

    def _sync_problem(self) -> tuple[str, bool]:
        """Says which kinds are not synced, and whether that is expected."""
        now = time.monotonic()
        behind = [
            each
            for each in self._reflectors.values()
            # Losing access to nodes or pods that we had listed makes every answer unreliable.
            if each.synced_from > now
            and not each.optional
            and (not each.refused_status or (each.model in (Node, Pod) and each.heard_at))
        ]
        if not behind:
            return "", False
        kinds = behind[0].model.plural
        if len(behind) > 1:
            kinds += f" and {counted(len(behind) - 1, 'other kind')}"
        if failure := next(filter(None, (each.problem for each in behind)), ""):
            return f"Not following {kinds} at {self._connection.server}: {failure}.", False
        return f"Listing {kinds}.", True

    def _warnings(self) -> tuple[str, ...]:
        reflectors = self._reflectors.values()
        refused = [each for each in reflectors if each.refused_status]
        narrowed = {each.model: HTTPStatus.FORBIDDEN for each in reflectors if each.only_namespaces}
        unlisted = {each.model: each.refused_status for each in refused if not each.listed}
        warnings = [*refusal_warnings(narrowed | unlisted, self._version)]
        forbidden = [each for each in refused if each.refused_status == HTTPStatus.FORBIDDEN]
        if unwatched := ", ".join(each.model.plural for each in forbidden if each.listed):
            warnings.append(f"You may not watch {unwatched}, so their changes arrive late.")
        for reflector in reflectors:
            if errors := [*reflector.unreadable.values()]:
                others = f" (and {len(errors) - 1:,} more)" if len(errors) > 1 else ""
                warnings.append(f"Cannot read {errors[0]}{others}.")
        return tuple(warnings)
