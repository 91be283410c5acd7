"""Full clusters, in which every waiting pod must preempt."""

from datetime import timedelta
from functools import partial
from typing import Any

from benchmarks.speed.slow_cluster import HOST, NODE_MILLICORES, NOW, Cluster, Json, Workload
from scheduler_core.framework.decision import Decision
from scheduler_core.model.node import ZONE
from scheduler_core.state import ClusterState


def _selecting(app: str) -> Json:
    return {"matchLabels": {"app": app}}


def _fill_nodes(cluster: Cluster, pods_each: int, top_priority: int = 400) -> list[str]:
    """Pods of uneven size take all the CPU. There are as many apps as nodes, which are returned."""
    draw = cluster.random
    apps = {f"app-{n}": draw.randrange(0, top_priority + 1, 100) for n in range(len(cluster.nodes))}
    names = list(apps)
    for node in cluster.nodes:
        shares = [draw.randint(1, 4) for _ in range(pods_each)]
        for number, share in enumerate(shares):
            app, started = draw.choice(names), NOW - timedelta(minutes=draw.randint(1, 9999))
            status = {"phase": "Running", "startTime": started.isoformat()}
            size = NODE_MILLICORES * share // sum(shares)
            cluster.pod(
                f"{app}-{node}-{number}", size, app, status, nodeName=node, priority=apps[app]
            )
    return names


def _preemptors(cluster: Cluster, **spec: Any) -> None:
    for number in range(cluster.waiting):
        size = cluster.random.randrange(6000, 9000, 500)
        cluster.pod(f"urgent-{number}", size, "urgent", priority=1000, **spec)


def _preempting(cluster: Cluster, pods_each: int) -> None:
    _fill_nodes(cluster, pods_each)
    for number in range(cluster.waiting):
        # More than any earlier preemptor's victims can have left over.
        size = 28_000 if pods_each < 10 else cluster.random.randrange(4000, 9000, 500)
        cluster.pod(f"urgent-{number}", size, "urgent", priority=1000)


def _budgeted(cluster: Cluster, allowances: tuple[int, ...]) -> None:
    for app in _fill_nodes(cluster, 30):
        status = {"disruptionsAllowed": cluster.random.choice(allowances)}
        cluster.add(
            "policy/v1",
            "PodDisruptionBudget",
            app,
            spec={"selector": _selecting(app)},
            status=status,
        )
    _preemptors(cluster)


def _keeping_apart(cluster: Cluster) -> None:
    apps = _fill_nodes(cluster, 30)
    for number in range(cluster.waiting):
        app, rival = cluster.random.sample(apps, 2)
        spread = {
            "maxSkew": 5,
            "topologyKey": ZONE,
            "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": _selecting(app),
        }
        terms = [{"topologyKey": HOST, "labelSelector": _selecting(each)} for each in (app, rival)]
        affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
        cluster.pod(
            f"urgent-{number}",
            6000,
            app,
            priority=1000,
            affinity=affinity,
            topologySpreadConstraints=[spread],
        )


def _among_nominated(cluster: Cluster) -> None:
    apps = _fill_nodes(cluster, 30)
    _preemptors(cluster)
    # Made last and of equal priority, so that they stay behind the others in the queue.
    for number, node in enumerate(cluster.nodes[::7]):
        cluster.pod(
            f"waiting-{number}", 4000, apps[number], {"nominatedNodeName": node}, priority=1000
        )


def _beyond_help(cluster: Cluster) -> None:
    _fill_nodes(cluster, 30)
    for node in cluster.nodes:
        cluster.pod(f"agent-{node}", 10, "agent", nodeName=node, priority=2000)
    for number in range(cluster.waiting):
        cluster.pod(f"whole-node-{number}", NODE_MILLICORES, priority=150 + number)


def preempted(decision: Decision, state: ClusterState) -> bool:
    return decision.preemption is not None


def _broke_a_budget(decision: Decision, state: ClusterState) -> bool:
    return decision.preemption is not None and decision.preemption.chosen.violations > 0


def _found_no_candidate(decision: Decision, state: ClusterState) -> bool:
    return decision.outcome == "unschedulable" and "Insufficient" in decision.post_filter_message


WORKLOADS = (
    Workload("preemption, 3 pods a node", partial(_preempting, pods_each=3), preempted),
    Workload("preemption, 30 pods a node", partial(_preempting, pods_each=30), preempted),
    Workload("preemption, budgets", partial(_budgeted, allowances=(0, 1, 2)), preempted),
    Workload(
        "preemption, every budget spent", partial(_budgeted, allowances=(0,)), _broke_a_budget
    ),
    Workload("preemption, spread and anti-affinity", _keeping_apart, preempted),
    Workload("preemption, among nominated pods", _among_nominated, preempted),
    Workload("preemption, cannot help", _beyond_help, _found_no_candidate),
)
