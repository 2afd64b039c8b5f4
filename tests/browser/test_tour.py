from playwright.sync_api import expect

from tests.browser.driver import settle


def test_the_tour_tells_its_story_in_five_steps(page, url, demo):
    def go_on_to(title):
        settle(page)
        page.get_by_role("button", name="Next", exact=True).first.click()
        expect(page.get_by_role("heading", name=title)).to_be_visible()

    page.goto(url)
    page.get_by_role("button", name="Take the five-step tour").click()
    expect(page.locator(".st-key-tour-novel .lens-card").first).to_contain_text("%")
    go_on_to("2 of 5")
    expect(page.locator(".st-key-tour-scores .barlayer .trace")).to_have_count(3)
    go_on_to("3 of 5")
    balanced = page.get_by_role("heading", name="Catches").inner_text()
    page.get_by_role("button", name="Few false alarms").click()
    expect(page.get_by_role("heading", name="Catches")).not_to_have_text(balanced)
    go_on_to("4 of 5")
    page.reload()
    expect(page.get_by_text("Beside its nearest reference images")).to_be_visible()
    go_on_to("5 of 5")
    expect(page.locator(".js-plotly-plot").get_by_text("DUL")).to_be_visible()
    settle(page)
    page.get_by_role("button", name="Finish").click()
    expect(page.get_by_role("heading", name="Demo: clothes")).to_be_visible()
