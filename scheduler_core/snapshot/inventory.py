"""The objects of all inputs, merged without duplicates, and the snapshot made from them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime

import msgspec
from msgspec.structs import replace

from scheduler_core.model.admission import Defaults
from scheduler_core.model.autoscaler_signs import WITNESSES, kinds_implied_by
from scheduler_core.model.control_plane import UNKNOWN, ControlPlane, control_plane_of, version_of
from scheduler_core.model.decoding import title_of
from scheduler_core.model.errors import InputError
from scheduler_core.model.event import Event
from scheduler_core.model.gated_fields import dropped_gates, dropped_warning
from scheduler_core.model.interning import PodInterner
from scheduler_core.model.karpenter import NodeClaim, NodePool
from scheduler_core.model.kinds import AUTOSCALERS_ONLY
from scheduler_core.model.meta import KubeObject, plausible_time
from scheduler_core.model.metrics import Sample
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.policy import ResourceQuota
from scheduler_core.model.snapshot import Snapshot, Unread
from scheduler_core.model.text import listed
from scheduler_core.model.workloads import (
    ControllerRevision,
    DaemonSet,
    HorizontalPodAutoscaler,
    StatefulSet,
    Workload,
)
from scheduler_core.snapshot.stored import Header
from scheduler_core.versions.gates import Gate
from scheduler_core.versions.kubernetes import KubernetesVersion

_MAX_WARNINGS = 50
# Older snapshots lack these kinds, which must not be taken to mean that the cluster had none.
_ADDED_KINDS = ResourceQuota, HorizontalPodAutoscaler
_GATES_NOT_STORED = (
    Gate.DRA_CONSUMABLE_CAPACITY,
    Gate.DRA_DEVICE_TAINTS,
    Gate.DRA_EXTENDED_RESOURCE,
    Gate.DRA_PARTITIONABLE_DEVICES,
    Gate.IN_PLACE_POD_LEVEL_SCALING,
    Gate.NODE_DECLARED_FEATURES,
)


class _Entry(msgspec.Struct, gc=False):
    obj: KubeObject
    file: str
    stored: bool
    """Whether it comes from a stored snapshot, and so has its defaults."""


class Inventory:
    """Collects objects, warnings and counts while files are being read."""

    def __init__(self, choice: ControlPlane = UNKNOWN) -> None:
        self._choice = choice
        self.listed_kinds: set[str] = set()
        self.skipped_kinds: Counter[str] = Counter()
        self.skipped_files = 0
        self.server_version = ""
        self.headers: list[Header] = []
        self._entries: dict[object, _Entry] = {}
        self.parts = PodInterner()
        self._warnings: dict[str, None] = {}
        self._unshown_warnings = 0
        self._conflicts: dict[object, str] = {}

    def __len__(self) -> int:
        return len(self._entries)

    def warn(self, warning: str) -> None:
        if len(self._warnings) < _MAX_WARNINGS:
            self._warnings[warning] = None
        else:
            self._unshown_warnings += 1

    def add_header(self, header: Header) -> None:
        self.headers.append(header)
        self.listed_kinds.update(header.listed_kinds)
        self.skipped_kinds.update(header.skipped_kinds)
        self.skipped_files += header.skipped_files
        self.server_version = header.server_version or self.server_version
        self._warnings.update(dict.fromkeys(header.warnings))

    def add(self, obj: KubeObject, file: str, stored: bool) -> None:
        if not stored:
            self.listed_kinds.add(obj.kind)
            if isinstance(obj, Event) and not obj.is_kept_from_a_dump:
                self.skipped_kinds["Event"] += 1
                return
        # Objects with only a generateName are all different.
        key = _key(obj) if obj.metadata.name else len(self._entries)
        entry = _Entry(obj, file, stored)
        earlier = self._entries.setdefault(key, entry)
        if earlier is not entry:
            kept = self._entries[key] = earlier if _is_newer(earlier.obj, obj) else entry
            if _differ(earlier.obj, obj) and not isinstance(obj, Sample):
                self._conflicts[key] = f"{title_of(obj)} (kept from {kept.file})"

    def snapshot(self) -> Snapshot:
        """Raises InputError for an object that an API server would refuse."""
        self._describe_control_plane()
        self._mark_kinds_not_stored()
        objects = list(self._with_defaults())
        times = [header.taken_at for header in self.headers]
        times += (_newest_time(entry.obj for entry in self._entries.values() if not entry.stored),)
        return Snapshot(
            objects,
            listed_kinds=frozenset(self.listed_kinds),
            skipped_kinds=dict(sorted(self.skipped_kinds.items())),
            skipped_files=self.skipped_files,
            warnings=tuple(self._all_warnings()),
            taken_at=max(filter(None, map(plausible_time, times)), default=None),
        )

    def _describe_control_plane(self) -> None:
        stored = self._entries.get(_key(UNKNOWN))
        plane = control_plane_of([stored.obj] if stored else ())
        found = ControlPlane(server_version=self.server_version, fields_lost=self._lost_fields())
        plane = plane.under(found).under(self._choice)
        if plane != UNKNOWN:
            self._entries[_key(plane)] = _Entry(plane, "", stored=True)

    def _lost_fields(self) -> bool:
        """A writer that did not know the ControlPlane kept only the fields of its one version."""
        if all(ControlPlane.__name__ in header.known_kinds for header in self.headers):
            return False
        nodes = [e.obj for e in self._entries.values() if e.stored and isinstance(e.obj, Node)]
        version = version_of([*nodes, ControlPlane(server_version=self.server_version)])
        return any(map(version.has, _GATES_NOT_STORED))

    def _mark_kinds_not_stored(self) -> None:
        narrow, implied = self._is_narrow_dump(), self._implied_kinds()
        for model in (*_ADDED_KINDS, *AUTOSCALERS_ONLY):
            markers = Unread.not_stored(model), Unread.not_fetched(model)
            key, kind = _key(markers[0]), model.__name__
            if kind not in self.listed_kinds:
                older = any(kind not in header.known_kinds for header in self.headers)
                if model in implied if model.add_on else older or narrow:
                    self._entries.setdefault(key, _Entry(markers[not older], "", stored=True))
            elif key in self._entries and (
                self._entries[key].obj in markers or self._is_added(model)
            ):
                # A snapshot was saved with its marker, and now has the kind beside it.
                del self._entries[key]

    def _is_added(self, model: type[KubeObject]) -> bool:
        """Whether a file brings an autoscaler's objects, which a snapshot could not read."""
        fetched = (entry.obj for entry in self._entries.values() if not entry.stored)
        return model in AUTOSCALERS_ONLY and any(isinstance(obj, model) for obj in fetched)

    def _implied_kinds(self) -> set[type[KubeObject]]:
        """The autoscalers' kinds that it should have. A recent snapshot has its markers already."""
        recent = all(NodePool.__name__ in header.known_kinds for header in self.headers)
        return {
            kind
            for entry in self._entries.values()
            if type(entry.obj) in WITNESSES and not (entry.stored and recent)
            for kind in kinds_implied_by(entry.obj)
        }

    def _is_narrow_dump(self) -> bool:
        """Whether it lacks objects that must exist, and that a dump with quotas would have."""
        listed = self.listed_kinds
        if not listed.isdisjoint(kind.__name__ for kind in (*_ADDED_KINDS, ControllerRevision)):
            return False
        for obj in (entry.obj for entry in self._entries.values()):
            if isinstance(obj, Workload) and obj.metadata.served:
                parent = obj.metadata.controller
                orphaned = parent and parent.kind == "Deployment" and parent.kind not in listed
                if orphaned or isinstance(obj, DaemonSet | StatefulSet):
                    return True
        return False

    def _with_defaults(self) -> Iterator[KubeObject]:
        entries = self._entries.values()
        wanted = not all(entry.stored for entry in entries)
        objects = [entry.obj for entry in entries] if wanted else []
        written = [e.obj for e in entries if not (e.stored or e.obj.metadata.served)]
        version = version_of(objects if written else ())
        self._warn_of_dropped_fields(written, version)
        defaults = Defaults(objects, version)
        for entry in entries:
            try:
                obj = entry.obj if entry.stored else defaults.apply(entry.obj)
            except InputError as error:
                raise error.within(file=entry.file) from None
            if obj is not entry.obj:
                self.parts.share(obj)
            yield obj

    def _warn_of_dropped_fields(
        self, written: list[KubeObject], version: KubernetesVersion
    ) -> None:
        losers: dict[Gate, list[str]] = {}
        for obj in written:
            for gate in dropped_gates(obj, version):
                losers.setdefault(gate, []).append(title_of(obj))
        for gate, titles in losers.items():
            self.warn(dropped_warning(listed(titles), gate, version))

    def _all_warnings(self) -> Iterator[str]:
        yield from self._warnings
        if self._unshown_warnings:
            yield f"{self._unshown_warnings:,} more warnings are not shown."
        if self._conflicts:
            first, others = next(iter(self._conflicts.values())), len(self._conflicts) - 1
            subject = f"{first} and {others:,} more appear" if others else f"{first} appears"
            yield f"{subject} twice with different content; the newest, or else the last, is used."


def _key(obj: KubeObject) -> str:
    return f"{type(obj).__name__} {obj.key}"


def _is_newer(first: KubeObject, second: KubeObject) -> bool:
    if isinstance(first, Sample) and isinstance(second, Sample):
        return bool(first.timestamp and second.timestamp and first.timestamp > second.timestamp)
    mine, theirs = first.metadata.resource_version, second.metadata.resource_version
    return mine.isdigit() and theirs.isdigit() and (len(mine), mine) > (len(theirs), theirs)


def _differ(first: KubeObject, second: KubeObject) -> bool:
    metadata = replace(first.metadata, resource_version=second.metadata.resource_version)
    return replace(first, metadata=metadata) != second


def _newest_time(objects: Iterable[KubeObject]) -> datetime | None:
    """A deletionTimestamp is left out: it is a deadline, and lies in the future."""
    times: list[datetime | None] = []
    for obj in objects:
        times.append(obj.metadata.creation_timestamp)
        if isinstance(obj, Pod | Node):
            times += [condition.last_transition_time for condition in obj.status.conditions]
        elif isinstance(obj, NodeClaim):
            times += [condition.last_transition_time for condition in obj.status.conditions]
            times.append(obj.status.last_pod_event_time)
        elif isinstance(obj, Event):
            times += obj.last_timestamp, obj.event_time
        elif isinstance(obj, Sample):
            times.append(obj.timestamp)
    newest = None
    for time in filter(None, times):
        if (newest is None or time > newest) and plausible_time(time):
            newest = time
    return newest
