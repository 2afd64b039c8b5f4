import re

from playwright.sync_api import expect

from ood_engine.workspace.study import store
from ood_engine.workspace.study.demo import create_demo
from tests.browser import mapping
from tests.browser.driver import settle


def test_keys_step_mark_and_undo_and_the_link_opens_the_same_image(page, url, study):
    page.goto(f"{url}/inspect")
    expect(page.get_by_text("Looks like something new")).to_be_visible()
    expect(page.locator(".lens-panels img")).to_have_count(3)
    expect(page.locator(".lens-panels img").last).to_have_js_property("naturalWidth", 48)
    expect(page.locator(".st-key-neighbours .lens-card")).to_have_count(5)
    expect(page.locator(".st-key-methods").get_by_text("Energy")).to_be_visible()
    expect(page.locator(".st-key-uncertainty").get_by_text("distributional")).to_be_visible()
    mapping.painted(page)
    settle(page)
    first = page.url

    page.keyboard.press("ArrowRight")
    expect(page.get_by_text("2 of 90")).to_be_visible()
    settle(page)
    assert page.url != first
    for key, mark in (("f", "fine"), ("n", "novel"), ("u", "fine")):
        page.keyboard.press(key)
        expect(page.locator(".lens-card").first).to_have_attribute("data-mark", mark)
        settle(page)
    assert list(store.load(study.id).marks.values()) == ["fine"]

    page.keyboard.press("ArrowRight")
    expect(page.get_by_text("3 of 90")).to_be_visible()
    page.keyboard.press("n")
    expect(
        page.get_by_role("button", name=re.compile(r"Undo marking \S+png as novel"))
    ).to_be_enabled()
    page.keyboard.press("ArrowRight")
    expect(page.get_by_text("4 of 90")).to_be_visible()
    page.keyboard.press("u")
    expect(page.get_by_text("3 of 90")).to_be_visible()  # the image whose mark was taken back
    page.keyboard.press("ArrowLeft")
    expect(page.get_by_text("2 of 90")).to_be_visible()

    create_demo()  # now the latest study, which a reload would otherwise open
    page.reload()
    expect(page.get_by_text("2 of 90")).to_be_visible()
    expect(page.locator(".lens-card").first).to_have_attribute("data-mark", "fine")
    settle(page)
    page.locator(".lens-card").nth(1).click()
    expect(page.get_by_text(re.compile("Reference image"))).to_be_visible()


def test_the_gallery_under_review_survives_a_reload(page, url, study):
    page.goto(f"{url}/detect")
    page.locator(".lens-segments button", has_text="Borderline").click()
    page.locator(".lens-card").nth(2).click()
    expect(page.get_by_text("3 of 24")).to_be_visible()
    page.reload()
    expect(page.get_by_text("3 of 24")).to_be_visible()


def test_a_selection_on_detect_is_marked_in_its_dialog(page, url, study):
    page.goto(f"{url}/detect")
    settle(page)
    page.get_by_role("button", name="Export or mark").click()
    page.get_by_role("dialog").get_by_role("button", name="Truly novel").click()
    undo = page.get_by_role("button", name=re.compile(r"Undo marking \d+ images as novel"))
    count = int(re.search(r"\d+", undo.inner_text()).group())
    page.keyboard.press("Escape")
    expect(page.locator(".lens-card").first).to_have_attribute("data-mark", "novel")
    assert len(store.load(study.id).marks) == count >= 30
