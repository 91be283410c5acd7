"""Live mode under `kscheduler serve`, which records every decision while ten sockets listen."""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.speed.track import Backlog
from tests.support.dashboard.server import manage, messages, serving, stream

# Half are scripts, which get every decision, and half are pages, which get the newest as markup.
SCRIPTS = PAGES = 5

_GO_LIVE = (
    "from kscheduler_ui.clusters.models import Following; Following.objects.update(live=True)"
)


class Outcome(NamedTuple):
    binds_a_second: float
    delay_ms: float
    """The 95th percentile, from the start of a decision until a script has it."""


def run_dashboard(backlog: Backlog, config: Path) -> Outcome:
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        flags = "--kubeconfig", backlog.plane.kubeconfig(), "--live-config", config
        server = cleanup.enter_context(serving(folder, *flags, "--name", "race"))
        manage(folder, "account", "watcher", "--role", "viewer")
        token = manage(folder, "token", "watcher", "benchmark")
        pool = cleanup.enter_context(ThreadPoolExecutor(SCRIPTS + PAGES))
        options = {"additional_headers": {"Authorization": f"Bearer {token}"}, "max_size": None}
        clients = [
            cleanup.enter_context(stream(server, query, "race", **options))
            for query in [""] * SCRIPTS + ["format=html"] * PAGES
        ]
        # The first checkpoint is stored by then, as it would be long before anybody goes live.
        next(each for each in messages(clients[0], "status") if each["revision"])
        heard = [pool.submit(_listen, client, backlog.size) for client in clients]
        manage(folder, "shell", "--command", _GO_LIVE)
        rate = backlog.binds_a_second(with_events=True)
        delays = [delay for client in heard for delay in client.result()]
    if len(delays) != SCRIPTS * backlog.size:
        raise RuntimeError(f"the scripts heard {len(delays)} decisions of {backlog.size} pods")
    return Outcome(rate, 1000 * float(np.percentile(delays, 95)))


def _listen(client, decisions: int) -> list[float]:
    delays = []
    for message in messages(client, "decisions"):
        now = time.time()
        times = (datetime.fromisoformat(each["time"]) for each in message.get("decisions", ()))
        delays += (now - each.timestamp() for each in times)
        if message["last"] >= decisions:
            break
    return delays
