"""A Pending pod's verdict goes on to say whether a node will come."""

import json

import pytest
import yaml

from scheduler_core.analysis.autoscale import forecast_of as forecast_of_view
from scheduler_core.analysis.autoscaler_answers import AutoscalerAnswers
from scheduler_core.analysis.stalls import stalled_workloads
from scheduler_core.analysis.view import ClusterView
from scheduler_core.model.pod import Pod
from scheduler_core.model.snapshot import Unread
from tests.support.build import NOW, ZONE, node, owned_by, pod, snapshot_of
from tests.support.builders import stalls
from tests.support.builders.autoscalers import (
    SIZES,
    forecast_of,
    instance_types,
    node_claim,
    node_pool,
    pool_node,
)
from tests.support.builders.events import event
from tests.support.builders.what_if import apart, member
from tests.support.cli import run
from tests.support.manifests import listing

FULL = [pool_node("n1"), pod("filler", on="n1", requests={"cpu": "4"})]
WEB = pod("web", requests={"cpu": "3"})
GENERAL, AT_LIMIT = node_pool(), node_pool(limits={"cpu": "4"})
TAINTED = node_pool("gpu", template={"taints": [{"key": "gpu", "effect": "NoSchedule"}]})
OVER_LIMIT = "all available instance types exceed limits for nodepool (NodePool=general)"


def karpenter(message="no instance type has enough resources", **fields):
    return event("FailedScheduling", by="karpenter", message=message, **fields)


def nominated(target="nodeclaim/general-x", **fields):
    return event("Nominated", by="karpenter", message=f"Pod should schedule on: {target}", **fields)


def cluster_autoscaler(reason, message="", **fields):
    return event(reason, by="cluster-autoscaler", message=message, **fields)


def view_of(*manifests):
    view = ClusterView(snapshot_of(*manifests))
    view.time = NOW
    return view


def answer(*manifests, web=WEB):
    view = view_of(*FULL, web, *manifests)
    return AutoscalerAnswers(view).explained(view.explain(view.state.waiting["default/web"]))


TRIGGERED = "pod triggered scale-up: [{eks-web 2->3 (max: 5)}]"
ANSWERS = {
    "a launch": (
        [GENERAL, instance_types()],
        "launch",
        "The pool general will launch a node: on-demand medium in ",
    ),
    "a launch by the types seen": ([GENERAL], "launch", "will launch a node, such as"),
    "on its way": (
        [GENERAL, node_claim("general-x", minutes=3)],
        "incoming",
        "general-x (medium in a) of the pool general, asked for 3 min ago. Its machine is",
    ),
    "stuck": (
        [GENERAL, node_claim("general-x", minutes=20), nominated()],
        "stuck",
        "No node has joined after 20 min.",
    ),
    "the nearest pool leads": (
        [TAINTED, AT_LIMIT],
        "refused",
        "The pool general comes closest, but it is at its limit of 4",
    ),
    "nodes of the pool never join": (
        [
            node_pool(
                status={"conditions": [{"type": "NodeRegistrationHealthy", "status": "False"}]}
            )
        ],
        "launch",
        "But its new nodes may never start",
    ),
    "only Karpenter's refusal": (
        [karpenter(OVER_LIMIT, ago=40)],
        "refused",
        "Karpenter said 40 min ago that it will not add a node, as the NodePool general is at its",
    ),
    "only cluster-autoscaler's refusal": (
        [cluster_autoscaler("NotTriggerScaleUp", "2 max node group size reached")],
        "refused",
        "a node group is at its maximum",
    ),
    "one autoscaler refuses and the other does not": (
        [karpenter(), cluster_autoscaler("TriggeredScaleUp", TRIGGERED, ago=2)],
        "incoming",
        "cluster-autoscaler asked the group eks-web for one 2 min ago",
    ),
    "a scale-up that brought nothing": (
        [cluster_autoscaler("TriggeredScaleUp", TRIGGERED, ago=30)],
        "stuck",
        "A node is overdue",
    ),
    "a scale-up that failed": (
        [cluster_autoscaler("TriggeredScaleUp", ago=3), cluster_autoscaler("FailedScaleUp", ago=2)],
        "stuck",
        "failed to add a node 2 min ago",
    ),
    "Karpenter thinks of a running node": ([nominated("node/n1")], "stranded", "the pod on n1"),
    "a NodeClaim that the input lacks": ([GENERAL, nominated()], "incoming", "to general-x"),
    "an old refusal": ([GENERAL, karpenter(ago=20)], "launch", "will launch"),
    "another autoscaler's refusal": (
        [GENERAL, cluster_autoscaler("NotTriggerScaleUp")],
        "launch",
        "will launch",
    ),
    "a refusal from before the NodeClaim": (
        [GENERAL, node_claim("general-x", minutes=1), karpenter(ago=2)],
        "incoming",
        "general-x",
    ),
}


@pytest.mark.parametrize(("manifests", "outcome", "words"), ANSWERS.values(), ids=ANSWERS)
def test_the_answer(manifests, outcome, words):
    found = answer(*manifests)
    assert (found.outcome, found.disagrees) == (outcome, False)
    assert words in found.sentence


def test_an_unknown_type_is_described_unless_the_autoscaler_has_answered():
    huge = pod("web", requests={"cpu": "20"})
    found = answer(GENERAL, web=huge)
    assert (found.outcome, "at least 20 CPUs" in found.why) == ("not judged", True)
    assert answer(GENERAL, karpenter(), web=huge).outcome == "refused"


@pytest.mark.parametrize(
    ("manifests", "outcome"),
    [([GENERAL, karpenter(ago=2)], "not judged"), ([AT_LIMIT, nominated()], "incoming")],
)
def test_a_recent_event_is_not_contradicted(manifests, outcome):
    found = answer(*manifests)
    assert (found.outcome, found.disagrees, found.basis) == (outcome, True, "events")
    assert "simulation disagrees" in found.why
    assert "will launch" not in found.why


def test_there_is_none_without_an_autoscaler_or_for_a_pod_that_fits():
    assert answer() is None
    assert answer(GENERAL, karpenter(), web=pod("web")) is None


def test_a_volume_that_only_the_input_lacks_is_not_blamed():
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    assert answer(GENERAL, web=pod("web", volumes=volumes)) is None


def test_an_incomplete_view_has_no_forecast():
    view = view_of(*FULL, WEB, GENERAL)
    view.state.objects.set(Unread, "Pod", Unread.forbidden(Pod))
    assert forecast_of_view(view) is None


def test_no_autoscaler_acts_for_a_gated_pod_or_a_daemon():
    daemon = pod("agent", requests={"cpu": "1"}, meta=owned_by("DaemonSet", "agent"))
    found = forecast_of(*FULL, GENERAL, daemon, pod("held", schedulingGates=[{"name": "queue"}]))
    assert (found.verdict, found.ok) == ("For 2 pods, no autoscaler acts.", False)
    assert (found.launches, found.refused) == ([], [])


def test_without_an_autoscaler_it_says_so_or_that_its_pools_are_missing():
    plain = forecast_of(node("n1", cpu="1"), WEB)
    assert plain.verdict.startswith("The input shows no autoscaler")
    assert (plain.ok, plain.doubtful) == (False, False)
    assert forecast_of(*FULL, WEB).doubtful


@pytest.mark.parametrize(
    ("manifests", "stalled"),
    [
        ([], True),
        ([GENERAL, instance_types()], False),
        ([node_pool(limits={"cpu": "0"}), instance_types()], True),
        ([GENERAL, instance_types(), karpenter(name="web-new")], True),
        ([nominated(name="web-new")], False),
        ([GENERAL], False),
    ],
)
def test_a_rollout_that_waits_for_a_new_node_is_not_stalled(manifests, stalled):
    nodes = [node(f"n{number}", cpu="2") for number in (1, 2, 3)]
    assert bool(stalled_workloads(view_of(*nodes, *stalls.surging(), *manifests))) == stalled


@pytest.fixture
def files(tmp_path):
    """Of three replicas, the pool's limit has room for one."""
    replicas = [member(f"web-{number}", None, "3") for number in range(3)]
    cluster = listing(*FULL, node_pool(limits={"cpu": "8"}), TAINTED, *replicas)
    (tmp_path / "cluster.json").write_text(json.dumps(cluster))
    (tmp_path / "types.json").write_text(json.dumps(SIZES))
    return "-f", str(tmp_path / "cluster.json"), "--instance-types", str(tmp_path / "types.json")


def test_explain_tells_the_replicas_apart_and_still_fails(files):
    result = run("explain", "--pending", *files)
    assert result.exit_code == 1
    assert "A new node is coming for 1 of them." in result.stdout
    assert "For 2 of them: No pool will launch a node.\n    general: it is at" in result.stdout
    assert run("explain", "web-0", *files).exit_code == 1
    alone = run("explain", "web-2", *files).stdout
    assert (
        "Why each pool launches no node\n  general: it is at its limit of 8 CPUs\n  gpu:" in alone
    )


def test_explain_has_it_as_data(files):
    document = yaml.safe_load(run("explain", "--pending", "-o", "yaml", *files).stdout)
    launch, refusal, _ = (each["forecast"] for each in document["decisions"])
    assert (launch["pool"], launch["instanceType"]) == ("general", "medium")
    assert [(r["pool"], r["kind"]) for r in refusal["pools"]] == [
        ("general", "limit"),
        ("gpu", "taint"),
    ]
    shares = [(each["outcome"], each["pods"]) for each in document["pending"][0]["forecasts"]]
    assert shares == [("launch", ["web-0"]), ("refused", ["web-1", "web-2"])]


def test_simulate_autoscale_lists_refusals_and_launches(files):
    result = run("simulate", "autoscale", *files)
    assert result.exit_code == 1
    assert "at a price of 0.2. For 2 pods, no pool will launch a node." in result.stdout
    assert "default/web-1 and default/web-2\n    No pool will launch a node." in result.stdout
    assert max(map(len, result.stdout.splitlines()[1:])) < 100


def test_a_pod_whose_node_is_stuck_may_fit_on_one_that_comes_for_another():
    pods = pod("big", requests={"cpu": "5"}), pod("small", requests={"cpu": "1"})
    result = forecast_of(*FULL, GENERAL, instance_types(), node_claim("late", minutes=30), *pods)
    assert {each.pod: each.outcome for each in result.pods} == {
        "default/big": "launch",
        "default/small": "fits",
    }


def test_no_launch_is_promised_while_the_autoscaler_is_not_ready():
    unready = {"conditions": [{"type": "Ready", "status": "False"}]}
    own = member("karpenter-1", "n1", "4") | {"status": unready}
    found = forecast_of(
        node("n1", cpu="4"), own, node_pool(), instance_types(), member("a-1", None)
    )
    assert (found.ok, found.doubtful) == (False, True)
    assert found.pods[0].why.endswith("but Karpenter itself has no Ready pod (default/karpenter).")


@pytest.mark.parametrize(
    ("team", "cpu", "brief"),
    [
        ("ml", "1", "None offers team=ml"),
        ("web", "99", "The pool web comes closest, but its largest type"),
    ],
)
def test_a_list_says_in_brief_why_none_of_several_pools_helps(team, cpu, brief):
    pools = (node_pool(name, labels={"team": name}) for name in ("web", "data"))
    waiting = member("a-1", None, cpu, nodeSelector={"team": team})
    [answer] = forecast_of(*pools, instance_types(), waiting).pods
    assert answer.brief.startswith(f"No pool will launch a node. {brief}")


def test_a_node_claim_shows_a_zone_that_has_no_node_yet():
    replicas = [member(f"web-{on}", on, affinity=apart("web", ZONE)) for on in ("n1", None)]
    claim = node_claim("coming")
    claim["metadata"]["labels"][ZONE] = "b"
    [without] = forecast_of(pool_node("n1"), GENERAL, *replicas).pods
    [found] = forecast_of(pool_node("n1"), GENERAL, claim, *replicas).pods
    assert (without.outcome, found.outcome, found.node) == ("not judged", "incoming", "coming")
