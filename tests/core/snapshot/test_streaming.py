"""A large file is read a chunk at a time. That must never change what it means."""

import gzip
import json
from random import Random

import pytest
import yaml

from scheduler_core.model.errors import InputError
from scheduler_core.model.pod import Pod
from scheduler_core.snapshot import documents, dumps, files, large, load, load_stream, streaming
from tests.support.builders.snapshots import as_bytes, loaded, tarred
from tests.support.manifests import (
    SERVED,
    anti_affinity,
    claim,
    container,
    listing,
    manifest,
    node,
    pod,
    priority_class,
    spread,
    without_kind,
)


def placed(name, meta=None, **spec):
    notes = {"annotations": {"kscheduler/note": '},\n{"é": "]"}', "secret": "dropped"}}
    made = pod(name, SERVED | notes | {"labels": {"app": "web"}} | (meta or {}), nodeName="n1")
    made["spec"] |= {"containers": [container({"cpu": "1"}, env=[{"name": name}])], **spec}
    return made | {"status": {"phase": "Running", "containerStatuses": [{"name": "main"}]}}


USUAL = [
    node(meta=SERVED),
    *(placed(f"web-{number}") for number in range(5)),
    placed("apart", affinity=anti_affinity(), topologySpreadConstraints=[spread()]),
    pod("waits", SERVED),
    claim(),
    priority_class("high", 9),
    manifest("v1", "Secret", "key", data={"a": "b"}),
    manifest("longhorn.io/v1", "Node", "n1"),
    manifest("v1", "Event", "noise", reason="Pulled", involvedObject={}),
]
ODD_ITEMS = {
    "null fields": placed("odd", {"labels": None}, tolerations=None),
    "a number as a quantity": placed("odd", containers=[container({"cpu": 2})]),
    "a typo": pod("odd", nodeSelecter={"a": "b"}),
    "hand-written and placed": pod("odd", nodeName="n1", containers=[container(None, {"cpu": 1})]),
    "a generated name": placed("", {"generateName": "odd-"}),
    "twice": placed("web-1", {"resourceVersion": "9"}, priority=3),
    "a list inside": listing(without_kind(placed("odd")), kind="PodList"),
    "null": None,
}
BAD_ITEMS = {
    "a quantity": placed("bad", containers=[container({"cpu": "2 cores"})]),
    "a type": placed("bad", priority="high"),
    "no name": placed(""),
    "no kind": {"metadata": {"name": "bad"}},
    "a kind's case": placed("bad") | {"kind": "pod"},
    "a version": placed("bad") | {"apiVersion": "v2"},
    "a node": node() | {"spec": {"taints": 3}},
    "a number": 7,
    "a request above its limit": pod("bad", containers=[container({"cpu": 2}, {"cpu": 1})]),
}
BARE = [without_kind(placed(f"web-{number}")) for number in range(5)]
TEXT = as_bytes(listing(*USUAL))
STREAMED = {
    "indented": TEXT,
    "compact": json.dumps(listing(*USUAL), separators=(",", ":")),
    "CRLF and a byte order mark": b"\xef\xbb\xbf" + TEXT.replace(b"\n", b"\r\n"),
    "an array": USUAL,
    "kind first": {"kind": "PodList", "apiVersion": "v1", "items": BARE},
    "kind last": listing(*BARE, kind="PodList"),
    "lists in a row": TEXT + as_bytes(listing(placed("more"), node("n2"))) + as_bytes(listing()),
    "not UTF-8": TEXT.replace(b"\\u00e9", b"\xe9"),
    "a repeated kind": TEXT.replace(b'"status": {', b'"kind": "Service", "status": {', 2),
    "stored": gzip.decompress(dumps(loaded(TEXT))),
    **{name: listing(*USUAL, item, placed("last")) for name, item in ODD_ITEMS.items()},
}
READ_WHOLE = {
    "YAML": yaml.dump(listing(*USUAL)),
    "UTF-16": TEXT.decode().encode("utf-16"),
    "one object": placed("web"),
    "logs": TEXT + b"\n==== START logs for a ====\n{\n==== END logs for a ====\n" + TEXT,
    "a trailing comma": TEXT.replace(b"}\n  ]", b"},\n  ]"),
}
REFUSED = {
    "cut short": TEXT[:-200],
    "a missing comma": TEXT.replace(b"},\n    {", b"}\n    {", 1),
    "text after the end": TEXT + b" and more",
    "no kind after the items": {"apiVersion": "v1", "items": USUAL},
    "a later format": {"kscheduler": {"version": 99}} | listing(*USUAL),
    **{name: listing(*USUAL, item, placed("last")) for name, item in BAD_ITEMS.items()},
}


@pytest.fixture
def both_ways(tmp_path, monkeypatch):
    """The snapshot or the error's text, if all ways agree; and whether streaming got through."""
    path, got_through = tmp_path / "dump", []

    def watched(chunks, digest):
        lists = streaming.streamed_lists(chunks, digest)
        got_through.append(lists is not None)
        return lists

    def outcome(read):
        try:
            return read()
        except InputError as error:
            return str(error)

    def compare(content, chunk_bytes=61):
        path.write_bytes(as_bytes(content))
        got_through.clear()
        ordinary = outcome(lambda: load([path]))
        assert not got_through
        with monkeypatch.context() as patch, path.open("rb") as stream:
            patch.setattr(large, "FROM_BYTES", 1)
            patch.setattr(streaming, "_BATCH", 3)
            patch.setattr(streaming, "_LOOKAHEAD_BYTES", 16)
            for module in (large, files):
                patch.setattr(module, "CHUNK_BYTES", chunk_bytes)
            assert outcome(lambda: load([path])) == ordinary
            assert outcome(lambda: load_stream(stream, str(path))) == ordinary
        return ordinary, bool(got_through) and all(got_through)

    monkeypatch.setattr(documents, "streamed_lists", watched)
    return compare


@pytest.mark.parametrize("chunk_bytes", [61, 4000])
@pytest.mark.parametrize("name", STREAMED)
def test_streaming_gives_the_same_snapshot(both_ways, name, chunk_bytes):
    snapshot, streamed = both_ways(STREAMED[name], chunk_bytes)
    assert streamed
    assert len(snapshot.objects) >= 5


@pytest.mark.parametrize("name", READ_WHOLE)
def test_what_is_unusual_is_read_whole(both_ways, name):
    snapshot, streamed = both_ways(READ_WHOLE[name])
    assert snapshot.objects
    assert not streamed


@pytest.mark.parametrize("name", REFUSED)
def test_streaming_gives_the_same_error(both_ways, name):
    error, _ = both_ways(REFUSED[name])
    assert "dump: " in error


@pytest.mark.parametrize("pack", [gzip.compress, lambda text: tarred({"all.json": text})])
def test_packed_input_is_streamed_and_its_damage_is_found(both_ways, pack):
    packed = pack(TEXT)
    snapshot, streamed = both_ways(packed, 4000)
    assert streamed
    assert snapshot.objects == loaded(TEXT).objects
    for damaged in (packed[:-20], packed[:-8] + bytes(8)):
        assert "damaged or incomplete" in both_ways(damaged, 4000)[0]


def test_a_changed_byte_means_the_same_both_ways(both_ways):
    random, refused = Random(1), []
    text = json.dumps(listing(*USUAL), indent=0).encode()
    for _ in range(150):
        at = random.randrange(len(text))
        changed = text[:at] + random.choice([b"", *map(str.encode, '{}[],:"x1 ')]) + text[at + 1 :]
        refused.append(isinstance(both_ways(changed, random.randrange(200, 3000))[0], str))
    assert set(refused) == {True, False}


def test_streamed_replicas_share_what_is_kept_of_their_containers(monkeypatch):
    monkeypatch.setattr(large, "FROM_BYTES", 1)
    first, second = [obj for obj in loaded(TEXT).objects if isinstance(obj, Pod)][:2]
    assert first.spec.containers is second.spec.containers
