import json
import re

from playwright.sync_api import expect

from scheduler_core.demo.shop.catalogue import CATALOG
from tests.support.builders.rebalance import document


def choose_policy(page):
    """Restarts of a steady app, since the demo's comings and goings can make any move lapse."""
    policy = document(
        "PodLifeTime",
        maxPodLifeTimeSeconds=3600,
        namespaces={"include": ["shop"]},
        labelSelector={"matchLabels": CATALOG.selector},
    )
    page.get_by_label("My own policy").check()
    page.get_by_label("Paste it").fill(json.dumps(policy | {"maxNoOfPodsToEvictTotal": 4}))


def test_a_plan_is_unticked_approved_and_applied(page, demo):
    page.goto(f"{demo}/clusters/demo/rebalance/")
    choose_policy(page)
    page.get_by_role("button", name="Make a plan").click()
    expect(page.get_by_label("Moves between nodes")).to_be_visible()
    for tick in page.get_by_role("checkbox").all()[1:]:
        tick.uncheck()
    page.get_by_role("button", name="Apply…").click()
    page.get_by_label("Seconds to pause").fill("0")
    page.get_by_role("button", name="Evict 1 pod").click()
    expect(page.get_by_label("Verdict")).to_contain_text("Evicted 1 of 1 pod.")
    page.locator("[data-label='landed on'] a").click()
    expect(page.get_by_label("Verdict")).to_contain_text("Reconstructed")


def test_beat_plans_on_a_schedule_and_the_operator_stops_its_plan(page, demo):
    page.goto(f"{demo}/clusters/demo/rebalance/schedule/")
    choose_policy(page)
    page.get_by_label("Apply each plan without asking").check()
    page.get_by_role("button", name="Save").click()
    watch = page.get_by_role("link", name="Watch it, or stop it")
    for _ in range(60):
        if watch.count():
            break
        page.wait_for_timeout(1000)
        page.reload()
    watch.click()
    page.get_by_role("button", name="Stop").click()
    expect(page.get_by_label("Verdict")).to_contain_text(
        re.compile("stopped by .*the schedule", re.S)
    )
    page.goto(f"{demo}/clusters/demo/rebalance/schedule/")
    page.get_by_label("Make a plan").select_option("Never")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("complementary").last).to_contain_text("None.")
