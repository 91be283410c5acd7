"""docker-compose.yml without Docker: its commands and environment, as plain processes.

Only addresses, ports and paths are changed.
"""

import json
import os
import pwd
import re
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.cluster.control_plane import free_port
from tests.support.dashboard.server import KSCHEDULER, Server, environment
from tests.support.programs import ROOT, SEARCH_PATH, program

CLUSTER_OVERRIDE = "deploy/compose-cluster.yml"
_PATIENCE_SECONDS = 180


def compose(*overrides, **variables):
    """The services, as Compose itself validates, merges and fills them in."""
    files = [part for file in ("docker-compose.yml", *overrides) for part in ("--file", file)]
    command = [program("docker-compose"), "--env-file", os.devnull, *files, "config"]
    done = subprocess.run(
        [*command, "--format", "json"],
        capture_output=True,
        text=True,
        cwd=ROOT,
        env=environment(**variables),
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return json.loads(done.stdout)["services"]


def eventually(condition, explain=lambda: "", pause=0.2):
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not (found := condition()):
        assert time.monotonic() < deadline, explain()
        time.sleep(pause)
    return found


class Stack:
    """Each container has a name, such as `web-1`, and a folder of its own."""

    def __init__(self, folder, cleanup):
        self.services = compose()
        self.containers = {}
        self.changes = {
            "postgres:5432": "127.0.0.1:5432",
            "redis:6379": "127.0.0.1:6379",
            "0.0.0.0": "127.0.0.1",
            "/secrets": str(folder / "secrets"),
        }
        self.ports = {"5432": str(free_port()), "6379": str(free_port())}
        self._folder, self._cleanup, self._web_ports = folder, cleanup, {}
        self._postgres = None

    def secret(self, name):
        return (self._folder / "secrets" / name).read_text().strip()

    def variables(self, name):
        listed = self._service(name).get("environment", {})
        own = {key: self._here(name, value) for key, value in listed.items()}
        path = os.pathsep.join([str(Path(KSCHEDULER).parent), SEARCH_PATH])
        return environment(PATH=path, KSCHEDULER_DATA_DIR=str(self._folder / name), **own)

    def run(self, name, *command):
        """The service's own command, or another in its container, to the end."""
        done = self._run(name, command or self._service(name)["command"])
        assert done.returncode == 0, done.stdout
        return done.stdout

    def start(self, name):
        if name == "postgres":
            return self._start_postgres()
        command = self._service(name)["command"]
        if name == "redis":
            program(command[0])
        return self._spawn(name, [self._here(name, word) for word in command])

    def stop(self, name):
        return _stop(self.containers.pop(name).process, signal.SIGTERM)

    def kill(self, name, how=signal.SIGKILL):
        """With all its children."""
        process = self.containers.pop(name).process
        os.killpg(process.pid, how)
        process.wait(_PATIENCE_SECONDS)

    @contextmanager
    def frozen(self, name):
        """Its connections stay open, and nothing answers on them."""
        first = self.containers[name].process.pid
        os.kill(first, signal.SIGSTOP)
        children = list(map(int, Path(f"/proc/{first}/task/{first}/children").read_text().split()))
        try:
            _signal_each(children, signal.SIGSTOP)
            yield
        finally:
            _signal_each([first, *children], signal.SIGCONT)

    def is_healthy(self, name):
        form, *command = self._service(name)["healthcheck"]["test"]
        shell = ["sh", "-c"] if form == "CMD-SHELL" else []
        return self._run(name, [*shell, *command]).returncode == 0

    def wait_for(self, *names):
        for name in names:
            server = self.containers[name]

            def ready(name=name, server=server):
                assert server.process.poll() is None, server.output
                return self.is_healthy(name)

            # Each check is a process, which competes with what it waits for.
            eventually(ready, self.logs, pause=1)

    def logs(self):
        return "".join(f"\n== {name}\n{one.output}" for name, one in self.containers.items())

    def _service(self, name):
        return self.services[name.partition("-")[0]]

    def _web_port(self, name):
        """Commands that name the dashboard mean the first web process."""
        web = name if name.startswith("web") else "web-1"
        return self._web_ports.setdefault(web, str(free_port()))

    def _here(self, name, text):
        ports = self.ports | {"8000": self._web_port(name)}
        text = re.sub("|".join(map(re.escape, self.changes)), lambda m: self.changes[m[0]], text)
        text = re.sub(r"(?<![^ :])\d{4}\b", lambda found: ports.get(found[0], found[0]), text)
        return text.replace("$$", "$")

    def _run(self, name, command):
        return subprocess.run(
            [self._here(name, word) for word in command],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=_PATIENCE_SECONDS,
            cwd=self._folder,
            env=self.variables(name),
        )

    def _spawn(self, name, command, ending=signal.SIGTERM, **options):
        log = self._folder / f"{name}.log"
        with log.open("a") as output:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=self.variables(name),
                start_new_session=True,
                **{"cwd": self._folder} | options,
            )
        self._cleanup.callback(_stop, process, ending)
        self.containers[name] = Server(process, log, f"http://127.0.0.1:{self._web_port(name)}")
        return self.containers[name]

    def _start_postgres(self):
        self._postgres = self._postgres or self._create_database()
        data, options = self._postgres
        listening = ["-h", "127.0.0.1", "-p", self.ports["5432"], "-k", "", "-F"]
        command = [program("postgres"), *data, *listening]
        return self._spawn("postgres", command, signal.SIGINT, **options)

    def _create_database(self):
        """What the image's entry point does with the service's variables."""
        variables = self.variables("postgres")
        # Not in pytest's folder, which another user cannot enter.
        home = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory()))
        password = shutil.copy(variables["POSTGRES_PASSWORD_FILE"], home)
        options = {"cwd": home}
        if os.geteuid() == 0:
            # PostgreSQL refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            os.chown(home, nobody.pw_uid, nobody.pw_gid)
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        user, data = variables["POSTGRES_USER"], ["-D", home / "data"]
        create = [program("initdb"), *data, "--no-sync", "--encoding=UTF8", "--locale=C"]
        login = [f"--username={user}", f"--pwfile={password}", "--auth=scram-sha-256"]
        subprocess.run([*create, *login], check=True, **options)
        subprocess.run(
            [program("postgres"), "--single", *data, "postgres"],
            input=f"CREATE DATABASE {variables['POSTGRES_DB']}".encode(),
            check=True,
            **options,
        )
        return data, options


def _signal_each(pids, number):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def _stop(process, ending):
    """As Docker does: a signal to the first process, and in the end a kill for them all."""
    if process.poll() is None:
        process.send_signal(ending)
        with suppress(subprocess.TimeoutExpired):
            process.wait(35)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    return process.wait()
