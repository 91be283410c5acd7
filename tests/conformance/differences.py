"""How one of our decisions differs from kube-scheduler's answer, if it does."""

from tests.conformance.messages import meaningful
from tests.conformance.recording import Answer
from tests.support.cluster.api import Object


def difference(want: Answer, got: Object, nodes: set[str], nominated: str | None) -> str | None:
    """`nominated` is the node that the pod itself is nominated to."""
    outcome = "unschedulable" if want.outcome == "error" else want.outcome
    if got["outcome"] != outcome:
        wanted, found = want.message or want.feasible, got["message"] or got["node"]
        return f"outcome\n  want {want.outcome}: {wanted}\n  got  {got['outcome']}: {found}"
    if got["boundTo"] or bool(got["node"]) != (outcome == "fits"):
        return f"node or boundTo is wrong for a pending pod whose outcome is {outcome}"
    if {node["name"] for node in got["nodes"]} != nodes:
        return "not every node is listed"
    if outcome == "gated":  # kube-scheduler looks at no node and says nothing
        return None
    if want.outcome == "error":  # it stops at the error, and so has no verdict on any node
        return _failure(want, got)
    if outcome != "fits":
        return _feasibility(want, got) or _failure(want, got) or _consistency(got)
    if got["message"] or got["preemption"]:
        return "a pod that fits has a message or a preemption"
    if want.feasible == [nominated]:  # if that node fits, kube-scheduler looks at no other
        return _choice([nominated], got) or _consistency(got)
    return _feasibility(want, got) or _scores(want, got) or _consistency(got)


def _feasibility(want: Answer, got: Object) -> str | None:
    feasible = {node["name"] for node in got["nodes"] if node["feasible"]}
    if feasible == set(want.feasible):
        return None
    extra, missing = sorted(feasible - set(want.feasible)), sorted(set(want.feasible) - feasible)
    return f"feasibility: wrongly accepted {extra}, wrongly rejected {missing}"


def _failure(want: Answer, got: Object) -> str | None:
    if meaningful(got["message"]) != meaningful(want.message):
        return f"message\n  want {want.message}\n  got  {got['message']}"
    preemption = got["preemption"]
    if preemption:
        preemption = {"node": preemption["node"], "victims": sorted(preemption["victims"])}
    if preemption != want.preemption:
        return f"preemption\n  want {want.preemption}\n  got  {preemption}"
    return None


def _nonzero(scores: dict[str, int]) -> dict[str, int]:
    """A plugin that was skipped is as good as one that scored 0."""
    return {plugin: score for plugin, score in sorted(scores.items()) if score}


def _scores(want: Answer, got: Object) -> str | None:
    ours = {node["name"]: node["scores"] for node in got["nodes"]}
    for node, scores in want.scores.items():
        if _nonzero(ours[node]) != _nonzero(scores):
            return f"scores on {node}\n  want {_nonzero(scores)}\n  got  {_nonzero(ours[node])}"
    totals = {node: sum(want.scores.get(node, {}).values()) for node in want.feasible}
    return _choice([node for node, total in totals.items() if total == max(totals.values())], got)


def _choice(best: list[str], got: Object) -> str | None:
    return None if got["node"] in best else f"choice: {got['node']} is not among {best}"


def _consistency(got: Object) -> str | None:
    """What the command line promises beyond kube-scheduler's own answer."""
    for node in got["nodes"]:
        if node["feasible"] == bool(node["blockers"]):
            return f"{node['name']}: a rejected node needs blockers, and a feasible one has none"
        if not all(blocker["detail"] for blocker in node["blockers"]):
            return f"{node['name']}: a blocker has no detail"
        if node["feasible"] and node["total"] != sum(node["scores"].values()):
            return f"{node['name']}: total is not the sum of the scores"
    return None
