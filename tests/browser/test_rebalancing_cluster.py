"""The dashboard applies a plan to a real control plane, under the RBAC that the project ships."""

from playwright.sync_api import expect

from tests.support.build import node
from tests.support.builders.what_if import budget, workload
from tests.support.cluster.rbac import evicting_kubeconfig, kubeconfig_for
from tests.support.cluster.rebalancing import READY, alive, pods_of, settle
from tests.support.dashboard.server import serving, sign_in


def test_a_plan_is_applied_only_with_the_rights_to_evict(page, api, tmp_path):
    def homes():
        return sorted(pod["spec"]["nodeName"] for pod in pods_of(api))

    arguments = "--kubeconfig", kubeconfig_for(api, "observe"), "--name", "prod"
    with alive(api):
        web = workload("web", 4, "900m"), budget("web", minAvailable=3)
        api.create_all([node("old", status=READY), *web])
        settle(api, {"web": 4})
        api.create(node("new", status=READY))
        with serving(tmp_path, *arguments) as server:
            sign_in(page, server.link)
            expect(page.get_by_role("link", name="2 nodes")).to_be_visible()
            page.get_by_role("link", name="Rebalance").click()
            page.get_by_role("button", name="Make a plan").click()
            page.get_by_role("button", name="Apply…").click()
            expect(page.get_by_text("create pods/eviction")).to_be_visible()
            expect(page.get_by_role("button", name="Evict")).to_have_count(0)
            assert homes() == ["old"] * 4

            evicting_kubeconfig(api)
            page.reload()
            page.get_by_label("Seconds to pause").fill("0")
            page.get_by_role("button", name="Evict 2 pods").click()
            expect(page.get_by_label("Verdict")).to_contain_text("2 of 2 replacements landed")
        assert homes() == ["new", "new", "old", "old"]
