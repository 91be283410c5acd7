"""Of the demo. Each takes a page and the address of the demo cluster."""

import re

from playwright.sync_api import expect

from tests.browser.test_rebalancing import choose_policy
from tests.browser.tours import follow, press, run, tour, visit, visits


def _with_details(page):
    expect(page.get_by_text("Loading each node's details")).to_have_count(0)


@tour("overview pod nodes pools")
def main_pages(page, at):
    yield from visits(page, at, "", "nodes/", "pools/")
    visit(page, f"{at}pods/shop/redis-3/")
    expect(page.get_by_role("heading", name="Proven fixes")).to_be_visible()
    yield "a Pending pod"


@tour(
    """pods node pod decision feed gangs gang tenants usage schedulers mirrored-config
    version-setting instance-types"""
)
def browsing(page, at):
    yield from visits(page, at, "pods/", "pods/?q=nothing", "usage/", "tenants/", "gangs/")
    follow(page, "distill")
    yield "a gang"
    visit(page, f"{at}pods/shop/redis-0/?node=edge")
    _with_details(page)
    yield "a placed pod"
    visit(page, page.get_by_role("link", name="Permanent link").evaluate("link => link.href"))
    _with_details(page)
    yield "a stored decision"
    page.locator(".funnel a").click()
    expect(page.get_by_label("Room")).to_be_visible()
    yield "a node"
    visit(page, f"{at}decisions/")
    page.locator("#feed summary").first.click()
    expect(page.get_by_label("Verdict")).to_be_visible()
    yield "the feed"
    yield from visits(page, at, "decisions/?node=nothing", "schedulers/", "schedulers/config/")
    yield from visits(page, at, "schedulers/version/", "instance-types/")


@tour("api-docs")
def api(page, at):
    visit(page, at.replace("clusters/demo/", "api/v1/docs"))
    page.locator(".opblock-summary-control").first.click()
    expect(page.locator(".responses-table").first).to_be_visible()
    expect(page).to_have_url(re.compile("#/clusters/list_clusters"))
    yield "the API"
    page.locator(".opblock-summary-control").first.click()
    page.locator(".opblock-summary-control", has_text="List Decisions").click()
    press(page, "Try it out")
    press(page, "Execute")
    expect(page.locator(".live-responses-table")).to_be_visible()
    yield "a request that was tried"


@tour("history compare replay run")
def history(page, at):
    yield from visits(page, at, "history/", "history/?at=2001-01-01", "compare/")
    visit(page, f"{at}compare/?with=demo@0&pod=shop/redis-3")
    yield "two moments"
    yield from visits(page, at, "replay/")
    page.get_by_label("Kubernetes version").fill("1.36")
    yield run(page, "Replay")


@tour("scenario run run-trace compare-runs runs delete-run fixes")
def rehearsing(page, at):
    visit(page, f"{at}pods/data/postgres-0/")
    yield run(page, "Simulate reschedule")
    visit(page, f"{at}scenario/?action=loseZone&zone=eu-west-1b")
    press(page, "Add another step")
    expect(page.locator(".steps")).to_be_visible()
    page.get_by_label("Upgrade Kubernetes").check()
    page.get_by_label("To version").fill("1.36")
    yield "a scenario"
    yield run(page, "Run the rehearsal")
    result = page.url
    page.locator(".moves tbody a").first.click()
    expect(page.locator("#facts section")).to_be_visible()
    yield "a simulated decision"
    visit(page, result)
    with page.expect_navigation():
        press(page, "Compare")
    yield "two runs"
    visit(page, f"{result}delete/")
    yield "deleting a run"

    visit(page, at)
    follow(page, "thumbnail-backfill")
    visit(page, page.url.replace("/pods/", "/fixes/"))
    press(page, "Find fixes")
    expect(page.locator(".fix-list")).to_be_visible()
    yield "fixes"
    follow(page, "Permanent link")
    yield "the run that found fixes"
    yield from visits(page, at, "runs/")


@tour("capacity ask-usage run")
def capacity(page, at):
    visit(page, f"{at}capacity/")
    with page.expect_navigation():
        press(page, "Count replicas")
    expect(page.locator(".form .notice.bad")).to_be_visible()
    yield "a refused question"
    page.get_by_label("Workload or pod").fill("shop/checkout")
    yield run(page, "Count replicas")
    for question in ("Find nodes to add", "Find spare nodes", "Try every failure"):
        visit(page, f"{at}capacity/")
        yield run(page, question)
    follow(page, "at risk")
    yield "workloads at risk"
    for question in ("Right-size the requests", "Fit batch pods"):
        visit(page, f"{at}usage/")
        yield run(page, question)
    visit(page, f"{at}usage/")
    page.get_by_text("Change the pod's size").click()
    page.get_by_label("Its memory").fill("lots")
    with page.expect_navigation():
        press(page, "Fit batch pods")
    yield "a refused size"


@tour("rebalance rebalance-schedule run apply-plan application")
def rebalancing(page, at):
    yield from visits(page, at, "rebalance/schedule/")
    visit(page, f"{at}rebalance/")
    choose_policy(page)
    yield run(page, "Make a plan")
    press(page, "Apply…")
    page.get_by_label("Seconds to pause").fill("600")
    yield "approving a plan"
    press(page, "Evict")
    expect(page.get_by_role("button", name="Stop")).to_be_visible()
    yield "a plan being applied"
    press(page, "Stop")
    expect(page.get_by_role("heading", level=1)).not_to_contain_text("Applying")
    yield "a stopped plan"
    yield from visits(page, at, "rebalance/")


@tour("live live-on live-off live-settings queue")
def going_live(page, at):
    yield from visits(page, at, "live/", "live/settings/", "queue/", "live/on/")
    press(page, "Switch live mode on")
    expect(page.get_by_label("State")).to_contain_text("is binding the pods")
    yield "live mode"
    yield from visits(page, at, "live/off/")
    press(page, "Switch live mode off")
    expect(page.get_by_role("heading", level=1)).to_have_text("Live mode is off")


TOURS = [browsing, api, history, rehearsing, capacity, rebalancing, going_live]
