"""The steps of an operator's day that no other test takes, by clicking alone."""

import json

import pytest
from playwright.sync_api import expect

from tests.browser.tours import follow, press, run
from tests.support.build import node
from tests.support.builders.rebalance import document
from tests.support.builders.what_if import member
from tests.support.dashboard.server import serving, sign_in
from tests.support.manifests import listing

pytestmark = pytest.mark.full


@pytest.fixture
def own_demo(tmp_path):
    """In the shared one, a tour may have found the fixes already."""
    with serving(tmp_path, "--demo") as server:
        yield server.url


def test_a_pending_pod_gets_a_fix_and_a_drain_is_rehearsed(page, own_demo):
    page.goto(own_demo)
    follow(page, "thumbnail-backfill")
    expect(page.get_by_label("Verdict")).to_contain_text("spot=true:NoSchedule")
    press(page, "Find fixes")
    expect(page.locator(".fix-list li").first).to_contain_text("Goes to spot-")
    expect(page.locator(".fix-list code").first).to_contain_text("kubectl")
    expect(page.locator("main .primary")).to_have_count(0)

    page.get_by_role("navigation", name="Main").get_by_role("link", name="Nodes").click()
    follow(page, "general-a-")
    name = page.title().partition(" · ")[0]
    follow(page, "Rehearse a drain…")
    run(page, "Run the rehearsal")
    expect(page.get_by_role("heading", level=1)).to_have_text(f"Drain {name}")
    expect(page.locator(".moves [data-label='from']", has_text=name).first).to_be_visible()


def test_unticking_lasts_from_page_to_page(page, tmp_path):
    taint = {"key": "leaving", "effect": "NoSchedule"}
    roomy = {"extra": {"pods": "200"}}
    pods = (member(f"app-{n:03}", "old", "10m") for n in range(103))
    dump = listing(node("old", taints=[taint], **roomy), node("new", **roomy), *pods)
    (tmp_path / "prod.json").write_text(json.dumps(dump))
    with serving(tmp_path, "-f", "prod.json") as server:
        sign_in(page, server.link)
        page.get_by_role("link", name="Rebalance").click()
        page.get_by_label("My own policy").check()
        page.get_by_label("Paste it").fill(json.dumps(document("RemovePodsViolatingNodeTaints")))
        run(page, "Make a plan")
        page.get_by_label("Evict default/app-000").uncheck()
        press(page, "Next")
        page.get_by_label("Evict default/app-102").uncheck()
        press(page, "Previous")
        expect(page.get_by_label("Evict default/app-000")).not_to_be_checked()
        run(page, "Plan again without the unticked")
        expect(page.get_by_label("Verdict")).to_contain_text("Move 101 pods")
