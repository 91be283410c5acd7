"""One file, in every shape and encoding."""

import bz2
import gzip
import json
import re

import pytest
import yaml

from scheduler_core.model.errors import InputError
from scheduler_core.snapshot import parse_documents, read_documents
from scheduler_core.snapshot.configs import MAX_CONFIG_BYTES
from tests.support.builders.snapshots import loaded, names
from tests.support.manifests import container, listing, manifest, node, pod, without_kind

NODE, POD = node(), pod()
BOTH = listing(NODE, POD)
TYPED = [listing(without_kind(NODE), kind="NodeList"), listing(without_kind(POD), kind="PodList")]
JSON, YAML = json.dumps(BOTH, indent=2), yaml.dump(BOTH)
LOG = (
    "\n==== START logs for container main of pod default/web ====\n"
    + json.dumps(pod("only-in-a-log"))
    + "\n==== END logs for nothing\n{ no newline"
    + "==== END logs for container main of pod default/web ====\n"
)

FORMS = {
    "YAML List": YAML,
    "typed JSON lists": "".join(map(json.dumps, TYPED)),
    "typed YAML lists": yaml.dump_all(TYPED),
    "null items": yaml.dump_all([BOTH, {"apiVersion": "v1", "kind": "PodList", "items": None}]),
    "list of lists": listing(*TYPED),
    "JSON array": [NODE, POD],
    "YAML array": yaml.dump([NODE, POD]),
    "array without kinds": [without_kind(NODE), without_kind(POD)],
    "items alone": {"items": [NODE, POD]},
    "YAML documents": f"# saved\n---\n{yaml.dump(NODE)}---\n---\n{yaml.dump(POD)}...\n",
    "appended YAML": yaml.dump(listing(NODE)) + yaml.dump(listing(POD)),
    "JSON lines": f"{json.dumps(NODE)}\n{json.dumps(POD)}\n",
    "JSON between dashes": f"{json.dumps(NODE)}\n---\n{json.dumps(POD)}\n",
    "trailing comma": JSON.replace('"List"', '"List",'),
    "trailing commas everywhere": re.sub(r'(?<=["}\]])\n', ",\n", JSON),
    "JSON with a comment below": f"{JSON}\n# saved today\n",
    "JSON, then YAML": f"{json.dumps(NODE)}\n---\n{yaml.dump(POD)}",
    "appended JSON with byte order marks": "".join(
        f"\ufeff{json.dumps(each)}\x1a" for each in TYPED
    ),
    "null among JSON lines": f"{json.dumps(NODE)}\nnull\n{json.dumps(POD)}\n",
    "array of Lists": TYPED,
    "flow YAML array": yaml.dump([NODE, POD], default_flow_style=True),
    "bzip2 -1": bz2.compress(JSON.encode(), 1),
    "flow YAML": yaml.dump(BOTH, default_flow_style=True),
    "JSON with logs": LOG.join(map(json.dumps, TYPED)) + LOG + "Cluster info dumped to here\n",
    "YAML with logs": f"{LOG}---\n".join(map(yaml.dump, TYPED)),
    "simulator export": {"pods": [without_kind(POD)], "nodes": [without_kind(NODE)], "pvs": None},
    "gzip": gzip.compress(JSON.encode()),
    "copied from a web page": YAML.replace(" ", "\N{NO-BREAK SPACE}"),
    "copied from a chat": f"```yaml\n{YAML}```\n",
    "Windows code page": f"# Müller\n{YAML}".encode("cp1252"),
    **{
        f"{syntax} in {encoding}": text.replace("\n", "\r\n").encode(encoding)
        for syntax, text in (("JSON", JSON), ("YAML", YAML))
        for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be")
    },
}

LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
CHAIN = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200))
BROKEN = {
    "empty": ("", "holds no Kubernetes objects"),
    "table": ("NAME   READY\nweb    1/1\n", "-o json"),
    "other JSON": ({"kind": "Node", "name": "a"}, "holds no Kubernetes objects"),
    "binary": (bytes(range(256)), "is not valid YAML"),
    "empty List": (listing(), "holds no nodes, pods"),
    "unused kinds": (manifest("v1", "Secret", "s"), "only Secret"),
    "cut JSON": (JSON[:200], "is cut short"),
    "cut YAML": (YAML.removesuffix("kind: List\n"), "is cut short"),
    "cut log": (JSON + LOG[:80], "is cut short"),
    "cut gzip": (gzip.compress(JSON.encode())[:-20], "damaged or incomplete"),
    "bad JSON": ('{"kind": "Pod",\n"env": hunter2}', r"not valid JSON.*\(line 2\)"),
    "YAML that begins as JSON": ('[{"kind": Pod}]', "if it is YAML, put a line with --- above"),
    "NaN": ('{"items": [\n{},\n{"a": NaN}]}', "not valid JSON.*begins on line 3"),
    "items twice": (JSON.replace('"kind": "List"', '"items": [{}]'), "items: appears twice"),
    "two kinds of list": (
        '{"kind": "PodList", "items": [], "kind": "List"}',
        "kind: appears twice",
    ),
    "bad YAML": ("kind: Pod\nenv: hunter2: x", r"not valid YAML.*\(line 2, column 13\)"),
    "Helm template": ("kind: Pod\nmetadata:\n  name: {{ .Name }}", "helm template"),
    "item that is text": (listing(NODE, "hunter2"), r"items\[1\]: must be an object"),
    "item without a kind": (listing(NODE, {"metadata": {}}), r"items\[1\]: kind: is required"),
    "item without metadata": (listing({"kind": "Pod"}), r"Pod at items\[0\]: metadata"),
    "item without a name": (listing(node("")), r"Node at items\[0\]: metadata.name"),
    "wrong group": (manifest("v1", "Deployment", "d"), "apiVersion: must be apps/v1"),
    "lower case": (POD | {"kind": "pod"}, "kind: must be written Pod"),
    "bad field": (
        pod(containers=[container({"cpu": "lots"})]),
        r"Pod default/web: spec.containers\[0\].resources.requests.cpu: 'lots'",
    ),
    "refused manifest": (pod(containers=[]), "Pod default/web: spec.containers"),
    "deep JSON": ('{"a":' * 100_000, "nested too deeply"),
    "deep YAML": ("a: " + "[" * 100_000, "nested more than|nesting depth"),
    "deep through aliases": (CHAIN, "nested more than"),
    "deep lists": ("[" * 50 + "]" * 50, "nested more than"),
    "alias bomb": (LAUGHS, "aliases make it"),
    "alias to itself": ("a: &a [*a]", "no anchor"),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_objects(name):
    snapshot = loaded(FORMS[name])
    assert names(snapshot) == ["Node n1", "Pod web"]
    assert set(map(repr, snapshot.objects)) == set(map(repr, loaded(JSON).objects))
    assert snapshot.warnings == ()


@pytest.mark.parametrize("name", BROKEN)
def test_broken_input_is_refused_by_name(name):
    content, words = BROKEN[name]
    with pytest.raises(InputError, match=words) as error:
        loaded(content)
    assert error.value.file == "dump"
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize("wrap", ["{}", "- {}"])
@pytest.mark.parametrize("text", ["1.10", "010", "1e9", "yes", "True", "true", "7", "2025-01-31"])
def test_an_unquoted_label_keeps_its_text(text, wrap):
    document = f"{{apiVersion: v1, kind: Node, metadata: {{name: 12, labels: {{on: {text}}}}}}}"
    (obj,) = loaded(wrap.format(document)).objects
    assert (obj.name, obj.metadata.labels) == ("12", {"on": text})


def test_unquoted_values_are_values_elsewhere():
    text = yaml.dump(pod(hostNetwork="A", priority="B", overhead={"memory": "C"}))
    spec = (
        loaded(text.replace(" A", " yes").replace(" B", " 0x10").replace(" C", " 1e9"))
        .objects[0]
        .spec
    )
    assert (spec.host_network, spec.priority, spec.overhead["memory"].value) == (True, 16, 10**9)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("[y, Off, 'no', ~, 010, 1_000, 1e3, -.5]", [True, False, "no", None, 8, 1000, 1e3, -0.5]),
        ("[=, 12:30, 2025-01-31, !!str 1, _1, 0x]", ["=", "12:30", "2025-01-31", "1", "_1", "0x"]),
        ("{a: 1, a: 2}", {"a": 2}),
        (
            "{b: 0, <<: [&x {a: 1, b: 1}, {a: 2, c: 2}], d: *x, c: 9}",
            {"a": 1, "b": 1, "c": 9, "d": {"a": 1, "b": 1}},
        ),
    ],
)
def test_yaml_is_read_as_kubectl_reads_it(text, value):
    assert parse_documents(f"value: {text}".encode(), "file") == [{"value": value}]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (yaml.dump(POD) + "  nodeName: a\n  nodeName: b\n", "repeats a key"),
        (yaml.dump_all([POD, {"spec": {}}]), "passed over what has no kind"),
        (pod(nodeSelecter={}), "Pod default/web: spec.nodeSelecter is ignored"),
        (pod(priority=5), "priorityClassName"),
        ({"pods": [POD], "schedulerConfig": {"profiles": []}}, "--config"),
    ],
)
def test_warnings(content, words):
    (warning,) = loaded(content).warnings
    assert words in warning


def test_other_kinds_are_counted_and_never_misread():
    snapshot = loaded(
        listing(
            NODE,
            manifest("longhorn.io/v1beta2", "Node", "n1", spec={"taints": 1}),
            manifest("serving.knative.dev/v1", "Service", "s"),
            manifest("v1", "Secret", "s"),
            manifest("v1", "Event", "probe", reason="Unhealthy"),
            manifest("v1", "Event", "kept", reason="FailedScheduling"),
            listing(kind="ServiceList"),
        )
    )
    assert names(snapshot) == ["Event kept", "Node n1"]
    assert snapshot.listed_kinds == {"Node", "Event", "Service"}
    assert snapshot.skipped_kinds == dict.fromkeys(
        ["Event", "Node.longhorn.io", "Secret", "Service.serving.knative.dev"], 1
    )


def test_a_json_config_in_a_code_page_is_refused_and_not_misread():
    with pytest.raises(InputError, match="file: is not UTF-8 text: save it as UTF-8"):
        parse_documents('{"name": "Müller"}'.encode("cp1252"), "file")


def test_small_files_have_the_same_encodings_and_a_limit(tmp_path):
    path = tmp_path / "config"
    path.write_bytes(JSON.encode("utf-16"))
    assert read_documents(path) == [BOTH]

    path.write_text(JSON.ljust(MAX_CONFIG_BYTES + 1))
    with pytest.raises(InputError, match="config: is larger than"):
        read_documents(path)
