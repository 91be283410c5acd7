"""Reading the autoscalers' objects from dumps."""

import gzip
import io
import json

import pytest
import yaml

from scheduler_core.model.cluster_autoscaler import STATUS_NAME, ConfigMap
from scheduler_core.model.decoding import decode_object
from scheduler_core.model.errors import InputError
from scheduler_core.simulate.manifests import storable_manifest
from scheduler_core.snapshot import dumps, load, load_stream, loads
from tests.support.build import node


def config_map(name, **data):
    meta = {"name": name, "namespace": "autoscaling"}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": meta, "data": data}


def read(*items):
    return load_stream(io.BytesIO(json.dumps(items).encode()), "dump")


STATUS = config_map(STATUS_NAME, status="autoscalerStatus: Running", extra="hunter2")
OTHERS = [
    config_map("db", status="hunter2"),
    config_map("malformed", status=["hunter2"]) | {"metadata": {"name": 7, "labels": 1}},
    config_map("nameless") | {"metadata": None},
    config_map(STATUS_NAME, status="hunter2") | {"apiVersion": "v2"},
]
FORMS = {
    "a List": lambda items: json.dumps({"apiVersion": "v1", "kind": "List", "items": items}),
    "kubectl's order": lambda items: json.dumps({"items": items, "kind": "List"}),
    "JSON lines": lambda items: "\n".join(map(json.dumps, items)),
    "YAML": yaml.safe_dump_all,
}


@pytest.mark.parametrize("form", FORMS)
def test_of_all_config_maps_only_the_status_is_kept(form):
    text = FORMS[form]([node("a"), *OTHERS, STATUS])
    snapshot = load_stream(io.BytesIO(text.encode()), "dump")
    assert snapshot.skipped_kinds == {"ConfigMap": len(OTHERS)}
    assert not snapshot.warnings
    assert b"hunter2" not in gzip.decompress(dumps(snapshot))
    (kept,) = loads(dumps(snapshot)).of(ConfigMap)
    assert kept.data.status == "autoscalerStatus: Running"


def test_a_bundle_has_typed_lists_and_broken_files(tmp_path):
    bare = [{"metadata": each["metadata"], "data": each["data"]} for each in (OTHERS[0], STATUS)]
    typed = {"apiVersion": "v1", "kind": "ConfigMapList", "items": bare}
    (tmp_path / "nodes.json").write_text(json.dumps(node("a")))
    (tmp_path / "configmaps.json").write_text(json.dumps(typed))
    (tmp_path / "broken.yaml").write_text("apiVersion: v1\nkind: ConfigMap\ndata: {{ values }\n")
    snapshot = load([tmp_path])
    assert [each.name for each in snapshot.of(ConfigMap)] == [STATUS_NAME]
    assert snapshot.skipped_kinds == {"ConfigMap": 1}


def test_other_config_maps_do_not_show_that_the_status_was_fetched():
    assert "ConfigMap" not in read(node("a"), *OTHERS).listed_kinds
    with pytest.raises(InputError, match="not a kind that scheduling uses"):
        decode_object(OTHERS[0])


@pytest.mark.parametrize("manifest", [*OTHERS[:3], STATUS])
def test_nothing_of_an_applied_config_map_is_stored(manifest):
    assert storable_manifest(manifest) == {"apiVersion": "v1", "kind": "ConfigMap"}
