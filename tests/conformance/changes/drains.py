"""Generated drains, ordered steps and pool replacements."""

from tests.conformance.changes.admission import job
from tests.conformance.changes.draft import Draft, millicores
from tests.support.cluster.api import Object

RULES = (*[""] * 5, "anti-affinity", "anti-affinity", "hostPort", "spread", "spread heeding taints")


def _pdb(draft: Draft, workload: Object, name: str) -> Object:
    replicas = workload["spec"]["replicas"]
    lenient = [("maxUnavailable", value) for value in (1, 1, 2, "10%", "50%")]
    lenient += [("minAvailable", value) for value in (replicas - 1, replicas - 1, 1, "50%")]
    strict = [("maxUnavailable", 0), ("minAvailable", replicas), ("minAvailable", "80%")]
    field, value = draft.choice(lenient + strict)
    draft.features.append(f"{field} {value}")
    spec = {field: value, "selector": workload["spec"]["selector"]}
    if draft.chance(0.15):
        spec["unhealthyPodEvictionPolicy"] = "AlwaysAllow"
    return draft.namespaced("policy/v1", "PodDisruptionBudget", name, **spec)


def _tenants(draft: Draft, count: int) -> tuple[list[str], Object]:
    """Make nodes and what runs on them. Returns their names, and the main workload."""
    nodes = draft.cluster(count)
    kind = draft.feature("Deployment", "Deployment", "StatefulSet")
    replicas = draft.choice([2, 2, 3, count, count + 1])
    web = draft.workload(kind, "web", draft.choice([500, 1000, 1500, 1800]), replicas)
    if kind == "StatefulSet" and draft.feature("", "parallel"):
        web["spec"]["podManagementPolicy"] = "Parallel"
    draft.place(web, *RULES)
    first, last = [web], []
    if draft.feature("", "DaemonSet"):
        first.insert(0, draft.neighbour("DaemonSet", "agent", 200, priorityClassName="agent"))
    if draft.chance(0.65):
        last.append(_pdb(draft, web, "web"))
        if draft.feature(*[""] * 19, "two PDBs"):
            last.append(_pdb(draft, web, "second"))
    extra = draft.feature(*[""] * 6, *["neighbour"] * 4, "quota", "quota", "Job", "Pending pod")
    if extra == "neighbour":
        size = draft.choice([500, 1000, 2000])
        last.append(draft.neighbour("Deployment", "batch", size, draft.randint(1, count)))
    elif extra == "quota":
        pods = web["spec"]["replicas"] - draft.choice([0, 1])
        last.append(draft.tight_quota(pods, millicores(web)))
    elif extra == "Job":
        last.append(job(draft, 250, 1))
    elif extra:
        last.append(draft.neighbour("Deployment", "huge", 20_000, 1))
    if draft.feature(*[""] * 24, "bare pod"):
        first.insert(0, draft.bare_pod(draft.choice(nodes), 100))
    draft.given(*first)
    draft.given(*last)
    return nodes, web


def drains(draft: Draft) -> None:
    nodes, _ = _tenants(draft, draft.randint(3, 5))
    extent = draft.feature("", "", "", "two nodes", "zone")
    some = sorted(draft.sample(nodes, 2 if extent else 1))
    draft.steps.append({"drain": {"zone": "zone-a"} if extent == "zone" else some})


def steps(draft: Draft) -> None:
    nodes, web = _tenants(draft, draft.randint(2, 3))
    old = sorted(draft.sample(nodes, draft.randint(1, 2)))
    model = {"like": old[0]} if draft.chance(0.5) else {"pool": draft.pool}
    known = {
        "add": {"addNodes": model | {"count": draft.randint(1, 2)}},
        "drain": {"drain": old},
        "remove": {"removeNodes": old},
        "cordon": {"cordon": old[:1]},
        "apply": {"apply": [draft.revise(web, "image", "image", "scale")]},
    }
    draft.features.pop()
    orders = ["add drain remove"] * 3 + ["drain add remove"] * 2 + ["add drain", "drain remove"]
    order = draft.feature(*orders, "cordon apply", "add apply drain", "add drain remove apply")
    draft.steps += [known[step] for step in order.split()]


def pools(draft: Draft) -> None:
    _tenants(draft, draft.randint(2, 4))
    step: Object = {"pool": draft.pool}
    if surge := draft.feature("", "", "surge 1", "surge 2", "surge 0", "surge 0"):
        step["surge"] = int(surge[-1])
    if size := draft.feature("", "", "", "cpu 2", "cpu 2", "cpu 3", "cpu 8"):
        step["allocatable"] = {"cpu": size[-1]}
    draft.steps.append({"replacePool": step})
