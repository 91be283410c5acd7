"""Template digests on every way in and out. tests/cluster checks them against an API server."""

import json
from datetime import UTC, datetime

import pytest
import yaml
from msgspec.structs import replace

from scheduler_core.history.journal import decode_journal, encode_journal
from scheduler_core.model.decoding import decode_as, decode_json, decode_object, to_manifest
from scheduler_core.model.kinds import KINDS
from scheduler_core.model.snapshot import Snapshot
from scheduler_core.model.template_digest import TEMPLATE_PATHS, same_template, template_of
from scheduler_core.model.workloads import ControllerRevision, RevisionData
from scheduler_core.snapshot import dumps, loads
from scheduler_core.state import Put
from tests.support.manifests import SERVED, listing, manifest, workload

RESTARTED = "kubectl.kubernetes.io/restartedAt"


def written(env="a", meta=None, image="app", **spec):
    containers = [{"name": "c", "image": image, "env": [{"name": "K", "value": env}]}]
    labels = {"labels": {"app": "web"}}
    return {"metadata": labels | (meta or {}), "spec": {"containers": containers, **spec}}


def revision(data, **meta):
    return manifest("apps/v1", "ControllerRevision", "web", SERVED | meta, data=data, revision=1)


def owner(kind, template):
    if kind == "ControllerRevision":
        return revision({"spec": {"template": template | {"$patch": "replace"}}})
    return workload(kind, "web", template)


def template(kind="Deployment", **options):
    return template_of(decode_object(owner(kind, written(**options))))


@pytest.mark.parametrize("model", TEMPLATE_PATHS, ids=lambda model: model.__name__)
def test_every_way_in_and_out_gives_one_digest(model):
    given = owner(model.__name__, written())
    first = decode_as(given, model)
    found = [decode_json(json.dumps(given).encode(), model), decode_as(to_manifest(first), model)]
    if model in KINDS.values():
        forms = given, listing(given)
        snapshots = [loads(f(x).encode()) for f in (json.dumps, yaml.safe_dump) for x in forms]
        found += [each.objects[0] for each in (*snapshots, loads(dumps(snapshots[0])))]
        [(_, change)] = decode_journal(encode_journal([(datetime.now(UTC), Put(first))]))
        found.append(change.obj)
    digest = template_of(first).digest
    assert len(digest) == 16
    assert {template_of(each).digest for each in found} == {digest}
    assert template_of(decode_as(owner(model.__name__, written("b")), model)).digest != digest


def test_unquoted_yaml_is_read_as_kubectl_reads_it():
    text = yaml.safe_dump(owner("Deployment", written(overhead={"cpu": 0.5}, hostPID="YES")))
    [obj] = loads(text.replace("'YES'", "yes").encode()).objects
    assert obj.spec.template.digest == template(overhead={"cpu": "500m"}, hostPID=True).digest != ""


def test_digests_stay_as_they_were_stored():
    assert template().digest == "985fd6459098b52c"


def test_a_field_of_a_later_kubernetes_counts():
    assert len({template(hostTime=value).digest for value in (None, False, 0, "", {})}) == 5
    assert template(hostTime=None).digest == template().digest


def test_an_unknown_digest_stays_unknown():
    obj = decode_object(owner("Deployment", written()))
    obj = replace(obj, spec=replace(obj.spec, template=replace(obj.spec.template, digest="")))
    assert loads(dumps(Snapshot([obj]))).objects == [obj]
    assert decode_object(to_manifest(obj)) == obj


def test_a_digest_is_not_believed_beside_fields_that_are_never_stored():
    claimed = written("b") | {"digest": template().digest}
    assert decode_object(owner("Deployment", claimed)).spec.template.digest == ""


@pytest.mark.parametrize("label", ["pod-template-hash", "rollouts-pod-template-hash"])
def test_hash_labels_do_not_count(label):
    hashed = template("ReplicaSet", meta={"labels": {"app": "web", label: "abc"}})
    assert hashed.digest == template().digest
    assert same_template(template(), replace(hashed, digest="")) is None


def test_only_a_job_gets_its_labels_from_the_server():
    named = {"labels": {"app": "web", "job-name": "web"}}
    assert same_template(template("Job"), template("Job", meta=named)) is True
    assert same_template(template(), template(meta=named)) is False


def test_a_restart_survives_an_apply():
    monday, friday = (template(meta={"annotations": {RESTARTED: day}}) for day in ("Mon", "Fri"))
    assert len({template().digest, monday.digest, friday.digest}) == 3
    assert same_template(template(), monday) is same_template(monday, monday) is True
    assert same_template(friday, monday) is same_template(monday, template()) is False
    assert same_template(template(env="b"), monday) is False


@pytest.mark.parametrize(
    ("options", "same"),
    [
        ({"env": "b"}, None),
        ({"activeDeadlineSeconds": 5}, None),
        ({"image": "other"}, False),
        ({"meta": {"labels": {"app": "other"}}}, False),
    ],
)
def test_without_a_digest_only_kept_fields_tell(options, same):
    assert same_template(template(**options), replace(template(), digest="")) is same
    assert same_template(template(**options), template()) is False


def test_a_template_that_was_edited_after_decoding_differs():
    live = template()
    assert same_template(replace(live, spec=replace(live.spec, node_name="n1")), live) is False


@pytest.mark.parametrize(("kind", "same"), [("Deployment", True), ("StatefulSet", False)])
def test_other_units_matter_where_templates_are_compared_as_text(kind, same):
    pair = (template(kind, overhead={"memory": amount}) for amount in ("1Ki", "1024"))
    assert same_template(*pair) is same


def test_a_template_that_cannot_be_digested_still_loads():
    given = owner("Deployment", written(hostAliases="none"))
    assert loads(json.dumps(given).encode()).objects[0].spec.template.digest == ""


@pytest.mark.parametrize(
    "data",
    [
        None,
        "text",
        [1],
        {"spec": 5},
        {"size": "HUGE"},
        {"spec": {"template": []}},
        {"spec": {"template": {"spec": {"domain": {}, "nodeSelector": {"a": "b"}}}}},
        {"spec": {"template": {"spec": {"nodeSelector": {"a": "b"}}}}},
        {"spec": {"template": {"$patch": "replace", "spec": {"containers": 5}, "metadata": 5}}},
    ],
)
@pytest.mark.parametrize("live", [False, True])
def test_the_data_of_other_controllers_is_dropped(data, live):
    text = json.dumps(revision(data)).replace('"HUGE"', "1e999").encode()
    assert decode_json(text, ControllerRevision, live=live).data == RevisionData()
    assert decode_as(revision(data), ControllerRevision, live=live).data == RevisionData()
