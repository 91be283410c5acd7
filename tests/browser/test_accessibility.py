"""Every page passes axe in both themes, and fits a phone."""

from contextlib import suppress
from urllib.parse import urlsplit

import pytest
from django.urls import Resolver404, resolve

from tests.browser.auditing import violations
from tests.browser.tours import demo as of_demo
from tests.browser.tours import fresh as of_fresh
from tests.support.dashboard.site import routes

REDIRECTS = {
    "remove-instance-types",
    *("home", "api-home", "sign-out", "revoke-token", "set-following", "save-moment", "untick"),
    *("stop-application", "cancel-run", "run-again", "reschedule", "accept-kind", "find-fixes"),
}
DOWNLOADS = {
    "download-instance-types",
    "download",
    "run-json",
    "run-csv",
    "run-node-claims",
    "audit-csv",
}


def take(tour, page, place):
    found, seen = [], set()
    for stop in tour.walk(page, place):
        found += [f"{stop}, {line}" for line in violations(page)]
        with suppress(Resolver404):
            seen.add(resolve(urlsplit(page.url).path).url_name)
    assert not found, "\n".join(found)
    assert seen >= tour.routes


def each(tours):
    return pytest.mark.parametrize("tour", tours, ids=[tour.walk.__name__ for tour in tours])


def test_each_route_is_on_a_tour_or_has_no_page():
    tours = [of_demo.main_pages, *of_demo.TOURS, *of_fresh.TOURS]
    toured = {name for tour in tours for name in tour.routes}
    assert {
        name for name, _ in routes() if not name.startswith("api:")
    } == toured | REDIRECTS | DOWNLOADS


def test_a_fault_is_found_in_the_one_theme_or_width_that_has_it(page):
    page.set_content(
        """<html lang="en"><title>Faults</title>
        <style>[data-theme="dark"] h1 { background: #222 }</style><main><h1>Dim</h1>
        <p style="width: 500px"><button></button></p></main>"""
    )
    assert [line.partition(" at ")[0] for line in violations(page)] == [
        "light: button-name",
        "dark: color-contrast",
        "phone: button-name",
        "phone: the page is 508 pixels wide",
    ]


def test_the_main_pages(page, demo):
    take(of_demo.main_pages, page, f"{demo}/clusters/demo/")


@pytest.mark.full
@each(of_demo.TOURS)
def test_the_demo(page, demo, tour):
    take(tour, page, f"{demo}/clusters/demo/")


@pytest.mark.full
@each(of_fresh.TOURS)
def test_a_fresh_server(page, tmp_path, tour):
    with of_fresh.fresh_server(tmp_path) as fresh:
        take(tour, page, fresh)
