"""What axe finds on the page that is open: in both themes, and on a phone."""

from axe_playwright_python.base import AXE_SCRIPT

# A theme changes colours only, and a width only what is hidden or has to scroll.
_BY_THEME = ["color-contrast", "link-in-text-block"]
_BY_WIDTH = ["scrollable-region-focusable", "link-name", "button-name", "empty-table-header"]
_PHONE = {"width": 360, "height": 740}

# axe skips what is folded away, and misjudges an element that is swapped out under it.
_HOLD_STILL = """() => {
  const holding = (window.holding = new AbortController());
  document.addEventListener("htmx:beforeRequest", (event) => event.preventDefault(), holding);
  const folded = document.querySelectorAll("details:not([open], [hx-get])");
  folded.forEach((details) => (details.open = true));
  Object.defineProperty(document, "hidden", { value: true, configurable: true });
  holding.signal.onabort = () => {
    folded.forEach((details) => (details.open = false));
    delete document.hidden;
  };
}"""
_SET_THEME = "theme => { document.documentElement.dataset.theme = theme }"
_RUN = """async (rules) => {
  const only = rules ? { runOnly: rules } : {};
  const { violations } = await axe.run({ resultTypes: ["violations"], preload: false, ...only });
  return violations.flatMap(({ id, nodes }) =>
    nodes.map((node) => `${id} at ${node.target}: ${node.failureSummary.split("\\n")[1].trim()}`));
}"""


def violations(page):
    page.wait_for_load_state()
    page.locator(".htmx-request").first.wait_for(state="detached")
    page.evaluate(_HOLD_STILL)
    page.evaluate(AXE_SCRIPT)
    found = [f"light: {line}" for line in page.evaluate(_RUN, None)]
    page.evaluate(_SET_THEME, "dark")
    found += [f"dark: {line}" for line in page.evaluate(_RUN, _BY_THEME)]
    page.evaluate(_SET_THEME, "")

    desk = page.viewport_size
    page.set_viewport_size(_PHONE)
    found += [f"phone: {line}" for line in page.evaluate(_RUN, _BY_WIDTH)]
    if (width := page.evaluate("document.documentElement.scrollWidth")) > _PHONE["width"]:
        found.append(f"phone: the page is {width} pixels wide")
    page.set_viewport_size(desk)
    page.evaluate("holding.abort()")
    return found
