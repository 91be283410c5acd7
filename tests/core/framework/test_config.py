"""Reading a KubeSchedulerConfiguration, and what its settings do."""

import json
import re
from pathlib import Path

import pytest
import yaml

from scheduler_core import InputError, build_engine, read_config
from scheduler_core.framework.config import config_digest, dump_config, parse_config
from scheduler_core.plugin_api import NodeFilter
from tests.core.framework import config_cases as cases
from tests.core.framework.config_cases import FIT, off, on, plugins
from tests.support.build import config, engine_of, node, pod
from tests.support.manifests import listing, manifest
from tests.support.rig import Rig, engine_with, everywhere, plugin_of, raising

PACKING = config(**cases.strategy("MostAllocated"))


def engine_for(fields):
    # These extenders are never called.
    return engine_of(**json.loads(json.dumps(fields).replace(cases.URL, "https://127.0.0.1")))


def profile_of(fields):
    return engine_for(fields).profiles["default-scheduler"]


def config_map(**texts):
    return manifest("v1", "ConfigMap", "scheduler", data=texts)


@pytest.mark.parametrize(("fields", "field"), cases.REFUSED.values(), ids=cases.REFUSED)
def test_an_error_names_the_field(fields, field):
    with pytest.raises(InputError) as raised:
        engine_for(fields)
    assert raised.value.field.startswith(field)


def test_an_unknown_plugin_gets_the_closest_name():
    with pytest.raises(InputError, match=r"'nodeResourceFit'; the closest .* 'NodeResourcesFit'"):
        engine_for(plugins(score=on("nodeResourceFit")))


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        (plugins(score=off("ImageLocalty")), "plugins.score.disabled[0] has no effect"),
        (cases.args("NodeResourceFit"), "closest known name is 'NodeResourcesFit'"),
        (cases.args("NodePorts", port=1), "NodePorts takes no arguments"),
    ],
)
def test_what_kube_scheduler_ignores_gets_a_warning(fields, words):
    (warning,) = engine_for(fields).warnings
    assert words in warning


@pytest.mark.parametrize(
    ("sets", "weight"),
    [
        ({}, 3),
        ({"multiPoint": on("TaintToleration")}, 1),
        ({"multiPoint": on(("TaintToleration", 8))}, 8),
        ({"multiPoint": on(("TaintToleration", 8)), "score": on("TaintToleration")}, 1),
        ({"score": off("TaintToleration")}, None),
    ],
)
def test_weights(sets, weight):
    assert profile_of(plugins(**sets)).weights.get("TaintToleration") == weight


def test_a_filter_listed_again_goes_first_and_one_disabled_and_enabled_goes_last():
    sets = plugins(filter=off("NodeName") | on("NodeName", FIT))
    order = [plugin.name for plugin in profile_of(sets).filters]
    assert (order[0], order[-1]) == (FIT, "NodeName")


def test_each_pod_is_scheduled_by_its_own_profile():
    packer = PACKING["profiles"][0] | {"schedulerName": "packer"}
    engine = engine_for(cases.profiles("default-scheduler", packer))
    size = {"cpu": "1", "memory": "2Gi"}
    pods = pod("a", requests=size, schedulerName="packer"), pod("b", requests=size)
    rig = Rig(
        node("busy"), node("idle"), pod("old", on="busy", requests=size), *pods, engine=engine
    )
    chosen = [(r.decision.profile, r.decision.node) for r in rig.run().results]
    assert chosen == [("packer", "busy"), ("default-scheduler", "idle")]


def test_profiles_must_share_their_queue_sort():
    own = {"schedulerName": "b", "plugins": {"queueSort": off("*") | on("Mine")}}
    with pytest.raises(InputError, match=r"profiles\[1\].plugins.queueSort: all profiles share"):
        engine_of([everywhere()], **cases.profiles("a", own))


@pytest.mark.parametrize(
    ("plugin", "words"),
    [
        (everywhere(__init__=raising(OSError("no map"))), "Mine did not start: OSError"),
        (plugin_of(NodeFilter), "abstract method"),
        (everywhere(wakes_on=["Pod"]), "wakes_on is not a tuple of classes"),
    ],
)
def test_a_plugin_that_cannot_work_is_refused_at_the_start(plugin, words):
    with pytest.raises(InputError, match=words):
        engine_with(plugin)


@pytest.mark.parametrize(
    "documents",
    [
        [PACKING],
        [node("n1"), PACKING],
        [config_map(notes="hello", config=yaml.dump(PACKING))],
        [listing(config_map(other="x"), config_map(config=json.dumps(PACKING)))],
        [{"schedulerConfig": {"profiles": PACKING["profiles"]}, "pods": []}],
    ],
    ids=["alone", "among manifests", "ConfigMap", "List", "simulator"],
)
def test_the_config_is_found_in_its_wrapping(documents):
    found = parse_config(yaml.dump_all(documents).encode())
    assert found.profiles[0].plugin_config[0].args == {"scoringStrategy": {"type": "MostAllocated"}}


@pytest.mark.parametrize(
    ("documents", "words"),
    [
        ([node("n1")], "there is no KubeSchedulerConfiguration here"),
        ([PACKING, config_map(b=yaml.dump(PACKING))], "there are 2 configurations"),
        ([config_map(a=yaml.dump(config(parallelism=0)))], "ConfigMap scheduler, key a: parallel"),
    ],
)
def test_an_error_names_the_file(tmp_path, documents, words):
    path = tmp_path / "mine.yaml"
    path.write_text(yaml.dump_all(documents))
    with pytest.raises(InputError, match=f"mine.yaml: {words}"):
        read_config(path)


def test_a_stored_config_keeps_its_digest_and_no_key():
    engine = engine_of(trusted=False, **cases.extenders({"tlsConfig": {"keyData": "c2VjcmV0"}}))
    stored = dump_config(engine.config)
    assert b"c2VjcmV0" not in stored
    assert config_digest(parse_config(stored)) == engine.digest != build_engine().digest


def test_the_manuals_examples_are_valid():
    page = (Path(__file__).parents[3] / "docs/configuration.md").read_text()
    examples = re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)
    assert examples
    for example in examples:
        assert engine_of(**yaml.safe_load(example)).warnings == []
