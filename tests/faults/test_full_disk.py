"""`kscheduler serve` in live mode, while the disk of its data folder is full."""

import errno
import os
import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests.support.build import node
from tests.support.cluster.load import gaps, load_on, recorded_once
from tests.support.dashboard.server import manage, serving
from tests.support.dashboard.visitor import Visitor


@pytest.fixture
def small_disk(tmp_path):
    (data := tmp_path / "data").mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", data]
    if subprocess.run(command, capture_output=True).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("only root can mount a small disk")
    yield data
    subprocess.run(["umount", "--lazy", data], check=True)


def fill(folder):
    """SQLite's log is emptied first, or the room within it would put the fault off."""
    with closing(sqlite3.connect(folder / "kscheduler.sqlite3", timeout=30)) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
        (filler := folder / "filler").write_bytes(bytes(32 * 2**20))
    return filler


def first_refused_run(visitor):
    """And how many came before it. A write that failed leaves room in the log for smaller ones."""
    for accepted in range(100):
        answer = visitor.post("/api/v1/runs", json={"cluster": "prod", "kind": "spare"})
        if answer.status_code != 202:
            return answer, accepted
    pytest.fail("runs are still accepted")


def test_a_full_disk(api, small_disk, tmp_path):
    api.create_all([node(f"n{number}") for number in range(10)])
    with serving(tmp_path, "--kubeconfig", api.kubeconfig(), "--name", "prod") as server:
        visitor = Visitor(server.url, server.link)
        visitor.go_live("prod")
        with load_on(api) as load:
            before = visitor.start_run("prod", "spare", {})
            visitor.result(before)

            filler = fill(small_disk)
            visitor.wait_for("/clusters/prod/", "disk is full")
            meanwhile = load.goes_on(10)
            assert "history cannot be written" in server.output
            refused, accepted = first_refused_run(visitor)
            assert (refused.status_code, "disk is full" in refused.json()["detail"]) == (503, True)
            assert visitor.result(before)["state"] == "done"

            filler.unlink()
            visitor.wait_for("/clusters/prod/", "disk is full", gone=True)
            recorded_once(visitor, meanwhile | load.goes_on())
            assert gaps(visitor) == 0
            assert visitor.result(visitor.start_run("prod", "spare", {}))["state"] == "done"
            manage(tmp_path, "backup", backup := tmp_path / "backup.sqlite3")
    with closing(sqlite3.connect(backup)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert database.execute("SELECT count(*) FROM runs_run").fetchall() == [(2 + accepted,)]
