"""What `pages` asks for: each page's name, and a function that draws an address of it."""

from collections.abc import Callable, Iterator
from random import Random

# A script's answers, which list every node or pod concerned and wait for what they need.
WHOLE_ANSWERS = ("API: one decision, with every node", "API: one run, with its result")

_AT = "/clusters/prod"
_FEED_FILTERS = {
    "no filter": ["", "before={number}"],
    "one filter": [
        *("namespace={namespace}", "node={node}", "workload={workload}", "disagreed=1"),
        *("outcome=bound", "outcome=gated", "scheduler=kscheduler"),
    ],
    "several filters": [
        *("namespace={namespace}&outcome=preempts", "node={node}&scheduler=default-scheduler"),
        *("workload={workload}&disagreed=1", "outcome=unschedulable&disagreed=1"),
        "namespace=kube-system&scheduler=kscheduler&outcome=gated",
    ],
    "filters that match nothing": [
        *("namespace=none", "node=none", "workload=none", "scheduler=none", "outcome=failed"),
        *("scheduler=default-scheduler&node=none", "outcome=bound&workload=none"),
        *("scheduler=default-scheduler&outcome=gated", "scheduler=kscheduler&disagreed=1"),
    ],
}
_PRESENT = {
    "overview": ["/", "/?by=pool", "/?page={few}"],
    "pods": [
        "/pods/",
        "/pods/?page={many}",
        "/pods/?namespace={namespace}",
        "/pods/?status=pending",
    ],
    "pods, sorted": [f"/pods/?sort={by}&page={{many}}" for by in ("name", "node", "age", "cpu")],
    "pods, searched": ["/pods/?q={workload}", "/pods/?q=e&sort=memory", "/pods/?q=app%3Dnone"],
    "nodes": ["/nodes/?page={few}", "/nodes/?sort=cpu", "/nodes/?q=spot", "/nodes/?q={node}"],
    "pools": ["/pools/", "/pools/?node={node}"],
    "node": ["/nodes/{node}/"],
    "placed pod": ["/pods/{pod}/", "/pods/{pod}/?node={node}"],
    "Pending pod": ["/pods/{pending}/", "/pods/{pending}/?node={node}", "/fixes/{pending}/"],
    "decision": ["/decisions/{number}/"],
    "a recent decision's details": ["/decisions/{recent}/?details"],
    **{f"feed, {k}": [f"/decisions/?{q}" for q in v] for k, v in _FEED_FILTERS.items()},
    "schedulers": ["/schedulers/"],
    "history": ["/history/", "/history/?at=1h", "/compare/"],
    "live mode and queue": ["/live/", "/queue/", "/live/off/"],
    "gangs": ["/gangs/", "/gangs/team-0/gang-0/"],
    "tenants": ["/tenants/", "/tenants/?page=2"],
    "usage": ["/usage/", "/usage/?page={few}", "/usage/?q={workload}", "/usage/?finding=over"],
    "forms of what-if and capacity": ["/scenario/", "/capacity/", "/rebalance/", "/runs/"],
    "form of replay": ["/replay/"],
    "a recent moment": ["@{lately}/", "@{lately}/pods/", "@{lately}/decisions/"],
    "comparison with a recent moment": ["/compare/?with=prod@{lately}"],
    "pods of a node, a workload or a label": [
        *("/pods/?node={node}", "/pods/?workload=Deployment/{workload}&sort=age"),
        "/pods/?q=tier%3Dt1&sort=cpu&page={few}",
    ],
    "settings": ["/instance-types/", "/schedulers/version/", "/schedulers/config/"],
    "an old decision's details": ["/decisions/{old}/?details"],
    "an old moment": ["@1/", "@1/pods/?page={many}", "@1/nodes/", "@1/decisions/"],
    "comparison with an old moment": [
        "/compare/?with=prod@1",
        "/compare/?with=prod@1&pod={pending}",
    ],
}
_ELSEWHERE = {
    "clusters, snapshots and metrics": ["/clusters/", "/snapshots/", "/metrics"],
    "API: lists": ["/api/v1/clusters", "/api/v1/snapshots", "/api/v1/runs"],
    **{
        f"API: decisions, {name}": [
            f"/api/v1/decisions?{scope}{query.replace('before', 'cursor')}"
            for query in queries
            for scope in ("", "cluster=prod&")
        ]
        for name, queries in _FEED_FILTERS.items()
    },
    "API: Pending pods and pools": ["/api/v1/pending?cluster=prod", "/api/v1/pools?cluster=prod"],
    WHOLE_ANSWERS[0]: ["/api/v1/decisions/prod/{recent}"],
}
_OF_A_WHAT_IF = "/runs/{pk}/traces/1/", "/runs/{pk}/traces/1/?details"
_MORE_RUNS = {"co-location result": ("colocation", {"cpu": "500m", "memory": "1Gi"})}
_AUTOSCALED = {
    "overview": ["/", "/?page={few}"],
    "pools": ["/pools/", "/pools/?node={node}"],
    "Pending pod": ["/pods/{pending}/", "/pods/rollout-0/web-new/"],
    "nodes": ["/nodes/?page={few}", "/nodes/{node}/"],
    # Two nodes are asked about, as each answer takes a simulation.
    "why a node stays": ["/nodes/{first}/?why=1", "/nodes/{second}/?why=1"],
}


def addresses(
    facts: dict, reader, add_autoscaler: Callable[[], None]
) -> Iterator[tuple[str, Callable[[], str]]]:
    random = Random(1)

    def drawing(patterns: list[str], **fixed: object) -> Callable[[], str]:
        turns = iter(patterns * 100)

        def draw() -> str:
            cluster = reader.json("/api/v1/clusters")["items"][0]
            return next(turns).format(
                pod=random.choice(facts["pods"]),
                pending=random.choice(facts["pending"]),
                node=random.choice(facts["nodes"]),
                namespace=random.choice(facts["namespaces"]),
                workload=random.choice(facts["workloads"]),
                few=random.randint(1, 15),
                many=random.randint(1, 3000),
                number=random.randint(1, cluster["newestDecision"]),
                recent=cluster["newestDecision"] - random.randrange(100),
                lately=cluster["revision"] - random.randrange(3000),
                old=random.choice(facts["true_decisions"][:79]),
                **fixed,
            )

        return draw

    for name, patterns in _PRESENT.items():
        yield name, drawing([_AT + pattern for pattern in patterns])
    for name, patterns in _ELSEWHERE.items():
        yield name, drawing(patterns)
    runs = {
        "what-if result": ("scenario", {"steps": [{"drain": facts["nodes"][0]}]}),
        "fixes result": ("fixes", {"pod": facts["pending"][0]}),
    }
    for name, (kind, request) in runs.items():
        pk = reader.run(kind, request)
        yield name, drawing([_AT + "/runs/{pk}/", _AT + "/runs/{pk}/?by=pool&page=2"], pk=pk)
        if kind == "scenario":
            yield WHOLE_ANSWERS[1], drawing(["/api/v1/runs/{pk}"], pk=pk)
            yield "a what-if's decision", drawing([_AT + each for each in _OF_A_WHAT_IF], pk=pk)
    for name, (kind, request) in _MORE_RUNS.items():
        pk = reader.run(kind, request)
        yield name, drawing([_AT + "/runs/{pk}/", _AT + "/runs/{pk}/?page={few}"], pk=pk)
    add_autoscaler()
    reader.until(_AT + "/pools/", b"Karpenter")
    for name, patterns in _AUTOSCALED.items():
        asked = {"first": facts["nodes"][0], "second": facts["nodes"][1]}
        yield f"with an autoscaler, {name}", drawing([_AT + each for each in patterns], **asked)
