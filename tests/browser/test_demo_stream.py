import re

import pytest
from playwright.sync_api import expect

from tests.support.dashboard.server import serving


@pytest.fixture
def own_demo(tmp_path):
    """Live mode stays on, and would change what other tests see in the shared demo."""
    with serving(tmp_path, "--demo", first_start=True) as server:
        yield server.url


def test_the_feed_grows_pauses_and_opens_into_a_trace(page, demo):
    page.goto(f"{demo}/clusters/demo/decisions/?outcome=bound")
    newest = page.locator("#feed > li").first
    first = newest.get_attribute("data-number")
    expect(newest).not_to_have_attribute("data-number", first)
    expect(page.locator(".tile.recent").first).to_be_visible()

    page.get_by_role("button", name="Pause").click()
    newest.locator("summary").first.click()
    expect(newest.get_by_label("Verdict")).to_contain_text("Reconstructed")
    expect(newest.locator(".funnel")).to_contain_text("All nodes")
    held = newest.get_attribute("data-number")
    other = page.context.new_page()
    other.goto(page.url)
    expect(other.locator("#feed > li").first).not_to_have_attribute("data-number", held)
    expect(newest).to_have_attribute("data-number", held)

    page.bring_to_front()
    page.get_by_role("button", name="Resume").click()
    expect(newest).not_to_have_attribute("data-number", held)
    numbers = page.locator("#feed > li").evaluate_all("rows => rows.map(r => +r.dataset.number)")
    assert numbers == sorted(set(numbers), reverse=True)


def test_the_demos_live_switch(page, own_demo):
    page.goto(f"{own_demo}/clusters/demo/live/")
    page.get_by_role("link", name="Switch on").click()
    waiting = page.locator(".plain a").first.inner_text()
    page.get_by_role("button", name="Switch live mode on").click()
    expect(page.get_by_label("State")).to_contain_text("is binding the pods")
    page.goto(f"{own_demo}/clusters/demo/pods/{waiting}/")
    expect(page.get_by_label("Verdict")).to_contain_text(re.compile(r"on .*Recorded", re.DOTALL))
