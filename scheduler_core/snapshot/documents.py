"""Finding the objects in one file's documents: lists, arrays, exports and single manifests."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import msgspec

from scheduler_core.model.coercion import type_name
from scheduler_core.model.decoding import decode_as, decode_json, title_of
from scheduler_core.model.errors import InputError, UnknownValueError
from scheduler_core.model.kinds import KINDS, model_of
from scheduler_core.model.meta import KubeObject
from scheduler_core.model.pod import Pod
from scheduler_core.model.snapshot import Unread
from scheduler_core.model.typos import find_typos
from scheduler_core.model.unmodelled import is_served
from scheduler_core.snapshot import limits, sniffing
from scheduler_core.snapshot.inventory import Inventory
from scheduler_core.snapshot.items import ItemDecoder, is_hand_written, is_single, stated_type
from scheduler_core.snapshot.large import Large, release_pages
from scheduler_core.snapshot.stored import HEADER_KEY, read_header
from scheduler_core.snapshot.streaming import streamed_lists
from scheduler_core.snapshot.text import Content, dump_documents, opened, plain

_OBJECTS_PER_REPORT = 5000
_NO_KIND = "(no kind)"


class _Place(NamedTuple):
    """Where a document lies, and what the lists around it say about it."""

    path: str = ""
    api_version: str = ""
    kind: str = ""
    in_list: bool = False
    stored: bool = False
    depth: int = 0


class FileReader:
    """Adds the objects of one file to an inventory."""

    def __init__(
        self,
        inventory: Inventory,
        name: str,
        content: Content | Large,
        report: Callable[[int], None],
    ) -> None:
        """`report` hears how many objects have been read that the inventory does not have yet."""
        self._inventory = inventory
        self._name = name
        self._content = content
        self._report = report
        self._objects = 0
        self._strays = 0
        self.recognised = False
        """Whether anything in the file came from Kubernetes, even a kind that is skipped."""

    def read(self) -> None:
        """Raises InputError."""
        for document in self._documents():
            self._add(document, _Place())
        if self._strays and self.recognised:
            self._inventory.skipped_kinds[_NO_KIND] += self._strays
            self._warn(f"passed over what has no kind ({self._strays:,} in all)")

    def _documents(self) -> Iterable[Any]:
        content = self._content
        if isinstance(content, Large):
            digest = ItemDecoder(self._inventory.parts, self._report).digest
            if lists := streamed_lists(content.chunks(), digest):
                return lists
            content = self._content = content.whole()
        return dump_documents(content, self._warn)

    def _warn(self, problem: str) -> None:
        self._inventory.warn(f"{self._name}: {problem}.")

    def _add(self, document: Any, place: _Place) -> None:
        if isinstance(document, msgspec.Raw):
            stated = stated_type(document)
            kind = stated and (stated.kind or place.kind)
            if stated and kind and is_single(kind):
                self._add_object(document, stated.api_version or place.api_version, kind, place)
                return
            document = opened(document)
        if isinstance(document, list):
            self._add_each(document, place)
        elif isinstance(document, dict):
            self._add_mapping(document, place)
        elif document is not None and place.in_list:
            raise InputError(f"must be an object, not {type_name(document)}", field=place.path)
        elif document is not None:
            self._strays += 1

    def _add_each(self, items: list[Any], place: _Place) -> None:
        if place.depth >= limits.MAX_LIST_DEPTH:
            raise InputError(f"has lists nested more than {limits.MAX_LIST_DEPTH} deep")
        inherited = (*place[1:-1], place.depth + 1)
        for index, item in enumerate(items):
            if isinstance(item, KubeObject):
                self.recognised = True
                self._inventory.add(item, self._name, place.stored)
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
        stored = data.get(HEADER_KEY) is not None
        if stored:
            self._inventory.add_header(read_header(data[HEADER_KEY]))
        item_kind = kind.removesuffix("List")
        if item_kind and model_of(api_version, item_kind):
            self._inventory.listed_kinds.add(item_kind)
        self.recognised |= bool(kind)
        implied = (api_version if item_kind else "", item_kind)
        self._add_each(items, _Place(path, *implied, bool(kind), stored, place.depth))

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
            model = model_of(api_version, kind)
            if model is None:
                self._inventory.skipped_kinds[_skipped_name(api_version, kind)] += 1
                return
            decode = decode_json if isinstance(data, msgspec.Raw) else decode_as
            obj = decode(data, model, api_version)
            if not (obj.name or obj.metadata.generate_name or place.stored):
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
        if not place.stored:
            self._check_hand_written(obj, data)
        self._inventory.parts.share(obj)
        self._inventory.add(obj, self._name, place.stored)
        self._objects += 1
        if self._objects % _OBJECTS_PER_REPORT == 1:
            release_pages(self._content)
            self._report(0)

    def _check_hand_written(self, obj: KubeObject, data: Any) -> None:
        if not (isinstance(obj, Pod) and is_hand_written(obj)):
            return
        for field, problem in find_typos(plain(data)):
            self._warn(f"{title_of(obj)}: {field} is ignored: {problem}")
        if obj.spec.priority and not obj.spec.priority_class_name:
            problem = "is used as written, but an API server takes it only from priorityClassName"
            self._warn(f"{title_of(obj)}: spec.priority {problem}")


def _text(data: dict[str, Any], key: str) -> str:
    value = data.get(key)
    return value if isinstance(value, str) else ""


def _skipped_name(api_version: str, kind: str) -> str:
    """With its group where the name alone would suggest that a real Node was passed over."""
    group = api_version.rpartition("/")[0]
    return f"{kind}.{group}" if kind in KINDS else kind
