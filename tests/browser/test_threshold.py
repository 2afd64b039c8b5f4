import shutil

from playwright.sync_api import expect

from ood_engine.workspace.study import store
from tests.browser.driver import settle


def open_detect(page, url, study):
    page.goto(f"{url}/detect?study={study.id}")
    expect(page.get_by_text("Where the line comes from")).to_be_visible()
    settle(page)


def test_a_sample_is_taken_and_dropped(page, url, study, shapes):
    with store.edit(study.id) as stored:
        stored.remove_set(stored.with_role("known")[0].id)
        stored.add_source("incoming", str(shapes / "known"), "Monday")
    open_detect(page, url, study)
    page.get_by_role("button", name="Set the threshold with a sample of Monday").click()
    expect(page.get_by_text("60 images of Monday")).to_be_visible()
    open_detect(page, url, study)
    expect(page.get_by_text("The sample is not used")).to_have_count(0)
    page.get_by_role("button", name="Drop the sample").click()
    expect(page.get_by_text("60 images of Monday")).to_have_count(0)
    assert store.load(study.id).sample is None


def test_a_stranger_in_the_reference_is_shown_and_can_be_kept(page, url, study, shapes, tmp_path):
    shutil.copytree(shapes / "reference", tmp_path / "reference")
    shutil.copy(shapes / "novel/white/white_000.png", tmp_path / "reference/red/stray.png")
    with store.edit(study.id) as stored:
        stored.remove_set(stored.reference.id)
        stored.add_source("reference", str(tmp_path / "reference"))
    open_detect(page, url, study)
    page.locator('[class*="st-key-strangers"] img').first.click()
    expect(page.get_by_text("stray.png").first).to_be_visible()
    open_detect(page, url, study)
    page.get_by_role("button", name="They belong: keep them").click()
    expect(page.get_by_role("button", name="Leave strangers out")).to_be_visible()
    settle(page)
    expect(page.get_by_text("Strangers in the reference")).to_have_count(0)
