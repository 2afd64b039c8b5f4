import pytest
from playwright.sync_api import expect

from ood_engine.workspace.study import store
from tests import samples
from tests.browser.driver import settle


def go_on_to(page, title, key="ArrowRight"):
    settle(page)
    page.keyboard.press(key)
    expect(page.get_by_role("heading", name=title)).to_be_visible()


def start(page, url):
    page.goto(url)
    settle(page)
    page.get_by_role("button", name="Take the tour").click()
    expect(page.locator(".st-key-tour-known .lens-card").first).to_be_visible()


def test_the_tour_tells_the_demos_story_and_changes_nothing(page, url, demo):
    start(page, url)
    expect(page.locator(".st-key-tour-novel .lens-card").first).to_contain_text("%")
    expect(page.get_by_test_id("stSidebar")).to_be_hidden()
    go_on_to(page, "2 of 6")
    expect(page.locator(".st-key-tour-scores .barlayer .trace").nth(2)).to_be_attached()
    go_on_to(page, "3 of 6")
    balanced = page.get_by_role("heading", name="Catches").inner_text()
    page.get_by_role("button", name="Few false alarms").click()
    expect(page.get_by_role("heading", name="Catches")).not_to_have_text(balanced)
    go_on_to(page, "4 of 6")
    page.reload()
    expect(page.get_by_text("Beside its nearest reference images")).to_be_visible()
    go_on_to(page, "5 of 6")
    expect(page.locator(".js-plotly-plot").get_by_text("DUL")).to_be_visible()
    go_on_to(page, "6 of 6")
    expect(page.get_by_text("Next step.")).to_be_visible()
    go_on_to(page, "Demo: clothes", "Escape")
    expect(page.get_by_role("heading", name="Catches")).to_have_text(balanced)
    assert store.load(demo.id) == demo


@pytest.mark.parametrize(("role", "slides"), [(None, 3), ("incoming", 5), ("novel", 5)])
def test_the_tour_shows_whatever_a_study_has(page, url, shapes, role, slides):
    study = samples.shapes_study(shapes, roles=["reference"])
    if role:
        with store.edit(study.id) as stored:
            stored.add_source(role, str(shapes / "novel"))
    start(page, url)
    for number in range(2, slides + 1):
        go_on_to(page, f"{number} of {slides}")
        settle(page)
        expect(page.get_by_test_id("stAlert")).to_have_count(0)
    go_on_to(page, f"{slides - 1} of {slides}", "ArrowLeft")


def test_the_first_screen_holds_the_finding_a_verdict_and_the_sidebar(page, url, demo, shapes):
    page.set_viewport_size({"width": 1280, "height": 800})
    page.goto(url)
    page.locator("input[type=file]").set_input_files(next((shapes / "novel").rglob("*.png")))
    for part in (
        page.locator(".st-key-caught .lens-card").first,
        page.locator(".st-key-advice"),
        page.locator(".st-key-verdict"),
        page.get_by_role("button", name="About this method"),
    ):
        expect(part).to_be_in_viewport(ratio=0.99)
