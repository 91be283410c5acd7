"""Every kind that scheduling uses, as a snapshot and then as it changes."""

import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import UTC, datetime
from http import HTTPStatus
from urllib.parse import quote

from scheduler_core.cluster.connection import ApiError, ClusterError, Connection
from scheduler_core.cluster.interfaces import Health, Update
from scheduler_core.cluster.listing import refusal_warnings, server_version, snapshot_of
from scheduler_core.cluster.metrics_poller import SAMPLED, Poller
from scheduler_core.cluster.rate_limit import Backoff
from scheduler_core.cluster.reflector import MAX_RETRY_SECONDS, Reflector, StoppedError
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


class Informers:
    """A `ports.Feed`, with a thread for each kind. It is started once."""

    def __init__(
        self,
        connection: Connection,
        sampled: Iterable[type[Sample]] = SAMPLED,
        *,
        events: bool = True,
    ) -> None:
        """To follow `events`, the API server has to decode every Event that anybody writes."""
        self.sampled = set(sampled)
        """Polled from `start` on. Samples come only as updates, and never bear on health."""
        self._connection = connection
        watched = [model for model in WATCHED if events or model is not Event]
        self._followers = {m: Reflector(connection, m, self._reconnect) for m in watched}
        self._threads: list[threading.Thread] = []
        self._stopped = threading.Event()
        self._greeting = self._obstacle = f"Connecting to {connection.server}."
        self._heard_at: datetime | None = None

    def start(self, listener: Callable[[Update], None]) -> Snapshot | None:
        version = self._greet()
        if version is None:
            return None
        taken_at = datetime.now(UTC)
        for model in self.sampled:
            poll, name = Poller(self._connection, model, self._stopped).run, f"poll-{model.plural}"
            threading.Thread(target=poll, args=(listener,), name=name, daemon=True).start()
        followers = self._followers.values()
        for each in followers:
            name = f"watch-{each.model.plural}"
            thread = threading.Thread(target=each.run, args=(listener,), name=name, daemon=True)
            thread.start()
            self._threads.append(thread)
        self._obstacle = ""
        objects: list[KubeObject] = []
        refused = {}
        for each in followers:
            each.begun.wait()
            objects += each.first or ()
            each.first = []
            if each.refusal and not each.listed:
                refused[each.model] = each.refusal
            elif each.only_in:
                refused[each.model] = HTTPStatus.FORBIDDEN
        if self._stopped.is_set():
            return None
        snapshot = snapshot_of(objects, refused, version, taken_at)
        return replace(snapshot, warnings=self.health().warnings)

    def refresh(self, then: Callable[[], None]) -> None:
        self._followers[Pod].refresh(then)

    def health(self) -> Health:
        problem, expected = self._obstacle, self._obstacle == self._greeting
        if self._stopped.is_set():
            problem, expected = "Stopped.", True
        elif not problem:
            problem, expected = self._lag()
        if not problem:
            newest = max(each.heard_at for each in self._followers.values())
            self._heard_at = datetime.fromtimestamp(newest, UTC)
        partial = any(
            each.only_in or each.refusal == HTTPStatus.FORBIDDEN
            for each in (self._followers[Node], self._followers[Pod])
        )
        return Health(not problem, problem, self._warnings(), self._heard_at, expected, partial)

    def stop(self) -> None:
        self._stopped.set()
        for follower in self._followers.values():
            follower.stop()
        deadline = time.monotonic() + _STOP_SECONDS
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))

    def _greet(self) -> str | None:
        """The server's version, once it answers and lets us in."""
        backoff = Backoff(0.1, MAX_RETRY_SECONDS)
        server = self._connection.server
        while not self._stopped.is_set():
            try:
                version = server_version(self._connection, self._guard)
                home = self._connection.namespace
                if any(map(self._may_list, ("nodes", "pods", f"namespaces/{quote(home)}/pods"))):
                    return version
                self._obstacle = f"You may list neither nodes nor pods, not even those of {home}."
            except StoppedError:
                break
            except (ClusterError, InputError) as error:
                self._obstacle = f"Cannot read the cluster at {server}: {error}."
            self._stopped.wait(backoff.next_seconds())
        return None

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
        """What silenced one connection has probably silenced the others, idle ones included."""
        self._connection.close()
        for follower in self._followers.values():
            follower.reconnect("the connection went silent")

    def _lag(self) -> tuple[str, bool]:
        """What is not being followed, and whether that is to be expected."""
        now = time.monotonic()
        behind = [
            each
            for each in self._followers.values()
            # Nodes and pods that we once saw, and see no more, make every answer doubtful.
            if each.current_from > now
            and (not each.refusal or (each.model in (Node, Pod) and each.heard_at))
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
        followers = self._followers.values()
        refused = [each for each in followers if each.refusal]
        narrowed = {each.model: HTTPStatus.FORBIDDEN for each in followers if each.only_in}
        unlisted = {each.model: each.refusal for each in refused if not each.listed}
        warnings = [*refusal_warnings(narrowed | unlisted)]
        if unwatched := ", ".join(each.model.plural for each in refused if each.listed):
            warnings.append(f"You may not watch {unwatched}, so their changes arrive late.")
        for follower in followers:
            if errors := [*follower.unreadable.values()]:
                others = f" (and {len(errors) - 1:,} more)" if len(errors) > 1 else ""
                warnings.append(f"Cannot read {errors[0]}{others}.")
        return tuple(warnings)
