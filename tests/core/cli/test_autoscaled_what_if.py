import csv
import json

import pytest

from tests.support.builders.autoscalers import SIZES, node_pool, pool_node
from tests.support.builders.node_groups import group, group_node, pending, status, zoned
from tests.support.builders.what_if import member
from tests.support.cli import run

PODS = [member(f"web-{i}", "n1", "3", meta={"namespace": ns}) for i, ns in enumerate(("a", "b"))]
DRAIN = "--drain", "n1"


@pytest.fixture
def simulate(dump, tmp_path):
    """The pool's limit leaves room for one node of 4 CPUs, and so for one of the two pods."""
    (types := tmp_path / "types.json").write_text(json.dumps(SIZES))

    def ask(*arguments, cpu="12", more=()):
        cluster = dump(node_pool(limits={"cpu": cpu}), pool_node("n1", cpu="8"), *PODS, *more)
        return run("simulate", *arguments, "-f", cluster, "--instance-types", str(types))

    return ask


def test_the_switch_stops_the_autoscaler(simulate):
    found = json.loads(simulate(*DRAIN, "-o", "json", cpu="16").stdout)
    assert (found["ok"], found["fits"], found["autoscaling"]["price"]) == (
        True,
        "withNewNodes",
        0.4,
    )
    assert simulate(*DRAIN, "--no-autoscaling", cpu="16").exit_code == 1


def test_each_format_has_the_launch_the_wait_and_the_refusal(simulate):
    text = simulate(*DRAIN).stdout
    assert all(part in text for part in ("Why no node comes", "New nodes", "Waiting for new nodes"))
    markdown = simulate(*DRAIN, "-o", "markdown").stdout
    assert "| general | it is at its limit of 12 CPUs |" in markdown
    assert "| on-demand | 1 | 0.2 |" in markdown
    assert "passes, with new nodes" in simulate(*DRAIN, "-o", "markdown", cpu="16").stdout
    rows = csv.DictReader(simulate(*DRAIN, "-o", "csv").stdout.splitlines())
    causes = {row["result"]: row["cause"] for row in rows}
    assert "no new node: general: it is at its limit" in causes["unschedulable"]
    assert causes["launched"].endswith("on-demand, at a price of 0.2")
    assert causes["placed"] == "it waits for a new node"


def test_a_namespace_alone_is_told_only_of_its_own_nodes(simulate):
    pending = [member("big-1", None, "7", meta={"namespace": "a"}), member("big-2", None, "7")]
    found = json.loads(simulate("-n", "a", "-o", "json", cpu="99", more=pending).stdout)
    assert [each["pods"] for each in found["autoscaling"]["launches"]] == [["a/big-1"]]
    assert found["verdict"].endswith("That needs 1 new node (large), at a price of 0.4.")


def test_resilience_and_replicas_print_their_new_nodes(simulate):
    other = [pool_node("n2", cpu="1")]
    assert "Failures that need new nodes" in simulate("resilience", cpu="99", more=other).stdout
    assert simulate("resilience", "--no-autoscaling", cpu="99", more=other).exit_code == 1
    text = simulate("replicas", "a/web", "--most", "5").stdout
    assert "New nodes" in text
    assert "Why no further node comes" in text


def test_pools_with_the_same_reasons_share_a_line(dump):
    cluster = dump(*zoned("abc"), *pending(1, "20"))
    line = "general-a, general-b and general-c: its nodes have 4 CPUs"
    for command in (("explain", "--pending"), ("simulate", "autoscale")):
        text = run(*command, "-f", cluster).stdout
        assert line in text
        assert "general-b:" not in text


def test_pods_that_wait_on_an_unknown_group_share_a_row_and_hear_of_the_full_one(dump):
    pods = (member(f"web-{number}", "n1", "1") for number in range(4))
    cluster = dump(status(group(most=1), group("big", 0)), group_node("n1"), *pods)
    result = run("simulate", *DRAIN, "-f", cluster)
    text = " ".join(result.stdout.split())
    assert result.exit_code == 3
    assert "the pool general would suit the pod, but it is at its maximum of 1 node" in text
    assert text.partition("Not judged")[2].count("the pool big") == 1


def test_pods_that_fit_only_alone_are_told_that_no_node_will_come(dump):
    cluster = status(group(most=1)), group_node("n1")
    told = "no pool will launch a node for 2 of them"
    for cpu, expected in (("3", True), ("1", False)):
        text = run("explain", "--pending", "-f", dump(*cluster, *pending(3, cpu))).stdout
        assert (told in " ".join(text.split())) == expected
