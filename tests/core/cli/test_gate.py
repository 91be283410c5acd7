"""`simulate --apply` as a pipeline uses it."""

import pytest
import yaml

from tests.support.build import ZONE
from tests.support.builders.what_if import N1, TWO, apart, running, workload
from tests.support.cli import as_json, run
from tests.support.manifests import container, manifest

DATABASE = manifest("example.com/v1", "Database", "main", spec={"replicas": 3})


def web(cpu="1"):
    return workload("web", 2, cpu, affinity=apart("web", ZONE))


def piped(cluster, *manifests, options=(), before=""):
    text = before + yaml.safe_dump_all(manifests, explicit_start=True)
    return run("simulate", "-f", cluster, "--apply", "-", *options, stdin=text)


def test_stdin_as_helm_writes_it(dump):
    cluster = dump(*running(*TWO, web()))
    chatter = "Pulled: registry.test/web:1\nDigest: sha256:0\n---\n# Source: web/empty.yaml\n"
    assert piped(cluster, web(), before=chatter).exit_code == 0
    assert piped(cluster, web("2"), before=chatter).exit_code == 1


def test_the_default_namespace_reaches_a_scenarios_manifests(dump, tmp_path):
    scenario = tmp_path / "scenario.yaml"
    scenario.write_text(yaml.safe_dump({"steps": [{"apply": [web()]}]}))
    found = as_json("simulate", "-f", dump(*TWO), "--scenario", str(scenario), "-n", "shop")
    assert found["rollouts"][0]["workload"] == "shop/Deployment/web"


def test_a_fix_says_which_other_workloads_it_may_leave_stalled(dump):
    stalling = web("2"), workload("big", 1, "64")
    result = piped(dump(*running(*TWO, web())), *stalling, options=("-o", "markdown"))
    assert "Set maxUnavailable: 1" in result.stdout
    assert "It is not proven to help default/big." in result.stdout


def test_empty_input_never_passes(dump):
    result = piped(dump(N1))
    assert (result.exit_code, result.stderr) == (2, "Error: stdin: holds no manifests\n")
    assert "only once" in piped("-", web()).stderr


def test_a_kind_is_not_judged_until_it_is_accepted(dump):
    result = piped(dump(N1), DATABASE, options=("-n", "db"))
    assert (result.exit_code, "db/Database/main" in result.stdout) == (3, True)
    assert piped(dump(N1), DATABASE, options=("--ignore-kind", "Cache,database")).exit_code == 0


@pytest.fixture
def folder(tmp_path):
    def write(**files):
        for name, document in files.items():
            path = tmp_path / "manifests" / name.replace("_", ".")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(yaml.safe_dump(document))
        return str(tmp_path / "manifests")

    return write


def test_a_folder_is_one_change(dump, folder):
    files = {
        "a_yaml": workload("a", 1),
        "deep/b_yml": workload("b", 1),
        "values_yaml": {"kind": "Job"},
    }
    path = folder(**files, README_md="hello", **{"_git/c_yaml": workload("c", 1)})
    found = as_json("simulate", "-f", dump(N1), "--apply", path)
    assert [each["workload"] for each in found["rollouts"]] == [
        f"default/Deployment/{n}" for n in "ab"
    ]


GREEDY = workload("b", containers=[container({"cpu": "2"}, {"cpu": "1"})])


@pytest.mark.parametrize(
    ("files", "error"),
    [
        ({"b_yaml": GREEDY}, "b.yaml: Deployment default/b: spec.template."),
        ({"b_yaml": workload("b", "many")}, "b.yaml: Deployment default/b: spec.replicas: "),
        ({"Chart_yaml": {"apiVersion": "v2"}}, "manifests: is a Helm chart: pipe `helm template`"),
        ({"kustomization_yaml": {}}, "manifests: is a kustomization"),
    ],
)
def test_an_error_in_a_folder_names_its_file(dump, folder, files, error):
    result = run("simulate", "-f", dump(N1), "--apply", folder(a_yaml=workload("a"), **files))
    assert (result.exit_code, error in result.stderr) == (2, True)


def test_a_dump_that_was_made_without_quotas_is_not_judged(dump):
    cluster = running(*TWO, workload("web", 1), workload("agent", kind="DaemonSet"))
    narrow = [each for each in cluster if each["kind"] != "ControllerRevision"]
    assert piped(dump(*cluster), workload("web", 2)).exit_code == 0
    result = piped(dump(*narrow), workload("web", 2))
    assert (result.exit_code, "made without resourcequotas" in result.stdout) == (3, True)
    assert piped(dump(*narrow), workload("web", 1)).exit_code == 0


def test_markdown_is_short_and_leads_with_the_result(dump):
    others = [workload(f"app{number}", 1, "10m") for number in range(30)]
    cluster = dump(*running(*TWO, web(), *others))
    lines = piped(
        cluster, web("2"), DATABASE, *others, options=("-o", "markdown")
    ).stdout.splitlines()
    assert lines[0] == "### kscheduler: this change fails"
    assert lines[2].startswith("The rollout of default/web would stall with 0 of 2 pods updated")
    assert any(
        line.startswith("| default/Deployment/web | stalls | 0 of 2 | 2 | 1 |") for line in lines
    )
    assert "| default/Database/main | it may make pods, as its spec has replicas |" in lines
    assert len(lines) < 25


def test_markdown_keeps_a_manifest_s_text_as_text(dump):
    name = "x|<img src=a>[b](https://c.test) @team\n# d"
    text = piped(
        dump(N1), DATABASE | {"metadata": {"name": name}}, options=("-o", "markdown")
    ).stdout
    assert "x\\|\\<img src=a\\>\\[b\\](https:&#8203;//c.test) @&#8203;team\\\\n#&#8203; d" in text
