"""The Kubernetes objects in one file's documents: Lists, arrays, exports and single manifests."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

from scheduler_core.model.coercion import type_name
from scheduler_core.model.decoding import decode_as, decode_json, title_of
from scheduler_core.model.errors import InputError, UnknownValueError
from scheduler_core.model.kinds import KINDS, model_of, model_of_object, name_in
from scheduler_core.model.meta import KubeObject
from scheduler_core.model.pod import Pod
from scheduler_core.model.snapshot import Unread
from scheduler_core.model.template_digest import forget_digest
from scheduler_core.model.typos import find_typos
from scheduler_core.model.unmodelled import is_served
from scheduler_core.snapshot import sniffing
from scheduler_core.snapshot.documents import documents
from scheduler_core.snapshot.inventory import Inventory
from scheduler_core.snapshot.json_reader import ListFields, plain
from scheduler_core.snapshot.stored import HEADER_KEY, Header, read_header
from scheduler_core.snapshot.text import TextBuffer

MAX_LIST_DEPTH = 8

_OBJECTS_PER_REPORT = 5000
_NO_KIND = "(no kind)"


class _TypeMeta(msgspec.Struct, frozen=True, rename="camel", gc=False):
    api_version: str = ""
    kind: str = ""


class _Name(msgspec.Struct, gc=False):
    name: str = ""


class _Named(msgspec.Struct, gc=False):
    metadata: _Name


_TYPE_META = msgspec.json.Decoder(_TypeMeta)
_POD = _TypeMeta("v1", "Pod")
# Most pods say so at once, which saves a pass over their text.
_POD_START = re.compile(
    rb'\{\s*+(?:"apiVersion": ?"v1",\s*+"kind": ?"Pod"|"kind": ?"Pod",\s*+"apiVersion": ?"v1")'
)


class _Place(NamedTuple):
    """Where a document lies, and what the lists around it say about it."""

    path: str = ""
    api_version: str = ""
    kind: str = ""
    in_list: bool = False
    header: Header | None = None
    """That of the stored snapshot in which it lies."""
    depth: int = 0


class ObjectReader:
    """Adds the objects of one file to an inventory."""

    def __init__(self, inventory: Inventory, name: str, report: Callable[[int], None]) -> None:
        """`report` hears how many objects have been read that the inventory does not have yet."""
        self._inventory = inventory
        self._name = name
        self._report = report
        self._decoded = 0
        self._objects = 0
        self._strays = 0
        self.recognised = False
        """Whether anything in the file came from Kubernetes, even a kind that is skipped."""

    def read(self, text: TextBuffer) -> None:
        """Raises InputError."""
        for document in documents(text, self._warn, self._decode_batch):
            self._add(document, _Place())
        if self._strays and self.recognised:
            self._inventory.skipped_kinds[_NO_KIND] += self._strays
            self._warn(f"passed over what has no kind ({self._strays:,} in all)")

    def _decode_batch(self, items: list[Raw], fields: ListFields) -> list[KubeObject | Raw | None]:
        """Decodes JSON while the file is being read, so that its text can be freed.

        An item that may call for an error or a warning is left to `_add`, which knows its place.
        """
        implied = _implied_type(fields)
        types = [_POD if _POD_START.match(item) else _item_type(item, implied) for item in items]
        manifests = [item for item, stated in zip(items, types, strict=True) if stated is _POD]
        pods = iter(self._inventory.parts.decode_pods(manifests) or ())
        decoded: list[KubeObject | Raw | None] = []
        for item, stated in zip(items, types, strict=True):
            pod = next(pods, None) if stated is _POD else None
            if pod and pod.spec.node_name and pod.metadata.name:
                decoded.append(pod)
            else:
                actual = _item_type(item, implied) if stated is _POD else stated
                decoded.append(self._decode_item(item, actual) if actual else None)
        self._decoded += len(items)
        self._report(self._decoded)
        return decoded

    def _decode_item(self, item: Raw, stated: _TypeMeta) -> KubeObject | Raw | None:
        try:
            model = model_of_object(stated.api_version, stated.kind, lambda: _name_of(item))
            if model is None:
                return _placeholder(stated)
            obj = decode_json(item, model, stated.api_version)
        except InputError:
            return None
        self._inventory.parts.share(obj)
        return obj if obj.name and not _is_hand_written(obj) else None

    def _warn(self, problem: str) -> None:
        self._inventory.warn(f"{self._name}: {problem}.")

    def _keep(self, obj: KubeObject, place: _Place) -> None:
        if place.header and not place.header.known_kinds:
            # Only now, because a header that follows the items is read after they are decoded.
            forget_digest(obj)
        self._inventory.add(obj, self._name, stored=place.header is not None)

    def _add(self, document: Any, place: _Place) -> None:
        if isinstance(document, Raw):
            stated = _stated_type(document)
            kind = stated and (stated.kind or place.kind)
            if stated and kind and _is_single(kind):
                self._add_object(document, stated.api_version or place.api_version, kind, place)
                return
            document = _opened(document)
        if isinstance(document, KubeObject):
            self.recognised = True
            self._keep(document, place)
        elif isinstance(document, list):
            self._add_each(document, place)
        elif isinstance(document, dict):
            self._add_mapping(document, place)
        elif document is not None and place.in_list:
            raise InputError(f"must be an object, not {type_name(document)}", field=place.path)
        elif document is not None:
            self._strays += 1

    def _add_each(self, items: list[Any], place: _Place) -> None:
        if place.depth >= MAX_LIST_DEPTH:
            raise InputError(f"has lists nested more than {MAX_LIST_DEPTH} deep")
        inherited = (*place[1:-1], place.depth + 1)
        for index, item in enumerate(items):
            if isinstance(item, KubeObject):
                self.recognised = True
                self._keep(item, place)
            else:
                self._add(item, _Place(f"{place.path}[{index}]", *inherited))

    def _add_mapping(self, data: dict[str, Any], place: _Place) -> None:
        api_version, kind = (_text(data, key) for key in ("apiVersion", "kind"))
        if version := sniffing.server_version_in(data):
            self._inventory.server_version = version
            self.recognised = True
            if not kind:
                return
        if "items" in data and (not kind or kind.endswith("List")):
            self._add_list(data, api_version, kind, place)
        elif kind := kind or place.kind or self._guess_kind(data, place):
            self._add_object(data, api_version or place.api_version, kind, place)
        elif place.in_list or (api_version and "metadata" in data):
            raise InputError("is required", obj=place.path or "a document", field="kind")
        elif not self._add_export(data, place):
            self._strays += 1

    def _guess_kind(self, data: dict[str, Any], place: _Place) -> str:
        if not isinstance(data.get("metadata"), dict):
            return ""
        by_name = sniffing.kind_of_file(self._name) if place.depth else ""
        return sniffing.kind_by_shape(data) or by_name

    def _add_list(self, data: dict[str, Any], api_version: str, kind: str, place: _Place) -> None:
        items, path = data.get("items") or [], f"{place.path}.items".lstrip(".")
        items = [] if items == "null" else items
        if api_version and not kind:
            # kubectl prints a List's kind after its items.
            raise InputError("is cut short: it has items, but not the `kind` that follows them")
        if not isinstance(items, list):
            if kind:
                raise InputError(f"must be a list, not {type_name(items)}", field=path)
            self._strays += 1
            return
        header = None if data.get(HEADER_KEY) is None else read_header(data[HEADER_KEY])
        if header:
            self._inventory.add_header(header)
        item_kind = kind.removesuffix("List")
        if item_kind and model_of(api_version, item_kind):
            self._inventory.listed_kinds.add(item_kind)
        self.recognised |= bool(kind)
        implied = (api_version if item_kind else "", item_kind)
        self._add_each(items, _Place(path, *implied, bool(kind), header, place.depth))

    def _add_export(self, data: dict[str, Any], place: _Place) -> bool:
        """kube-scheduler-simulator exports a mapping of `pods`, `nodes`, `pvcs` and so on."""
        collections = {
            key: items or []
            for key, items in data.items()
            if sniffing.kind_of_collection(key) and isinstance(items, list | None)
        }
        firsts = [items[0] for items in collections.values() if items]
        if not firsts or not all(isinstance(f, dict) and "metadata" in f for f in firsts):
            return False
        for key, items in collections.items():
            kind = sniffing.kind_of_collection(key)
            self._inventory.listed_kinds.add(kind)
            self._add_each(items, _Place(key, kind=kind, in_list=True, depth=place.depth))
        if data.get("schedulerConfig"):
            self._warn("its schedulerConfig is not applied unless you pass it with --config")
        return True

    def _add_object(self, data: Any, api_version: str, kind: str, place: _Place) -> None:
        if not (api_version or place.in_list or "metadata" in plain(data)):
            self._strays += 1
            return
        self.recognised = True
        try:
            model = model_of_object(api_version, kind, lambda: _name_of(data))
            if model is None:
                self._inventory.skipped_kinds[_skipped_name(api_version, kind)] += 1
                return
            decode = decode_json if isinstance(data, Raw) else decode_as
            obj = decode(data, model, api_version)
            if not (obj.name or obj.metadata.generate_name or place.header):
                raise InputError("is required", field="metadata.name")
        except InputError as error:
            if isinstance(error, UnknownValueError) and model and is_served(plain(data)):
                self._warn(f"{error}; answers that need it are not judged")
                unread = Unread.undecodable(model, error.obj.partition(" ")[2], error)
                self._inventory.add(unread, self._name, stored=True)
                return
            # Without a name, only its position leads a reader to the object.
            title = error.obj if " " in error.obj else f"{kind} at {place.path or 'the top level'}"
            raise InputError(error.problem, obj=title, field=error.field) from None
        if not place.header:
            self._check_hand_written(obj, data)
        self._inventory.parts.share(obj)
        self._keep(obj, place)
        self._objects += 1
        if self._objects % _OBJECTS_PER_REPORT == 1:
            self._report(0)

    def _check_hand_written(self, obj: KubeObject, data: Any) -> None:
        if not (isinstance(obj, Pod) and _is_hand_written(obj)):
            return
        for field, problem in find_typos(plain(data)):
            self._warn(f"{title_of(obj)}: {field} is ignored: {problem}")
        if obj.spec.priority and not obj.spec.priority_class_name:
            problem = "is used as written, but an API server takes it only from priorityClassName"
            self._warn(f"{title_of(obj)}: spec.priority {problem}")


def _stated_type(document: Raw) -> _TypeMeta | None:
    try:
        return _TYPE_META.decode(document)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None


def _name_of(data: Any) -> object:
    if not isinstance(data, Raw):
        return name_in(data)
    try:
        return msgspec.json.decode(data, type=_Named).metadata.name
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None


def _is_single(kind: str) -> bool:
    """Whether it is the kind of a plain object, with nothing to look for inside."""
    return bool(kind) and not kind.endswith("List") and kind != "ClusterVersion"


def _is_hand_written(obj: KubeObject) -> bool:
    """Whether it is a pod that no API server has checked, and that needs a place."""
    return isinstance(obj, Pod) and not (obj.spec.node_name or obj.metadata.served)


def _implied_type(fields: ListFields) -> _TypeMeta | None:
    """What a list says of its items, if it has said so ahead of them."""
    api_version, kind = fields.get("apiVersion"), fields.get("kind")
    if kind == "List":
        return _TypeMeta()
    if isinstance(api_version, str) and isinstance(kind, str):
        return _TypeMeta(api_version, kind.removesuffix("List"))
    return None


def _item_type(item: Raw, implied: _TypeMeta | None) -> _TypeMeta | None:
    stated = _stated_type(item)
    if stated and not (stated.api_version and stated.kind):
        stated = implied and _TypeMeta(
            stated.api_version or implied.api_version, stated.kind or implied.kind
        )
    if stated is None or not _is_single(stated.kind):
        return None
    return _POD if stated.kind == "Pod" and stated.api_version in ("v1", "") else stated


@lru_cache(maxsize=256)
def _placeholder(stated: _TypeMeta) -> Raw:
    """Stands for an object of a skipped kind, which is only counted."""
    return Raw(msgspec.json.encode(stated))


def _opened(document: Raw) -> Any:
    """A document as plain data, except that the items of an array or a List stay raw."""
    if _starts_with(document, "["):
        return plain(document, list[Raw])
    if not _starts_with(document, "{"):
        return plain(document)
    fields = plain(document, dict[str, Raw])
    return {
        key: _opened(value) if key == "items" and _starts_with(value, "[") else plain(value)
        for key, value in fields.items()
    }


def _starts_with(value: Raw, bracket: str) -> bool:
    return memoryview(value)[0] == ord(bracket)


def _text(data: dict[str, Any], key: str) -> str:
    value = data.get(key)
    return value if isinstance(value, str) else ""


def _skipped_name(api_version: str, kind: str) -> str:
    """With its group where the name alone would suggest that a real Node was passed over."""
    group = api_version.rpartition("/")[0]
    return f"{kind}.{group}" if group and kind in KINDS else kind
