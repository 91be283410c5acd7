"""The store that `pages` reads, and the engine's part while it does. Needs Django set up.

The cluster's pods are replaced one at a time: deleted, Pending, and bound where they were. That
leaves the cluster as it was, so one packed snapshot and one trace for each such pod stay true.
"""

import json
import select
import sys
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import count, cycle, islice
from pathlib import Path
from random import Random

import msgspec
import numpy as np
from django.contrib.auth.models import User
from django.db import connection, transaction
from django.test import Client
from django.utils import timezone

from benchmarks.speed.figures import Setup
from benchmarks.speed.pages_autoscaler import Autoscaled
from kscheduler_ui.clusters import history
from kscheduler_ui.clusters.models import Checkpoint, Cluster, EngineState, Following
from kscheduler_ui.clusters.usage import add_days
from kscheduler_ui.common.roles import Role, set_role
from kscheduler_ui.decisions.models import StoredDecision
from kscheduler_ui.decisions.store import add_decisions, explanation_of
from kscheduler_ui.engine.leadership import Leadership
from scheduler_core import Explainer, build_engine
from scheduler_core.analysis.usage.profiles import running_workloads
from scheduler_core.analysis.usage.rollup import DAY_SECONDS, roll_up
from scheduler_core.cluster.interfaces import Health
from scheduler_core.framework.config import SchedulerConfig, with_scheduler_name
from scheduler_core.live.observer.reconstruction import compare
from scheduler_core.live.records import Record
from scheduler_core.live.status import Status
from scheduler_core.model.decoding import decode_object, to_manifest
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.snapshot import Snapshot
from scheduler_core.model.workloads import workload_of
from scheduler_core.snapshot import load
from scheduler_core.state import Change, ClusterState, Delete, Put
from scheduler_core.state.cluster import on_node

_TRACES = 100
_STEPS = 200
_STEP = timedelta(minutes=10)
_CHECKPOINT_STEPS = (80, 170)
_SHARING = "scheduling.x-k8s.io"
# Outcome, agreement, scheduler, and how many rows in a thousand.
_MIX = (
    ("bound", "best", "default-scheduler", 450),
    ("bound", "lower", "default-scheduler", 350),
    ("bound", "", "kscheduler", 80),
    ("unschedulable", "refused", "default-scheduler", 100),
    ("unschedulable", "overlooked", "default-scheduler", 1),
    ("preempts", "", "kscheduler", 15),
    ("gated", "", "kscheduler", 4),
)
# While pages are measured: 50 decisions and 150 changes a second, and a checkpoint each minute.
_TICK_SECONDS = 0.2
_PODS_PER_TICK = 10
_TICKS_PER_CHECKPOINT = 300
_TICKS_PER_NODE_CHANGE = 10


def seed(dump: str, decisions: int, facts_file: str) -> None:
    random, start = Random(1), timezone.now() - _STEPS * _STEP
    snapshot = load([dump])
    snapshot = replace(snapshot, objects=[*snapshot.objects, *_sharing(snapshot)], taken_at=start)
    state, pods = ClusterState(snapshot.objects), list(snapshot.of(Pod))
    placed = [pod for pod in pods if pod.spec.node_name]
    records = [_reconstructed(state, pod, start) for pod in random.sample(placed, _TRACES)]

    cluster = history.create_cluster("prod", Cluster.Source.LIVE)
    EngineState.objects.create(cluster=cluster)
    config = history.store_configuration(cluster, SchedulerConfig())
    own = history.store_configuration(cluster, with_scheduler_name(SchedulerConfig(), None))
    Following.objects.create(cluster=cluster, mirrored=config, own=own)
    late = {id(pod): pod for pod in placed[-len(placed) // 50 :]}
    first = history.pack(
        replace(snapshot, objects=[o for o in snapshot.objects if id(o) not in late])
    )
    first.name, first.own_configuration = "at the start", own
    history.add_checkpoint(cluster, first, config, 1)
    history.add_changes(cluster, 1, [(start, Put(pod)) for pod in late.values()])
    _replace_pods(cluster, records, start, decided=len(records))
    models = list(StoredDecision.objects.order_by("number"))

    turns, true_numbers = cycle(records), []
    for step in range(1, _STEPS + 1):
        time, after = start + step * _STEP, cluster.revision
        with transaction.atomic():
            _replace_pods(cluster, list(islice(turns, len(pods) // 1200 + 1)), time, decided=1)
            true_numbers.append(cluster.last_decision)
            wanted = decisions * step // _STEPS - cluster.last_decision
            _copy_rows(cluster, models, random.choices(placed, k=max(wanted, 0)), after, time)
        if step in _CHECKPOINT_STEPS:
            packed = history.pack(replace(snapshot, taken_at=time))
            history.add_checkpoint(cluster, packed, config, cluster.revision)
    _add_usage(cluster, state)

    some = random.sample(placed, _TRACES)
    facts = {
        "start": start.isoformat(),
        "pods": [pod.key for pod in some],
        "pending": list(state.waiting)[:_TRACES],
        "workloads": [workload_of(pod)[1] for pod in some],
        "namespaces": [pod.namespace for pod in some],
        "nodes": [pod.spec.node_name for pod in some],
        "true_decisions": true_numbers,
        "replaced": [to_manifest(on_node(r.pod, r.context.bound_to)) for r in records],
    }
    Path(facts_file).write_bytes(msgspec.json.encode(facts))


def keep_growing(facts_file: str, nodes: int) -> None:
    """Prints a session's cookie, and plays the engine until its input ends.

    After a line of input the cluster has an autoscaler, and a line of output says so.
    """
    cluster = Cluster.objects.get()
    leadership = Leadership(cluster.pk)
    EngineState.objects.update(holder="")
    leadership.claim()
    pods = map(decode_object, json.loads(Path(facts_file).read_text())["replaced"])
    records = []
    for pod, row in zip(pods, StoredDecision.objects.order_by("number")[:_TRACES], strict=True):
        found = explanation_of(row)
        records.append(Record(on_node(pod, ""), found.decision, found.context, "", row.agreement))
    user, client = User.objects.get_or_create(username="reader")[0], Client()
    user.set_password(None)
    user.save()
    set_role(user, Role.ADMIN)
    client.force_login(user)
    print("; ".join(f"{name}={c.value}" for name, c in client.cookies.items()), flush=True)
    turns = cycle(records)

    def ticks() -> Iterator[int]:
        for tick in count(1):
            now = timezone.now()
            with transaction.atomic():
                leadership.report(Status("observing", Health(True, heard_at=now)))
                replaced = list(islice(turns, _PODS_PER_TICK))
                _replace_pods(cluster, replaced, now, decided=_PODS_PER_TICK)
            yield tick
            if select.select([sys.stdin], [], [], _TICK_SECONDS)[0]:
                return

    for tick in ticks():
        if tick % _TICKS_PER_CHECKPOINT == 0:
            _repeat_checkpoint(cluster)
    if not sys.stdin.readline():
        return
    autoscaled = Autoscaled(Setup(Path(facts_file).parent, nodes))
    _write(cluster, autoscaled.begin())
    try:
        print("autoscaled", flush=True)
        for tick in ticks():
            if tick % _TICKS_PER_NODE_CHANGE == 0:
                _write(cluster, [autoscaled.node_change(tick // _TICKS_PER_NODE_CHANGE)])
    finally:
        _write(cluster, autoscaled.end())
        _repeat_checkpoint(cluster)


@transaction.atomic
def _write(cluster: Cluster, changes: list[Change]) -> None:
    history.add_changes(cluster, cluster.revision, [(timezone.now(), each) for each in changes])


@transaction.atomic
def _repeat_checkpoint(cluster: Cluster) -> None:
    again = Checkpoint.objects.order_by("revision").last()
    again.pk, again.time = None, timezone.now()
    history.add_checkpoint(cluster, again, again.configuration, cluster.revision)


def _reconstructed(state: ClusterState, pod: Pod, now: datetime) -> Record:
    node, pending = pod.spec.node_name, on_node(pod, "")
    state.apply(Put(pending))
    found = Explainer(state, build_engine(), now).reconstruct(pod.key, node)
    rank = found.ranking.rank(found.row[node]) if found.decision.feasible[found.row[node]] else None
    found.decision.drop_details()
    state.apply(Put(pod))
    return Record(pending, found.decision, found.context, "", compare(found.decision, node), rank)


def _replace_pods(cluster: Cluster, records: list[Record], time: datetime, decided: int) -> None:
    """The first `decided` of them get a stored decision."""
    changes = []
    for position, record in enumerate(records):
        pod, decision = record.pod, record.decision
        changes += [Delete(Pod, pod.key), Put(pod)]
        if position < decided:
            revision = cluster.revision + len(changes)
            decision.moment = msgspec.structs.replace(decision.moment, revision=revision)
            decision.time = time
        changes.append(Put(on_node(pod, record.context.bound_to)))
    history.add_changes(cluster, cluster.revision, [(time, change) for change in changes])
    add_decisions(cluster, [cluster.following.mirrored], records[:decided])


def _copy_rows(
    cluster: Cluster, models: list[StoredDecision], pods: list[Pod], after: int, time: datetime
) -> None:
    """Rows with a model's whole trace and context, and another pod's name, node and outcome."""
    fields = [field for field in StoredDecision._meta.concrete_fields if not field.primary_key]
    prepared = [
        {f.column: f.get_db_prep_save(getattr(model, f.attname), connection) for f in fields}
        for model in models
    ]
    random, stamp = Random(after), connection.ops.adapt_datetimefield_value(time)
    mix = random.choices(_MIX, [share for *_, share in _MIX], k=len(pods))
    rows = []
    for position, (pod, (outcome, agreement, scheduler, _)) in enumerate(
        zip(pods, mix, strict=True)
    ):
        cluster.last_decision += 1
        row = random.choice(prepared) | {
            "number": cluster.last_decision,
            "revision": after + (cluster.revision - after) * position // len(pods),
            "time": stamp,
            "last_time": stamp,
            "namespace": pod.namespace,
            "name": pod.name,
            "uid": f"earlier-{cluster.last_decision}",
            "workload": "/".join(workload_of(pod)),
            "scheduler": scheduler,
            "outcome": outcome,
            "agreement": agreement,
            "node": pod.spec.node_name if outcome == "bound" else "",
        }
        rows.append(tuple(row.values()))
    columns = ", ".join(connection.ops.quote_name(field.column) for field in fields)
    marks = ", ".join(["%s"] * len(fields))
    with connection.cursor() as cursor:
        table = StoredDecision._meta.db_table
        cursor.executemany(f"INSERT INTO {table} ({columns}) VALUES ({marks})", rows)
    cluster.save(update_fields=["last_decision"])


def _sharing(snapshot: Snapshot) -> Iterator[object]:
    """A quota for each namespace, and a waiting gang for each hundred nodes."""

    def add_on(kind: str, name: str, namespace: str, spec: dict) -> object:
        meta = {"name": name, "namespace": namespace}
        version = f"{_SHARING}/v1alpha1"
        return decode_object({"apiVersion": version, "kind": kind, "metadata": meta, "spec": spec})

    for namespace in sorted({pod.namespace for pod in snapshot.of(Pod)}):
        yield add_on("ElasticQuota", "quota", namespace, {"min": {"cpu": "200", "memory": "1Ti"}})
    for gang in (f"gang-{n}" for n in range(len(list(snapshot.of(Node))) // 100 + 1)):
        yield add_on("PodGroup", gang, "team-0", {"minMember": 8})
        for member in range(8):
            labels = {f"{_SHARING}/pod-group": gang}
            meta = {"name": f"{gang}-{member}", "namespace": "team-0", "labels": labels}
            spec = {"containers": [{"name": "main", "resources": {"requests": {"cpu": "96"}}}]}
            yield decode_object({"apiVersion": "v1", "kind": "Pod", "metadata": meta, "spec": spec})


def _add_usage(cluster: Cluster, state: ClusterState) -> None:
    """An hourly sample of each container, for yesterday and the day before."""
    series = [w.key_of(c) for w in running_workloads(state) for c in w.containers]
    today, random = int(timezone.now().timestamp()) // DAY_SECONDS, np.random.default_rng(1)
    rows, hours = np.divmod(np.arange(24 * len(series)), 24)
    for day in (today - 2, today - 1):
        used = random.integers(10, 900, len(rows)), random.integers(2**25, 2**30, len(rows))
        add_days(cluster, {day: roll_up(series, rows, day * DAY_SECONDS + 3600 * hours, *used)})
