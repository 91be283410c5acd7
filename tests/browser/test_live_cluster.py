"""The dashboard on a real API server, under the RBAC that the project ships."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.build import HOSTNAME, node, pod
from tests.support.cluster.kubelet import kubelets
from tests.support.cluster.rbac import kubeconfig_for
from tests.support.dashboard.server import serving, sign_in
from tests.support.manifests import manifest, priority_class

OURS = {"schedulerName": "kscheduler"}


def fresh(name, **fields):
    made = pod(name, **fields)
    del made["metadata"]["uid"]
    return made


def local_volume(on):
    term = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [on]}]}
    shared = {"storageClassName": "local", "accessModes": ["ReadWriteOnce"]}
    volume = shared | {
        "capacity": {"storage": "1Gi"},
        "local": {"path": "/data"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    }
    return [
        manifest(
            "storage.k8s.io/v1",
            "StorageClass",
            "local",
            provisioner="kubernetes.io/no-provisioner",
            volumeBindingMode="WaitForFirstConsumer",
        ),
        manifest("v1", "PersistentVolume", "disk", spec=volume),
        manifest(
            "v1",
            "PersistentVolumeClaim",
            "data",
            spec=shared | {"resources": {"requests": {"storage": "1Gi"}}},
        ),
    ]


@pytest.fixture
def cluster(api):
    api.create_all([node("small", cpu="2"), node("large", cpu="8"), priority_class("high", 1000)])
    with kubelets(api), api.controller_manager("persistentvolume-binder-controller"):
        yield api


def row_of(page, name, outcome):
    return page.locator("#feed > li").filter(has_text=f"default/{name}").filter(has_text=outcome)


def test_observe_then_go_live(page, cluster, tmp_path):
    arguments = "--kubeconfig", kubeconfig_for(cluster, "observe"), "--name", "prod"
    with serving(tmp_path, *arguments) as server:
        sign_in(page, server.link)
        expect(page.get_by_role("link", name="2 nodes")).to_be_visible()

        page.get_by_role("link", name="Decisions", exact=True).click()
        with cluster.scheduler():
            cluster.create(fresh("theirs", requests={"cpu": "100m"}))
            expect(row_of(page, "theirs", "Placed")).to_contain_text("default-scheduler")
        page.get_by_role("link", name="Schedulers").click()
        expect(page.get_by_label("default-scheduler")).to_contain_text("our best100%")

        cluster.create(fresh("early", requests={"cpu": "100m"}, **OURS))
        page.get_by_role("link", name="Live mode", exact=True).click()
        expect(page.get_by_role("link", name="default/early")).to_be_visible()
        page.get_by_role("link", name="Switch on").click()
        expect(page.get_by_text("create pods/binding")).to_be_visible()
        expect(page.get_by_role("button", name="Switch live mode on")).to_have_count(0)
        assert "nodeName" not in cluster.get(pod("early"))["spec"]

        kubeconfig_for(cluster, "live")
        page.reload()
        page.get_by_role("button", name="Switch live mode on").click()
        expect(page.locator("#presence")).to_contain_text("Live: scheduling")
        watch_us_schedule(page, cluster)
    expect(page.locator("#presence")).to_contain_text("Offline")

    with serving(tmp_path, *arguments) as server:
        page.goto(f"{server.url}/clusters/prod/live/")
        expect(page.get_by_label("State")).to_contain_text("is binding the pods")
        expect(page.get_by_text("admin switched live mode on")).to_be_visible()
        follow_one_pod(page, cluster, server.url)


def watch_us_schedule(page, cluster):
    page.get_by_role("link", name="Decisions", exact=True).click()
    page.wait_for_url("**/decisions/")
    page.evaluate("window.sameDocument = true")
    cluster.create(fresh("batch", requests={"cpu": "6"}, **OURS))
    expect(row_of(page, "batch", "Placed")).to_contain_text("on large")
    assert cluster.get(pod("batch"))["spec"]["nodeName"] == "large"

    cluster.create(fresh("urgent", requests={"cpu": "6"}, priorityClassName="high", **OURS))
    expect(row_of(page, "urgent", "Placed")).to_contain_text("on large")

    cluster.create_all(local_volume("small"))
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    cluster.create(fresh("db", volumes=volumes, **OURS))
    expect(row_of(page, "db", "Placed")).to_contain_text("on small")

    for name, outcome, trace in (
        ("batch", "Placed", "too little CPU"),
        ("urgent", "Preempts", "default/batch"),
        ("db", "Placed", "VolumeBinding"),
    ):
        row = row_of(page, name, outcome).last
        row.locator("summary").first.click()
        expect(row.locator(".trace")).to_contain_text(trace)
    assert page.evaluate("window.sameDocument")

    row_of(page, "db", "Placed").get_by_role("link", name="Open the whole decision").click()
    expect(page.get_by_role("row", name="PreBind")).to_contain_text("VolumeBinding: done")
    expect(page.get_by_role("row", name="PostBind")).to_contain_text(re.compile(r"\d ms"))


def follow_one_pod(page, cluster, url):
    page.goto(f"{url}/clusters/prod/")
    cluster.create(fresh("huge", requests={"cpu": "16"}, **OURS))
    page.get_by_role("link", name="huge", exact=True).click()
    expect(page.get_by_label("Verdict")).to_contain_text("last attempt")
    cluster.create(node("vast", cpu="32"))
    expect(page.get_by_label("Verdict")).to_contain_text("This pod is on vast")
    cluster.remove(pod("huge"))
    expect(page.get_by_role("heading", level=1)).to_contain_text("Deleted")
    expect(page.locator("#attempts li")).to_have_count(2)
