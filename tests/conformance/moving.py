"""Check a fix that makes room, by making its moves on a case's manifests."""

from scheduler_core import Explainer
from tests.conformance.recording import key
from tests.support.build import snapshot_of

_AFTERWARDS = ("StatefulSet", "DaemonSet")


def faults(fix, objects, pod, engine):
    moves = [change["move"] for change in fix["changes"]]
    cordons = any(" cordon " in command for command in fix["commands"])
    after = objects
    for move in moves:
        during = [_cordoned(obj, move["from"]) if cordons else obj for obj in after]
        if move["to"] not in _landing(during, move["pod"], engine):
            yield f"{move['pod']} does not go to {move['to']}"
        after = _moved(after, move)
    if fix["node"] not in _best([*after, pod], key(pod["metadata"]), engine):
        yield "does not work"
    for dropped in moves:
        fewer = objects
        for move in (move for move in moves if move is not dropped):
            fewer = _moved(fewer, move)
        if _best([*fewer, pod], key(pod["metadata"]), engine):
            yield "works without one of its parts"


def _landing(objects, name, engine):
    old = next(obj for obj in objects if _is(obj, name))
    others = [obj for obj in objects if obj is not old]
    spec = {field: part for field, part in old["spec"].items() if field != "nodeName"}
    spec["schedulerName"] = engine.profile_for(snapshot_of(old).objects[0]).name
    fresh = old | {"spec": spec, "status": {}}
    if old["metadata"]["ownerReferences"][0]["kind"] not in _AFTERWARDS:
        going = {"name": "leaving", "uid": "leaving", "deletionTimestamp": "2025-01-01T00:00:00Z"}
        leaving = old | {"metadata": old["metadata"] | going}
        if best := _best([*others, leaving, fresh], name, engine):
            return best
    return _best([*others, fresh], name, engine)


def _best(objects, name, engine):
    explainer = Explainer.of(snapshot_of(*objects), engine)
    decision = engine.decide(explainer.state, explainer.pod(name), explainer.now)
    return [decision.nodes[row] for row in decision.best_rows]


def _moved(objects, move):
    return [
        obj | {"spec": obj["spec"] | {"nodeName": move["to"]}} if _is(obj, move["pod"]) else obj
        for obj in objects
    ]


def _cordoned(obj, node):
    if (obj["kind"], obj["metadata"]["name"]) != ("Node", node):
        return obj
    return obj | {"spec": obj.get("spec", {}) | {"unschedulable": True}}


def _is(obj, name):
    return obj["kind"] == "Pod" and key(obj["metadata"]) == name
