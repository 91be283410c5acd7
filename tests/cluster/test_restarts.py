"""`kscheduler serve` on a real cluster: what a restart and a restore keep."""

import shutil
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime

import pytest

from tests.support.build import node, pod
from tests.support.cluster.rbac import allow
from tests.support.dashboard.server import manage, serving
from tests.support.dashboard.visitor import Visitor
from tests.support.waiting import eventually, throughout

HOME = "/clusters/prod/"
SCHEDULE = {"choice": "even-load", "minutes": 60, "automatic": "on"}


def serve(folder, api):
    return serving(folder, "--kubeconfig", api.kubeconfig(), "--name", "prod")


def stored(folder, query):
    with closing(sqlite3.connect(folder / "data" / "kscheduler.sqlite3")) as database:
        return database.execute(query).fetchall()


def switches(folder):
    return stored(folder, "SELECT live, automatic FROM live_following, rebalance_schedule")[0]


def test_a_restart_keeps_a_pause_and_the_quiet_time_before_it(api, tmp_path):
    with serve(tmp_path, api) as server:
        visitor = Visitor(server.url, server.link)
        eventually(visitor.state)
        assert manage(tmp_path, "account", "ada").split()[-1].startswith(f"{server.url}/")
        time.sleep(1.5)
        quiet = datetime.now(UTC).replace(microsecond=0)
        time.sleep(1.5)
        # The API server's word that nothing has changed, which else comes once a minute.
        about = {"kind": "Pod", "namespace": "default", "name": "a"}
        event = {"apiVersion": "v1", "kind": "Event", "reason": "Rare", "involvedObject": about}
        api.create(event | {"metadata": {"name": "rare", "namespace": "default"}})
        time.sleep(1.5)
        visitor.post(f"{HOME}follow/")
    with serve(tmp_path, api) as server:
        visitor = Visitor(server.url, server.link)
        assert "Not followed" in visitor.get(HOME).text
        assert "prod is paused" in server.output
        visitor.post(f"{HOME}follow/", {"resume": ""})
        eventually(visitor.state)
        assert f"{HOME[:-1]}@1/" in visitor.get(f"{HOME}history/", at=f"{quiet:%F %T}").url


@pytest.fixture(scope="module")
def original(module_api, tmp_path_factory):
    """A stopped server's folder with both switches on, and a backup in it."""
    folder = tmp_path_factory.mktemp("original")
    module_api.create(node("n1"))
    with serve(folder, module_api) as server:
        visitor = Visitor(server.url, server.link)
        visitor.go_live("prod")
        visitor.post(f"{HOME}rebalance/schedule/", SCHEDULE)
        manage(folder, "backup", folder / "backup")
    assert switches(folder) == (1, 1)
    return folder


def test_a_copy_of_the_data_folder_starts_with_both_off(api, original, tmp_path):
    shutil.copytree(original / "data", tmp_path / "data")
    with serve(tmp_path, api):
        assert switches(tmp_path) == (0, 0)


def test_a_cold_copy_that_is_put_back_in_place_starts_with_both_off(api, tmp_path):
    database = tmp_path / "data" / "kscheduler.sqlite3"
    with serve(tmp_path, api) as server:
        Visitor(server.url, server.link).post(f"{HOME}rebalance/schedule/", SCHEDULE)
    stored(tmp_path, "PRAGMA wal_checkpoint(TRUNCATE)")
    cold = database.read_bytes()
    with serve(tmp_path, api) as server:
        visitor = Visitor(server.url, server.link)
        eventually(visitor.state)
        assert switches(tmp_path) == (0, 1)
        visitor.post(f"{HOME}rebalance/schedule/", SCHEDULE | {"automatic": ""})
    stored(tmp_path, "PRAGMA wal_checkpoint(TRUNCATE)")
    database.write_bytes(cold)
    with serve(tmp_path, api):
        assert switches(tmp_path) == (0, 0)


def test_a_plain_restart_keeps_acting_as_somebody_who_sees_only_a_part(api, tmp_path):
    allow(api, ["pods"], ["list", "watch"], "default")
    kubeconfig = str(api.kubeconfig())
    with serving(tmp_path, "--as", "limited", "--name", "prod", KUBECONFIG=kubeconfig):
        pass
    with serving(tmp_path, KUBECONFIG=kubeconfig) as server:
        visitor = Visitor(server.url, server.link)
        eventually(lambda: "counts can be too low" in visitor.get(f"{HOME}schedulers/").text)
        for page in ("live/", "live/on/"):
            assert "No pod is waiting" not in visitor.get(HOME + page).text


def test_a_restart_keeps_both_on_and_a_backup_restored_in_place_does_not(api, original):
    database = original / "data" / "kscheduler.sqlite3"
    with serve(original, api):
        assert switches(original) == (1, 1)
    with closing(sqlite3.connect(database)) as last:
        last.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    with closing(sqlite3.connect(original / "backup")) as backup, backup:
        backup.execute("UPDATE live_enginestate SET holder = ''")  # Spares the test the wait.
    before = database.read_bytes()
    shutil.copyfile(original / "backup", database)
    api.create(pod("ours", schedulerName="kscheduler"))
    try:
        manage(original, "account", "ada")
        with serve(original, api) as server:
            visitor = Visitor(server.url, server.link)
            eventually(visitor.state)
            path = "/api/v1/namespaces/default/pods/ours"
            throughout(lambda: "nodeName" not in api.call("GET", path)["spec"], 2)
            assert switches(original) == (0, 0)
            assert "off, as the database was restored" in visitor.get("/audit/").text
    finally:
        for log in database.parent.glob("kscheduler.sqlite3-*"):
            log.unlink()
        database.write_bytes(before)
