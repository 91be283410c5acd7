"""A marker in env values, commands and Secrets reaches no database row, export or log."""

import base64
import gzip
import json
import sqlite3
import subprocess
from contextlib import closing

import zstandard

from tests.support.build import node, pod
from tests.support.dashboard.server import KSCHEDULER, serving
from tests.support.dashboard.visitor import Visitor
from tests.support.manifests import listing, manifest, workload
from tests.support.waiting import eventually

MARKER = "hunter2-marker-x"
FORMS = MARKER.encode(), base64.b64encode(MARKER.encode())
# It is kept, so finding it proves that the search reads what it is meant to.
CONTROL = "control-image"
RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"


def planted():
    command = {"exec": {"command": [MARKER]}}
    container = {
        "name": "main",
        "image": CONTROL,
        "command": [MARKER],
        "args": [MARKER],
        "env": [{"name": "PASSWORD", "value": MARKER}],
        "resources": {"requests": {"cpu": "100m"}},
    }
    probed = {
        "lifecycle": {"postStart": command},
        "livenessProbe": {"httpGet": {"port": 80, "httpHeaders": [{"name": "K", "value": MARKER}]}},
    }
    return {"containers": [container | probed], "initContainers": [container | {"name": "init"}]}


def objects(suffix):
    applied = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(planted())}
    meta, labels = {"annotations": applied}, {"app": "web"}
    template = {"metadata": {"labels": labels} | meta, "spec": planted()}
    spec = {"selector": {"matchLabels": labels}, "template": template}
    written = {"metadata": {"annotations": {RESTARTED_AT: MARKER}}, "spec": planted()}
    revisions = {
        "revision": {"spec": {"template": template | {"$patch": "replace"}}},
        # Another controller's, with the marker where a pod template has fields that are kept.
        "foreign": {"spec": {"template": {"spec": {"nodeSelector": {"a": MARKER}}}}},
    }
    return [
        manifest("v1", "Secret", f"s{suffix}", meta, data={"key": FORMS[1].decode()}),
        manifest("v1", "ConfigMap", f"c{suffix}", data={"key": MARKER}),
        manifest("apps/v1", "Deployment", f"d{suffix}", meta, spec=spec),
        *(
            manifest("apps/v1", "ControllerRevision", f"{name}{suffix}", data=data, revision=1)
            for name, data in revisions.items()
        ),
        *(workload(kind, f"w{suffix}", written) for kind in ("StatefulSet", "Job", "CronJob")),
        pod(f"ours{suffix}", meta=meta, schedulerName="kscheduler", **planted()),
        pod(f"stuck{suffix}", meta=meta, nodeSelector={"no": "such"}, **planted()),
    ]


def unpacked(data):
    """Every form in which something is stored is gzip, or zstd after at most four bytes."""
    if data.startswith(b"\x1f\x8b"):
        return gzip.decompress(data)
    start = data.find(b"\x28\xb5\x2f\xfd", 0, 8)
    return (
        zstandard.ZstdDecompressor().decompressobj().decompress(data[start:])
        if start >= 0
        else data
    )


def stored_cells(path):
    with closing(sqlite3.connect(path)) as database:
        tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        for (table,) in tables:
            for row in database.execute(f'SELECT * FROM "{table}"'):
                for cell in row:
                    yield table, unpacked(cell) if isinstance(cell, bytes) else str(cell).encode()


def use_everything(visitor, api):
    """Yields each answer."""
    visitor.go_live("prod")
    api.create_all(objects("-late"))
    eventually(lambda: len(visitor.decisions(outcome="bound")) == 2)
    saved = visitor.post("/clusters/prod/history/save/", {"name": "saved"})
    yield saved
    dump = json.dumps(listing(node("n1"), *objects("-uploaded")))
    broken = dump.replace('"100m"', '"lots"')
    for content, status in ((dump, 201), (broken, 400), (dump[: dump.index(MARKER) + 17], 400)):
        yield (answer := visitor.post("/api/v1/snapshots", files={"dump": ("up.json", content)}))
        assert answer.status_code == status
    for kind, request in {
        "scenario": {"steps": [{"apply": objects("-applied")}, {"drain": "n1"}]},
        "fixes": {"pod": "default/stuck-late"},
        "replicas": {"workload": "default/d-late"},
        "rebalance": {"preset": "even-load"},
    }.items():
        run = visitor.result(visitor.start_run("prod", kind, request))
        assert run["state"] == "done", run["verdict"]
        yield from (visitor.get(run["url"] + form) for form in ("", "export.json", "export.csv"))
    for snapshot in visitor.api("snapshots")["items"]:
        yield visitor.get(f"/api/v1/snapshots/{snapshot['id']}/download")
    for decision in visitor.decisions():
        yield visitor.get(f"/api/v1/decisions/prod/{decision['number']}")
        yield visitor.get(f"/clusters/prod/pods/{decision['pod']}/")
    yield from map(visitor.get, ("/audit/export.csv", "/metrics", "/clusters/prod/replay/range/"))


def test_the_marker_is_found_nowhere(api, tmp_path):
    api.create_all([node("n1"), node("n2"), *objects("")])
    # An administrator's credentials, so that it is not RBAC that keeps the Secrets away.
    flags = "--kubeconfig", api.kubeconfig()
    with serving(tmp_path, *flags, "--name", "prod") as server:
        answers = list(use_everything(Visitor(server.url, server.link), api))
    found = [(answer.url, unpacked(answer.content)) for answer in answers]
    found += stored_cells(tmp_path / "data" / "kscheduler.sqlite3")
    subprocess.run([KSCHEDULER, "snapshot", tmp_path / "saved.json.gz", *flags], check=True)
    explained = subprocess.run(
        [KSCHEDULER, "explain", "--pending", "--fixes", "-o", "json", *flags], capture_output=True
    )
    found.append(("explain", explained.stdout + explained.stderr))
    found += [
        (path.name, unpacked(path.read_bytes())) for path in tmp_path.rglob("*") if path.is_file()
    ]

    assert {place for place, data in found if any(form in data for form in FORMS)} == set()
    controls = {place for place, data in found if CONTROL.encode() in data}
    assert controls >= {"clusters_checkpoint", "clusters_journalchunk", "runs_run", "saved.json.gz"}
    assert any(place.endswith("/download") for place in controls)
    with_revisions = {place for place, data in found if b'"name":"foreign' in data}
    assert with_revisions >= {"clusters_checkpoint", "clusters_journalchunk", "saved.json.gz"}
