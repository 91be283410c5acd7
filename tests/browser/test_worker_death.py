"""The embedded worker is a real process, and a run outlives it."""

import json
import sqlite3
from contextlib import closing

from playwright.sync_api import expect

from tests.support.build import node, owned_by, pod
from tests.support.dashboard.server import serving, sign_in
from tests.support.manifests import listing


def test_a_run_is_cancelled_and_another_survives_its_server_being_killed(page, tmp_path):
    nodes = [node(f"n{number}") for number in range(300)]
    dump = listing(*nodes, pod("web-1", on="n1", meta=owned_by("ReplicaSet", "web")))
    (tmp_path / "prod.json").write_text(json.dumps(dump))
    store = tmp_path / "data" / "kscheduler.sqlite3"

    def scale(url, replicas):
        page.goto(f"{url}/clusters/prod/scenario/?action=scale&workload=web&replicas={replicas}")
        page.get_by_role("button", name="Run the rehearsal").click()
        expect(page.get_by_label("Verdict")).to_contain_text("Running: ")

    with serving(tmp_path, "-f", "prod.json") as server:
        sign_in(page, server.link)
        scale(server.url, 30_000)
        page.get_by_role("button", name="Cancel").click()
        expect(page.get_by_label("Verdict")).to_contain_text("was cancelled")
        scale(server.url, 4_000)
        server.process.kill()
    with serving(tmp_path) as server, closing(sqlite3.connect(store)) as db:
        # Spares the test the half minute of silence.
        with db:
            db.execute("UPDATE runs_run SET touched = '2020-01-01' WHERE state = 'running'")
        page.goto(f"{server.url}/clusters/prod/runs/2/")
        expect(page.get_by_label("Verdict")).to_contain_text("3,999 new pods", timeout=90_000)
        assert db.execute("SELECT state, tries FROM runs_run ORDER BY id").fetchall() == [
            ("cancelled", 1),
            ("done", 2),
        ]
