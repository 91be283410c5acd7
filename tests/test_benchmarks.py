"""The speed benchmark still runs, at a size where its figures mean nothing."""

import json
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.full
def test_the_race_and_the_large_cluster(kube_binaries, tmp_path):
    command = [
        sys.executable,
        "-m",
        "benchmarks.speed",
        "race",
        "growth",
        "large",
        "--nodes",
        "100",
    ]
    command += ["--workload", "varied", "--json", tmp_path / "figures.json"]
    subprocess.run(command, cwd=Path(__file__).parents[1], check=True)
    figures = {f["name"]: f["value"] for f in json.loads((tmp_path / "figures.json").read_text())}
    assert {"varied: bindings, dashboard", "varied: ten times the pods", "a fork"} <= figures.keys()
    assert min(figures.values()) > 0
