"""The workers of `kscheduler serve`, as real processes."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest

from tests.support.build import node, pod
from tests.support.dashboard.server import environment, serving
from tests.support.dashboard.visitor import Visitor
from tests.support.manifests import listing
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("what? 100% odd")
    (folder / "prod.json").write_text(json.dumps(listing(node("n1"), pod("web", on="n1"))))
    with serving(folder, "-f", "prod.json") as server:
        yield server, Visitor(server.url, server.link), folder / "data"


def workers(parent):
    """The worker processes below a process of ours, and theirs."""
    listed = subprocess.run(["pgrep", "-P", str(parent), "-f", "worker"], capture_output=True)
    return [each for pid in map(int, listed.stdout.split()) for each in (pid, *workers(pid))]


def answers(visitor):
    return visitor.result(visitor.start_run("prod", "spare", {}), 40)["state"] == "done"


def all_workers(site, other_than=()):
    """Waits until each is at work. One alone is enough to answer a run."""
    server, _, data = site

    def found():
        pids = set(workers(server.process.pid)).difference(other_than)
        return len(pids) == len(list(data.glob("*.alive"))) >= 2 and pids

    return eventually(found)


def test_a_killed_worker_costs_no_run(site):
    _, visitor, _ = site
    assert answers(visitor)
    for pid in (killed := all_workers(site)):
        os.kill(pid, signal.SIGKILL)
    assert answers(visitor)
    all_workers(site, other_than=killed)


def test_a_hung_worker_is_started_again(site):
    server, visitor, data = site
    for pid in (hung := all_workers(site)):
        os.kill(pid, signal.SIGSTOP)
    eventually(lambda: all(shown(pid, "stat").startswith("T") for pid in hung))
    for file in data.glob("*.alive"):
        os.utime(file, (0, 0))  # Spares the test the wait.
    assert answers(visitor)
    assert "hangs, and is started again" in server.output
    assert all_workers(site, other_than=hung) == set(workers(server.process.pid))


def test_one_click_runs_pass_the_long_ones(site):
    _, visitor, data = site
    long_lane = [pid for pid in all_workers(site) if "--lane=long" in shown(pid, "args")]
    assert all(int(shown(pid, "ni")) == min(os.nice(0) + 3, 19) for pid in long_lane)
    with stopped(long_lane, data):
        long_run = visitor.start_run("prod", "spare", {})
        reschedule = {"steps": [{"reschedule": {"pod": "default/web"}}]}
        for kind, request in ("scenario", reschedule), ("fixes", {"pod": "default/web"}):
            assert visitor.result(visitor.start_run("prod", kind, request), 25)["state"] == "done"
        assert visitor.api(f"runs/{long_run}")["state"] == "queued"
    assert visitor.result(long_run)["state"] == "done"


@contextmanager
def stopped(pids, data):
    """They are stopped while they hold no lock on the broker, which would stop every worker."""
    try:
        with closing(sqlite3.connect(data / "broker.sqlite3", timeout=30)) as broker:
            broker.execute("BEGIN EXCLUSIVE")
            for pid in pids:
                os.kill(pid, signal.SIGSTOP)
            eventually(lambda: all(shown(pid, "stat").startswith("T") for pid in pids))
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)


def shown(pid, field):
    command = ["ps", "-ww", "-o", f"{field}=", "-p", str(pid)]
    return subprocess.check_output(command, text=True).strip()


def test_a_flood_of_messages_arrives_whole_and_leaves_nothing(site):
    server, visitor, data = site
    before = len(server.output)
    runs = [visitor.start_run("prod", "spare", {}) for _ in range(30)]
    assert {visitor.result(run)["state"] for run in runs} == {"done"}
    assert server.output[before:] == ""
    with closing(sqlite3.connect(data / "broker.sqlite3")) as broker:
        assert broker.execute("SELECT count(*) FROM kombu_message").fetchall() == [(0,)]


def test_a_worker_neither_forks_nor_uses_process_groups_which_windows_lacks(site, tmp_path):

    program = (
        "import os, sys; del os.setsid, os.killpg, os.fork\n"
        "from kscheduler_ui.common.startup import manage; manage(['', 'worker', '--embedded', '1'])"
    )
    heartbeat_file = tmp_path / "life"
    variables = environment(
        KSCHEDULER_DATA_DIR=str(site[2]), _KSCHEDULER_HEARTBEAT_FILE=str(heartbeat_file)
    )
    argv = [sys.executable, "-c", program]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, env=variables) as worker:
        eventually(lambda: heartbeat_file.exists() or worker.poll() is not None)
    assert (heartbeat_file.exists(), worker.returncode) == (True, 0)
