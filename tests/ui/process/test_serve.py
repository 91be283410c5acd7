import json
import socket
import sqlite3
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import pytest

from tests.support.build import node, pod
from tests.support.dashboard.server import KSCHEDULER, environment, serving
from tests.support.dashboard.visitor import Visitor
from tests.support.manifests import listing


@pytest.fixture
def dump(tmp_path):
    path = tmp_path / "prod.json"
    path.write_text(json.dumps(listing(node("n1"), pod("web", on="n1"))))
    return path


def refusal(folder, *arguments, **variables):
    command = [KSCHEDULER, "serve", "--port", "0", "--data-dir", folder / "data", *arguments]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=60, env=environment(**variables)
    )
    assert done.returncode == 2
    assert "Traceback" not in done.stderr
    return done.stderr


def test_a_dump_is_served_behind_the_link_and_survives_a_restart(tmp_path, dump):
    with serving(tmp_path, "-f", dump, first_start=True, KSCHEDULER_MAX_UPLOAD_MB="1") as server:
        assert "/accounts/sign-in/" in Visitor(server.url).get("/").url
        visitor = Visitor(server.url, server.link)
        assert visitor.get("/").url == f"{server.url}/clusters/prod/"
        assert "--accent" in visitor.get("/static/css/theme.css").text
        with closing(HTTPConnection(server.url.removeprefix("http://"))) as connection:
            connection.request("POST", "/snapshots/upload/", headers={"Content-Length": 2**21})
            assert connection.getresponse().status == 413
    assert not (tmp_path / "data" / "kscheduler.sqlite3-wal").exists()
    with serving(tmp_path) as server:
        visitor.url = server.url
        assert "This pod is on n1" in visitor.get("/clusters/prod/pods/default/web/").text
    for private in (tmp_path / "data", tmp_path / "data" / "secret-key"):
        assert not private.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)
    with closing(sqlite3.connect(tmp_path / "data" / "kscheduler.sqlite3")) as store, store:
        store.execute(
            "INSERT INTO django_migrations VALUES (999, 'clusters', '9999', '2999-01-01')"
        )
    assert "written by a later kscheduler" in refusal(tmp_path)


def test_the_demo_keeps_to_loopback_and_its_own_data(tmp_path, dump):
    # An address set aside for documentation: nothing could listen there if the guard failed.
    assert "loopback only" in refusal(tmp_path, "--demo", "--host", "192.0.2.1")
    assert "its own data" in refusal(tmp_path, "--demo", "-f", dump)


def test_a_port_in_use(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "another --port" in refusal(tmp_path, "--port", str(taken.getsockname()[1]))


def test_a_bad_setting(tmp_path):
    assert "KSCHEDULER_DEBUG must be true or false" in refusal(tmp_path, KSCHEDULER_DEBUG="maybe")


def test_a_missing_dump(tmp_path):
    assert "nowhere.json" in refusal(tmp_path, "-f", "nowhere.json")


def test_guesses_that_are_sent_at_once_get_no_more_tries(tmp_path):
    with serving(tmp_path) as server, ThreadPoolExecutor(10) as crowd:

        def guess(_):
            wrong = {"username": "admin", "password": "a guess"}
            return Visitor(server.url).post("/accounts/sign-in/", wrong).status_code

        assert sorted(crowd.map(guess, range(10))) == [200] * 4 + [429] * 6
    with closing(sqlite3.connect(tmp_path / "data" / "kscheduler.sqlite3")) as database:
        counted = database.execute("SELECT failures_since_start FROM axes_accessattempt")
        assert counted.fetchall() == [(5,)]


def test_a_version_for_a_dump_becomes_its_clusters_setting(tmp_path, dump):
    said = refusal(tmp_path, "-f", dump, KSCHEDULER_KUBERNETES_VERSION="newest")
    assert "KSCHEDULER_KUBERNETES_VERSION: expected a Kubernetes version" in said
    flags = "-f", dump, "--kubernetes-version=1.31"
    with serving(tmp_path, *flags, KSCHEDULER_KUBERNETES_VERSION="1.36") as server:
        visitor = Visitor(server.url, server.link)
        assert visitor.api("pending?cluster=prod")["kubernetes"]["text"] == "1.31.4 (as chosen)"
        assert (
            "Automatic</strong> is 1.34.3" in visitor.get("/clusters/prod/schedulers/version/").text
        )
