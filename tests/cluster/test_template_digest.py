"""Template digests against what a real API server and its controllers make of a manifest."""

import json
from copy import deepcopy
from pathlib import Path

import pytest
import yaml
from msgspec.structs import replace

from scheduler_core.cluster.reader import read_cluster
from scheduler_core.cluster.target import Target
from scheduler_core.model.decoding import decode_as, decode_json
from scheduler_core.model.kinds import KINDS
from scheduler_core.model.template_digest import same_template, template_of
from scheduler_core.model.workloads import ControllerRevision, CronJob, ReplicaSet
from tests.support.cluster.api import ApiError, url_of
from tests.support.manifests import workload
from tests.support.waiting import eventually

TEMPLATES = yaml.safe_load(Path(__file__).with_name("templates.yaml").read_text())
MODELS = KINDS | {"CronJob": CronJob}
OWNERS = "Deployment", "StatefulSet", "DaemonSet"
ZEROS = {bool: False, int: 0, str: "", dict: {}, list: []}


def dry_run(api, manifest):
    return api.call("POST", url_of(manifest, named=False) + "?dryRun=All", manifest)


def template(manifest):
    return template_of(decode_as(manifest, MODELS[manifest["kind"]]))


@pytest.mark.parametrize("kind", [*OWNERS, "ReplicaSet", "ReplicationController", "Job", "CronJob"])
def test_a_manifest_has_the_digest_of_what_is_served(module_api, kind):
    digests = set()
    for name, written in TEMPLATES.items():
        manifest = workload(kind, name, written)
        applied = template(manifest)
        served = json.dumps(dry_run(module_api, manifest)).encode()
        live = template_of(decode_json(served, MODELS[kind], live=True))
        assert applied.digest == live.digest != "", name
        assert same_template(applied, live) is True, name
        assert same_template(applied, replace(live, digest="")) is None, name
        digests.add(live.digest)
    assert len(digests) == len(TEMPLATES)


def edits(data):
    """Copies in which one field or item is left out, or is zero."""
    for key, value in data.items() if isinstance(data, dict) else enumerate(data):
        without = deepcopy(data)
        del without[key]
        yield without
        others = [ZEROS[type(value)]] if value and type(value) in ZEROS else []
        for other in (*others, *(edits(value) if isinstance(value, dict | list) else ())):
            changed = deepcopy(data)
            changed[key] = other
            yield changed


@pytest.mark.parametrize("name", TEMPLATES)
def test_digests_are_equal_just_if_the_server_stores_the_same(module_api, name):
    first = dry_run(module_api, workload("DaemonSet", name, TEMPLATES[name]))
    stored, digest, outcomes = first["spec"]["template"], template(first).digest, set()
    for spec in (*edits(TEMPLATES[name]["spec"]), *edits(stored["spec"])):
        manifest = workload("DaemonSet", name, TEMPLATES[name] | {"spec": spec})
        try:
            served = dry_run(module_api, manifest)
        except ApiError:
            continue
        same = served["spec"]["template"] == stored
        assert (template(manifest).digest == digest) == same, spec
        outcomes.add(same)
    assert outcomes == {True, False}


def test_replica_sets_and_revisions_have_their_owners_digests(api):
    manifests = [workload(kind, *each) for kind in OWNERS for each in TEMPLATES.items()]
    api.create_all(manifests)

    def made():
        snapshot = read_cluster(Target(str(api.kubeconfig())))
        found = [*snapshot.of(ReplicaSet), *snapshot.of(ControllerRevision)]
        return found if len(found) == len(manifests) else None

    with api.controller_manager(*(f"{kind.lower()}-controller" for kind in OWNERS)):
        found = eventually(made)
    assert {
        (each.metadata.controller.kind, each.metadata.controller.name): template_of(each).digest
        for each in found
    } == {(each["kind"], each["metadata"]["name"]): template(each).digest for each in manifests}
