"""`kscheduler serve` as a real process."""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

KSCHEDULER = str(Path(sys.executable).with_name("kscheduler"))
_START_SECONDS = 90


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


def environment(**extra):
    """Neither the developer's settings nor their cluster may reach a test's server."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("KSCHEDULER_", "KUBERNETES_"))}
    return kept | {"KUBECONFIG": os.devnull + "/none"} | extra


@contextmanager
def serving(folder, *arguments, **variables):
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
