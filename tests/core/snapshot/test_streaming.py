"""A file is read a chunk at a time. Where the chunks end must never change what it means."""

import gzip
import json
import re
from random import Random

import pytest
import yaml

from scheduler_core.model.errors import InputError
from scheduler_core.model.pod import Pod
from scheduler_core.snapshot import dumps, load, parse_documents
from scheduler_core.snapshot.brackets import outer_brackets
from scheduler_core.snapshot.json_reader import JsonReader
from scheduler_core.snapshot.text import TextBuffer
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
ACCEPTED = {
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
    "JSON lines": "\n".join(map(json.dumps, USUAL)),
    "YAML": yaml.dump(listing(*USUAL)),
    "UTF-16": TEXT.decode().encode("utf-16"),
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


def outcome(content, **limits):
    """The snapshot, or else the error's text."""
    try:
        return loaded(content, **limits)
    except InputError as error:
        return str(error)


def buffer_of(content, chunk_bytes):
    starts = range(0, len(content), chunk_bytes)
    return TextBuffer((content[at : at + chunk_bytes] for at in starts), chunk_bytes)


@pytest.mark.parametrize("chunk_bytes", [61, 4000])
@pytest.mark.parametrize("name", ACCEPTED)
def test_any_chunk_size_gives_the_same_snapshot(name, chunk_bytes):
    snapshot = loaded(ACCEPTED[name], chunk_bytes=chunk_bytes)
    assert snapshot == loaded(ACCEPTED[name])
    assert len(snapshot.objects) >= 5


@pytest.mark.parametrize("name", ["indented", "kind first", "kind last", *ODD_ITEMS])
def test_decoding_in_batches_agrees_with_decoding_plain_data(name):
    as_yaml = "---\n" + yaml.dump(json.loads(as_bytes(ACCEPTED[name])), sort_keys=False)
    assert loaded(ACCEPTED[name]) == loaded(as_yaml)


@pytest.mark.parametrize("name", REFUSED)
def test_any_chunk_size_gives_the_same_error(name):
    error = outcome(REFUSED[name])
    assert error.startswith("dump: ")
    assert outcome(REFUSED[name], chunk_bytes=61) == error


def test_a_file_of_several_chunks(tmp_path):
    pods = [placed(f"web-{number}") for number in range(3000)]
    (path := tmp_path / "dump").write_bytes(as_bytes(listing(*pods)))
    assert path.stat().st_size > 2 * 2**20
    assert [obj.name for obj in load([path]).objects] == [f"web-{n}" for n in range(3000)]


@pytest.mark.parametrize("bad", [[], [BAD_ITEMS["a quantity"]], [BAD_ITEMS["no name"]]])
def test_a_long_yaml_dump_gives_what_its_json_gives(bad):
    pods = [placed(f"more-{number}") for number in range(100)]
    text = as_bytes(listing(*USUAL, *pods, *ODD_ITEMS.values(), *bad))
    as_yaml = yaml.dump(json.loads(text), Dumper=yaml.CSafeDumper, sort_keys=False)
    assert len(as_yaml) > 2**15
    assert outcome(as_yaml) == outcome(text)


@pytest.mark.parametrize("pack", [gzip.compress, lambda text: tarred({"all.json": text})])
def test_damage_to_packed_input_is_found(pack):
    packed = pack(TEXT)
    assert loaded(packed, chunk_bytes=4000).objects == loaded(TEXT).objects
    for damaged in (packed[:-20], packed[:-8] + bytes(8)):
        assert "damaged or incomplete" in outcome(damaged, chunk_bytes=4000)


def test_a_syntax_error_is_reported_where_the_standard_library_finds_it():
    random, refused = Random(1), 0
    text = json.dumps(listing(*USUAL), indent=0).encode()
    for _ in range(200):
        at = random.randrange(20, len(text) - 20)
        changed = (
            text[:at] + random.choice([b"", *map(str.encode, '{}[],:"\\x1 ')]) + text[at + 1 :]
        )
        found = outcome(changed, chunk_bytes=random.randrange(200, 3000))
        assert found == outcome(changed)
        try:
            json.loads(changed)
        except json.JSONDecodeError as error:
            if not re.search(rb",\s*[\]}]", changed):
                refused += 1
                assert f"(line {error.lineno})" in found  # noqa: PT017 (some changes are valid)
    assert refused > 50


def test_a_file_cut_anywhere_is_cut_short():
    text = json.dumps(listing({"a": ['"\\é', True, -1.5e-30, None]}, 7, {}), indent=1)
    for size in range(4, len(text)):
        assert "is cut short" in outcome(text[:size]), text[:size]


@pytest.mark.parametrize("chunk_bytes", [5, 63, 64, 1000])
def test_brackets_in_strings_are_not_counted(chunk_bytes):
    random = Random(chunk_bytes)
    strings = ["".join(random.choices('\\\\\\"[]{}é', k=random.randrange(90))) for _ in range(60)]
    items = [json.dumps({each: [[each]]}).encode() for each in strings]
    content = b'{"items":[' + b",".join(items) + b"]}"
    found = list(outer_brackets(buffer_of(content, chunk_bytes), 0))
    offsets = [offset for offset, _ in found[2:-2]]
    assert [depth for _, depth in found] == [0, 1, *[2] * 120, 1, 0]
    assert [content[a : b + 1] for a, b in zip(offsets[::2], offsets[1::2], strict=True)] == items


def test_a_log_may_hold_anything():
    log = b"\n==== START logs for a ====\n" + b'\x1b[0m"\\' * 5000 + b"==== END logs for a ====\n"
    assert loaded(TEXT + log + TEXT, chunk_bytes=4000) == loaded(TEXT + TEXT)
    assert loaded(TEXT + log + TEXT) == loaded(TEXT + TEXT)


@pytest.mark.parametrize(
    "content",
    [as_bytes(listing(*USUAL * 20)), TEXT * 20, b'{"a": 1}' * 9000],
    ids=["List", "Lists", "objects"],
)
def test_text_is_freed_once_it_is_decoded(content):
    text, held = buffer_of(content, 1000), []

    def decode(items, _):
        held.append(text.end - text.start)
        return [None] * len(items)

    JsonReader(text, decode).read(0)
    assert max(held) < 10_000 < len(content) / 5


def test_a_trailing_comma_is_dropped_but_not_from_a_string():
    assert parse_documents(b'{"a": ["\\",]", ",}",],}', "file") == [{"a": ['",]', ",}"]}]


def test_replicas_share_what_is_kept_of_their_containers():
    first, second = [obj for obj in loaded(TEXT).objects if isinstance(obj, Pod)][:2]
    assert first.spec.containers is second.spec.containers
