from scheduler_core import build_engine
from scheduler_core.plugins.node_resources_fit import NodeResourcesFit
from scheduler_core.simulate import simulate
from tests.support.build import HOSTNAME, NOW, node, pod, state_of
from tests.support.builders.explain import GATE, UNPARSABLE, filler


def near(app):
    term = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": app}}}
    return {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def run(*manifests, **options):
    return simulate(state_of(*manifests), build_engine(), NOW, traced=True, **options)


def created(minute):
    return {"creationTimestamp": f"2025-06-01T11:{minute:02}:00Z"}


def test_pods_go_by_priority_then_age_and_each_sees_those_before_it():
    result = run(
        node("n1"),
        filler("young", None, "2", meta=created(30)),
        filler("old", None, "2", meta=created(10)),
        filler("urgent", None, "2", meta=created(50), priority=5),
    )
    assert list(result.placements) == ["default/urgent", "default/old"]
    assert list(result.unschedulable) == ["default/young"]
    assert "1 Insufficient cpu" in result.unschedulable["default/young"]


def test_room_made_by_preemption_goes_to_the_preemptor():
    result = run(
        node("n1"),
        filler("victim", "n1"),
        filler("urgent", None, priority=9),
        filler("opportunist", None),
    )
    assert result.evictions == [("default/victim", "n1", "default/urgent")]
    assert result.placements == {"default/urgent": "n1"}
    assert list(result.unschedulable) == ["default/opportunist"]


def test_a_pod_is_tried_again_once_another_makes_it_fit():
    result = run(
        node("n1"), pod("web", priority=9, affinity=near("db")), pod("db", labels={"app": "db"})
    )
    assert list(result.placements) == ["default/db", "default/web"]
    assert result.unschedulable == {}
    assert len(result.sandbox.traces) == 3


def test_a_pod_that_is_placed_and_then_preempted_has_no_place():
    result = run(
        node("n1"),
        filler("web", None, priority=9, affinity=near("db")),
        filler("batch", None, priority=5, labels={"app": "batch"}),
        pod("db", labels={"app": "db"}, priority=9, affinity=near("batch")),
    )
    assert result.placements == {"default/db": "n1", "default/web": "n1"}
    assert result.unschedulable == {"default/batch": "placed on n1, then preempted by default/web"}


def test_pods_that_can_never_be_placed_are_reported_and_the_run_ends():
    stuck = run(
        node("n1"),
        node("n2"),
        pod("gated", schedulingGates=GATE),
        pod("foreign", schedulerName="volcano"),
        pod("broken", affinity=UNPARSABLE),
    ).unschedulable
    assert stuck["default/gated"] == "waiting for scheduling gates: [example.com/quota]"
    assert stuck["default/foreign"].startswith('no profile has the schedulerName "volcano"')
    assert stuck["default/broken"].startswith("running PreScore plugin")


def test_the_given_state_is_left_alone_and_the_journal_leads_to_the_last():
    state = state_of(node("n1"), filler("victim", "n1"), filler("urgent", None, priority=9))
    heard = []
    result = simulate(state, build_engine(), NOW, progress=lambda *pair: heard.append(pair))
    assert (state.revision, list(state.waiting)) == (0, ["default/urgent"])
    assert heard[-1] == (1, 1)
    for change in result.journal:
        state.apply(change)
    assert state.objects.all() == result.state.objects.all()


def test_the_seed_alone_breaks_ties():
    cluster = [*(node(f"n{i}") for i in range(20)), *(pod(f"p{i}") for i in range(5))]
    assert run(*cluster).sandbox.traces == run(*cluster).sandbox.traces
    assert run(*cluster).placements != run(*cluster, seed=1).placements


def test_rejected_pods_are_not_asked_about_every_binding(monkeypatch):
    asked, hint = [], NodeResourcesFit.may_help
    monkeypatch.setattr(NodeResourcesFit, "may_help", lambda *a: asked.append(1) or hint(*a))

    def questions(small):
        asked.clear()
        result = run(
            *(node(f"n{n}") for n in range(6)),
            filler("huge", None, "64", priority=5),
            *(filler(f"p{n}", None, "1m") for n in range(small)),
        )
        assert (len(result.placements), list(result.unschedulable)) == (small, ["default/huge"])
        return len(asked)

    assert 0 < questions(250) == questions(500)


def test_unless_it_is_traced_only_a_failed_attempt_is_kept():
    cluster = node("n1"), pod("small"), pod("large", requests={"cpu": "99"})
    result = simulate(state_of(*cluster), build_engine(), NOW)
    assert result.decision("default/small") is None
    assert result.decision("default/large").outcome == "unschedulable"
    assert result.last_attempts == run(*cluster).last_attempts
