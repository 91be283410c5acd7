"""The capacity commands, on the examples of docs/capacity.md."""

import json
import re
import shlex
from pathlib import Path

import pytest

from tests.support.builders.autoscalers import SIZES, instance_types, node_pool
from tests.support.builders.node_groups import pending
from tests.support.cli import as_json, run
from tests.support.manifests import listing

PAGE = (Path(__file__).parents[3] / "docs" / "capacity.md").read_text(encoding="utf-8")
EXAMPLES = re.findall(r"^\$ kscheduler (.*)\n(.*)", PAGE, re.MULTILINE)
FILES = "cluster.yaml", "prices.yaml", "shapes.yaml"


@pytest.fixture(autouse=True)
def example_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"^```yaml\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)
    for name, block in zip(FILES, blocks, strict=True):
        Path(name).write_text(block)


def simulate(command):
    return run("simulate", *command.split(), "-f", "cluster.yaml")


@pytest.mark.parametrize(("command", "verdict"), EXAMPLES, ids=[c.split()[1] for c, _ in EXAMPLES])
def test_the_text_and_the_json_lead_with_the_verdict(command, verdict):
    assert run(*shlex.split(command)).stdout.splitlines()[0] == verdict
    assert as_json(*shlex.split(command))["verdict"] == verdict


@pytest.mark.parametrize(
    ("command", "code", "shown"),
    [
        ("replicas default/web --at-least 7", 0, "needs 1 CPU, 0 of 4 free"),
        ("replicas default/web --at-least 8", 1, "Where they go"),
        ("replicas default/web --most 2", 0, "At least 2 more"),
        ("nodes", 1, "too little CPU even if empty"),
        ("nodes --shapes shapes.yaml", 0, "large"),
        ("replicas web -n default --lose-zone b", 0, "The scenario: lose b."),
        ("nodes --lose-zone a", 0, "No node is needed"),
        ("resilience --drain a1", 1, "Workloads at risk"),
        ("spare", 1, "losing the zone a would then strand 1 pod"),
        ("spare --ignore-zones", 0, "no place for 1 pod of default/web"),
        ("resilience", 0, "can lose every pod at once"),
    ],
)
def test_exit_codes(command, code, shown):
    result = simulate(command)
    assert (result.exit_code, shown in result.stdout) == (code, True)


def test_a_cluster_with_no_slack_fails_both_gates():
    Path("cluster.yaml").write_text(Path("cluster.yaml").read_text().replace("cpu: 6", "cpu: 4"))
    assert simulate("spare --ignore-zones").exit_code == 1
    result = simulate("resilience")
    assert (result.exit_code, "Workloads at risk" in result.stdout) == (1, True)


def test_a_plan_is_a_scenario():
    plan = json.loads(simulate("nodes --shapes shapes.yaml -o json").stdout)
    Path("plan.json").write_text(json.dumps(plan["scenario"]))
    [placed] = json.loads(simulate("--scenario plan.json -o json").stdout)["placements"]
    assert placed["to"] == plan["placements"][0]["to"]


@pytest.mark.parametrize(
    ("command", "problem"),
    [
        ("replicas", "give either NAMESPACE/NAME or --manifest"),
        ("replicas --manifest cluster.yaml", "cluster.yaml: must hold one Pod"),
        ("nodes --shapes prices.yaml", "prices.yaml: must be a list of shapes"),
        ("nodes --prices prices.yaml", "prices.yaml: prices: has no price for any"),
        ("nodes --prices prices.yaml --shapes shapes.yaml", "not both"),
        ("nodes --shapes absent.yaml", "absent.yaml: "),
    ],
)
def test_bad_input(command, problem):
    result = simulate(command)
    assert (result.exit_code, result.stdout) == (2, "")
    assert problem in result.stderr


def test_a_doubt_exits_with_3_until_its_kind_is_accepted():
    cluster = Path("cluster.yaml")
    cluster.write_text(cluster.read_text().replace("ReplicaSet", "StatefulSet"))
    assert simulate("resilience").exit_code == 3
    assert simulate("resilience --ignore-kind StatefulSet").exit_code == 0


def test_an_error_in_a_step_names_its_option_and_not_the_file_of_the_question():
    result = simulate("nodes --shapes shapes.yaml --lose-zone z")
    assert (result.exit_code, "--lose-zone: no node is in the zone z" in result.stderr) == (2, True)


def test_spare_takes_prices():
    Path("prices.yaml").write_text("main: 0.2")
    result = simulate("spare --prices prices.yaml --ignore-zones")
    assert (result.exit_code, "That would save" in result.stdout) == (0, True)
    assert re.search(r"Node +Price +Pods", result.stdout)
    Path("prices.yaml").write_text("nothing: 1")
    refused = simulate("spare --prices prices.yaml")
    assert (refused.exit_code, "prices.yaml: prices: has no price" in refused.stderr) == (2, True)


def test_node_claims_are_saved_and_the_nodes_without_one_are_named():
    cluster = instance_types(SIZES[1]), node_pool(limits={"cpu": "4"}), *pending(2, "4")
    Path("cluster.yaml").write_text(json.dumps(listing(*cluster)))
    result = simulate("nodes --node-claims claims.yaml")
    assert (result.exit_code, "Saved 1 NodeClaim to claims.yaml." in result.stdout) == (0, True)
    assert "claims.yaml: No NodeClaim is made for 1 node of general/medium" in result.stderr
    assert Path("claims.yaml").read_text().count("kind: NodeClaim") == 1
    failed = simulate("nodes --node-claims absent/claims.yaml")
    assert (failed.exit_code, "absent/claims.yaml: cannot be written" in failed.stderr) == (2, True)


def test_a_plan_without_nodes_leaves_no_earlier_claims_in_the_file():
    Path("claims.yaml").write_text("kind: NodeClaim")
    assert simulate("nodes --node-claims claims.yaml").exit_code == 1
    assert "kind:" not in Path("claims.yaml").read_text()
