"""The recorder, on changes small enough to work out by hand."""

import pytest

from tests.conformance.changes.draft import Case, Draft, rolling
from tests.conformance.changes.recorder import add_run, build
from tests.conformance.changes.recording import Counts, Timing, load, save


def web_on_each_of_two_nodes(draft):
    draft.cluster(2)
    web = draft.workload("Deployment", "web", 500, 2)
    draft.place(web, "anti-affinity")
    draft.given(web)
    return web


def no_room_to_surge(draft):
    draft.apply(draft.revise(web_on_each_of_two_nodes(draft), "env"))


def one_may_be_down(draft):
    web = draft.revise(web_on_each_of_two_nodes(draft), "env")
    web["spec"]["strategy"] = rolling(maxSurge=0, maxUnavailable=1)
    draft.apply(web)


def drain_held_by_a_pdb(draft):
    selector = web_on_each_of_two_nodes(draft)["spec"]["selector"]
    spec = {"selector": selector, "minAvailable": 2}
    draft.given(draft.namespaced("policy/v1", "PodDisruptionBudget", "web", **spec))
    draft.steps.append({"drain": {"zone": "zone-a"}})


def pool_under_a_job(limit):
    def make(draft):
        draft.cluster(1)
        work = draft.workload("Job", "work", 500, 1)
        work["spec"]["backoffLimit"] = limit
        draft.given(work)
        draft.steps.append({"replacePool": {"pool": draft.pool}})

    return make


ENDINGS = [
    (no_room_to_surge, "team-0/Deployment/web wants 2", [Counts(updated=0, old=2, pending=1)]),
    (one_may_be_down, None, [Counts(updated=2, old=0, pending=0)]),
    (drain_held_by_a_pdb, "the drain of team-2-n0 stalls", []),
    (pool_under_a_job(0), "team-3/Job/work failed", []),
    # The Job controller backs off before it replaces the pod, which is no stall.
    (pool_under_a_job(1), None, []),
]


@pytest.mark.usefixtures("kube_binaries")
def test_each_ending_is_recorded(tmp_path):
    cases = []
    for seed, (make, _, _) in enumerate(ENDINGS):
        make(draft := Draft(seed))
        cases.append(Case(seed, "by hand", draft.features, draft.setup, draft.steps))
    changes = build(cases)
    add_run(changes, Timing(0.2, 0.2))
    save(changes, tmp_path / "changes.json.gz")

    for change, (_, problem, counts) in zip(
        load(tmp_path / "changes.json.gz"), ENDINGS, strict=True
    ):
        [run] = change.runs
        assert [each.split(" and has ")[0] for each in run.problems] == (
            [problem] if problem else []
        )
        assert (list(run.counts.values()), run.woke) == (counts, False)
