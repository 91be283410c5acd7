from kscheduler_ui.clusters.background import BackgroundJobs
from tests.support.builders.autoscalers import instance_types, node_pool, pool_node
from tests.support.builders.capacity import budget, replica
from tests.support.builders.scale_down import karpenter_event
from tests.support.dashboard.pages import stored, text

PAGE = "/clusters/prod/nodes/n/"
NODE = pool_node("n"), replica("web-1", "n", "3"), budget("web", minAvailable=1)
KEPT = "Karpenter keeps it: default/web-1 is under the PDB default/web"


def test_a_nodes_page_says_what_keeps_it(operator):
    stored(*NODE, node_pool(), instance_types(), karpenter_event("DisruptionBlocked", "<b>pdb</b>"))
    page = operator.get(PAGE)
    for words in (KEPT, "none that holds them costs less", "Karpenter says", "It costs 0.2"):
        assert words in text(page)
    assert "<b>pdb" not in page.text


def test_without_an_autoscaler_it_says_nothing(operator):
    stored(*NODE)
    assert "still here" not in text(operator.get(PAGE))


def test_a_large_cluster_is_asked_in_a_second_request(operator, cache):
    stored(*NODE, node_pool())
    operator.get(PAGE)
    cache.max_small_objects = 0
    page = operator.get(PAGE)
    assert ('hx-get="?why=1"' in page.text, KEPT in text(page)) == (True, False)
    cache.jobs = BackgroundJobs((jobs := []).append, wait_seconds=0)
    assert "Trying the pods of n" in text(operator.get(PAGE, {"why": 1}), 202)
    jobs.pop()()
    assert KEPT in text(operator.get(PAGE, {"why": 1}))
