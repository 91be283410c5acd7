import json
import re

from playwright.sync_api import expect

from tests.support.build import node, pod
from tests.support.dashboard.server import serving, sign_in
from tests.support.manifests import listing


def test_from_the_overview_to_blockers_and_scores(page, demo):
    page.goto(demo)
    expect(page.get_by_role("heading", level=1)).to_contain_text("waiting for a node")
    page.get_by_role("link", name="llm-finetune", exact=True).click()
    expect(page.get_by_label("Verdict")).to_contain_text("is Pending")
    blocker = page.locator(".blocker").first
    expect(blocker).to_contain_text("Not enough free nvidia.com/gpu")
    expect(blocker.locator("dd").first).to_contain_text(re.compile(r"\d of 8 free"))

    page.keyboard.press("/")
    page.keyboard.type("edge-a\n")
    expect(page.locator("#why-not")).to_contain_text("dedicated=edge:NoSchedule")

    page.get_by_role("navigation", name="Main").get_by_role("link", name="Pods").click()
    page.get_by_role("searchbox").fill("checkout")
    expect(page).to_have_url(re.compile("q=checkout"))
    page.locator("tbody a").first.click()
    expect(page.get_by_label("Verdict")).to_contain_text("This pod is on general-")
    best = page.locator(".scores li").first
    expect(best).to_contain_text("its node")
    expect(best.locator("rect").first).to_be_visible()
    page.get_by_text("Every score, with its inputs").click()
    expect(page.get_by_role("row", name="NodeResourcesFit").first).to_contain_text("CPU")

    verdict = page.locator(".sentence").inner_text()
    page.get_by_role("link", name="Permanent link").click()
    expect(page).to_have_url(re.compile(r"/decisions/\d+/$"))
    expect(page.locator(".sentence")).to_have_text(verdict)


def test_no_page_is_wider_than_a_phone(page, demo):
    page.set_viewport_size({"width": 360, "height": 700})
    for path in ("", "pods/", "nodes/", "pods/shop/redis-3/", "pods/shop/redis-0/"):
        assert page.goto(f"{demo}/clusters/demo/{path}").ok
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path


def test_the_theme_follows_the_system_until_it_is_switched(page, demo):
    page.emulate_media(color_scheme="dark")
    page.goto(demo)
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 18, 23)")
    page.get_by_role("button", name="Light or dark").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")


def test_a_first_visit(page, tmp_path):
    dump = tmp_path / "prod.json"
    dump.write_text(json.dumps(listing(node("n1"), pod("web", requests={"cpu": "9"}))))
    with serving(tmp_path) as server:
        sign_in(page, server.link)
        page.get_by_role("link", name="Upload a dump").click()
        page.get_by_label("Dump").set_input_files(dump)
        page.get_by_role("button", name="Upload").click()
        expect(page.get_by_role("heading", level=1)).to_have_text("1 pod is waiting for a node")
        page.get_by_role("link", name="Pods", exact=True).click()
    page.get_by_role("searchbox").fill("web")
    expect(page.get_by_role("alert")).to_contain_text("The server cannot be reached")
