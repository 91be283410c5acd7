"""What `schedule` and `live` settle before they reach a cluster."""

import json
import logging
import re
import socket
from pathlib import Path

import pytest
import typer

from scheduler_core.cli import app
from scheduler_core.live.logs import JsonFormatter
from scheduler_core.live.metrics import Metrics
from scheduler_core.live.scheduler.config import read_live_config
from tests.support.build import config
from tests.support.cli import run, spawn
from tests.support.cluster.control_plane import free_port

PAGE = Path(__file__).parents[3] / "docs" / "live.md"
ELECTION = {"leaderElect": False, "resourceNamespace": "ops", "resourceName": "lock"}


@pytest.fixture
def nowhere(tmp_path):
    """A kubeconfig for a closed port."""
    cluster = {"server": f"https://127.0.0.1:{free_port()}"}
    entries = {
        "current-context": "a",
        "clusters": [{"name": "a", "cluster": cluster}],
        "contexts": [{"name": "a", "context": {"cluster": "a"}}],
    }
    (tmp_path / "kubeconfig").write_text(json.dumps(entries))
    return str(tmp_path / "kubeconfig")


def test_defaults():
    plan = read_live_config(None, None, None, None)
    assert (plan.names, plan.lease, plan.elect) == (["kscheduler"], "kube-system/kscheduler", True)
    assert (plan.qps, plan.burst, list(plan.timings.values())) == (50, 100, [15, 10, 2])


def test_the_config_applies_where_no_flag_is_given(dump):
    client = {"qps": 7, "burst": 9, "kubeconfig": "theirs"}
    profiles = [{"schedulerName": "packer"}]
    file = dump(config(leaderElection=ELECTION, clientConnection=client, profiles=profiles))
    plan = read_live_config(file, None, None, None).overridden(elect=None, qps=None)
    assert (plan.names, plan.lease, plan.elect) == (["packer"], "ops/lock", False)
    assert (plan.qps, plan.burst, plan.kubeconfig) == (7, 9, "theirs")

    plan = read_live_config(file, "mine", "here", "that").overridden(elect=True, qps=0)
    assert (plan.names, plan.lease, plan.elect, plan.qps) == (["mine"], "here/that", True, 0)


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"leaderElection": {"leaderElekt": False}}, "leaderElection.leaderElekt"),
        ({"leaderElection": {"retryPeriod": "soon"}}, "leaderElection.retryPeriod: 'soon' is not"),
        ({"leaderElection": {"leaseDuration": "10s"}}, "leaseDuration: must be longer"),
        ({"leaderElection": {"retryPeriod": "9s"}}, "renewDeadline: must be over 1.2 times"),
        ({"leaderElection": {"resourceLock": "endpoints"}}, "leaderElection.resourceLock"),
        ({"clientConnection": {"burst": -1}}, "clientConnection.burst"),
    ],
)
def test_a_mistake_in_the_config_is_named(dump, settings, problem):
    file = dump(config(**settings))
    result = run("live", "status", "--config", file)
    assert result.exit_code == 2
    assert file in result.stderr
    assert problem in result.stderr


@pytest.mark.parametrize("flag", ["--scheduler-name", "--lock-object-namespace"])
def test_a_name_that_no_lease_can_have_is_refused(flag):
    result = run("live", "off", flag, "My/Name")
    assert (result.exit_code, "'My/Name' cannot" in result.stderr) == (2, True)


def test_live_off_fails_if_it_cannot_reach_the_cluster(nowhere):
    result = run("live", "off", "--kubeconfig", nowhere)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "kube-system/kscheduler" in result.stderr
    assert "Connection refused" in result.stderr


def test_a_port_in_use_is_refused(nowhere):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with spawn("schedule", "--kubeconfig", nowhere, f"--port={port}") as child:
            _, errors = child.communicate()
    assert child.returncode == 2
    assert errors.decode().startswith(
        f"Error: cannot listen on 127.0.0.1, port {port}: Address already"
    )


def test_a_log_entry_is_one_line_whatever_it_quotes():
    fields = {"msg": "a\nb", "levelname": "INFO", "pod": "\x1b[2J\u202e", "node": None}
    line = JsonFormatter().format(logging.makeLogRecord(fields))
    assert line.isascii()
    assert line.isprintable()
    assert json.loads(line).keys() == {"time", "level", "logger", "message", "pod"}


def test_the_manual_has_every_flag_and_metric():
    words = set(re.findall(r"[\w-]+", PAGE.read_text(encoding="utf-8")))
    options = typer.main.get_command(app).commands["schedule"].params
    assert {flag for option in options for flag in option.opts + option.secondary_opts} <= words
    metrics = re.findall(r"# TYPE (\w+)", Metrics().render().decode())
    assert {name for name in metrics if not name.endswith("_created")} <= words
