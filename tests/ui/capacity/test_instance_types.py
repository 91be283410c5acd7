"""The list of instance types that is kept for a cluster."""

import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from kscheduler_ui.audit.models import AuditEntry
from kscheduler_ui.clusters.cache import open_cluster
from kscheduler_ui.clusters.models import Cluster
from kscheduler_ui.clusters.scope import Scope
from kscheduler_ui.moments.views import save_moment
from kscheduler_ui.process.bootstrap import apply_options
from kscheduler_ui.process.options import StartOptions
from kscheduler_ui.runs import lifecycle
from kscheduler_ui.runs.worker import perform
from scheduler_core import InputError
from scheduler_core.controllers.autoscalers.common.catalog import catalog_of
from scheduler_core.model.control_plane import UNKNOWN
from scheduler_core.model.instance_types import InstanceTypes
from scheduler_core.snapshot import loads
from tests.support.build import node, pod
from tests.support.builders.autoscalers import (
    SIZES,
    instance_type,
    instance_types,
    node_pool,
    pool_node,
)
from tests.support.dashboard.pages import stored, text
from tests.support.dashboard.running import Running
from tests.support.dashboard.runs import work
from tests.support.dashboard.site import run_of
from tests.support.manifests import listing

PAGE = "/clusters/prod/instance-types/"
API = "/api/v1/clusters/prod/instance-types"
HUGE = instance_type("huge", 64, 3.2, spot=1.1)
CLUSTER = node_pool(), pool_node("n1"), pod("train", requests={"cpu": "40"})


@pytest.fixture
def admin(signed_in):
    return signed_in("admin")


def upload(client, types, address=PAGE):
    return client.post(
        address, {"file": SimpleUploadedFile("aws.json", json.dumps(types).encode())}
    )


def known(slug="prod", revision=None):
    with open_cluster(Cluster.objects.get(slug=slug), revision) as at:
        return sorted(catalog_of(at.state).types)


def audited():
    return list(AuditEntry.objects.order_by("pk").values_list("action", flat=True))


def test_a_list_counts_at_once_for_every_snapshot_until_it_is_replaced_or_removed(admin):
    first = stored(*CLUSTER).revision
    stored(*CLUSTER, pod("more"))
    stored(*CLUSTER, name="other")
    assert known() == known(revision=first) == ["medium"]
    assert "No list is kept" in text(admin.get(PAGE))

    assert upload(admin, SIZES).status_code == 302
    assert known() == known(revision=first) == ["large", "medium", "small"]
    assert known("other") == ["medium"]
    upload(admin, [HUGE])
    upload(admin, [HUGE])
    assert known() == ["huge"]
    assert "huge – 64 128Gi 110 – a, b, c 3.2 1.1" in text(admin.get(PAGE))
    assert "No type has that in its name" in text(admin.get(PAGE, {"q": "tiny"}))

    admin.post(f"{PAGE}remove/")
    assert known() == known(revision=first) == ["medium"]
    assert admin.get(f"{PAGE}download/").status_code == 404
    assert [action for action in audited() if "instance types" in action] == [
        "set the instance types to the 3 types of aws.json",
        "set the instance types to the 1 type of aws.json",
        "removed the instance types",
    ]


def test_a_bad_file_changes_nothing(admin):
    stored(*CLUSTER)
    upload(admin, [HUGE])
    bad = [instance_type("odd", 2, -1)]
    assert "price: must be at least 0" in text(upload(admin, bad), 400)
    assert "price: must be at least 0" in upload(admin, bad, API).json()["detail"]
    assert known() == ["huge"]


def test_the_api_gives_back_a_file_that_it_takes(admin):
    stored(*CLUSTER)
    assert admin.get(API).status_code == 404
    assert upload(admin, SIZES, API).json() == {"cluster": "prod", "types": 3}
    given = admin.get(API).json()
    assert given == admin.get(f"{PAGE}download/").json()
    upload(admin, given, API)
    assert len([action for action in audited() if "instance types" in action]) == 1
    assert admin.delete(API).status_code == 204
    assert known() == ["medium"]


def test_a_run_uses_it(admin):
    cluster = stored(*CLUSTER[:2]).cluster
    request = {"steps": [{"apply": [CLUSTER[2]]}]}
    assert not run_of(cluster, "scenario", request).ok
    upload(admin, [HUGE])
    assert run_of(cluster, "scenario", request).ok


def test_parts_that_saw_different_lists_are_not_merged(admin):
    cluster = stored(*(node(f"n{index}", zone=str(index % 3)) for index in range(60))).cluster
    run = lifecycle.start(Scope(cluster, None), "resilience", {}, "ada")
    perform(run.pk)
    assert run.parts.count() > 1
    upload(admin, [HUGE])
    work()
    run.refresh_from_db()
    assert (run.state, run.verdict[-13:]) == ("failed", "Run it again.")


def test_it_stands_in_for_a_dumps_own_list_and_is_not_saved_with_a_moment(admin):
    running = Running(*CLUSTER, instance_types(SIZES[0]))
    running.observe("train")
    running.recorder.flush()
    upload(admin, [HUGE], "/clusters/demo/instance-types/")
    assert known("demo") == ["huge"]
    with open_cluster(Cluster.objects.get()) as at:
        (own,) = at.snapshot().of(InstanceTypes)
    saved, _ = save_moment(Scope(Cluster.objects.get(), None), "kept")
    assert list(loads(bytes(saved.data)).of(InstanceTypes)) == [own]
    admin.post("/clusters/demo/instance-types/remove/")
    assert known("demo") == [each.name for each in own.types] == ["small"]


def test_serve_takes_a_file_and_the_cluster_keeps_it(tmp_path):
    dump, types = tmp_path / "prod.json", tmp_path / "types.json"
    dump.write_text(json.dumps(listing(*CLUSTER)))

    def start(file):
        apply_options(StartOptions([str(dump)], None, None, None, None, "", UNKNOWN, file))

    with pytest.raises(InputError, match=r"types\.json: cannot be read"):
        start(str(types))
    assert not Cluster.objects.exists()
    types.write_text(json.dumps([HUGE]))
    start(str(types))
    start(None)
    assert known() == ["huge"]
    assert audited() == ["set the instance types to the 1 type of types.json"]


def test_a_run_says_how_to_fetch_the_node_pools_that_it_lacks():
    run = run_of(stored(pool_node("n1"), pool_node("n2")).cluster, "resilience", {})
    assert "kubectl get nodepools.karpenter.sh" in " ".join(lifecycle.result_of(run)["notes"])
