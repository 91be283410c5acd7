"""`kscheduler serve` as a real process."""

import json
import os
import re
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from websockets.sync.client import connect

KSCHEDULER = str(Path(sys.executable).with_name("kscheduler"))
_DATABASE = "kscheduler.sqlite3"
_START_SECONDS = 90
_THEIRS = ("KSCHEDULER_", "KUBERNETES_", "DATABASE_URL", "REDIS_URL", "CELERY_")


@dataclass
class Server:
    process: subprocess.Popen
    log: Path
    url: str = ""

    @property
    def output(self):
        return self.log.read_text()

    @property
    def link(self):
        found = re.search(r"one-time link: (\S+)", self.output)
        return found and found[1]


def sign_in(page, link):
    page.goto(link)
    with page.expect_navigation():
        page.get_by_role("button", name="Sign in as").click()


def environment(**extra):
    """Neither the developer's settings nor their cluster may reach a test's server."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(_THEIRS)}
    return kept | {"KUBECONFIG": os.devnull + "/none"} | extra


def manage(folder, *arguments):
    """What a management command prints, on the data of `serving(folder)`."""
    command = [KSCHEDULER, "manage", "--data-dir", folder / "data", *arguments]
    return subprocess.check_output(command, text=True, timeout=60, env=environment()).strip()


@cache
def _migrated_database():
    with TemporaryDirectory() as folder:
        manage(Path(folder), "migrate")
        with closing(sqlite3.connect(Path(folder, "data", _DATABASE))) as database:
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return Path(folder, "data", _DATABASE).read_bytes()


@contextmanager
def serving(folder, *arguments, first_start=False, **variables):
    """Unless it is a `first_start`, it is spared the migrations."""
    data = folder / "data" / ("demo" if "--demo" in arguments else "")
    if not first_start and not (data / _DATABASE).exists():
        data.mkdir(parents=True, exist_ok=True)
        (data / _DATABASE).write_bytes(_migrated_database())
    log = folder / "serve.log"
    command = [KSCHEDULER, "serve", "--port", "0", "--data-dir", folder / "data", *arguments]
    with log.open("w") as output:
        process = subprocess.Popen(
            command, stdout=output, stderr=output, cwd=folder, env=environment(**variables)
        )
    server = Server(process, log)
    try:
        deadline = time.monotonic() + _START_SECONDS
        while not (found := re.search(r"Serving .* at (\S+)/\n", server.output)):
            assert process.poll() is None, server.output
            assert time.monotonic() < deadline, server.output
            time.sleep(0.05)
        server.url = found[1]
        yield server
    finally:
        process.send_signal(signal.SIGTERM)
        try:
            process.wait(30)
        finally:
            process.kill()


def stream(server, query="", cluster="demo", **options):
    address = f"{server.url.replace('http', 'ws')}/clusters/{cluster}/stream/?{query}"
    return connect(address, proxy=None, open_timeout=30, **options)


def messages(client, kind):
    deadline = time.monotonic() + 90
    while True:
        message = json.loads(client.recv(deadline - time.monotonic()))
        if message["type"] == kind:
            yield message


def decisions(client):
    return (one for message in messages(client, "decisions") for one in message["decisions"])
