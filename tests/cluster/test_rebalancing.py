"""A lopsided cluster is evened out for real. With `-s`, the figures are printed."""

from collections import Counter
from statistics import pstdev

from scheduler_core.rebalance.policy import policy_from
from scheduler_core.rebalance.presets import PRESETS
from tests.support.build import node
from tests.support.builders.what_if import budget, workload
from tests.support.cluster.objects import events_of, until_scheduler_says
from tests.support.cluster.rbac import evicting_kubeconfig
from tests.support.cluster.rebalancing import (
    READY,
    alive,
    apply,
    is_serving,
    plan_for,
    pods_of,
    settle,
    witness,
)
from tests.support.manifests import container
from tests.support.waiting import eventually

OLD_NODES = {"old-1": 16, "old-2": 16, "old-3": 12}
NEW_NODES = {"new-1": 16, "new-2": 16, "new-3": 12, "new-4": 8}
# replicas, millicores, MiB, and how many must stay up
APPS = {
    "web": (17, 500, 896, 16),
    "api": (12, 750, 1280, 11),
    "worker": (15, 400, 1024, 13),
    "search": (6, 900, 1792, 5),
    "queue": (7, 600, 896, 6),
    "ledger": (3, 400, 512, 3),
}
REPLICAS = {name: app[0] for name, app in APPS.items()}


def nodes(sizes):
    return [
        node(n, cpu=str(cpus), memory=f"{2 * cpus}Gi", status=READY) for n, cpus in sizes.items()
    ]


def workloads():
    for name, (replicas, cpu, memory, least) in APPS.items():
        kind = "StatefulSet" if name == "queue" else "Deployment"
        spec = {"podManagementPolicy": "Parallel"} if name == "queue" else {}
        containers = [container({"cpu": f"{cpu}m", "memory": f"{memory}Mi"})]
        yield workload(name, replicas, kind=kind, spec=spec, containers=containers)
        yield budget(name, minAvailable=least)


def cpu_percentages(api):
    used = Counter()
    for pod in pods_of(api):
        used[pod["spec"]["nodeName"]] += APPS[pod["metadata"]["labels"]["app"]][1]
    return [used[name] / cpus / 10 for name, cpus in (OLD_NODES | NEW_NODES).items()]


def test_a_lopsided_cluster_is_evened_out_as_predicted_and_stays_so(api):
    kubeconfig, policy = evicting_kubeconfig(api), policy_from(PRESETS["even-load"].document)
    with alive(api):
        api.create_all([*nodes(OLD_NODES), *workloads()])
        settle(api, REPLICAS)
        api.create_all([*nodes(NEW_NODES)])
        until_scheduler_says(api, "0/7 nodes")
        before, rounds, moves = cpu_percentages(api), [], []
        with witness(api) as instants:
            while entries := plan_for(kubeconfig, policy).evictions:
                assert len(rounds) < 3, "it does not converge"
                summary = apply(kubeconfig, entries, policy)
                assert summary.finished, summary.verdict
                rounds.append(summary.verdict)
                pairs = zip(entries, summary.progress, strict=True)
                moves += [(entry, progress) for entry, progress in pairs if progress.evicted_at]
            # A PDB can count a StatefulSet's new pod as the evicted one for two minutes.
            eventually(lambda: [*map(is_serving, pods_of(api))] == [True] * sum(REPLICAS.values()))
        after = cpu_percentages(api)
        homes = {f"default/{p['metadata']['name']}": p["spec"]["nodeName"] for p in pods_of(api)}

    predicted = sum(progress.actual in progress.tied for _, progress in moves)
    planned = sum(progress.actual in entry.tied for entry, progress in moves)
    spreads = [f"{min(use):.0f}-{max(use):.0f}% ({pstdev(use):.1f})" for use in (before, after)]
    print(*rounds, f"{len(moves)} moves: {predicted} as predicted, {planned} as planned", sep="\n")
    print("CPU use (deviation):", " to ".join(spreads))

    assert len(moves) >= 20
    assert pstdev(after) < pstdev(before) / 2
    assert predicted >= 0.95 * len(moves)
    assert predicted == sum(progress.as_predicted for _, progress in moves)
    assert planned == sum(progress.as_planned for _, progress in moves)
    # Each replacement is still where it was said to land: none was moved again, let alone back.
    assert all(homes.get(progress.replacement) == progress.actual for _, progress in moves)
    assert {entry.source for entry, _ in moves} <= set(OLD_NODES)
    assert {progress.actual for _, progress in moves} <= set(NEW_NODES)
    for name, (*_, least) in APPS.items():
        assert min(serving[name] for serving in instants) >= least
    assert min(serving.total() for serving in instants) == sum(REPLICAS.values()) - 1
    for entry, _ in moves:
        named = {"metadata": {"name": entry.pod.partition("/")[2]}}
        [event] = events_of(api, named, "Rebalanced")
        assert event["regarding"]["uid"] == entry.uid
        assert event["note"].startswith(f"Evicted from {entry.source} by LowNodeUtilization")
