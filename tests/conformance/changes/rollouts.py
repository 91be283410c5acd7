"""Generated rollouts of Deployments, StatefulSets and DaemonSets."""

import copy

from tests.conformance.changes.draft import TAINT, Draft, pod_spec, rolling, set_cpu
from tests.conformance.changes.view import name_of
from tests.support.cluster.api import Object

RULES = ("", "", "anti-affinity", "zone anti-affinity", "hostPort", "spread", "host spread")
DEPLOYMENT_RULES = (*RULES, "anti-affinity", "anti-affinity by revision", "spread by revision")
TEMPLATE_CHANGES = ("image", "image", "env", "cpu", "cpu", "less cpu")
CHANGES = (
    *TEMPLATE_CHANGES,
    "scale",
    "image+scale",
    "cpu+scale",
    "cpu+scale",
    "env+shrink",
    "unchanged",
)


def _web(draft: Draft, kind: str) -> Object:
    count = len(draft.cluster(draft.randint(2, 5), ballast=True))
    replicas = draft.choice([1, 2, 3, count, count, count, count + 1])
    web = draft.workload(kind, "web", draft.choice([500, 1000, 1000, 1500]), replicas)
    draft.place(web, *(DEPLOYMENT_RULES if kind == "Deployment" else RULES))
    if kind == "Deployment":
        draft.strategy(web)
    return web


def _stall(draft: Draft, web: Object) -> Object:
    """Leave a rollout stuck before the dump is taken."""
    stuck = copy.deepcopy(web)
    if draft.feature("stuck on cpu", "stuck on a selector") == "stuck on cpu":
        set_cpu(stuck, 5000)
    else:
        pod_spec(stuck)["nodeSelector"]["disk"] = "ssd"
    draft.given(stuck)
    return stuck


def _after_stall(draft: Draft, web: Object) -> None:
    stuck = _stall(draft, web)
    remedy = draft.feature("rollback", "rollback", "fix", "fix", "change on top")
    if remedy == "rollback":
        draft.apply(web)
    elif remedy == "fix":
        draft.apply(draft.revise(web, "image", "less cpu", "cpu"))
    else:
        draft.apply(draft.revise(stuck, "image", "unchanged"))


def deployments(draft: Draft) -> None:
    web = _web(draft, "Deployment")
    draft.given(web)
    usual = [""] * 8 + ["stalled"] * 3 + ["paused"] * 2
    story = draft.feature(*usual, "new", "two", "scale step")
    if story == "stalled":
        _after_stall(draft, web)
    elif story == "paused":
        _paused(draft, web)
    elif story == "scale step":
        replicas = draft.revise(web, "scale", "scale", "shrink")["spec"]["replicas"]
        draft.steps.append({"scale": {"workload": name_of(web), "replicas": replicas}})
    elif story:
        api = draft.workload(
            "Deployment", "api", draft.choice([500, 1000, 2000]), draft.randint(1, 3)
        )
        draft.strategy(api)
        if story == "two":
            draft.given(api)
            api = draft.revise(api, *TEMPLATE_CHANGES)
        draft.apply(draft.revise(web, "image", "unchanged"), api)
    else:
        after = draft.revise(web, *CHANGES)
        if draft.chance(0.15):
            draft.features.append("rule added")
            draft.place(after, "anti-affinity", "spread")
        draft.apply(after)


def _paused(draft: Draft, web: Object) -> None:
    after = draft.revise(web, "image", "cpu", "image+scale")
    how = draft.feature("in the manifest", "in the manifest", "resumed", "only in the cluster")
    if how == "only in the cluster":
        draft.setup.append({"patch": web | {"spec": {"paused": True}}})
    else:
        after["spec"]["paused"] = True
    if how == "resumed":
        draft.given(after)
        after["spec"]["paused"] = False
    draft.apply(after)


def priorities(draft: Draft) -> None:
    count = len(draft.cluster(draft.randint(2, 4)))
    mine, theirs = draft.feature("high", "high", "high", "polite", "low"), draft.choice(["", "low"])
    cpu, size = draft.choice([1000, 1500, 2000]), draft.choice([1000, 1500, 2000])
    web = draft.workload("Deployment", "web", cpu, draft.randint(1, count), priorityClassName=mine)
    draft.strategy(web)
    room = count * (4000 // size) - web["spec"]["replicas"] * -(-cpu // size)
    replicas = max(1, room - draft.choice([0, 0, 0, 1, 2]))
    draft.given(web)
    draft.given(draft.neighbour("Deployment", "batch", size, replicas, priorityClassName=theirs))
    draft.apply(draft.revise(web, "image", "image", "env", "cpu", "scale", "image+scale"))


def statefulsets(draft: Draft) -> None:
    web = _web(draft, "StatefulSet")
    if draft.feature("ordered", "ordered", "parallel") == "parallel":
        web["spec"]["podManagementPolicy"] = "Parallel"
    strategy = draft.feature("", "", "", "partition", "OnDelete")
    if strategy == "partition":
        partition = draft.randint(1, web["spec"]["replicas"])
        web["spec"]["updateStrategy"] = rolling(partition=partition)
    elif strategy:
        web["spec"]["updateStrategy"] = {"type": strategy}
    draft.given(web)
    if not strategy and draft.chance(0.35):
        _after_stall(draft, web)
    elif strategy == "partition" and draft.chance(0.4):
        draft.features.append("partition lowered")
        after = draft.revise(web, "image", "cpu")
        draft.given(after)
        after["spec"]["updateStrategy"] = rolling(partition=0)
        draft.apply(after)
    else:
        draft.apply(draft.revise(web, *CHANGES))


def daemonsets(draft: Draft) -> None:
    tainted = bool(draft.feature("", "tainted node"))
    draft.cluster(draft.randint(2, 5), tainted=tainted, ballast=True)
    agent = draft.workload("DaemonSet", "agent", draft.choice([250, 500, 1000, 1500]))
    draft.place(agent, "", "", "hostPort")
    strategies = {
        "": rolling(maxUnavailable=1),
        "unavailable 2": rolling(maxUnavailable=2),
        "unavailable 30%": rolling(maxUnavailable="30%"),
        "unavailable 100%": rolling(maxUnavailable="100%"),
        "surge 1": rolling(maxSurge=1, maxUnavailable=0),
        "surge 40%": rolling(maxSurge="40%", maxUnavailable=0),
        "OnDelete": {"type": "OnDelete"},
    }
    agent["spec"]["updateStrategy"] = strategies[draft.feature(*strategies, "surge 1")]
    if tainted and draft.chance(0.4):
        pod_spec(agent)["tolerations"] = [TAINT]
    story = draft.feature(*[""] * 5, "new", "stalled")
    if story != "new":
        draft.given(agent)
    if story == "stalled":
        stuck = copy.deepcopy(agent)
        set_cpu(stuck, 5000)
        draft.given(stuck)
    after = draft.revise(agent, *TEMPLATE_CHANGES, "cpu", "unchanged")
    if tainted and draft.feature("", "toleration toggled"):
        pod_spec(after)["tolerations"] = [] if "tolerations" in pod_spec(agent) else [TAINT]
    draft.apply(after)


def autoscalers(draft: Draft) -> None:
    web = _web(draft, "Deployment")
    replicas = web["spec"]["replicas"]

    def scaler(least: int) -> Object:
        target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
        limits = {"minReplicas": least, "maxReplicas": least + 3, "scaleTargetRef": target}
        return draft.namespaced("autoscaling/v2", "HorizontalPodAutoscaler", "web", **limits)

    story = draft.feature("new HPA", "minimum raised", "replicas omitted", "replicas too low")
    if story in ("replicas omitted", "minimum raised"):
        del web["spec"]["replicas"]
    draft.given(web, *([] if story == "new HPA" else [scaler(replicas)]))
    after = draft.revise(web, "image", "cpu", "unchanged")
    if story == "replicas too low":
        after["spec"]["replicas"] = 1
    raised = story in ("new HPA", "minimum raised")
    draft.apply(after, *([scaler(replicas + draft.choice([1, 3, 5]))] if raised else []))
