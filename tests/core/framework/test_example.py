"""The example plugin, built into a wheel and found by its entry point, and the guide's code."""

import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from scheduler_core import InputError
from tests.core.framework.config_cases import on
from tests.support.build import engine_of, explain, node, pod
from tests.support.manifests import manifest
from tests.support.rig import Rig, engine_with

ROOT = Path(__file__).parents[3]
EXAMPLE = ROOT / "examples/network-close"
REGION = "topology.kubernetes.io/region"
DB = {"app": "db"}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder]
    subprocess.run(build, cwd=EXAMPLE, check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder)
    return folder


@pytest.fixture
def engine(site, monkeypatch):
    monkeypatch.syspath_prepend(site)

    def configured(**args):
        own = [{"name": "NetworkClose", "args": args}]
        sets = {"multiPoint": on("NetworkClose")}
        return engine_of(profiles=[{"plugins": sets, "pluginConfig": own}])

    return configured


def test_kscheduler_explain_shows_that_it_decided(site):
    def decision(*options):
        argv = [Path(sys.executable).with_name("kscheduler"), "explain", "shop/web", "-o", "json"]
        output = subprocess.check_output(
            [*argv, "-f", "cluster.yaml", *options],
            cwd=EXAMPLE,
            env=os.environ | {"PYTHONPATH": str(site)},
        )
        return json.loads(output)["decisions"][0]

    assert decision()["node"] == "b1"
    close = decision("--config", "scheduler.yaml")
    assert (close["node"], close["decidedBy"]) == ("a2", "NetworkClose")
    assert [node["scores"].get("NetworkClose") for node in close["nodes"]] == [None, 100, 0]


def column(engine, service, selector=DB):
    nodes = [
        node(name, zone=name[:2], labels={REGION: name[0]}) for name in ("aa1", "aa2", "ab1", "ba1")
    ]
    others = [
        manifest("v1", "Service", "db", {"namespace": "default"}, spec={"selector": selector}),
        pod("db", on="aa1", labels=DB),
        pod("going", on="ba1", labels=DB, meta={"deletionTimestamp": "2025-01-01T00:00:00Z"}),
        pod("foreign", on="ba1", labels=DB, meta={"namespace": "other"}),
    ]
    web = pod("web", labels={"network-close.example.com/service": service})
    scores = explain("web", *nodes, *others, web, engine=engine).decision.scores
    return next((each for each in scores if each.plugin == "NetworkClose"), None)


def test_closer_nodes_score_higher(engine):
    scores = column(engine(), "db")
    assert scores.values.tolist() == [100, 66, 33, 0]
    assert scores.detail(1) == "Service default/db has 1 pod in topology.kubernetes.io/zone=aa"


@pytest.mark.parametrize(
    ("service", "selector", "words"), [("x", DB, "does not exist"), ("db", {}, "has no selector")]
)
def test_a_service_that_leads_nowhere_scores_nothing(engine, service, selector, words):
    scores = column(engine(), service, selector)
    assert not scores.values.any()
    assert scores.detail(0).endswith(words)


def test_a_pod_that_names_no_service_is_skipped(engine):
    assert column(engine(), "") is None


def test_bad_arguments_are_refused_at_their_field(engine):
    with pytest.raises(InputError, match=r"pluginConfig\[0\].args.topologyKeys: needs at least"):
        engine(topologyKeys=[])


def test_the_example_uses_only_the_public_api():
    source = (EXAMPLE / "network_close/__init__.py").read_text()
    assert re.findall(r"scheduler_core[\w.]*", source) == ["scheduler_core.plugin_api"]


def test_the_guides_plugins_work():
    guide, names = (ROOT / "docs/plugins.md").read_text(), {}
    for code in re.findall(r"```python\n(from .*?)```", guide, re.DOTALL):
        exec(code, names)
    engine = engine_with(names["OneDatabase"], names["FewPods"], names["Pairs"])
    mine = DB | {"pair": "x"}
    rig = Rig(node("n1"), node("n2"), pod("a", labels=mine), engine=engine).run()
    assert rig.bound == []
    rig.put(pod("b", labels=mine), pod("c", labels=DB)).run()
    assert sorted(rig.bound) == ["a", "b"]
    assert "2 node(s) already run a database" in rig.attempts("c")[0].message
