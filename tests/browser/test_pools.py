from playwright.sync_api import expect

# The next update takes it away again, as it would a table of nodes that have arrived.
GROW = """() => {
  document.documentElement.style.overflowAnchor = "none";
  const filler = Object.assign(document.createElement("aside"), {id: "filler"});
  filler.style.height = "300px";
  document.getElementById("pools").prepend(filler);
  document.activeElement.scrollIntoView({block: "center"});
  return document.activeElement.getBoundingClientRect().top;
}"""


def test_an_update_keeps_the_readers_place_and_a_pool_leads_to_its_nodes(page, demo):
    page.set_viewport_size({"width": 1280, "height": 400})
    page.goto(f"{demo}/clusters/demo/pools/")
    expect(page.get_by_label("Verdict")).to_contain_text("node will come for")
    expect(page.get_by_role("region", name="burst")).to_contain_text("of 40")
    nodes = page.get_by_role("row", name="gpu-serve").get_by_role("link", name="3 nodes")
    nodes.focus()
    top = page.evaluate(GROW)
    expect(page.locator("#filler")).to_have_count(0)
    expect(nodes).to_be_focused()
    assert abs(nodes.bounding_box()["y"] - top) < 3

    nodes.click()
    expect(page.locator("#results .count")).to_contain_text("3 of")
    page.get_by_role("link", name="gpu-serve", exact=True).first.click()
    expect(page.locator("#results .count")).to_contain_text("1 of 9 pools")
