"""A reader's shell: a home of its own, a real API server, and what was left running."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import urllib3

from tests.support.cluster.control_plane import binary, free_port
from tests.support.cluster.objects import node_of, ours
from tests.support.dashboard.server import environment
from tests.support.programs import program
from tests.support.waiting import eventually

DASHBOARD = "http://127.0.0.1:8000"
_PATIENCE_SECONDS = 120
# The plugin goes beside the environment, and is built with what that has.
_PIP = "python -m pip install --no-index --no-build-isolation --no-deps --target ~/site"


class Terminal(ExitStack):
    """Each command gets a new bash, with the variables, functions and folder of the last one."""

    def __init__(self, plane, folder, home):
        super().__init__()
        self._plane, self._folder, self._home = plane, folder, home
        self._running = {name: self.enter_context(ExitStack()) for name in ("serve", "schedule")}
        self._dashboard = None
        (home / "state").touch()
        (home / "kubeconfig").write_text(plane.kubeconfig().read_text())
        # Otherwise curl takes a refusal for success.
        (home / ".curlrc").write_text("fail-with-body\n")
        (home / "bin").mkdir()
        (home / "bin" / "kubectl").symlink_to(binary("kubectl"))
        path = [Path(sys.executable).parent, home / "bin", os.environ["PATH"]]
        inherited = {
            name: value
            for name, value in environment().items()
            if not re.match(r"XDG_|HELM_|CURL_|\w+_PROXY$", name.upper())
        }
        self._variables = inherited | {
            "HOME": str(home),
            "KUBECONFIG": str(home / "kubeconfig"),
            "PATH": os.pathsep.join(map(str, path)),
            "PYTHONPATH": str(home / "site"),
        }

    def run(self, command):
        for url in re.findall(r"\w+://[^\s'\"]+", command.text):
            assert url.startswith(DASHBOARD), f"{command}\nnames {urlsplit(url).netloc}"
        assert not re.search(r"0\.0\.0\.0|--host[ =]::", command.text), (
            f"{command}\nwould listen beyond loopback"
        )
        text, (name, verb, *_) = command.text, (*command.words, "")
        if (name, verb) == ("kscheduler", "serve"):
            self._serve(text)
        elif (name, verb) == ("kscheduler", "schedule"):
            self._schedule(text)
        else:
            if name == "helm" and not (self._home / "bin" / "helm").exists():
                (self._home / "bin" / "helm").symlink_to(program("helm"))
            if not self._dashboard and (DASHBOARD in text or "kscheduler manage" in text):
                self._serve("kscheduler serve")
            text = text.replace(DASHBOARD, self._dashboard or "").replace("pip install", _PIP)
            keep = 'trap \'{ export -p; declare -f; printf "cd %q" "$PWD"; } > ~/state\' EXIT'
            with self._bash(f"{keep}\n{text}", subprocess.PIPE, subprocess.PIPE) as process:
                try:
                    stdout, stderr = process.communicate(timeout=_PATIENCE_SECONDS)
                finally:
                    _end(process)
            command.check(process.returncode, stdout, stderr)

    def _bash(self, script, stdout, stderr):
        return subprocess.Popen(
            ["bash", "-c", f". ~/state; set -euo pipefail\n{script}"],
            cwd=self._folder,
            env=self._variables,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            text=True,
            process_group=0,
        )

    def _start(self, kind, text, ready):
        """It runs until the next of its kind, or the page's end. Gives what it has logged."""
        self._running[kind].close()
        log = self._home / f"{kind}.log"
        with log.open("w") as output:
            process = self._bash(f"exec env {text}", output, output)
        self._running[kind].callback(_stop, process, log)
        eventually(lambda: re.search(ready, log.read_text()) or process.poll() is not None)
        assert process.poll() is None, f"{text}\n{log.read_text()}"
        return log.read_text()

    def _serve(self, text):
        ready = r"Serving .* at (\S+)/\n"
        said = self._start("serve", f"{text} --port 0", ready)
        self._dashboard = re.search(ready, said)[1]
        assert urllib3.request("GET", f"{self._dashboard}/", timeout=60).status == 200
        if " -f " in text:
            assert "Imported 3 nodes" in said
        else:
            metrics = f"{self._dashboard}/metrics"
            connected = rb"(?m)^kscheduler_connected\S* 1"
            eventually(lambda: re.search(connected, urllib3.request("GET", metrics).data), 60, 0.5)

    def _schedule(self, text):
        text = re.sub(r"--port \d+", f"--port {free_port()}", text)
        said = self._start("schedule", text, "now scheduling")
        starting = json.loads(next(line for line in said.splitlines() if '"starting"' in line))
        probe = ours(f"probe-{free_port()}", schedulerName=starting["profiles"][0])
        self._plane.create(probe)
        eventually(lambda: node_of(self._plane, probe))


def _stop(process, log):
    try:
        assert process.poll() is None, log.read_text()
        process.terminate()
        assert process.wait(60) == 0, log.read_text()
    finally:
        _end(process)


def _end(process):
    """With its children, which share the group that it was started in."""
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
