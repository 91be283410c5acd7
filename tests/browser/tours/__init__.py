"""Walks that between them open every page. Each yields a name whenever there is one to look at."""

from collections.abc import Callable
from typing import NamedTuple

from playwright.sync_api import expect


class Tour(NamedTuple):
    walk: Callable
    routes: frozenset[str]
    """It fails unless it stops at each of these."""


def tour(routes=""):
    return lambda walk: Tour(walk, frozenset(routes.split()))


def visit(page, address, status=200):
    assert page.goto(address).status == status, address
    return address


def visits(page, base, *paths):
    for path in paths:
        visit(page, base + path)
        yield path or "overview"


def press(page, name):
    page.get_by_role("button", name=name).first.click()


def follow(page, name):
    with page.expect_navigation():
        page.get_by_role("main").get_by_role("link", name=name).first.click()


def run(page, button):
    """Starts a run, and waits for its result."""
    with page.expect_navigation():
        press(page, button)
    expect(page.get_by_role("link", name="JSON", exact=True)).to_be_visible(timeout=180_000)
    return button
