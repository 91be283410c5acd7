"""YAML in kubectl's layout is translated line by line. That must agree with libyaml on any text."""

import json
from random import Random

import pytest
import yaml
from msgspec import Raw

from scheduler_core.model.errors import InputError
from scheduler_core.snapshot import yaml_dump, yaml_lines
from scheduler_core.snapshot.yaml_dump import dump_documents
from scheduler_core.snapshot.yaml_reader import yaml_documents

KEYS = ["a", "b", "c", "kind", "name", "f:spec", 'k:{"type":"x"}', ".", "example.test/on"]
SCALARS = [
    *(None, True, 0, -7, 2**40, {}, [], "", "web", "500m", "yes", "1.10", "010", "null", "a b"),
    *("2026-01-01T00:00:00Z", "--flag=1", "a: b", "a #b", "it's", 'say "x"', "a\\b", "é", "\x01"),
    *("two\nlines", "ends\n", "kept\n\n\n", " led\n- a: b\n", "folded over lines " * 9, "x" * 99),
]
# What a change may put into a line, or between two.
PIECES = [
    *(" ", "  ", "- ", "-", ":", ": ", " #", "# c", "\t", "\r", "\x85", "\x7f", "'", '"', "\\", ""),
    *("&x ", "*x", "!!str ", "? ", "|", "|+", ">-", "[", "]", "{a: 1}", "<<: {z: 1}", "a: 1"),
    *(
        "---",
        "...",
        "items:",
        "kind: List",
        "yes",
        "1e9",
        "0x1f",
        "~",
        "kscheduler-has-read-part-0",
    ),
]


class Kubectl(yaml.CSafeDumper):
    def ignore_aliases(self, data):
        return True

    def represent_str(self, text):
        return self.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)


Kubectl.add_representer(str, Kubectl.represent_str)


@pytest.fixture(autouse=True)
def _short_texts_too(monkeypatch):
    monkeypatch.setattr(yaml_dump, "_MIN_TEXT_BYTES", 0)


def mapping(random, depth=3):
    def value():
        form = random.randrange(4 if depth else 2)
        if form < 2:
            return random.choice(SCALARS)
        if form == 2:
            return mapping(random, depth - 1)
        return [random.choice([mapping(random, depth - 1), *SCALARS[::9]]) for _ in range(2)]

    return {key: value() for key in random.sample(KEYS, random.randint(1, 3))}


def some_dump(random):
    items = [mapping(random) for _ in range(3)] * 2
    if random.random() < 0.3:
        return yaml.dump_all(items, Dumper=Kubectl)
    listed = yaml.dump(items, Dumper=Kubectl).removesuffix("...\n")
    if random.random() < 0.3:
        listed = "".join(f"  {line}" for line in listed.splitlines(keepends=True))
    return f"apiVersion: v1\nitems:\n{listed}kind: List\n" * random.choice([1, 1, 2])


def changed(random, text):
    lines = text.split("\n")
    at, piece = random.randrange(len(lines)), random.choice(PIECES)
    line = lines[at]
    cut = random.choice([0, len(line), line.find(": ") + 2, random.randint(0, len(line))])
    lines[at : at + 1] = random.choice(
        [
            [line[:cut] + piece + line[cut:]],
            [line[:cut] + piece],
            [line, " " * random.randrange(7) + piece],
            [line, random.choice(lines)],
            [line[random.randint(1, 2) :]],
            [],
        ]
    )
    return "\n".join(lines)


def unpacked(value):
    if isinstance(value, Raw):
        return json.loads(bytes(value))
    if isinstance(value, list):
        return [*map(unpacked, value)]
    return {k: unpacked(v) for k, v in value.items()} if isinstance(value, dict) else value


def both_ways(text):
    """The documents and warnings by each reader, or its error, and what was translated."""
    translated, results = [], []

    def decode(items, _):
        translated.extend(items)
        return [None] * len(items)

    for read in (
        lambda warn: dump_documents(text.encode(), warn, decode),
        lambda warn: yaml_documents(text.encode(), warn, dump=True),
    ):
        warnings = []
        try:
            results.append((repr(unpacked(list(read(warnings.append)))), warnings))
        except InputError as error:
            results.append(str(error))
    return *results, translated


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_every_object_in_kubectls_layout_is_translated(line_end):
    random = Random(1)
    for _ in range(60):
        fast, plain, translated = both_ways(text := some_dump(random).replace("\n", line_end))
        assert fast == plain, text
        assert len(translated) in (6, 12) or "..." in text, text


def test_any_change_to_a_dump_is_read_as_libyaml_reads_it():
    random, refused = Random(2), 0
    for _ in range(60):
        dump = some_dump(random)
        for _ in range(10):
            fast, plain, _ = both_ways(text := changed(random, dump))
            assert fast == plain, text
            refused += isinstance(plain, str)
    assert 100 < refused < 500


@pytest.mark.parametrize(
    "text",
    [
        'a: "one\nitems:\n- b: 1\nc"\n',
        "a: 1\nitems:\n- b: &x 1\n- c: 2\n- d: *x\n",
        "a: 1\nitems:\n- b: &x [1]\n- c: &x 2\n- d: *x\n",
        "a: 1\nitems:\n- b: 1\n# c\n  d: 2\n",
        "a: 1\nitems:\n- b: x\n- b: x\n    y\n",
        "a: 1\nitems:\n- b: |\n    no line break",
        "a: 1\nitems:\n- 1\nitems:\n- 2\n",
        "a: 1\nitems:\n- b: 'x\n- c: 1\n- y'\n- kscheduler-has-read-part-0\n",
        "".join(f"{' ' * depth}a:\n" for depth in range(120)),
    ],
)
def test_a_part_that_only_seems_to_stand_alone(text):
    fast, plain, _ = both_ways(text)
    assert fast == plain


def test_what_is_learned_is_bounded(monkeypatch):
    monkeypatch.setattr(yaml_lines, "_MAX_LEARNED", 20)
    fast, plain, translated = both_ways(
        "a: 1\nitems:\n" + "".join(f"- n: {n}\n" for n in range(42))
    )
    assert fast == plain
    assert len(translated) == 40
