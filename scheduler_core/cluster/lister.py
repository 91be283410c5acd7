"""Paginated list requests for one kind, in whichever API version the server serves."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from http import HTTPStatus
from typing import TypeVar
from urllib.parse import quote

import msgspec

from scheduler_core.cluster.connection import ApiError, Connection
from scheduler_core.cluster.rate_limit import Guard, unguarded
from scheduler_core.model.admission import Defaults
from scheduler_core.model.cluster_autoscaler import STATUS_NAME, ConfigMap
from scheduler_core.model.control_plane import ControlPlane
from scheduler_core.model.decoding import decode_json
from scheduler_core.model.devices import DeviceObject
from scheduler_core.model.errors import InputError
from scheduler_core.model.event import KEPT_REASONS, Event
from scheduler_core.model.interning import PodInterner
from scheduler_core.model.kinds import AUTOSCALERS_ONLY, CONTROLLERS_ONLY, OLDER_VERSIONS, WATCHED
from scheduler_core.model.meta import KubeObject, Struct
from scheduler_core.model.snapshot import Snapshot
from scheduler_core.versions.gates import Gate
from scheduler_core.versions.releases import nearest_release

# Deeper than the limit of any field that we read, so a truncated field is still rejected.
_MAX_DEPTH = 200
_STRING_OR_BRACKET = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"|([\[{])|([\]}])')


def truncate_nesting(text: bytes) -> bytes:
    """Replaces with null any JSON that is nested deeper than scheduling reads."""
    parts, start, depth = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(text):
        if token[1]:
            if depth == _MAX_DEPTH:
                parts += [text[start : token.start()], b"null"]
            depth += 1
        elif token[2]:
            depth -= 1
            if depth == _MAX_DEPTH:
                start = token.end()
    return b"".join([*parts, text[start:]])


T = TypeVar("T")
Model = type[KubeObject]
ProgressCallback = Callable[[str], None]

PAGE_SIZE = 1000
FORBIDDEN_OR_NOT_SERVED = (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)
_LIST_ATTEMPTS = 3
# Field selectors have no `in` operator, so we exclude the most common reasons instead.
_COMMON_REASONS = frozenset(
    {
        "BackOff",
        "Completed",
        "Created",
        "Killing",
        "Pulled",
        "Pulling",
        "SawCompletedJob",
        "ScalingReplicaSet",
        "Scheduled",
        "Started",
        "SuccessfulCreate",
        "SuccessfulDelete",
        "Unhealthy",
    }
)


class _Meta(Struct, frozen=True):
    name: str = ""
    namespace: str = ""
    resource_version: str = ""
    token: str = msgspec.field(default="", name="continue")


class PartialObjectMetadata(Struct, frozen=True):
    """The metadata of any object, even of one that our model cannot decode."""

    metadata: _Meta

    @property
    def key(self) -> str:
        meta = self.metadata
        return f"{meta.namespace}/{meta.name}" if meta.namespace else meta.name


class _Page(PartialObjectMetadata, frozen=True):
    items: list[msgspec.Raw] | None = None


class _Resource(Struct, frozen=True):
    name: str


class _Discovery(Struct, frozen=True):
    resources: tuple[_Resource, ...] = ()


@dataclass
class ListResult:
    objects: dict[str, KubeObject] = field(default_factory=dict)
    unreadable: dict[str, InputError] = field(default_factory=dict)
    resource_version: str = ""


class Lister:
    """Lists and decodes the objects of one kind."""

    def __init__(
        self,
        connection: Connection,
        model: Model,
        guard: Guard = unguarded,
        fallback: Sequence[str] = (),
        page_size: int = PAGE_SIZE,
    ) -> None:
        """`fallback` has the namespaces to try if the whole cluster may not be listed."""
        self._fallback = fallback if model.namespaced else ()
        self.only_namespaces: tuple[str, ...] = ()
        """The namespaces to which RBAC limited the last list. Empty if it was cluster-wide."""
        self._connection = connection
        self._model = model
        self._guard = guard
        self._page_size = page_size
        self._api_version = model.api_version
        self.parts = PodInterner()
        self._defaults = Defaults(())
        self.selector: dict[str, str | int] = {}
        if model is Event:
            unwanted = sorted(_COMMON_REASONS - KEPT_REASONS)
            self.selector["fieldSelector"] = ",".join(f"reason!={each}" for each in unwanted)
        elif model is ConfigMap:
            self.selector["fieldSelector"] = f"metadata.name={STATUS_NAME}"

    @property
    def in_older_version(self) -> bool:
        """Whether the last list found the kind only under an older API version, or not at all."""
        return self._api_version != self._model.api_version

    def path(self, namespace: str = "") -> str:
        within = f"/namespaces/{quote(namespace, safe='')}" if namespace else ""
        return f"{group_path(self._api_version)}{within}/{self._model.plural}"

    def decode(self, raw: msgspec.Raw) -> KubeObject:
        """Raises InputError."""
        obj = decode_json(raw, self._model, self._api_version, live=True)
        self.parts.share(obj)
        return self._defaults.apply(obj)

    def list(self, progress: ProgressCallback | None = None) -> ListResult:
        """A consistent read, which sees all earlier writes. Raises ClusterError or InputError."""
        *preferred, oldest = versions_of(self._model)
        for self._api_version in preferred:
            try:
                return self._list(progress)
            except ApiError as error:
                if error.status != HTTPStatus.NOT_FOUND:
                    raise
        self._api_version = oldest
        return self._list(progress)

    def _list(self, progress: ProgressCallback | None) -> ListResult:
        try:
            whole = self._list_in("", progress)
        except ApiError as error:
            if error.status != HTTPStatus.FORBIDDEN:
                raise
            # RBAC is checked first, so a kind that does not exist also gives a 403.
            if not self._may_be_served():
                raise ApiError(HTTPStatus.NOT_FOUND, "the server has no such kind") from None
            if not (parts := dict(self._allowed_parts(progress))):
                raise
            self.only_namespaces, whole = tuple(parts), ListResult()
            for part in parts.values():
                whole.objects |= part.objects
                whole.unreadable |= part.unreadable
                whole.resource_version = part.resource_version
        else:
            self.only_namespaces = ()
        return whole

    def _allowed_parts(self, progress: ProgressCallback | None) -> Iterator[tuple[str, ListResult]]:
        for namespace in self._fallback:
            try:
                yield namespace, self._list_in(namespace, progress)
            except ApiError as error:
                if error.status != HTTPStatus.FORBIDDEN:
                    raise

    def _may_be_served(self) -> bool:
        try:
            body = self._connection.request("GET", group_path(self._api_version), guard=self._guard)
        except ApiError as error:
            return error.status != HTTPStatus.NOT_FOUND
        return _Resource(self._model.plural) in decode_response(body, _Discovery).resources

    def _list_in(self, namespace: str, progress: ProgressCallback | None) -> ListResult:
        for _ in range(_LIST_ATTEMPTS - 1):
            try:
                return self._read_pages(self.path(namespace), progress)
            except ApiError as error:
                # The continue token of a long list can expire.
                if error.status != HTTPStatus.GONE:
                    raise
        return self._read_pages(self.path(namespace), progress)

    def _read_pages(self, path: str, progress: ProgressCallback | None) -> ListResult:
        query = self.selector | {"limit": self._page_size}
        listing, count = ListResult(), 0
        while True:
            if progress:
                progress(f"Listing {self._model.plural}" + (f" ({count:,} so far)" * bool(count)))
            body = self._connection.request("GET", path, query, guard=self._guard)
            page = decode_response(body, _Page)
            for item in page.items or ():
                count += 1
                try:
                    if is_kept(obj := self.decode(item)):
                        listing.objects[obj.key] = obj
                except InputError as error:
                    listing.unreadable[decode_response(item, PartialObjectMetadata).key] = error
            if not page.metadata.token:
                listing.resource_version = page.metadata.resource_version
                return listing
            query["continue"] = page.metadata.token


def is_kept(obj: KubeObject) -> bool:
    if isinstance(obj, ConfigMap):
        return obj.name == STATUS_NAME
    return not isinstance(obj, Event) or obj.is_kept


def versions_of(model: Model) -> tuple[str, ...]:
    return model.api_version, *OLDER_VERSIONS.get(model.__name__, ())


def group_path(api_version: str) -> str:
    return "/api/v1" if api_version == "v1" else f"/apis/{api_version}"


def refusal_warnings(refused: Mapping[Model, int], version: str) -> tuple[str, ...]:
    """Takes the HTTP status with which each kind was refused, and the server's version."""
    has_devices = Gate.DYNAMIC_RESOURCE_ALLOCATION.is_default(nearest_release(version))
    plurals: dict[str, list[str]] = {}
    for model, status in refused.items():
        if model in AUTOSCALERS_ONLY:
            continue  # Most clusters have no such autoscaler. Where one shows, this is a `Gap`.
        if status == HTTPStatus.NOT_FOUND:
            if model.add_on or (issubclass(model, DeviceObject) and not has_devices):
                continue
            text = "The cluster does not serve {}."
        elif model in CONTROLLERS_ONLY:
            text = "You may not list {} across the cluster. Only simulations need them."
        else:
            text = "You may not list {} across the cluster, so answers may be withheld."
        plurals.setdefault(text, []).append(model.plural)
    return tuple(text.format(", ".join(names)) for text, names in plurals.items())


def snapshot_of(
    objects: Iterable[KubeObject], refused: Mapping[Model, int], version: str, taken_at: datetime
) -> Snapshot:
    return Snapshot(
        [*objects, ControlPlane(server_version=version)],
        # A kind that is not served has no objects, so nothing is missing.
        listed_kinds=frozenset(
            model.__name__ for model in WATCHED if refused.get(model) != HTTPStatus.FORBIDDEN
        ),
        warnings=refusal_warnings(refused, version),
        taken_at=taken_at,
    )


def decode_response(body: bytes | msgspec.Raw, target: type[T]) -> T:
    try:
        try:
            return msgspec.json.decode(body, type=target)
        except RecursionError:
            return msgspec.json.decode(truncate_nesting(bytes(body)), type=target)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise InputError("does not answer as a Kubernetes API server does") from None
