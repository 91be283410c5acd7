from playwright.sync_api import expect


def test_from_profiles_to_a_patch_a_rehearsal_and_batch_pods(page, demo):
    verdict = page.get_by_role("region", name="Verdict")
    usage = page.get_by_role("navigation", name="Main").get_by_role("link", name="Usage")
    page.goto(demo)
    usage.click()
    expect(verdict).to_contain_text("1 requests too little")
    page.get_by_label("Finding").select_option("under")
    expect(page.get_by_role("rowheader")).to_have_count(1)
    expect(page.get_by_role("rowheader")).to_contain_text("ml/feature-store")

    page.get_by_role("button", name="Right-size the requests").click()
    # It rehearses the drains in several orders.
    expect(verdict).to_contain_text("could then be emptied", timeout=120_000)
    row = page.get_by_role("row").filter(has_text="feature-store")
    row.locator("summary").click()
    expect(row.locator("code")).to_contain_text("kubectl patch deployment/feature-store -n ml")
    page.get_by_role("button", name="Rehearse this").click()
    # It rolls out a dozen workloads in several orders, and looks for fixes of their spreads.
    expect(page.get_by_role("link", name="Edit")).to_be_visible(timeout=120_000)
    expect(verdict).to_contain_class("placed")

    usage.click()
    page.get_by_role("button", name="Fit batch pods").click()
    expect(verdict).to_contain_text("would fit in what is requested but unused")
    page.get_by_role("link", name="closed to batch pods").click()
    expect(page.locator("#results")).to_contain_text("Stale: 1.")
