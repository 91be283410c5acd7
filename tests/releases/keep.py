"""Store a little of everything in a new folder, which every later release has to open.

    python -m tests.releases.keep tests/releases/NAME

Do it with each release's own code, name the folder for the release, and never change it.
"""

import gzip
import json
import os
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

PASSWORD = "only for tests"
REPLACEMENT = "default/replacement"


def fill():
    """Returns an API token. Django must be set up before these imports."""
    import numpy as np
    from django.contrib.auth.models import User

    from kscheduler_ui.accounts.models import Identity
    from kscheduler_ui.accounts.tokens import make_token
    from kscheduler_ui.audit.models import AuditEntry
    from kscheduler_ui.clusters.models import Checkpoint, Cluster, EngineState, Following
    from kscheduler_ui.clusters.scope import Scope
    from kscheduler_ui.clusters.usage import add_days
    from kscheduler_ui.common.roles import Role, set_role
    from kscheduler_ui.engine.applier import DatabaseProgressStore
    from kscheduler_ui.rebalance import approving, periodic
    from kscheduler_ui.rebalance.models import Application
    from kscheduler_ui.runs import lifecycle
    from kscheduler_ui.runs.models import Run
    from scheduler_core.analysis.usage.profiles import running_workloads
    from scheduler_core.analysis.usage.rollup import DAY_SECONDS, roll_up
    from scheduler_core.live.evict import Progress
    from tests.support.build import node, pod
    from tests.support.builders.metrics import node_use
    from tests.support.builders.rebalance import EVEN, LOPSIDED
    from tests.support.dashboard.pages import stored
    from tests.support.dashboard.running import Running
    from tests.support.dashboard.runs import work
    from tests.support.manifests import priority_class

    set_role(ada := User.objects.create_user("ada", password=PASSWORD), Role.ADMIN)
    token = make_token(ada, "kept")
    grace = User.objects.create_user("grace")
    Identity.objects.create(user=grace, issuer="https://sso.example", subject="grace")
    stored(node("n1"), pod("web", on="n1"), name="dumped")
    running = Running(*LOPSIDED, priority_class("high", 9))
    Checkpoint.objects.filter(cluster=running.cluster).update(name="at the start")
    running.put(node("late"))
    start = running.now
    Checkpoint.objects.filter(cluster=running.cluster).update(time=start)
    for name, cpu, on in (("small", "10m", "n2"), ("huge", "64", None)):
        running.put(pod(name, requests={"cpu": cpu}))
        running.observe(name, on)
        running.put(pod(name, requests={"cpu": cpu}, on=on))
    running.put(pod("brief"), node_use("n1", "3", now=running.now))
    running.delete("brief")
    running.recorder.flush()

    series = [w.key_of(c) for w in running_workloads(running.state) for c in w.containers]
    day, (rows, hours) = (
        int(start.timestamp()) // DAY_SECONDS,
        np.divmod(np.arange(24 * len(series)), 24),
    )
    used = day * DAY_SECONDS + 3600 * hours, 100 + hours, 2**26 + hours
    add_days(running.cluster, {day: roll_up(series, rows, *used)})
    for kind, request in {
        "scenario": {"steps": [{"drain": "n1"}]},
        "fixes": {"pod": "default/huge"},
        "replicas": {"workload": "default/small"},
        "nodes": {},
        "spare": {},
        "resilience": {},
        "right-size": {"minHours": 2},
        "colocation": {"cpu": "100m", "memory": "64Mi"},
        "replay": {
            "start": start.isoformat(),
            "end": running.now.isoformat(),
            "scheduler": {"preset": "bin-packing"},
        },
        "rebalance": {"policy": EVEN},
    }.items():
        pk = lifecycle.start(Scope(running.cluster, None), kind, request, "ada").pk
        work()
        run = Run.objects.get(pk=pk)
        assert run.state == "done", run.verdict
    applied = approving.approve(run, evictions := approving.evictions_of(run), "ada")
    Application.objects.update(state="running")
    ledger = DatabaseProgressStore(applied, running.leadership)
    first, now = evictions[0], running.now
    assert ledger.claim(first)
    landed = {"planned": first.to, "predicted": first.to, "actual": first.to, "as_predicted": True}
    times = {"began_at": now, "evicted_at": now, "ended_at": now}
    ledger.save(Progress(first.pod, first.uid, "done", replacement=REPLACEMENT, **landed, **times))
    approving.stop(applied, "ada")
    approving.end(Application.objects.all(), "It was stopped by ada.")
    periodic.set_schedule(running.cluster, run.request, 60, automatic=False, user="ada")
    assert AuditEntry.objects.exists()
    # Paused, so that no engine starts and drops what has grown old.
    Following.objects.update(enabled=False)
    EngineState.objects.update(holder="")
    Cluster.objects.filter(source="demo").update(source="live")
    return token


def answers(client):
    """What the API says of each stored thing."""
    said = {
        name: client.get(f"/api/v1/{name}").json() for name in ("decisions", "snapshots", "runs")
    }
    paths = [f"decisions/{d['cluster']}/{d['number']}" for d in said["decisions"]["items"]]
    paths += [f"runs/{run['id']}" for run in said["runs"]["items"]]
    said |= {path: client.get(f"/api/v1/{path}").json() for path in paths}
    return said


def keep(folder, data):
    from django.contrib.auth.models import User
    from django.core.management import call_command
    from django.test import Client

    from kscheduler_ui.clusters.models import Checkpoint
    from kscheduler_ui.decisions.models import StoredDecision
    from scheduler_core.simulate.scenario import scenario_from, to_document

    call_command("migrate", verbosity=0)
    token = fill()
    folder.mkdir()
    (folder / "token.txt").write_text(token + "\n")
    decision = StoredDecision.objects.get(number=1)
    (folder / "trace.kst").write_bytes(decision.trace)
    snapshot = Checkpoint.objects.get(cluster=decision.cluster)
    (folder / "snapshot.json.gz").write_bytes(snapshot.data)
    client = Client(headers={"host": "localhost"})
    client.force_login(User.objects.get(username="ada"))
    said = answers(client)
    (folder / "answers.json.gz").write_bytes(gzip.compress(json.dumps(said).encode()))
    runs = {run["kind"]: said[f"runs/{run['id']}"] for run in said["runs"]["items"]}
    scenario = to_document(scenario_from(runs["scenario"]["request"]))
    (folder / "scenario.json").write_text(json.dumps(scenario) + "\n")
    times = {name: runs["replay"]["request"][name] for name in ("start", "end")}
    saved = client.get("/clusters/demo/replay/range/", times)
    assert saved.status_code == 200
    (folder / "range.ksr").write_bytes(saved.content)
    client.logout()
    with closing(sqlite3.connect(data / "kscheduler.sqlite3")) as database:
        database.execute("VACUUM INTO ?", [str(data / "copy")])
    (folder / "database.sqlite3.gz").write_bytes(gzip.compress((data / "copy").read_bytes()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["KSCHEDULER_DATA_DIR"] = scratch
        from kscheduler_ui.process.serve import set_up

        set_up()
        keep(Path(sys.argv[1]), Path(scratch))
