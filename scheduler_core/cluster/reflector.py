"""A reflector: it lists and watches one kind, and retries or relists after errors."""

import logging
import math
import random
import threading
import time
from collections.abc import Callable
from contextlib import closing
from http import HTTPStatus
from typing import NamedTuple

import msgspec

from scheduler_core.cluster.connection import (
    ApiError,
    ClusterError,
    Connection,
    Query,
    ResponseTimeoutError,
    WatchStream,
)
from scheduler_core.cluster.handover import Handover
from scheduler_core.cluster.interfaces import Update
from scheduler_core.cluster.lister import (
    FORBIDDEN_OR_NOT_SERVED,
    PAGE_SIZE,
    Lister,
    ListResult,
    Model,
    PartialObjectMetadata,
    decode_response,
    is_kept,
)
from scheduler_core.cluster.object_cache import ObjectCache
from scheduler_core.cluster.rate_limit import Backoff
from scheduler_core.cluster.server_version import server_version
from scheduler_core.model.cluster_autoscaler import USUAL_NAMESPACE, ConfigMap
from scheduler_core.model.errors import InputError
from scheduler_core.model.event import Event
from scheduler_core.model.kinds import AUTOSCALERS_ONLY
from scheduler_core.model.meta import KubeObject
from scheduler_core.model.snapshot import Unread

logger = logging.getLogger(__name__)

MAX_RETRY_SECONDS = 2.0
# The server accepts a watch first, and only then sends 410 Gone or the missed events.
_CATCH_UP_SECONDS = 0.5
# A watch that ends sooner than this was not ended by its time-out.
_BRIEF_SECONDS = 0.5


class ReflectorOptions(NamedTuple):
    page_size: int = PAGE_SIZE
    watch_seconds: tuple[int, int] = (20, 30)
    """The range of a watch's timeoutSeconds. A longer silence means a dead connection."""
    silence_margin_seconds: float = 5
    max_refused_retry_seconds: float = 60
    refusal_grace_seconds: float = 30
    """An API server that has just started forbids everything until it has loaded RBAC."""
    unserved_seconds: float = 120
    """A kind's objects are forgotten once no API server has served it for this long."""


class StoppedError(Exception):
    pass


class _ExpiredError(ClusterError):
    """The watch cannot resume from its resourceVersion."""


class _WatchEvent(msgspec.Struct, gc=False):
    type: str
    object: msgspec.Raw


class _WatchError(msgspec.Struct):
    code: int = 0
    message: str = ""


class Reflector:
    """`run` needs its own thread. Other threads may read the public attributes."""

    def __init__(
        self,
        connection: Connection,
        model: Model,
        options: ReflectorOptions,
        on_silence: Callable[[], None],
        on_reconnect: Callable[[], None],
    ) -> None:
        self.model = model
        self.optional = model in AUTOSCALERS_ONLY
        """Whether scheduling goes on without it. Its troubles are only reported, as `Unread`."""
        self.initial = Handover()
        self.synced_from = math.inf
        """The monotonic time from which this kind counts as synced."""
        self.heard_at = 0.0
        self.problem = ""
        self.refused_status = 0
        """The HTTP status, for as long as the kind is forbidden or not served."""
        self.listed = False
        """Whether the last attempt to list it worked."""
        self.unreadable: dict[str, InputError] = {}
        self._connection = connection
        self._options = options
        home = USUAL_NAMESPACE if model is ConfigMap else connection.namespace
        self._lister = Lister(connection, model, self._guard, [home], options.page_size)
        self._failing = False
        self._on_silence = on_silence
        self._on_reconnect = on_reconnect
        self._listener: Callable[[Update], None] = lambda _: None
        self._cache: ObjectCache
        self._resource_version = ""
        self._watch_ended_at = -math.inf
        self._forbidden_since = self._unserved_since = math.inf
        self._stream: WatchStream | None = None
        self._refreshes: list[Callable[[], None]] = []
        self._stopped = False
        self._woken = threading.Event()

    def run(self, listener: Callable[[Update], None]) -> None:
        self._listener, self._cache = listener, ObjectCache(listener)
        backoff = Backoff(0.1, MAX_RETRY_SECONDS)
        refused_backoff = Backoff(1, self._options.max_refused_retry_seconds)
        while not self._stopped:
            try:
                self._list_and_watch()
            except StoppedError:
                break
            except Exception as error:
                self._handle_error(error)
                delay = refused_backoff if self.refused_status or self._failing else backoff
                self._woken.wait(delay.next_seconds())
                self._woken.clear()
            else:
                backoff.reset()
                refused_backoff.reset()
        self.initial.done.set()

    @property
    def only_namespaces(self) -> tuple[str, ...]:
        """The context's namespace, if no other may be listed."""
        return self._lister.only_namespaces

    def stop_waiting(self) -> None:
        """Ends the initial phase, if it is not over. What is listed later goes to the listener."""
        with self.initial.lock:
            if self.initial.objects is None:
                self._failing = True
                self._report_unread(0)
            self.initial.done.set()

    def refresh(self, then: Callable[[], None]) -> None:
        self._refreshes.append(then)
        self._interrupt()

    def rediscover(self) -> None:
        """After an upgrade, the kind may be served at last, or under a newer API version."""
        if self.refused_status or self._lister.in_older_version:
            if not self._refreshes:
                self._refreshes.append(lambda: None)
            self._interrupt()

    def reconnect(self, problem: str) -> None:
        """Marks the watch as stale and restarts it. Any thread may call it."""
        if self._stream:
            self._mark_unsynced(problem)
            self._interrupt()

    def stop(self) -> None:
        self._stopped = True
        self.initial.done.set()
        self._interrupt()

    def _interrupt(self) -> None:
        self._woken.set()
        if stream := self._stream:
            stream.abort()

    def _guard(self) -> None:
        if self._stopped:
            raise StoppedError

    def _list_and_watch(self) -> None:
        # A list satisfies only the refreshes that were requested before it began.
        asked = len(self._refreshes)
        # Only a relist can show that cluster-wide access has been granted since.
        if relisting := bool(asked or not self._resource_version or self.only_namespaces):
            self.listed = False
            listing = self._lister.list()
            with self.initial.lock:
                self._replace(listing)
            for _ in range(asked):
                self._refreshes.pop(0)()
        seconds = random.randint(*self._options.watch_seconds)
        query: Query = {
            **self._lister.selector,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._resource_version,
            "timeoutSeconds": seconds,
        }
        silence = seconds + self._options.silence_margin_seconds
        path = self._lister.path(*self.only_namespaces)
        stream = self._connection.stream(path, query, silence, self._guard)
        with closing(stream):
            self._watch(stream, 0 if relisting else _CATCH_UP_SECONDS)

    def _watch(self, stream: WatchStream, catch_up_seconds: float) -> None:
        opened_at = time.monotonic()
        self._woken.clear()
        self._stream = stream
        try:
            self._failing = False
            self._report_unread(0)
            if self.synced_from == math.inf and self.heard_at:
                self._on_reconnect()
            self.synced_from = min(self.synced_from, opened_at + catch_up_seconds)
            self.refused_status, self.heard_at = 0, time.time()
            self.initial.done.set()
            if self._stopped or self._refreshes:
                return
            for line in stream:
                self._handle_event(decode_response(line, _WatchEvent))
                self.heard_at = time.time()
        finally:
            self._stream, self._watch_ended_at = None, time.monotonic()
        if self._watch_ended_at - opened_at < _BRIEF_SECONDS and not self._woken.is_set():
            raise ClusterError("the server ended the watch at once")

    def _handle_event(self, event: _WatchEvent) -> None:
        if event.type == "ERROR":
            failure = decode_response(event.object, _WatchError)
            if failure.code == HTTPStatus.TOO_MANY_REQUESTS:
                raise ApiError(failure.code, failure.message)
            raise _ExpiredError(failure.message)
        if event.type == "BOOKMARK":
            header = decode_response(event.object, PartialObjectMetadata)
            self._resource_version = header.metadata.resource_version
            return
        deleted = event.type == "DELETED"
        try:
            self._lister.parts.trim(len(self._cache.objects))
            obj = self._lister.decode(event.object)
        except InputError as error:
            header = decode_response(event.object, PartialObjectMetadata)
            self._resource_version = header.metadata.resource_version
            if deleted:
                self._drop(header.key)
            else:
                self.unreadable = self.unreadable | {header.key: error}
                self._report_unread(0)
            return
        self._resource_version = obj.metadata.resource_version
        if deleted:
            self._drop(obj.key, obj)
        elif is_kept(obj):
            self._put(obj)

    def _replace(self, listing: ListResult) -> None:
        self._guard()
        if self.initial.objects is None:
            self._cache.objects = listing.objects
            self.initial.objects = list(listing.objects.values())
        else:
            # Report the limit first, or the other namespaces' objects would seem deleted.
            # A kind that has just appeared must not be taken as whole after its first object.
            if self.only_namespaces or self.refused_status == HTTPStatus.NOT_FOUND:
                self._report_unread(self.refused_status, arriving=bool(listing.objects))
            present = listing.objects.keys() | listing.unreadable.keys()
            for key in self._cache.absent_from(present):
                self._drop(key, late=True)
            for obj in listing.objects.values():
                self._put(obj, late=True)
        self.unreadable, self.listed = listing.unreadable, True
        self._resource_version, self._unserved_since = listing.resource_version, math.inf

    def _put(self, obj: KubeObject, *, late: bool = False) -> None:
        self._cache.put(obj, late=late)
        self._clear_unreadable(obj.key)

    def _drop(self, key: str, last: KubeObject | None = None, *, late: bool = False) -> None:
        self._clear_unreadable(key)
        self._cache.drop(key, last, late=late)

    def _clear_unreadable(self, key: str) -> None:
        # Copy on write, because other threads read it.
        if key in self.unreadable:
            self.unreadable = {k: error for k, error in self.unreadable.items() if k != key}
            self._report_unread(self.refused_status)

    def _report_unread(self, refused_status: int, *, arriving: bool = False) -> None:
        """Sends the listener what cannot be read. Call it before the kind counts as synced."""
        found = [Unread.undecodable(self.model, *each) for each in self.unreadable.items()]
        if refused_status == HTTPStatus.FORBIDDEN and not self.listed:
            found.append(Unread.forbidden(self.model))
        elif self.only_namespaces:
            found.append(Unread.forbidden(self.model, self.only_namespaces))
        elif refused_status == HTTPStatus.FORBIDDEN:
            found.append(Unread.unwatched(self.model))
        elif refused_status == HTTPStatus.NOT_FOUND and (arriving or self._cache.objects):
            found.append(Unread.half_served(self.model))
        elif self._failing and not refused_status:
            found.append(Unread.failing(self.model))
        self.initial.report(found, self._listener)

    def _handle_error(self, error: Exception) -> None:
        status = error.status if isinstance(error, ApiError) else 0
        expired = isinstance(error, _ExpiredError) or status == HTTPStatus.GONE
        grace_over = time.monotonic() - self._watch_ended_at > self._options.refusal_grace_seconds
        self._forget_if_long_unserved(status)
        if status in FORBIDDEN_OR_NOT_SERVED and grace_over:
            self._report_unread(refused_status := self._status_after_grace(status))
            self.refused_status, self._resource_version = refused_status, ""
        elif expired or status == HTTPStatus.NOT_FOUND or not isinstance(error, ClusterError):
            self._resource_version = ""
        if self.optional and grace_over and not (expired or self.refused_status):
            self._failing = True
            self._report_unread(0)
        if not isinstance(error, ClusterError | InputError):
            logger.error("Following %s failed", self.model.plural, exc_info=error)
        # Events get no bookmarks, so in a quiet cluster their watch expires routinely.
        if not (expired and self.model is Event):
            self._mark_unsynced(str(error))
        if isinstance(error, ResponseTimeoutError) and not self.optional:
            self._on_silence()
        if self.initial.objects is not None:
            self.initial.done.set()

    def _forget_if_long_unserved(self, status: int) -> None:
        since, self._unserved_since = self._unserved_since, math.inf
        if status != HTTPStatus.NOT_FOUND or self.listed or not self._cache.objects:
            return
        try:
            server_version(self._connection)
        except (ClusterError, InputError):
            return  # A gateway that has lost its route answers 404 for every kind.
        self._unserved_since = min(since, now := time.monotonic())
        if now - self._unserved_since >= self._options.unserved_seconds:
            for key in list(self._cache.objects):
                self._drop(key, late=True)

    def _status_after_grace(self, refused_status: int) -> int:
        """When a 404 turns into a 403, the 403 counts only after the grace period."""
        if (self.refused_status, refused_status) != (HTTPStatus.NOT_FOUND, HTTPStatus.FORBIDDEN):
            self._forbidden_since = math.inf
            return refused_status
        now = time.monotonic()
        self._forbidden_since = min(self._forbidden_since, now)
        grace_over = now - self._forbidden_since > self._options.refusal_grace_seconds
        return refused_status if grace_over else self.refused_status

    def _mark_unsynced(self, problem: str) -> None:
        self.problem, self.synced_from = problem, math.inf
