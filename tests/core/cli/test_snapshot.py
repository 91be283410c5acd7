"""`snapshot`, and reading a running cluster."""

import gzip
import json
from pathlib import Path

from tests.support.build import node
from tests.support.cli import CLUSTER, as_json, run
from tests.support.manifests import container, manifest, pod


def test_a_saved_dump_gives_the_same_answers(dump, tmp_path):
    path, saved = dump(*CLUSTER), str(tmp_path / "saved.json.gz")
    assert run("snapshot", saved, "-f", path).stdout == f"Saved 3 nodes and 6 pods to {saved}.\n"
    before, after = (as_json("explain", "--pending", "-f", each) for each in (path, saved))
    assert before == after


def test_an_input_is_never_overwritten(dump):
    path = dump(*CLUSTER)
    before = Path(path).read_bytes()
    assert run("snapshot", path, "-f", path).exit_code == 2
    assert Path(path).read_bytes() == before


def test_without_files_the_current_context_is_read(api, tmp_path, monkeypatch):
    secretive = container({"cpu": "1"}, env=[{"name": "PASSWORD", "value": "hunter2"}])
    web = pod(
        "web", {"namespace": "shop"}, containers=[secretive], tolerations=[{"operator": "Exists"}]
    )
    api.create_all([manifest("v1", "Namespace", "shop"), node("n1"), web])
    config = json.loads(api.kubeconfig().read_text())
    config["contexts"][0]["context"]["namespace"] = "shop"
    (tmp_path / "config").write_text(json.dumps(config))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))

    (found,) = as_json("explain", "web")["decisions"]
    assert (found["pod"], found["node"]) == ("shop/web", "n1")
    assert found["clusterVersion"].startswith("v1.34")
    [placed] = as_json("simulate")["placements"]
    assert (placed["pod"], placed["from"], placed["to"]) == ("shop/web", None, "n1")
    assert "nodeName" not in api.get(web)["spec"]

    saved = tmp_path / "saved.json.gz"
    assert run("snapshot", str(saved), "--context", "local").exit_code == 0
    assert b"hunter2" not in gzip.decompress(saved.read_bytes())
    assert as_json("explain", "-f", str(saved), "shop/web")["decisions"] == [found]
    assert run("explain", "web", "--context", "other").exit_code == 2
