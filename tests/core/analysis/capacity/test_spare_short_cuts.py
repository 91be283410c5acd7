"""What `spare` does to save work, held to the drains and losses that it stands for."""

from random import Random

import pytest

from scheduler_core.analysis.capacity import precedents, proof_limits, spare_search
from scheduler_core.analysis.capacity.resilience import ResilienceQuestion, assess
from scheduler_core.analysis.capacity.spare import SpareQuestion, find_spare
from scheduler_core.analysis.capacity.sums import shortage
from scheduler_core.analysis.capacity.zone_losses import ZoneLoss, ZoneLosses
from scheduler_core.simulate import rehearsal
from scheduler_core.simulate.sandbox import Sandbox
from scheduler_core.simulate.scenario import Step
from tests.support.build import HOSTNAME, node
from tests.support.builders.capacity import ENGINE, apart, budget, rehearsed, replica, trials_of
from tests.support.manifests import priority_class

ANYWHERE = SpareQuestion(ignore_zones=True)
RULES = (
    {},
    {},
    {"nodeSelector": {"pool": "p0"}},
    {"tolerations": [{"key": "own", "operator": "Exists"}]},
    {"priorityClassName": "high"},
    {"kind": "DaemonSet"},
)


@pytest.fixture(autouse=True)
def as_if_large(monkeypatch):
    monkeypatch.setattr(spare_search, "MIN_PODS_FOR_SUMS", 0)
    monkeypatch.setattr(rehearsal, "MAX_WORK", 20)


@pytest.fixture
def attempts(monkeypatch):
    results, attempted = [], Sandbox.attempted

    def counting(sandbox, result):
        results.append(result)
        attempted(sandbox, result)

    monkeypatch.setattr(Sandbox, "attempted", counting)
    return results


def mixed(seed, most_pods):
    """Six nodes in three zones, with pools, a taint, priorities and few pod slots."""
    random, manifests = Random(seed), [priority_class("high", 9)]
    for i in range(6):
        own = node(f"n{i}", zone="abc"[i % 3], labels={"pool": f"p{i % 2}"})
        own["status"]["allocatable"]["pods"] = str(random.choice((most_pods, 110)))
        if i == 5:
            own["spec"] = {"taints": [{"key": "own", "effect": "NoSchedule"}]}
        manifests.append(own)
        for j in range(random.randint(1, most_pods)):
            size = f"{random.choice((2, 4, 7, 10))}00m", f"{random.choice((1, 1, 2))}Gi"
            manifests.append(replica(f"app{i}{j}-0", f"n{i}", *size, **random.choice(RULES)))
    return manifests


def uniform(nodes, pods, cpu="500m", **rule):
    return [node(f"n{i}", zone="abc"[i % 3]) for i in range(nodes)] + [
        replica(f"app{j}-{i}", f"n{i}", cpu, "1Mi", **rule)
        for i in range(nodes)
        for j in range(pods)
    ]


def test_a_shortage_by_sums_is_one_in_the_drain():
    found = 0
    for seed in range(40):
        trials = trials_of(*mixed(seed, 4), *(replica(f"big-{i}", f"n{i}", "2") for i in range(5)))
        for name in trials.state.nodes.names:
            if why := shortage(trials.state, ENGINE, name):
                assert trials.run(trials.state, [Step(drain=name)]).unschedulable, (seed, why)
                found += 1
    assert found > 40


def test_a_shortage_after_the_loss_of_a_zone_is_one_in_its_simulation():
    found = 0
    for seed in range(12):
        trials = trials_of(*mixed(seed, 4))
        zones = ZoneLosses(trials, "abc")
        for each in trials.state.nodes.objects:
            if why := zones.shortage(each):
                assert zones.screen(each), (seed, why)
                found += 1
    assert found > 10


@pytest.mark.parametrize(
    ("others", "why"),
    [
        (["3500m"], "2 pods of default/web: not enough free CPU (needs 1)"),
        (["3"], "at least 1 pod: not enough free CPU (2 need 1 or more, with room for 1)"),
        (["3", "3"], ""),
    ],
)
def test_a_shortage_says_what_was_counted(others, why):
    cluster = [node("a"), replica("web-1", "a"), replica("web-2", "a")]
    for i, cpu in enumerate(others):
        cluster += node(f"n{i}"), replica(f"db-{i}", f"n{i}", cpu)
    assert shortage(trials_of(*cluster).state, ENGINE, "a") == why


def test_a_loss_that_is_proved_harmless_strands_no_pod(monkeypatch):
    def losses(seed):
        trials = trials_of(*mixed(seed, 2), replica("stays-1", "n0", **forever))
        return list(ZoneLosses(trials, "abc")._today.values())

    forever, proved = {"tolerations": [{"operator": "Exists"}]}, 0
    for seed in range(10):
        quick = [(loss.counts, loss.is_simulated) for loss in losses(seed)]
        with monkeypatch.context() as plain:
            plain.setattr(ZoneLoss, "_is_harmless", lambda _: False)
            assert [counts for counts, _ in quick] == [loss.counts for loss in losses(seed)]
        proved += sum(not simulated for _, simulated in quick)
    assert proved > 3


@pytest.mark.parametrize("seed", range(6))
def test_a_head_start_holds_when_it_is_rehearsed_and_keeps_the_zones(seed):
    def stranded(steps):
        found = assess(trials_of(*cluster, steps=steps), ResilienceQuestion(zones_only=True))
        return {failure.name: failure.stranded for failure in found.failures}

    # Sums know nothing of the anti-affinity, so they suggest too many nodes.
    random = Random(seed)
    cluster = uniform(9, 2, f"{random.randint(2, 6)}00m")
    cluster += (replica(f"db-{i}", f"n{i}", "100m", **apart("db")) for i in range(2 + seed % 3))
    trials = trials_of(*cluster)
    result = find_spare(trials)
    run = rehearsed(trials, result.scenario)
    assert run.placements == {m.pod: m.to for s in result.spare for m in s.moves}
    gone = [each.node for each in result.spare]
    assert not any(stranded([{"drain": gone}, {"removeNodes": gone}]).values())
    assert len(result.spare) + len(result.kept) == 9


@pytest.mark.parametrize("question", [SpareQuestion(), ANYWHERE], ids=["zones", "no zones"])
def test_a_head_start_frees_as_many_nodes_for_less_work(question, attempts, monkeypatch):
    trials, said = trials_of(*uniform(18, 3)), []
    trials.so_far = said.append
    quick, spent = find_spare(trials, question), len(attempts)
    assert said[-1] == f"At least {len(quick.spare)} of 18 nodes could be emptied."
    monkeypatch.setattr(spare_search, "MIN_PODS_FOR_SUMS", 1000)
    assert len(quick.spare) >= len(find_spare(trials, question).spare) > 0
    assert spent < len(attempts) - spent


def test_a_full_cluster_costs_two_losses_and_the_verdict_names_the_way_out(attempts):
    result = find_spare(trials_of(*uniform(9, 5)))
    assert result.verdict == (
        "No node could be emptied, as the loss of a zone would then strand more pods. "
        "To accept that risk, use --ignore-zones."
    )
    assert {each.reason for each in result.kept} == {"zone"}
    assert len(attempts) == 2 * 15 + 5
    assert find_spare(trials_of(*uniform(9, 8))).verdict == "No node could be emptied."


@pytest.mark.parametrize(
    ("more", "reason"),
    [
        ([replica("db-1", "n8", "0"), budget("db", minAvailable=1)], "budget"),
        ([replica("db-1", "n8", "0", nodeSelector={HOSTNAME: "n8"})], "no room"),
    ],
)
def test_a_lasting_reason_comes_before_the_zones(more, reason):
    kept = find_spare(trials_of(*uniform(9, 5), *more)).kept
    assert [each.reason for each in kept] == ["zone"] * 8 + [reason]


def test_after_much_work_in_vain_only_nodes_of_another_kind_are_tried(monkeypatch):
    """Some nodes have the CPU for a pod of `web` and one has the memory, so sums show nothing."""
    cluster = [node(f"n{i}") for i in range(6)]
    cluster += (replica(f"web-{i}", f"n{i}", "2", "5Gi") for i in range(6))
    cluster += node("small", cpu="1"), replica("tiny-1", "small", "900m", "1Mi")
    cluster += node("wide", memory="64Gi"), replica("fixed-1", "wide", "3")
    every = find_spare(trials_of(*cluster))
    monkeypatch.setattr(precedents, "MAX_PODS_IN_VAIN", 0)
    some = find_spare(trials_of(*cluster))
    assert [each.node for each in some.spare] == [each.node for each in every.spare] == ["small"]
    assert [each.reason for each in some.kept[:6]] == ["no room"] * 3 + ["unproven"] * 3
    assert some.kept[3].why.startswith("not tried, as it is like n0. There, no place for 1 pod")
    assert {each.reason for each in every.kept} == {"no room"}


def test_no_turn_begins_once_failed_proofs_have_cost_too_much(attempts, monkeypatch):
    trials = trials_of(*mixed(26, 4))
    whole, spent = find_spare(trials, ANYWHERE), len(attempts)
    monkeypatch.setattr(proof_limits, "MAX_FAILED_WORK", 0)
    short = find_spare(trials, ANYWHERE)
    assert len(short.spare) + len(short.kept) == 6
    assert {each.node for each in short.spare} <= {each.node for each in whole.spare}
    assert len(attempts) - spent < spent


def varied(seed, nodes=24, pods=5):
    random = Random(seed)
    return [node(f"n{i}", zone="abc"[i % 3]) for i in range(nodes)] + [
        replica(f"app{i}x{j}-0", f"n{i}", f"{random.randrange(100, 600, 5)}m", "1Mi")
        for i in range(nodes)
        for j in range(pods)
    ]


@pytest.fixture
def only_one_proof(monkeypatch):
    monkeypatch.setattr(proof_limits, "LARGE_PODS", 0)
    monkeypatch.setattr(proof_limits, "MAX_MOVES_PER_NODE", 0)


@pytest.mark.usefixtures("only_one_proof")
def test_a_large_cluster_gets_one_proof_and_says_that_more_may_go(monkeypatch):
    def counting(zones, drain, nodes, advance):
        proofs.append(sorted(nodes))
        return verify(zones, drain, nodes, advance)

    proofs, verify, left_over = [], ZoneLosses.verify, 0
    monkeypatch.setattr(ZoneLosses, "verify", counting)
    for seed in range(3):
        proofs.clear()
        result = find_spare(trials_of(*varied(seed)))
        gone = [each.node for each in result.spare]
        assert proofs == [gone]
        after = trials_of(*varied(seed), steps=[{"drain": gone}, {"removeNodes": gone}])
        losses = assess(after, ResilienceQuestion(zones_only=True)).failures
        assert not any(each.stranded for each in losses)
        unproven = any(each.reason == "unproven" for each in result.kept)
        assert unproven == result.verdict.endswith("as the search ended early.")
        left_over += unproven
    assert left_over


@pytest.mark.usefixtures("only_one_proof")
def test_nodes_that_are_too_few_for_a_proof_are_not_said_to_be_needed(monkeypatch):
    monkeypatch.setattr(spare_search.SpareSearch, "_guess", lambda *_: ([], True))
    result = find_spare(trials_of(*uniform(9, 4)))
    unproven = sum(each.reason == "unproven" for each in result.kept)
    assert result.verdict.startswith(f"No node is proven to be spare. {unproven} of 9 may be,")
    monkeypatch.setattr(proof_limits, "MAX_MOVES_PER_NODE", 1000)
    assert find_spare(trials_of(*uniform(9, 4))).spare
