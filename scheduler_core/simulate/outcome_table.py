"""A simulation's result as the rows of a CSV file."""

from scheduler_core.model.text import money
from scheduler_core.simulate.autoscaled import Autoscaled
from scheduler_core.simulate.launches import LaunchedNode
from scheduler_core.simulate.outcome import Outcome, PodResult
from scheduler_core.simulate.upgrade_wording import TITLES


def table_of(outcome: Outcome) -> list[list[str]]:
    """A header, and a row for each pod: those in trouble first."""
    preemptors = {victim.pod: victim.by for victim in outcome.preempted}
    scaled = outcome.autoscaling or Autoscaled(False)
    waiting = {key for each in scaled.waits for key in each.pods}
    refusals = {key: f"; no new node: {each.why}" for each in scaled.refused for key in each.pods}

    def row(pod: PodResult, result: str, to: str = "", cause: str = "") -> list[str]:
        by = preemptors.get(pod.pod, "")
        cause += refusals.get(pod.pod, "")
        return [pod.pod, pod.workload, pod.origin, result, pod.source or "", to, by, cause]

    troubled = {"unschedulable": outcome.unschedulable, "lost": outcome.lost}
    troubled["blocked"] = outcome.blocked
    stalled = (each for each in outcome.rollouts if each.outcome == "stalls")
    upgrade = outcome.upgrade
    differences = [each for effect in TITLES for each in upgrade.having(effect)] if upgrade else []
    return [
        ["pod", "workload", "origin", "result", "from", "to", "preemptedBy", "cause"],
        *(
            [r.workload, r.workload.partition("/")[2], "", "stalls", "", "", "", r.why]
            for r in stalled
        ),
        *(row(pod, result, cause=pod.cause) for result, pods in troubled.items() for pod in pods),
        *([r.object, "", "", "refused", "", "", "", r.why] for r in outcome.refused),
        *([u.object, "", "", "notJudged", "", "", "", u.why] for u in outcome.not_judged),
        *(
            [d.pod, d.workload, "", d.effect, str(d.before), str(d.after), "", d.why]
            for d in differences
        ),
        *(["", "", "", "launched", "", n.node, "", _launch_text(n)] for n in scaled.launches),
        *(
            row(pod, "placed", pod.to, "it waits for a new node" * (pod.pod in waiting))
            for pod in outcome.placements
        ),
    ]


def _launch_text(node: LaunchedNode) -> str:
    price = "" if node.price is None else f", at a price of {money(node.price)}"
    facts = node.pool, node.instance_type, node.zone, node.capacity_type
    return ", ".join(filter(None, facts)) + price
