"""A control plane that replaces evicted pods, and a witness that shares no code with a run."""

import contextlib
import json
import threading
from collections import Counter

from scheduler_core import build_engine
from scheduler_core.analysis.context import AnalysisContext
from scheduler_core.cluster.connection import Connection
from scheduler_core.cluster.link import eviction_link_to
from scheduler_core.cluster.reader import read_cluster
from scheduler_core.cluster.target import Target
from scheduler_core.framework.clock import wall_clock
from scheduler_core.live.evict import MemoryProgressStore, Pace, apply_plan
from scheduler_core.rebalance.planner import make_plan
from scheduler_core.state import ClusterState
from tests.support.cluster.kubelet import kubelets
from tests.support.waiting import eventually

PODS = "/api/v1/namespaces/default/pods"
BUDGETS = "/apis/policy/v1/namespaces/default/poddisruptionbudgets"
READY = {"conditions": [{"type": "Ready", "status": "True"}]}
BRISK = Pace(pause_seconds=0)
ENGINE = build_engine()

_CONTROLLERS = [
    f"{n}-controller" for n in ("deployment", "replicaset", "statefulset", "disruption")
]
# Long enough for a replacement to be placed while the old pod still holds its room.
_SHUTDOWN_SECONDS = 0.4


@contextlib.contextmanager
def alive(api):
    """Yields the controller manager's process."""
    with (
        api.scheduler(),
        api.controller_manager(*_CONTROLLERS) as manager,
        kubelets(api, _SHUTDOWN_SECONDS),
    ):
        yield manager


def pods_of(api, app=None):
    return api.call("GET", PODS + (f"?labelSelector=app={app}" if app else ""))["items"]


def is_serving(pod):
    conditions = {(each["type"], each["status"]) for each in pod["status"].get("conditions", ())}
    return ("Ready", "True") in conditions and "deletionTimestamp" not in pod["metadata"]


def settle(api, replicas):
    """Until each app has so many pods, all serving, and its budget has counted them."""

    def is_settled():
        pods = [pod for pod in pods_of(api) if pod["metadata"]["labels"]["app"] in replicas]
        budgets = {b["metadata"]["name"]: b["status"] for b in api.call("GET", BUDGETS)["items"]}
        return (
            all(map(is_serving, pods))
            and Counter(pod["metadata"]["labels"]["app"] for pod in pods) == replicas
            and all(budgets[a]["currentHealthy"] == n for a, n in replicas.items() if a in budgets)
        )

    eventually(is_settled, period_seconds=0.2)


def plan_for(kubeconfig, policy):
    state = ClusterState(read_cluster(Target(str(kubeconfig))).objects)
    return make_plan(policy, AnalysisContext(state, ENGINE, wall_clock()))


def apply(kubeconfig, entries, policy, ledger=None, pace=BRISK, who="a test", hear=lambda _: None):
    """`hear` gets each update, once the run has it."""
    with Connection(Target(str(kubeconfig))) as connection:
        link = eviction_link_to(connection, who=who, retry_seconds=0.3)
        start = link.informers.start
        link.informers.start = lambda emit: start(lambda update: (emit(update), hear(update)))
        return apply_plan(entries, policy, ENGINE, link, ledger or MemoryProgressStore(), pace)


@contextlib.contextmanager
def witness(api):
    """Yields a list that grows: the serving pods of each app, after every write to any pod."""
    listing = api.call("GET", PODS)
    pods = {pod["metadata"]["uid"]: pod for pod in listing["items"]}
    instants = []

    def watch(stream):
        for line in stream:
            pod = json.loads(line)["object"]
            # The last word on a deleted pod has its deletionTimestamp.
            pods[pod["metadata"]["uid"]] = pod
            serving = filter(is_serving, pods.values())
            instants.append(Counter(each["metadata"]["labels"]["app"] for each in serving))

    with Connection(Target(str(api.kubeconfig()))) as connection:
        query = {"watch": "true", "resourceVersion": listing["metadata"]["resourceVersion"]}
        with contextlib.closing(connection.stream(PODS, query, 600)) as stream:
            thread = threading.Thread(target=watch, args=(stream,))
            thread.start()
            try:
                yield instants
                assert thread.is_alive(), "the watch ended early"
            finally:
                stream.abort()
                thread.join()
