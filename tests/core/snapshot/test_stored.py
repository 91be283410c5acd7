import gzip
import json
from datetime import UTC, datetime

import pytest

from scheduler_core.model.decoding import decode_object
from scheduler_core.model.errors import InputError
from scheduler_core.model.snapshot import Snapshot
from scheduler_core.snapshot import SUFFIX, dumps, load, loads
from tests.support.builders.snapshots import folder
from tests.support.manifests import listing, pod, priority_class

# The pod has no defaults, and would be refused: neither may matter once it is stored.
SNAPSHOT = Snapshot(
    [decode_object(pod(containers=[])), decode_object(priority_class("high", 5))],
    listed_kinds=frozenset({"Service"}),
    skipped_kinds={"Secret": 2},
    skipped_files=3,
    warnings=("Careful.",),
    server_version="v1.30.1",
    taken_at=datetime(2025, 1, 1, tzinfo=UTC),
)

FORMAT_1 = """
{"kscheduler": {"version": 1, "listedKinds": ["Service"], "skippedKinds": {"Secret": 2},
  "skippedFiles": 3, "warnings": ["Careful."], "serverVersion": "v1.30.1",
  "takenAt": "2025-01-01T00:00:00Z"},
 "apiVersion": "v1", "kind": "List", "items": [
  {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": {}},
  {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "high"},
   "value": 5}]}
"""


@pytest.mark.parametrize(
    "snapshot",
    [SNAPSHOT, Snapshot([]), Snapshot([decode_object(pod(f"p{n}")) for n in range(2001)])],
    ids=["every field", "empty", "several batches"],
)
def test_round_trip(snapshot):
    assert loads(dumps(snapshot)) == snapshot


def test_format_1_stays_readable():
    assert loads(gzip.compress(FORMAT_1.encode())) == SNAPSHOT


def test_a_download_merges_with_a_new_manifest(tmp_path):
    content = {f"saved{SUFFIX}": dumps(SNAPSHOT), "new.json": pod("new", priorityClassName="high")}
    new, *stored = load([folder(tmp_path, content)]).objects
    assert (new.priority, stored) == (5, SNAPSHOT.objects)


def test_a_newer_format_is_refused():
    newer = listing("anything") | {"kscheduler": {"version": 2, "warnings": 1}}
    with pytest.raises(InputError, match=r"format 2.*upgrade kscheduler"):
        loads(json.dumps(newer).encode())
