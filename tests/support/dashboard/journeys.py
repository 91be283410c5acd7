"""Two journeys through a real worker. Both expect the demo, and a page that is signed in."""

import re

from playwright.sync_api import expect


def simulate_reschedule(page, url):
    page.goto(f"{url}/clusters/demo/pods/data/postgres-0/")
    node = re.search(r"is on (\S+):", page.locator(".sentence").inner_text())[1]
    page.get_by_role("button", name="Simulate reschedule").click()
    expect(page.get_by_label("Verdict")).to_contain_text("data/postgres-0 would")
    sides = page.get_by_label("Then and now")
    expect(sides).to_contain_text(f"Then: {node}")
    expect(sides).to_contain_text("What changed")
    sides.get_by_role("link", name="Open this trace").click()
    expect(page.get_by_label("Verdict")).to_contain_text("Simulated")
    expect(page.locator("#facts")).to_contain_text("data-postgres-0")


def lose_a_zone(page, url):
    page.goto(f"{url}/clusters/demo/")
    page.get_by_role("link", name="What if").click()
    page.get_by_role("link", name="Rehearse a change").click()
    page.get_by_label("Lose a zone").check()
    page.get_by_label("Zone", exact=True).select_option("eu-west-1b")
    page.get_by_role("button", name="Add another step").click()
    expect(page.locator(".steps")).to_contain_text("Lose eu-west-1b")
    page.get_by_role("button", name="Run the rehearsal").click()
    expect(page.get_by_role("heading", name=re.compile("would have no node"))).to_be_visible()
    expect(page.get_by_label("Verdict")).to_contain_text("eu-west-1b")
    expect(page.get_by_role("row", name="StatefulSet/postgres").first).to_contain_text("volume")
    expect(page.locator(".maps .tile.unavailable").first).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    assert "data/postgres-" in download.value.path().read_text()
    page.locator(".moves tbody a").first.click()
    expect(page.get_by_label("Verdict")).to_contain_text("would go to")
