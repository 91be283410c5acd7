"""The pages of what-ifs and capacity questions, on a cluster that has an autoscaler."""

from kscheduler_ui.runs.lifecycle import result_of
from kscheduler_ui.runs.models import Run
from tests.support.builders.autoscalers import instance_types, node_pool, pool_node
from tests.support.builders.what_if import TWO, member
from tests.support.dashboard.pages import stored, text
from tests.support.dashboard.site import run_of

NODES = [pool_node("n1"), pool_node("n2", zone="b")]
FULL = [*NODES, member("web-1", "n1", "3"), member("web-2", "n2", "3"), instance_types()]
DRAIN = {"steps": [{"drain": "n1"}]}


def address(run):
    return f"/clusters/{run.cluster.slug}/runs/{run.pk}/"


def test_the_result_lists_the_new_nodes_and_who_waits(viewer):
    run = run_of(stored(*FULL, node_pool()).cluster, "scenario", DRAIN)
    page, data = text(viewer.get(address(run))), result_of(run)
    assert "1 pod would wait for new nodes" in page
    assert "Nodes that the autoscaler would launch" in page
    assert (data["fits"], data["autoscaling"]["price"]) == ("withNewNodes", 0.2)
    trace = f"{address(run)}traces/{data['placements'][0]['attempt']}/"
    for query in ("", "?node=n2"):
        shown = text(viewer.get(trace + query))
        assert "the autoscaler planned that node" in shown
        assert "reemption nominated" not in shown


def test_the_result_gives_each_pools_reason(viewer):
    run = run_of(stored(*FULL, node_pool(limits={"cpu": "8"})).cluster, "scenario", DRAIN)
    assert "Why no node would come" in (page := text(viewer.get(address(run))))
    assert "it is at its limit of 8 CPUs" in page.partition("Why no node would come")[2]


def test_the_switch_is_offered_only_with_an_autoscaler(operator):
    plain = f"/clusters/{stored(*TWO).cluster.slug}/"
    assert "Without autoscaling" not in text(operator.get(f"{plain}scenario/"))


def test_the_checkbox_and_the_yaml_both_set_the_switch(operator):
    form = f"/clusters/{stored(*FULL, node_pool()).cluster.slug}/scenario/"
    assert "Without autoscaling" in text(operator.get(form))

    def stopped(**fields):
        assert operator.post(form, fields).status_code == 302
        return Run.objects.latest("pk").request.get("noAutoscaling", False)

    assert stopped(was_no_autoscaling="False", no_autoscaling="on")
    assert stopped(was_no_autoscaling="False", yaml="noAutoscaling: true")
    assert not stopped(was_no_autoscaling="True", yaml="noAutoscaling: true")


def test_resilience_and_replicas_show_what_new_nodes_add(viewer):
    cluster = stored(*FULL, node_pool(limits={"cpu": "16"})).cluster
    page = text(viewer.get(address(run_of(cluster, "resilience", {}))))
    assert "1 pod down until new nodes come" in page
    page = text(viewer.get(address(run_of(cluster, "replicas", {"workload": "web", "most": 9}))))
    assert "More with new nodes 2" in page
    assert "Why no further node would come" in page


def test_resilience_can_be_asked_without_autoscaling(operator):
    form = f"/clusters/{stored(*FULL, node_pool()).cluster.slug}/capacity/"
    assert "Without autoscaling" in text(operator.get(form))
    operator.post(form, {"question": "resilience", "no_autoscaling": "on"})
    run = Run.objects.filter(parent=None).latest("pk")
    assert run.request["scenario"]["noAutoscaling"]
    assert run.title.endswith("without autoscaling")
