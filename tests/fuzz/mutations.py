"""Strategies that damage a valid sample: in its structure, or as bytes."""

import json
from functools import cache, reduce
from pathlib import Path

import yaml
from hypothesis import note
from hypothesis import strategies as st

SAMPLES = Path(__file__).parent / "samples"

# No number between these is here: 5,000 new nodes are allowed, and take a while.
NUMBERS = [0, 1, -1, 2, 100, 101, 0.5, 1e308, 2**31 - 1, 2**31, 2**62, 2**63, -(2**63) - 1, 10**400]
TIMES = [
    "0001-01-01T00:00:00Z",
    "0001-01-01T00:00:00+14:00",
    "9999-12-31T23:59:59Z",
    "9999-12-31T23:59:59-14:00",
    "1969-12-31T23:59:59Z",
    "2025-01-01",
    "2025-01-01T00:00:00+00:00:30",
]
AMOUNTS = ["0", "1n", "-1", "8Ei", "9e99", "1e-99", "0s", "9" * 18 + "h", "200%", "9" * 400 + "%"]
TEXTS = ["", " ", "/", "a/b/c", "*", "{0}%s", "²", "é\U0001f600", "a\0\n\x1b[0m", "9" * 5000]
SHAPES = [None, True, [], {}, [None], [[]], [{}], [""], {"": ""}, {"a": None}, {"a": {"b": []}}]
DEEP = reduce(lambda inner, _: {"items": [inner]}, range(60), {})
TOKENS = [
    *(bytes([mark]) for mark in b"{}[],:\"'\\\n\r\t -#&*!|>?%@`\0\x1a\x80\xff09e."),
    *(b"null", b"1e999", b"\\ud800", b"\\u0000", b"\xef\xbb\xbf", b"\xc2\x85", b"\xed\xa0\x80"),
    *(b"\n---\n", b"\n...\n", b"&a ", b"*a ", b"<<: ", b"!!int ", b"!!binary ", b"? ", b"0x", b"_"),
    *(b'"items": [],', b'"kind": "Node",', b'"metadata": {},', b"\n==== START logs for a ====\n"),
    *(b"[" * 2000, b"\xff" * 8, b"\0" * 8),
]


@cache
def sample_text(name):
    return (SAMPLES / f"{name}.yaml").read_bytes()


@cache
def sample_json(name):
    return json.dumps(yaml.load(sample_text(name), yaml.CSafeLoader), indent=2).encode()


def places(data, path=()):
    """The path to each value, with the value."""
    for key, value in data.items() if isinstance(data, dict) else enumerate(data):
        yield (*path, key), value
        if isinstance(value, dict | list):
            yield from places(value, (*path, key))


def look_alikes(value):
    """What a parser may let through in this value's place, to trouble the code after it."""
    if type(value) in (int, float):
        return NUMBERS
    if not isinstance(value, str):
        return SHAPES
    if value.endswith("Z") and value[:1].isdigit():
        return TIMES
    return AMOUNTS if value[:1].isdigit() else TEXTS


@st.composite
def restructured(draw, name):
    """The sample as JSON or YAML, with up to three of its values changed."""
    document = json.loads(sample_json(name))
    for _ in range(draw(st.integers(1, 3))):
        everything = list(places(document))
        path, value = draw(st.sampled_from(everything))
        holder, key = reduce(lambda data, key: data[key], path[:-1], document), path[-1]
        edit = draw(st.sampled_from(["alike", "alike", "swap", "swap", "any", "drop", "copy"]))
        if edit == "drop":
            del holder[key]
            note(f"dropped {path}")
            continue
        if edit == "alike":
            value = draw(st.sampled_from(look_alikes(value)))
        elif edit == "swap":
            value = draw(st.sampled_from([v for _, v in everything if type(v) is type(value)]))
        elif edit == "any":
            value = draw(st.sampled_from([*SHAPES, *NUMBERS, *TEXTS, *TIMES, *AMOUNTS, DEEP]))
        elif isinstance(holder, list):
            holder.insert(key, None)
        else:
            keys = [path[-1] for path, _ in everything if isinstance(path[-1], str)]
            key = draw(st.sampled_from(TEXTS) | st.sampled_from(keys))
        holder[key] = json.loads(json.dumps(value))
        note(f"set {(*path[:-1], key)!r:.200} to {value!r:.200}")
    if draw(st.integers(0, 3)) == 3:
        return yaml.dump(document, Dumper=yaml.CSafeDumper, sort_keys=False).encode()
    return json.dumps(document, indent=2).encode()


@st.composite
def garbled(draw, content):
    """With up to three stretches of bytes replaced."""
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(content)))
        if draw(st.booleans()):
            # Most places in the middle of a line are in a word, or break the syntax at once.
            start = content.rfind(b"\n", 0, start) + 1
        line_end = content.find(b"\n", start) + 1 or len(content)
        end = draw(st.sampled_from([start, start, start + 1, start + 8, line_end, len(content)]))
        tokens = st.sampled_from([b"", content[start:line_end]]) | st.sampled_from(TOKENS)
        put = draw(tokens | st.binary(min_size=1, max_size=2))
        note(f"replaced {content[start:end]!r:.80} at {start} by {put!r:.80}")
        content = content[:start] + put + content[end:]
    return content


def damaged(name):
    """A garbled sample is seldom accepted, so only a quarter are of that sort."""
    texts = st.sampled_from([sample_text(name), sample_json(name)]).flatmap(garbled)
    return st.integers(0, 3).flatmap(lambda sort: texts if sort == 3 else restructured(name))
