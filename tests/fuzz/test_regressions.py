"""What fuzzing, and files saved in other ways, have found."""

import json

import pytest

from scheduler_core import InputError, rehearse
from scheduler_core.analysis.replay import from_dump
from scheduler_core.framework.config import parse_config
from scheduler_core.model.duration import parse_duration
from scheduler_core.model.selector_syntax import parse_selector
from scheduler_core.simulate.scenario import Scenario, Step
from tests.fuzz.guards import guarded
from tests.support.build import NOW, config, engine_of, node, pod, snapshot_of
from tests.support.builders.snapshots import loaded, names, zipped
from tests.support.builders.what_if import app, member
from tests.support.cli import run
from tests.support.manifests import listing, manifest
from tests.support.rig import Rig


def made(time):
    return {"creationTimestamp": time}


def test_a_drivers_parameters_keep_their_values_in_yaml():
    [read] = loaded("""
        apiVersion: resource.k8s.io/v1
        kind: DeviceClass
        metadata: {name: gpu}
        spec:
          config: [{opaque: {driver: a, parameters: {share: 0.5, modes: [yes, 0x10]}}}]
        """).objects
    assert read.spec.config[0].opaque.parameters == {"share": 0.5, "modes": [True, 16]}


def test_free_form_json_is_held_to_the_depth_of_yaml():
    deep = json.loads('{"a":' * 200 + "1" + "}" * 200)
    with pytest.raises(InputError, match="config: is nested more than 100 levels deep"):
        parse_config(json.dumps(config(leaderElection=deep)).encode())
    spec = {"config": [{"opaque": {"driver": "a", "parameters": deep}}]}
    with pytest.raises(InputError, match=r"DeviceClass gpu: spec.config\[0\].opaque: is nested"):
        loaded(manifest("resource.k8s.io/v1", "DeviceClass", "gpu", spec=spec))


@pytest.mark.parametrize("time", ["9999-12-31T23:59:59Z", "0001-01-01T00:00:00+14:00"])
def test_a_time_at_the_calendars_end_sets_no_clock(time):
    odd = pod("odd", meta=made(time))
    assert snapshot_of(odd).taken_at is None
    snapshot = snapshot_of(node("n1"), odd, pod("web", meta=made(NOW.isoformat())))
    assert len(rehearse(snapshot, Scenario())[1].placements) == 2
    recording = from_dump(snapshot)
    assert snapshot.taken_at == recording.start == recording.end == NOW


def test_a_zone_with_seconds_is_refused_as_it_could_not_be_stored():
    with pytest.raises(InputError, match="creationTimestamp: must have a zone of whole minutes"):
        snapshot_of(pod("web", meta=made("2025-01-01T00:00:00+00:00:30")))


@pytest.mark.parametrize("digits", [400, 5000])
def test_a_budgets_percentage_of_hundreds_of_digits_is_refused(digits):
    spec = {"selector": app("web"), "minAvailable": "9" * digits + "%"}
    budget = manifest("policy/v1", "PodDisruptionBudget", "web", spec=spec)
    snapshot = snapshot_of(node("n1"), member("web-1", "n1"), budget)
    with pytest.raises(InputError, match="PodDisruptionBudget default/web: spec: "):
        rehearse(snapshot, Scenario(steps=(Step(drain="n1"),)))


def test_a_backoff_of_aeons_does_not_overflow_the_clock():
    engine = engine_of(podInitialBackoffSeconds=2**62, podMaxBackoffSeconds=2**62)
    rig = Rig(pod("web"), engine=engine).run()
    assert rig.put(node("n1")).run().bound == ["web"]


def test_a_duration_is_no_longer_than_go_allows():
    assert parse_duration("2562047h") == 2562047 * 3600
    with pytest.raises(InputError, match="longer than the 292 years"):
        parse_duration("2562048h")


def test_a_long_run_of_digits_is_soon_found_to_be_no_duration():
    with guarded(), pytest.raises(InputError, match="is not a duration"):
        parse_duration("1" * 200_000)


def test_a_selector_with_very_many_commas_is_soon_read():
    with guarded(), pytest.raises(InputError, match="is not a selector"):
        parse_selector("," * 300_000)


@pytest.mark.parametrize("kind", ["Node.", "Node ", "\uff2e\uff4f\uff44\uff45"])
def test_a_kind_with_a_stray_character_is_not_skipped_as_unknown(kind):
    with pytest.raises(InputError, match="kind: must be written Node"):
        snapshot_of(node("n1") | {"kind": kind}, pod("web"))


@pytest.mark.parametrize("comment", ["// exported today", "/* exported today */"])
def test_a_comment_above_json_is_named_as_the_cause(comment):
    with pytest.raises(InputError, match="dump: begins with a comment"):
        loaded(f"{comment}\n{json.dumps(node('n1'), indent=2)}")


def test_a_misspelt_manifest_does_not_pass_and_is_named_in_csv(tmp_path):
    (cluster := tmp_path / "cluster.json").write_text(json.dumps(node("n1")))
    (new := tmp_path / "new.json").write_text(json.dumps(manifest("apps/v1", "Deploymnet", "web")))
    result = run("simulate", "-f", str(cluster), "--apply", str(new), "-o", "csv")
    assert result.exit_code == 3
    assert "default/Deploymnet/web,,,notJudged" in result.stdout


def test_a_misspelt_list_is_not_skipped_with_all_its_items():
    with pytest.raises(InputError, match="kind: must be written List"):
        loaded(listing(node("n1"), kind="list"))


def test_a_zip_member_without_a_name_is_passed_over():
    # A name ends at its first NUL.
    packed = zipped({"Xnameless": "", "nodes.json": node("n1")}).replace(b"Xname", b"\0name")
    assert names(loaded(packed)) == ["Node n1"]
