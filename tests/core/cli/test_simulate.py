import yaml

from tests.core.build import node, pod
from tests.core.cli.running import CLUSTER, as_json, run


def test_the_contract(dump):
    found = as_json("simulate", "-f", dump(*CLUSTER))
    # The urgent pod is tried first, but is bound only at its second attempt.
    assert found["placements"] == [
        {"pod": "default/web", "from": None, "to": "big"},
        {"pod": "default/urgent", "from": None, "to": "big"},
    ]
    assert found["preempted"] == [{"pod": "default/batch", "from": "big", "by": "default/urgent"}]
    huge, held = found["unschedulable"]
    assert (huge["pod"], huge["message"][:24]) == ("ml/huge", "0/3 nodes are available:")
    assert held == {
        "pod": "default/held",
        "message": "waiting for scheduling gates: [example.com/quota]",
    }
    assert list(found["timing"]) == ["loadSeconds", "scheduleSeconds", "decisions"]
    assert found["timing"]["decisions"] >= 5


def test_yaml_says_what_json_says(dump):
    argv = "simulate", "-f", dump(*CLUSTER)
    one, other = yaml.safe_load(run(*argv, "-o", "yaml").stdout), as_json(*argv)
    assert one | {"timing": None} == other | {"timing": None}


def test_the_table_and_the_exit_code(dump):
    result = run("simulate", "-f", dump(*CLUSTER))
    assert result.exit_code == 1
    assert result.stdout.startswith(
        "2 of 4 pending pods would be placed, and 1 pod preempted; 2 would stay Pending.\n"
    )
    result = run("simulate", "-f", dump(node("n1"), *(pod(f"p{i}") for i in range(60))))
    assert result.exit_code == 0
    assert "and 10 more: see -o json" in result.stdout


def test_a_namespace_narrows_the_report_and_the_exit_code(dump):
    path = dump(*CLUSTER)
    found = as_json("simulate", "-f", path, "-n", "ml")
    assert (found["placements"], len(found["unschedulable"])) == ([], 1)
    result = run("simulate", "-f", path, "-n", "shop")
    assert (result.exit_code, result.stdout) == (0, "No pod in shop is waiting for a node.\n")
