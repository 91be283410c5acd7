"""What the live loop has posted and the recorder has yet to take, within a bound."""

from dataclasses import dataclass, field
from threading import Lock

from scheduler_core.history.journal import Entry
from scheduler_core.live.records import Record


@dataclass
class Skipped:
    """Stands for changes that were too many to keep: their number, and each object's last."""

    count: int = 0
    last: dict[object, Entry] = field(default_factory=dict)


class Inbox:
    """It fills only while the recorder waits for a database that neither answers nor refuses."""

    def __init__(self, most_changes: int, most_records: int) -> None:
        self._most_changes, self._most_records = most_changes, most_records
        self._lock = Lock()
        self._changes: list[Entry] = []
        self._records: list[Record] = []
        self._skipped: Skipped | None = None

    def post(self, item: Entry | Record) -> None:
        with self._lock:
            if isinstance(item, Record):
                self._records.append(item)
            else:
                self._changes.append(item)
            if len(self._changes) > self._most_changes or len(self._records) > self._most_records:
                self._skip()

    def take(self) -> tuple[Skipped | None, list[Entry], list[Record]]:
        with self._lock:
            taken = self._skipped, self._changes, self._records
            self._skipped, self._changes, self._records = None, [], []
        return taken

    def _skip(self) -> None:
        skipped = self._skipped = self._skipped or Skipped()
        skipped.count += len(self._changes)
        for time, change in self._changes:
            # Taken out first, so that the newest of all stays the last.
            skipped.last.pop((change.kind, change.key), None)
            skipped.last[change.kind, change.key] = time, change
        self._changes, self._records = [], []
