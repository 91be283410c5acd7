"""The installed programs, as a shell and kubectl call them."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.support.cli import CLUSTER
from tests.support.cluster.control_plane import binary
from tests.support.dashboard.server import KSCHEDULER


@pytest.fixture
def call(tmp_path):
    contexts = [{"name": name, "context": {"cluster": "c"}} for name in ("prod", "staging")]
    clusters = [{"name": "c", "cluster": {"server": "https://127.0.0.1:1"}}]
    (kubeconfig := tmp_path / "config").write_text(
        json.dumps({"contexts": contexts, "clusters": clusters})
    )
    path = f"{Path(KSCHEDULER).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "KUBECONFIG": str(kubeconfig)}
    return lambda *command: subprocess.check_output(command, env=env, text=True)


def test_bash_completes_commands_flags_and_contexts(call):
    script = """
        kscheduler --install-completion >/dev/null
        . ~/.bash_completions/kscheduler.sh
        ask() {
          COMP_WORDS=(kscheduler "$@") COMP_CWORD=$#
          _kscheduler_completion kscheduler
          echo "${COMPREPLY[@]}"
        }
        ask exp; ask explain --pen; ask explain --context st
    """
    assert call("bash", "-c", script).splitlines() == ["explain", "--pending", "staging"]


def test_kubectl_runs_and_completes_it(kube_binaries, call, dump):
    kubectl = binary("kubectl")
    said = call(kubectl, "kscheduler", "explain", "-f", dump(*CLUSTER), "web", "-o", "json")
    assert json.loads(said)["decisions"][0]["outcome"] == "fits"
    assert "kubectl kscheduler explain" in call(kubectl, "kscheduler", "explain", "--help")
    assert call(kubectl, "__complete", "kscheduler", "reb").split() == ["rebalance", ":4"]
    assert call(kubectl, "__complete", "kscheduler", "explain", "-f", "").split() == [":0"]
