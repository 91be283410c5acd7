"""Generated changes that admission may refuse, and Jobs."""

from tests.conformance.changes.draft import Draft, main_container, millicores, pod_spec
from tests.conformance.changes.view import name_of
from tests.support.cluster.api import Object
from tests.support.manifests import priority_class


def _web(draft: Draft) -> Object:
    """A workload with room to spare on the nodes."""
    draft.cluster(draft.randint(2, 3))
    kind = draft.feature(*["Deployment"] * 4, "StatefulSet")
    web = draft.workload(
        kind, "web", draft.choice([200, 250, 500]), draft.choice([1, 2, 2, 3, 3, 4])
    )
    if kind == "Deployment":
        draft.strategy(web)
    return web


def quotas(draft: Draft) -> None:
    web = _web(draft)
    replicas, cpu = web["spec"]["replicas"], millicores(web)
    story = draft.feature(*[""] * 3, "limits", "must specify", "raised", "shared", *["scope"] * 3)
    if story == "scope":
        _scoped(draft, web)
        return
    others, quota = [], draft.tight_quota(replicas + (story == "shared"), cpu)
    if story in ("limits", "must specify"):
        draft.features.pop()
        quota = draft.quota({"limits.memory": f"{512 * (replicas + draft.choice([0, 0, 1, 2]))}Mi"})
    if story == "limits":
        main_container(web)["resources"]["limits"] = {"memory": "512Mi"}
    if story == "shared":
        others.append(draft.workload("Deployment", "api", cpu, 1))
    draft.given(web, *others)
    after = draft.revise(web, "image", "env", "cpu", "cpu", "scale", "env+scale", "env+shrink")
    cure = draft.feature("", "", "limit added", "default limit") if story == "must specify" else ""
    if cure == "limit added":
        main_container(after)["resources"]["limits"] = {"memory": "512Mi"}
    defaults = [_limit_range(draft, default={"memory": "512Mi"})] if cure == "default limit" else []
    draft.given(quota, *defaults)
    draft.apply(*([draft.tight_quota(replicas + 1, cpu)] if story == "raised" else []), after)


def _scoped(draft: Draft, web: Object) -> None:
    plain = ("BestEffort", "NotBestEffort", "Terminating", "NotTerminating")
    scope = draft.feature(*plain, *["class"] * 3)
    spec: Object = {"scopes": [scope]}
    if scope == "class":
        operator = draft.feature("In", "In", "NotIn", "Exists")
        values = {} if operator == "Exists" else {"values": ["high"]}
        term = {"scopeName": "PriorityClass", "operator": operator, **values}
        spec = {"scopeSelector": {"matchExpressions": [term]}}
        pod_spec(web)["priorityClassName"] = draft.choice(["high", "high", "low", ""])
    elif "BestEffort" in scope and draft.feature("", "no requests"):
        main_container(web)["resources"] = {}
    draft.given(web)
    draft.given(draft.quota({"pods": web["spec"]["replicas"] + draft.choice([0, 0, 1])}, **spec))
    after = draft.revise(web, "image", "scale", "image+scale")
    if scope == "class" and draft.feature("", "", "class changed"):
        pod_spec(after)["priorityClassName"] = draft.choice(["high", "low"])
    draft.apply(after)


def _limit_range(draft: Draft, kind: str = "Container", **limits: Object) -> Object:
    return draft.namespaced("v1", "LimitRange", "sizes", limits=[{"type": kind, **limits}])


def admission(draft: Draft) -> None:
    web = _web(draft)
    story = draft.feature("defaults", "default limit", "max", "min", "ratio", "priority", "runtime")
    draft.given(web)
    after = draft.revise(web, "image", "env", "image+scale", "cpu")
    resources, first = main_container(after)["resources"], []
    if story == "defaults":
        draft.given(_limit_range(draft, defaultRequest={"cpu": draft.choice(["100m", "1", "3"])}))
        del resources["requests"]["cpu"]
    elif story == "default limit":
        draft.given(_limit_range(draft, default={"cpu": draft.choice(["300m", "1", "2"])}))
    elif story == "max":
        kind = draft.feature("Container", "Container", "Pod")
        draft.given(_limit_range(draft, kind, max={"memory": "1Gi"}))
        if limit := draft.choice(["", "512Mi", "1Gi", "2Gi"]):
            resources["limits"] = {"memory": limit}
    elif story == "min":
        draft.given(_limit_range(draft, min={"cpu": draft.choice(["100m", "250m", "400m"])}))
    elif story == "ratio":
        draft.given(_limit_range(draft, maxLimitRequestRatio={"memory": "2"}))
        resources["limits"] = {"memory": draft.choice(["256Mi", "512Mi", "1Gi"])}
    elif story == "priority":
        name = draft.feature("high", "missing", "applied with it")
        if name == "applied with it":
            name = draft.pool
            first.append(priority_class(name, 500))
        pod_spec(after)["priorityClassName"] = name
    else:
        pod_spec(after)["runtimeClassName"] = draft.feature("sandbox", "sandbox", "missing")
        if draft.chance(0.4):
            draft.given(draft.tight_quota(web["spec"]["replicas"] + 1, millicores(web)))
    draft.apply(*first, after)


def job(draft: Draft, cpu: int, parallelism: int) -> Object:
    """A Job that an eviction may or may not end."""
    made = draft.workload("Job", "work", cpu, parallelism)
    made["spec"]["backoffLimit"] = limit = draft.choice([0, 0, 0, 1, 1, 6])
    draft.features.append(f"backoffLimit {limit}")
    if action := draft.feature("", "", "", "Ignore", "Ignore", "FailJob"):
        rule = {"action": action, "onPodConditions": [{"type": "DisruptionTarget"}]}
        made["spec"]["podFailurePolicy"] = {"rules": [rule]}
    return made


def jobs(draft: Draft) -> None:
    story = draft.feature("new", "new", "suspended", "resumed", "wider", "quota", *["drain"] * 4)
    nodes = draft.cluster(draft.randint(2, 3), ballast=story != "drain")
    if story == "drain":
        draft.given(job(draft, draft.choice([500, 500, 1000]), draft.randint(2, 4)))
        draft.steps.append({"drain": [draft.choice(nodes)]})
        return
    cpu, parallelism = draft.choice([500, 1000, 1500, 2000]), draft.randint(2, 7)
    work = draft.workload("Job", "work", cpu, parallelism)
    spec = work["spec"]
    if draft.feature("", "completions"):
        spec["completions"] = draft.choice([2, 3, 10, 10])
    if story == "quota":
        scope = draft.feature("", "Terminating", "NotTerminating")
        if draft.feature("", "deadline"):
            pod_spec(work)["activeDeadlineSeconds"] = 86400
        pods = max(1, parallelism - draft.choice([1, 2]))
        draft.given(draft.tight_quota(pods, cpu, **({"scopes": [scope]} if scope else {})))
    elif story in ("suspended", "resumed"):
        spec["suspend"] = story == "resumed"
        if story == "resumed" or draft.feature("", "while running"):
            draft.given(work)
        spec["suspend"] = story == "suspended"
    elif story == "wider":
        draft.given(work | {"spec": spec | {"parallelism": 1}})
        if draft.feature("", "scale step"):
            draft.steps.append({"scale": {"workload": name_of(work), "replicas": parallelism}})
            return
    draft.apply(work)
