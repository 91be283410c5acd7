"""What each release stored opens whole in this one."""

import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from django.db.migrations.loader import MigrationLoader

from scheduler_core import load
from scheduler_core.analysis.usage.rollup import decode_rollup
from scheduler_core.framework.trace import decode_trace
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from tests.releases.keep import PASSWORD
from tests.support.dashboard.server import manage, serving
from tests.support.dashboard.visitor import Visitor

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/answers.json.gz"))
every_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def answers_of(release):
    return json.loads(gzip.decompress((release / "answers.json.gz").read_bytes()))


def restore(release, folder):
    (folder / "data").mkdir()
    path = folder / "data" / "kscheduler.sqlite3"
    path.write_bytes(gzip.decompress((release / "database.sqlite3.gz").read_bytes()))
    return path


def cut_to(old, new):
    """`new` without the fields that have been added since."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: cut_to(old[key], new[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(cut_to, old, new))
    return new


@every_release
def test_the_snapshot_and_the_trace(release):
    said, snapshot = answers_of(release), load([release / "snapshot.json.gz"])
    [listed] = [each for each in said["snapshots"]["items"] if each["cluster"] == "demo"]
    counts = [len(list(snapshot.of(kind))) for kind in (Node, Pod)]
    assert counts == [listed["nodes"], listed["pods"]]
    nodes = said["decisions/demo/1"]["trace"]["nodes"]
    names = tuple(sorted(node["name"] for node in nodes))
    decision = decode_trace((release / "trace.kst").read_bytes(), names)
    totals = {
        names[row]: total for row, total in zip(decision.scored, decision.totals, strict=True)
    }
    assert totals == {node["name"]: node["total"] for node in nodes if node["feasible"]}


@every_release
def test_the_database(release, tmp_path):
    path, said = restore(release, tmp_path), answers_of(release)
    with serving(tmp_path) as server:
        visitor = Visitor(server.url)
        assert (
            "Sign out"
            in visitor.post("/accounts/sign-in/", {"username": "ada", "password": PASSWORD}).text
        )
        for address, old in said.items():
            assert cut_to(old, visitor.api(address)) == old, address
        pages = [
            each["url"]
            for name in ("decisions", "snapshots", "runs")
            for each in said[name]["items"]
        ]
        pages += [
            f"/clusters/demo/{page}/" for page in ("history", "rebalance/1", "runs/1/traces/0")
        ]
        assert {page: visitor.get(page).status_code for page in pages} == dict.fromkeys(pages, 200)
        assert "huge" in visitor.get("/clusters/demo/pods/").text  # which only the journal has
        assert "scheduled rebalancing" in visitor.get("/audit/").text
        manage(tmp_path, "backup", tmp_path / "backup")
    for file in (path, tmp_path / "backup"):
        with closing(sqlite3.connect(file)) as database:
            [(rollup,)] = database.execute("SELECT data FROM usage_usagerollup")
        assert decode_rollup(rollup).series


def test_the_newest_folder_has_every_migration(tmp_path):
    with closing(sqlite3.connect(restore(RELEASES[-1], tmp_path))) as database:
        applied = set(database.execute("SELECT app, name FROM django_migrations"))
    assert set(MigrationLoader(None).disk_migrations) <= applied, "see tests/releases/keep.py"
