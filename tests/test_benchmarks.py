"""The speed benchmark still runs, at a size where its figures mean nothing."""

import importlib
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from benchmarks.speed import processes
from benchmarks.speed.figures import Figure, Row
from benchmarks.speed.helm_cluster import write_input
from benchmarks.speed.questions import QUESTIONS
from tests.support.cli import run


def figures_of(tmp_path, *arguments):
    path = tmp_path / "figures.json"
    command = [sys.executable, "-m", "benchmarks.speed", *arguments, "--json", path]
    subprocess.run(command, cwd=Path(__file__).parents[1], check=True)
    figures = {each["name"]: each for each in json.loads(path.read_text())}
    assert min(each["value"] for each in figures.values()) > 0
    return figures


@pytest.mark.full
def test_the_race_and_the_large_cluster(kube_binaries, tmp_path):
    parts = "race", "growth", "large"
    figures = figures_of(tmp_path, *parts, "--nodes", "100", "--workload", "varied")
    assert {"varied: bindings, dashboard", "varied: ten times the pods", "a fork"} <= figures.keys()


@pytest.mark.full
def test_the_race_against_the_release(kube_binaries, tmp_path):
    figures = figures_of(tmp_path, "race", "--race-release", "--nodes", "100")
    assert figures["varied: schedule, a binding, ms: faster by"]["at_least"] == 1


@pytest.mark.full
def test_the_questions_against_the_release(tmp_path):
    chosen = "--question", "replicas", "--question", "load-yaml"
    figures = figures_of(tmp_path, "questions", "--nodes", "150", *chosen)
    old, new = figures["replicas: release"], figures["replicas: now"]
    assert figures["replicas: faster by"]["value"] == old["value"] / new["value"]
    assert "more replicas of team-1/w1 fit" in old["note"]
    assert old["note"].split()[0] == new["note"].split()[0]
    assert figures["load-yaml: memory grows by"]["at_most"] == 12


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("questions") / "input"
    write_input(folder, 3, seed=1)
    # Resizing every workload of so full a cluster takes seconds.
    metrics = json.loads((folder / "metrics.json").read_text())
    (folder / "metrics.json").write_text(json.dumps(metrics | {"items": metrics["items"][:3]}))
    return folder


ANSWERS = {
    "nodes": "Pending pod",
    "spare": "could be emptied",
    "spare-ignore-zones": "1 of 3 nodes could be emptied",
    "resilience": "zone",
    "replay": "bin-packing",
    "right-size": "Right-sizing",
    "zone-loss": "z0",
    "replicas": "more replicas of team-1/w1 fit",
    "fixes": "Lower the CPU request from 17 to 16",
}


@pytest.mark.parametrize("name", QUESTIONS)
def test_each_question_gets_an_answer(folder, monkeypatch, name):
    monkeypatch.chdir(folder)
    result = run(*QUESTIONS[name].argv)
    assert result.exit_code in processes.ANSWERED
    assert ANSWERS[name] in " ".join(re.findall(QUESTIONS[name].answer, result.stdout))


def test_both_dumps_hold_the_same_objects(folder):
    as_yaml = yaml.load((folder / "cluster.yaml").read_text(), yaml.CSafeLoader)
    assert as_yaml == json.loads((folder / "cluster.json").read_text())


def test_every_benchmark_can_be_imported():
    """Most take too long to run here, and a renamed function is what breaks them."""
    root = Path(__file__).parents[1]
    modules = [path.relative_to(root).with_suffix("") for path in root.glob("benchmarks/**/*.py")]
    assert Path("benchmarks/node_plans") in modules
    for module in modules:
        importlib.import_module(".".join(module.parts))


def test_a_crash_is_not_timed_as_an_answer(tmp_path):
    def timed(code):
        return processes.run([sys.executable, "-c", f"print('no'); {code}"], tmp_path)

    assert timed("exit(3)").output == "no\n"
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        timed("1 / 0")


def test_a_row_says_whether_its_target_is_met():
    row = Row("spare", Figure("now", 2.0, "s", note="No."), Figure("faster", 3.5, "", at_least=4))
    assert [" ".join(line.split()) for line in str(row).splitlines()] == [
        "spare 2.00 s 3.50 (MISSED: at least 4)",
        "now: No.",
    ]
