import pytest

from tests.support.build import node, owned_by, pod
from tests.support.dashboard.pages import row_names, stored, text
from tests.support.manifests import container

PULLING = {
    "phase": "Pending",
    "containerStatuses": [{"name": "main", "state": {"waiting": {"reason": "ImagePullBackOff"}}}],
}


@pytest.fixture
def _shop():
    job = owned_by("Job", "train")
    stored(
        node("a1", zone="a", labels={"pool": "gpu"}, extra={"nvidia.com/gpu": "4"}),
        node("b1", zone="b", labels={"pool": "general"}),
        node("b2", zone="b", labels={"pool": "general"}, unschedulable=True),
        pod("web", on="b1", requests={"cpu": "3"}, labels={"app": "web"}),
        pod("model", on="a1", containers=[container(limits={"cpu": "1", "nvidia.com/gpu": "3"})]),
        pod("stuck", on="b1", status=PULLING),
        pod("done", on="b1", requests={"cpu": "1"}, status={"phase": "Succeeded"}),
        pod("train-1", meta=job, requests={"cpu": "9"}),
        pod("train-2", meta=job, requests={"cpu": "9"}),
        pod("train-3", meta=job, schedulingGates=[{"name": "example.com/quota"}]),
        pod("other", meta={"namespace": "ops"}, schedulerName="volcano"),
    )


pytestmark = pytest.mark.usefixtures("_shop")


def test_pending_pods_are_grouped_by_workload_and_cause(viewer):
    response = viewer.get("/", follow=True)
    groups = [(g.title, len(g.pods), g.cause) for g in response.context["pending"]]
    assert [group[:2] for group in groups] == [("train", 2), ("train", 1), ("other", 1)]
    assert ["CPU" in groups[0][2], "quota" in groups[1][2], "volcano" in groups[2][2]] == [True] * 3
    assert "4 pods are waiting for a node" in text(response)


def test_a_pod_stuck_on_its_image_is_not_a_scheduling_problem(viewer):
    page = text(viewer.get("/clusters/prod/"))
    assert "1 pod has a node, but has not started" in page
    assert "not a scheduling problem" in page
    assert "The image app cannot be pulled" in page


@pytest.mark.parametrize(("by", "names"), [("zone", ["a", "b"]), ("pool", ["general", "gpu"])])
def test_the_map_groups_nodes(viewer, by, names):
    response = viewer.get("/clusters/prod/", {"by": by})
    assert [group.name for group in response.context["map"].groups] == names
    assert "Requested: 33% of 12 CPU, 0% of 24Gi memory, 75% of 4 GPU." in text(response)


def test_what_is_missing_comes_with_its_command(viewer):
    stored(pod("web"), name="bare")
    assert "kubectl get nodes" in text(viewer.get("/clusters/bare/"))


POD_QUERIES = {
    "trouble first": ("", "train-1 train-2 train-3 other stuck model web done"),
    "by name": ("q=TRAIN-2", "train-2"),
    "by node name": ("q=a1", "model"),
    "by label": ("q=app%3Dweb", "web"),
    "by namespace": ("namespace=ops", "other"),
    "by status": ("status=finished", "done"),
    "by workload": ("workload=Job/train&q=3", "train-3"),
    "without a controller": ("workload=Pod&status=pending", "other"),
    "largest first": ("sort=cpu&node=b1", "web done stuck"),
    "nonsense": ("sort=%00&page=x&status=running", "model web"),
    "nothing": ("q=zzz", ""),
}


@pytest.mark.parametrize(("query", "names"), POD_QUERIES.values(), ids=POD_QUERIES)
def test_the_pod_list(viewer, query, names):
    listed = row_names(viewer.get(f"/clusters/prod/pods/?{query}"))
    assert [key.partition("/")[2] for key in listed] == names.split()


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("", "a1 b1 b2"),
        ("zone=b&status=schedulable", "b1"),
        ("pool=gpu", "a1"),
        ("status=cordoned", "b2"),
        ("q=pool%3Dgeneral", "b1 b2"),
        ("sort=cpu", "b1 a1 b2"),
    ],
)
def test_the_node_list(viewer, query, names):
    assert row_names(viewer.get(f"/clusters/prod/nodes/?{query}")) == names.split()


def test_paging_keeps_the_filter(viewer):
    stored(node("n"), *(pod(f"p{number:02}") for number in range(60)), name="many")
    response = viewer.get("/clusters/many/pods/?q=p")
    assert b'href="?q=p&amp;page=2"' in response.content
    assert len(row_names(viewer.get("/clusters/many/pods/?q=p&page=2"))) == 10


def test_a_nodes_page_has_its_room_labels_and_pods(viewer):
    response = viewer.get("/clusters/prod/nodes/b1/")
    assert "CPU 1 3 4 75%" in text(response)
    assert "pool=general" in text(response)
    assert row_names(response) == ["default/stuck", "default/web", "default/done"]


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("prod/nodes/n9/", "There is no node n9"),
        ("prod/pods/default/gone/", "There is no pod default/gone"),
        ("prod/decisions/1/", "prod has no decision 1"),
        ("prod/decisions/99999999999999999999999/", "prod has no decision"),
        ("prod@7/", "is not stored"),
        ("test/", "There is no cluster called test"),
    ],
)
def test_what_does_not_exist(viewer, path, reason):
    assert reason in text(viewer.get(f"/clusters/{path}"), 404)


def test_labels_that_no_rule_reads_do_not_split_a_workload(viewer):
    job, shun = owned_by("Job", "train"), {"matchLabels": {"index": "7"}}
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": shun}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    pods = [pod(f"p{n}", meta=job, labels={"index": str(n)}) for n in range(40)]
    stored(node("n"), pod("shy", on="n", affinity=apart), *pods, name="indexed")
    groups = viewer.get("/clusters/indexed/").context["pending"]
    assert [(len(g.pods), g.outcome) for g in groups] == [(39, "fits"), (1, "unschedulable")]


def test_a_name_with_a_line_break(viewer):
    stored(node("n"), pod("a\nb"), name="odd")
    assert b"/pods/default/a%0Ab/" in viewer.get("/clusters/odd/").content
    assert "fits on n" in text(viewer.get("/clusters/odd/pods/default/a%0Ab/"))
