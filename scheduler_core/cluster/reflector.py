"""Keeping up with one kind: list, watch, and whatever it takes to get back."""

import logging
import math
import random
import threading
import time
from collections.abc import Callable
from contextlib import closing
from http import HTTPStatus

import msgspec
from msgspec.structs import replace

from scheduler_core.cluster.connection import (
    ApiError,
    ClusterError,
    Connection,
    Query,
    SilenceError,
    Stream,
)
from scheduler_core.cluster.interfaces import Update
from scheduler_core.cluster.listing import (
    REFUSALS,
    Collection,
    Header,
    Listing,
    Model,
    decode_answer,
    is_kept,
)
from scheduler_core.cluster.rate_limit import Backoff
from scheduler_core.model.errors import InputError
from scheduler_core.model.event import Event
from scheduler_core.model.meta import KubeObject
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.snapshot import Unread
from scheduler_core.model.workloads import ReplicationController, Workload

logger = logging.getLogger(__name__)

# The server is asked to end each watch this soon, so a longer silence means a dead connection.
WATCH_SECONDS = (20, 30)
SILENCE_MARGIN_SECONDS = 5.0
MAX_RETRY_SECONDS = 2.0
MAX_REFUSED_RETRY_SECONDS = 60.0
# A server that has just started forbids everything until it has read its roles.
REFUSAL_GRACE_SECONDS = 30.0
# A watch is accepted first, and only then says that it is too old or sends what was missed.
_CATCH_UP_SECONDS = 0.5
# A watch that ends sooner than this was not ended by its time-out.
_BRIEF_SECONDS = 0.5

# Other kinds are written back with their resourceVersion as a precondition, so it must be fresh.
_CHATTY = (Node, Pod, Workload, ReplicationController)


class StoppedError(Exception):
    pass


class _OutdatedError(ClusterError):
    """The watch cannot go on from where it was."""


class _Notice(msgspec.Struct, gc=False):
    type: str
    object: msgspec.Raw


class _Failure(msgspec.Struct):
    code: int = 0
    message: str = ""


class Reflector:
    """`run` has a thread to itself. Others may read the public attributes."""

    def __init__(
        self, connection: Connection, model: Model, on_silence: Callable[[], None]
    ) -> None:
        self.model = model
        self.first: list[KubeObject] | None = None
        """The first listing, which the listener does not hear of."""
        self.begun = threading.Event()
        """Set once there is a first listing or a refusal, and a watch has been tried."""
        self.current_from = math.inf
        """The monotonic time from which this kind counts as followed."""
        self.heard_at = 0.0
        self.problem = ""
        self.refusal = 0
        """The HTTP status, for as long as the kind is forbidden or not served."""
        self.listed = False
        """Whether the last attempt to list it worked."""
        self.unreadable: dict[str, InputError] = {}
        self._connection = connection
        self._collection = Collection(connection, model, self._guard, [connection.namespace])
        self._declared: dict[str, Unread] = {}
        self._on_silence = on_silence
        self._listener: Callable[[Update], None]
        self._known: dict[str, KubeObject] = {}
        self._version = ""
        self._followed_at = -math.inf
        self._forbidden_since = math.inf
        self._stream: Stream | None = None
        self._refreshes: list[Callable[[], None]] = []
        self._stopped = False
        self._woken = threading.Event()

    def run(self, listener: Callable[[Update], None]) -> None:
        self._listener = listener
        soon = Backoff(0.1, MAX_RETRY_SECONDS)
        seldom = Backoff(1, MAX_REFUSED_RETRY_SECONDS)
        while not self._stopped:
            try:
                self._follow()
            except StoppedError:
                break
            except Exception as error:
                self._note(error)
                self._woken.wait((seldom if self.refusal else soon).next_seconds())
                self._woken.clear()
            else:
                soon.reset()
                seldom.reset()
        self.begun.set()

    @property
    def only_in(self) -> tuple[str, ...]:
        """The context's namespace, if no other may be listed."""
        return self._collection.only_in

    def refresh(self, then: Callable[[], None]) -> None:
        self._refreshes.append(then)
        self._interrupt()

    def reconnect(self, problem: str) -> None:
        """From any thread: the watch is not to be trusted."""
        if self._stream:
            self._fall_behind(problem)
            self._interrupt()

    def stop(self) -> None:
        self._stopped = True
        self.begun.set()
        self._interrupt()

    def _interrupt(self) -> None:
        self._woken.set()
        if stream := self._stream:
            stream.cut()

    def _guard(self) -> None:
        if self._stopped:
            raise StoppedError

    def _follow(self) -> None:
        # Only those who asked before the listing began are answered by it.
        asked = len(self._refreshes)
        # A listing is the way to learn that the whole cluster has been allowed since.
        if relisting := bool(asked or not self._version or self.only_in):
            self.listed = False
            self._adopt(self._collection.list())
            for _ in range(asked):
                self._refreshes.pop(0)()
        seconds = random.randint(*WATCH_SECONDS)
        query: Query = {
            **self._collection.selector,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            "timeoutSeconds": seconds,
        }
        silence, path = seconds + SILENCE_MARGIN_SECONDS, self._collection.path(*self.only_in)
        stream = self._connection.stream(path, query, silence, self._guard)
        with closing(stream):
            self._watch(stream, 0 if relisting else _CATCH_UP_SECONDS)

    def _watch(self, stream: Stream, catch_up_seconds: float) -> None:
        opened_at = time.monotonic()
        self._woken.clear()
        self._stream = stream
        try:
            self._declare(0)
            self.current_from = min(self.current_from, opened_at + catch_up_seconds)
            self.refusal, self.heard_at = 0, time.time()
            self.begun.set()
            if self._stopped or self._refreshes:
                return
            for line in stream:
                self._take(decode_answer(line, _Notice))
                self.heard_at = time.time()
        finally:
            self._stream, self._followed_at = None, time.monotonic()
        if self._followed_at - opened_at < _BRIEF_SECONDS and not self._woken.is_set():
            raise ClusterError("the server ended the watch at once")

    def _take(self, notice: _Notice) -> None:
        if notice.type == "ERROR":
            failure = decode_answer(notice.object, _Failure)
            if failure.code == HTTPStatus.TOO_MANY_REQUESTS:
                raise ApiError(failure.code, failure.message)
            raise _OutdatedError(failure.message)
        if notice.type == "BOOKMARK":
            self._version = decode_answer(notice.object, Header).metadata.resource_version
            return
        deleted = notice.type == "DELETED"
        try:
            self._collection.parts.trim(len(self._known))
            obj = self._collection.decode(notice.object)
        except InputError as error:
            header = decode_answer(notice.object, Header)
            self._version = header.metadata.resource_version
            if deleted:
                self._drop(header.key)
            else:
                self.unreadable = self.unreadable | {header.key: error}
                self._declare(0)
            return
        self._version = obj.metadata.resource_version
        if deleted:
            self._drop(obj.key, obj)
        elif is_kept(obj):
            self._put(obj)

    def _adopt(self, listing: Listing) -> None:
        self._guard()
        if self.first is None:
            self._known, self.first = listing.objects, list(listing.objects.values())
        else:
            if self.only_in:  # Before other namespaces' objects seem to be gone.
                self._declare(self.refusal)
            present = listing.objects.keys() | listing.unreadable.keys()
            for key in [key for key in self._known if key not in present]:
                self._drop(key, late=True)
            for obj in listing.objects.values():
                self._put(obj, late=True)
        self.unreadable, self.listed = listing.unreadable, True
        self._version = listing.resource_version

    def _put(self, obj: KubeObject, *, late: bool = False) -> None:
        key = obj.key
        old = self._known.get(key)
        if old and old.metadata.uid != obj.metadata.uid:
            self._drop(key, late=late)
            old = None
        if not (old and _says_nothing_new(old, obj)):
            self._listener(Update(obj, late=late))
            self._known[key] = obj
        self._forgive(key)

    def _drop(self, key: str, last: KubeObject | None = None, *, late: bool = False) -> None:
        self._forgive(key)
        if old := self._known.get(key):
            self._listener(Update(last or old, deleted=True, late=late))
            del self._known[key]

    def _forgive(self, key: str) -> None:
        # Replaced and never changed, because other threads read it.
        if key in self.unreadable:
            self.unreadable = {k: error for k, error in self.unreadable.items() if k != key}
            self._declare(self.refusal)

    def _declare(self, refusal: int) -> None:
        """Tell what is unread. It must be heard before this kind counts as followed."""
        found = [Unread.undecodable(self.model, *each) for each in self.unreadable.items()]
        if refusal == HTTPStatus.FORBIDDEN and not self.listed:
            found.append(Unread.forbidden(self.model))
        elif self.only_in:
            found.append(Unread.forbidden(self.model, self.only_in))
        elif refusal == HTTPStatus.FORBIDDEN:
            found.append(Unread.unwatched(self.model))
        before, self._declared = self._declared, {each.key: each for each in found}
        if not self.begun.is_set():
            self.first = [*(self.first or ()), *(x for x in found if x != before.get(x.key))]
            return
        for each in found:
            if each != before.get(each.key):
                self._listener(Update(each))
        for key in before.keys() - self._declared.keys():
            self._listener(Update(before[key], deleted=True))

    def _note(self, error: Exception) -> None:
        status = error.status if isinstance(error, ApiError) else 0
        outdated = isinstance(error, _OutdatedError) or status == HTTPStatus.GONE
        if status in REFUSALS and time.monotonic() - self._followed_at > REFUSAL_GRACE_SECONDS:
            self._declare(refusal := self._believed(status))
            self.refusal, self._version = refusal, ""
        elif outdated or status == HTTPStatus.NOT_FOUND or not isinstance(error, ClusterError):
            self._version = ""
        if not isinstance(error, ClusterError | InputError):
            logger.error("Following %s failed", self.model.plural, exc_info=error)
        # Events get no bookmarks, so in a quiet cluster their watch is outdated as a routine.
        if not (outdated and self.model is Event):
            self._fall_behind(str(error))
        if isinstance(error, SilenceError):
            self._on_silence()
        if self.first is not None:
            self.begun.set()

    def _believed(self, refusal: int) -> int:
        """A kind that was not served gets the same grace as one that was followed."""
        if (self.refusal, refusal) != (HTTPStatus.NOT_FOUND, HTTPStatus.FORBIDDEN):
            self._forbidden_since = math.inf
            return refusal
        now = time.monotonic()
        self._forbidden_since = min(self._forbidden_since, now)
        return refusal if now - self._forbidden_since > REFUSAL_GRACE_SECONDS else self.refusal

    def _fall_behind(self, problem: str) -> None:
        self.problem, self.current_from = problem, math.inf


def _says_nothing_new(old: KubeObject, new: KubeObject) -> bool:
    version = old.metadata.resource_version
    if version == new.metadata.resource_version:
        return True
    return isinstance(new, _CHATTY) and old == replace(
        new, metadata=replace(new.metadata, resource_version=version)
    )
