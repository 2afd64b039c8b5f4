"""The second tab, the reload, and the thing that has gone meanwhile."""

import re
import shutil

from playwright.sync_api import expect

from ood_engine.workspace.study import store
from tests import samples
from tests.browser.driver import choose, settle


def test_each_tab_keeps_its_study_and_a_filter_stays_behind(browser, page, url, demo, shapes):
    page.goto(f"{url}/detect?class=Bag&errors=Missed")
    expect(page.locator(".lens-counter > span")).to_contain_text("Bag:")
    expect(page).to_have_url(re.compile("study=demo"))
    other = samples.shapes_study(shapes)  # now the latest
    page.get_by_test_id("stSidebarNav").get_by_role("link", name="Data and model").click()
    expect(page).to_have_url(re.compile(r"/data\?study=demo"))
    page.reload()
    expect(page.get_by_text("shoes and bags")).to_be_visible()
    page.go_back()
    expect(page.locator(".lens-counter > span")).to_contain_text("Bag:")

    choose(page, "Study", other.name)
    expect(page.locator(".lens-counter > span")).to_have_text(re.compile(r"^\d+ of 90"))
    expect(page).to_have_url(f"{url}/detect?study={other.id}")


def test_removing_a_set_of_a_deleted_study_changes_no_other(page, url, study, shapes):
    doomed = samples.shapes_study(shapes)
    page.goto(f"{url}/data?study={doomed.id}")
    expect(page.get_by_text("Ready: see the results")).to_be_visible()
    settle(page)
    store.delete(doomed.id)  # in another tab
    page.locator(f".st-key-remove-set-{doomed.sets[1].id}").get_by_role("button").click()
    page.get_by_role("button", name="Remove this set").filter(visible=True).click()
    expect(page.get_by_role("heading", name="This study is gone")).to_be_visible()
    assert store.load(study.id) == study
    page.get_by_role("button", name="Open the latest study").click()
    expect(page.get_by_text("120 images · 3 classes")).to_be_visible()


def test_loose_photos_get_a_class_and_can_be_removed_alone(page, url, study, shapes):
    page.goto(f"{url}/data")
    form = page.get_by_test_id("stColumn").filter(has_text="Add images")
    expect(page.get_by_text("Ready: see the results")).to_be_visible()
    settle(page)
    form.get_by_text("reference", exact=True).last.click()
    settle(page)
    form.locator("input[type=file]").set_input_files(sorted(shapes.glob("novel/white/*"))[:4])
    form.get_by_role("combobox", name="Their class").fill("pale")
    page.keyboard.press("Enter")
    form.get_by_role("button", name="Add as reference").click()
    expect(page.get_by_text("124 images · 4 classes")).to_be_visible()
    settle(page)
    added = store.load(study.id).reference.sources[1]
    page.locator(f".st-key-remove-part-{added.id}").get_by_role("button").click()
    page.get_by_role("button", name="Remove this part").filter(visible=True).click()
    expect(page.get_by_text("120 images · 3 classes")).to_be_visible()


def test_a_mistyped_model_is_refused_and_not_used(page, url, study):
    page.goto(f"{url}/data")
    form = page.get_by_test_id("stColumn").filter(has_text="Add a model")
    form.get_by_role("combobox", name="Name").fill("resnett18")
    page.keyboard.press("Enter")
    form.get_by_text("Check this computer").click()  # a job, whose end redraws the page
    expect(form).to_contain_text("Python")
    form.get_by_role("button", name="Use this model").click()
    expect(form).to_contain_text("Computing on")
    settle(page)
    expect(form).to_contain_text("Did you mean resnet18")
    assert store.load(study.id) == study


def test_a_saved_detector_judges_a_zip_in_a_new_study(page, url, detector, shapes, tmp_path):
    detector.save(tmp_path / "saved.detector")
    page.goto(f"{url}/share?study={store.create('Empty').id}")
    page.get_by_role("tab", name="Load a detector").click()
    page.locator("input[type=file]").set_input_files(tmp_path / "saved.detector")
    expect(page.get_by_text("first add its reference images")).to_be_visible()
    zipped = shutil.make_archive(tmp_path / "today", "zip", shapes / "novel")
    page.locator("input[type=file]").nth(1).set_input_files(zipped)
    expect(page.get_by_text("Flagged 30 of 30 images")).to_be_visible()
