"""Each kind of file, damaged: it is refused by name, or else it can be used."""

import bz2
import gzip
import io
import json
import lzma
import zipfile

import pytest
import zstandard
from hypothesis import strategies as st

from scheduler_core.framework.config import SchedulerConfig, dump_config
from scheduler_core.history.journal import encode_journal
from scheduler_core.history.range_file import RangeFile, encode_range
from scheduler_core.snapshot import dumps
from tests.fuzz import uses
from tests.fuzz.guards import guarded
from tests.fuzz.mutations import damaged, garbled, restructured, sample_json, sample_text
from tests.fuzz.uses import parsed, read_dump, read_in_chunks
from tests.support.build import NOW
from tests.support.builders.history import at, fragmenting
from tests.support.builders.snapshots import tarred
from tests.support.cli import run

USES = {
    "cluster": uses.use_dump,
    "config": uses.use_config,
    "policy": uses.use_policy,
    "scenario": uses.use_scenario,
}
BOTH = {True, False}


def zipped(content):
    """With no time in it, so that its bytes are always the same."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr(zipfile.ZipInfo("dump/all.json"), content, zipfile.ZIP_DEFLATED)
        archive.writestr(zipfile.ZipInfo("dump/notes.txt"), "nothing")
    return packed.getvalue()


def gzipped(content):
    return gzip.compress(content, mtime=0)


PACKINGS = {
    "gzip": gzipped,
    "xz": lambda content: lzma.compress(content, preset=0),
    "bzip2": bz2.compress,
    "zip": zipped,
    "tar": lambda content: tarred({"all.json": content}, "w"),
    "zip in tar.gz": lambda content: gzipped(tarred({"in.zip": zipped(content)}, "w")),
}


@pytest.mark.parametrize("name", USES)
def test_the_sample_itself_can_be_used(name):
    with guarded():
        assert USES[name](sample_text(name))


@pytest.mark.parametrize("name", USES)
def test_a_damaged_file_is_refused_or_can_be_used(fuzz, name):
    assert fuzz(damaged(name), USES[name], examples=40) == BOTH


@pytest.mark.parametrize("packing", PACKINGS)
def test_a_damaged_archive_is_refused_or_gives_what_was_packed(fuzz, packing):
    content = sample_json("cluster")
    objects = read_dump(content, "cluster").objects

    def check(archive):
        for found in (parsed(read_dump, archive), read_in_chunks(archive, 4096)):
            # A plain tar has no checksum over its files.
            assert isinstance(found, str) or packing == "tar" or found.objects == objects
        return isinstance(found, str)

    packed = PACKINGS[packing](content)
    assert not check(packed)
    assert True in fuzz(garbled(packed), check, examples=20)


def test_reading_in_chunks_agrees_with_reading_whole(fuzz):
    indented = sample_json("cluster")
    listing = json.loads(indented)
    pods = [item for item in listing["items"] if item["kind"] == "Pod"]
    bare = [{key: pod[key] for key in ("metadata", "spec")} for pod in pods]
    typed = {"kind": "PodList", "apiVersion": "v1", "items": bare}
    layouts = [
        indented,
        json.dumps(listing).encode(),
        json.dumps(listing["items"], indent=0).encode(),
        json.dumps(typed, indent=1).encode() + b"\n" + json.dumps(pods, indent=1).encode(),
    ]

    def check(example):
        content, chunk_bytes = example
        whole = parsed(read_dump, content)
        assert read_in_chunks(content, chunk_bytes) == whole
        return isinstance(whole, str)

    contents = st.sampled_from(layouts).flatmap(garbled) | restructured("cluster")
    assert fuzz(st.tuples(contents, st.integers(50, 5000)), check, examples=80) == BOTH


@pytest.mark.parametrize("part", ["envelope", "journal"])
def test_a_damaged_range_is_refused_or_can_be_replayed(fuzz, part, tmp_path):
    past, path = fragmenting(), tmp_path / "range.ksr"
    packed = encode_journal(past.journal)
    header, journal = packed[:4], zstandard.decompress(packed[4:])

    def saved(journal):
        parts = dump_config(SchedulerConfig()), dumps(past.snapshot)
        return encode_range(RangeFile(NOW, at(60), *parts, header + zstandard.compress(journal)))

    def check(content):
        path.write_bytes(content)
        # The command calls no extender and loads no plugin that a range's config names.
        result = run("simulate", "replay", "-f", str(path), "--preset", "spreading", "-o", "json")
        assert result.exit_code != 2 or f"Error: {path}" in result.stderr
        return result.exit_code == 2

    assert not check(saved(journal))
    ranges = garbled(saved(journal)) if part == "envelope" else garbled(journal).map(saved)
    assert True in fuzz(ranges, check, examples=15)
