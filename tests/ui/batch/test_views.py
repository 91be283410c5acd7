import pytest

from kscheduler_ui.snapshots.store import import_snapshot
from scheduler_core import read_config
from tests.support.build import snapshot_of
from tests.support.builders.gangs import gang, gpu_node, group, members, profile, quota, worker
from tests.support.dashboard.pages import row_names, stored, text

NODES = [gpu_node(f"n{i}", 8) for i in range(3)]


@pytest.fixture
def read(viewer):
    return lambda path, status=200: text(viewer.get(f"/clusters/prod/{path}"), status)


def shared(*manifests):
    config = read_config(profile("shared-gpus"))
    import_snapshot(snapshot_of(*manifests), "dump.json", "prod", config)


def test_a_gangs_page_says_how_many_fit(read, viewer):
    small = gang("a", 2, 0, on=["n0", "n1"])
    shared(*NODES, *small, *gang("train", 8, 4), group("idle", 2), *members("stray", 1))
    why = "6 of 8 fit; the other two need 4 GPUs each"
    assert why in read("gangs/default/train/")
    assert "2 of 4 gangs are waiting" in read("gangs/")
    assert "Its PodGroup was not found" in read("gangs/")
    assert [name[8:] for name in row_names(viewer.get("/clusters/prod/gangs/"))] == [
        "stray",
        "train",
        "a",
        "idle",
    ]
    assert f"{why}. " in read("pods/default/train-3/")
    assert "Gang train. It holds no room while it waits. See the gang" in read(
        "pods/default/train-3/"
    )
    assert "There is no gang" in read("gangs/default/other/", 404)


def test_a_gang_that_has_lost_a_pod_is_not_called_placed(read):
    shared(*NODES, group("g", 3), *members("g", 2, on=["n0", "n1"]))
    assert "Partly placed It has 2 pods placed, and needs 3." in read("gangs/default/g/")


def test_without_the_plugins_nothing_is_claimed_for_them(read):
    stored(*NODES, *gang("train", 8, 4), quota("default", 4))
    assert "has no Coscheduling" in read("gangs/default/train/")
    assert "default-scheduler ignores quotas" in read("tenants/")


def test_tenants(read):
    pods = worker("a", 8, on="n0", namespace="a"), worker("b", 6, namespace="b")
    shared(*NODES, quota("a", 5, 9), quota("b", 20), *pods)
    page = read("tenants/")
    assert "b has pods waiting, and less than the guarantee. a borrows 3 GPUs." in page
    assert "nvidia.com/gpu 5 8 3 0 9" in page
    assert "nvidia.com/gpu 20 0 0 6 none" in page
    assert "add up to 1 GPU more than the cluster has" in page


def test_empty_pages_say_what_is_needed(read):
    stored(*NODES)
    assert "kubectl get podgroups" in read("gangs/")
    assert "kubectl get elasticquotas" in read("tenants/")
