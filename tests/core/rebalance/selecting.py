"""Policies and clusters in a few lines."""

from datetime import timedelta

from scheduler_core.model.pod import Pod
from scheduler_core.rebalance.policy import API_VERSION, KIND, policy_from
from scheduler_core.rebalance.selection import goal_of, select
from scheduler_core.rebalance.strategies import STRATEGIES
from tests.support.build import NOW, node, pod, state_of

TWO = [node("n1"), node("n2")]
THREE = [*TWO, node("n3")]
FORCED = {"annotations": {"descheduler.alpha.kubernetes.io/evict": ""}}
RELUCTANT = {"annotations": {"descheduler.alpha.kubernetes.io/prefer-no-eviction": ""}}
LOCAL = [{"name": "scratch", "emptyDir": {}}]
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def ago(seconds):
    return (NOW - timedelta(seconds=seconds)).isoformat()


def replica(name, on="n1", *, cpu=None, kind="ReplicaSet", meta=None, **fields):
    """A served pod of the app, and the owner, whose name comes before the dash."""
    app = name.partition("-")[0]
    owner = {"kind": kind, "name": app, "uid": f"uid-{app}", "controller": True}
    meta = {"ownerReferences": [owner] if kind else [], "resourceVersion": "1"} | (meta or {})
    fields = {"labels": {"app": app}, "requests": {"cpu": cpu} if cpu else None} | fields
    return pod(name, on=on, meta=meta, **fields)


def replicas(app, counts, **fields):
    """So many on n1, n2 and so on, numbered from 1."""
    places = [f"n{row}" for row, count in enumerate(counts, 1) for _ in range(count)]
    return [replica(f"{app}-{number}", on, **fields) for number, on in enumerate(places, 1)]


def taint(key, effect="NoSchedule", value=""):
    return {"key": key, "effect": effect, "value": value}


def shunning(app, key="kubernetes.io/hostname", **term):
    term = {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}, **term}
    return {"podAntiAffinity": {REQUIRED: [term]}}


def spreading(app, key="kubernetes.io/hostname", action="DoNotSchedule", **fields):
    selector = {"matchLabels": {"app": app}}
    rule = {"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": action}
    return rule | {"labelSelector": selector} | fields


def profile(name="main", **plugins):
    points = {}
    for plugin in filter(STRATEGIES.get, plugins):
        points.setdefault(STRATEGIES[plugin].point, {"enabled": []})["enabled"].append(plugin)
    configs = [{"name": plugin, "args": args} for plugin, args in plugins.items()]
    return {"name": name, "pluginConfig": configs, "plugins": points}


def document(*profiles, **fields):
    return {"apiVersion": API_VERSION, "kind": KIND, "profiles": list(profiles), **fields}


def selection(cluster, top=None, **plugins):
    policy = policy_from(document(profile(**plugins), **(top or {})))
    return select(policy, state_of(*cluster), NOW)


def names(chosen):
    return [candidate.pod.name for candidate in chosen.candidates]


def spared(chosen):
    return {one.pod.partition("/")[2]: one.why for one in chosen.spared}


def finding(chosen):
    [only] = chosen.findings
    return only.text


def objection(cluster, name, to, **plugins):
    """What the first of the strategies says to a move."""
    state = state_of(*cluster)
    goal = goal_of(policy_from(document(profile(**plugins))), "main", next(iter(plugins)), NOW)
    return goal.objection(state, state.objects.get(Pod, name, "default"), to)


BARRED = node("n3", taints=[taint("a")])
