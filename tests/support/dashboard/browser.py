"""Fixtures for tests in a real browser."""

import os
import shutil

import pytest
from playwright.sync_api import Error, expect, sync_playwright

# The headless shell loads a page with a third of the processor time.
_BROWSERS = ("chromium-headless-shell", "chromium", "chromium-browser")

expect.set_options(timeout=30_000)


# Playwright runs an event loop, beside which Django's tests refuse to touch the database.
@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        path = next(filter(None, map(shutil.which, _BROWSERS)), None)
        try:
            browser = playwright.chromium.launch(executable_path=path)
        except Error as error:
            problem = f"Chromium does not start; `playwright install chromium` gets it. {error}"
            (pytest.fail if os.environ.get("CI") else pytest.skip)(problem)
        yield browser


@pytest.fixture
def page(browser):
    """Fails the test on any script error or breach of the Content-Security-Policy."""
    errors = []

    def log(message):
        # A failed request is the page's to report, and tests look for that report.
        failed_request = message.text.startswith(("Failed to load resource", "htmx:", "WebSocket"))
        if message.type == "error" and not failed_request:
            errors.append(message.text)

    with browser.new_context() as context:
        page = context.new_page()
        page.on("console", log)
        page.on("pageerror", errors.append)
        yield page
    assert errors == []
