"""From a folder of good parts to an outlined flaw."""

import io
import re
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from ood_engine.workspace.study import store
from tests.browser.driver import settle
from tests.browser.test_journey import press, visit


def add_folder(page, role, folder):
    column = page.get_by_test_id("stColumn").filter(has_text="Add images")
    settle(page)
    column.get_by_text(role, exact=True).last.click()
    column.get_by_text("Folder", exact=True).click()
    settle(page)
    column.locator("input[type=file]").set_input_files(folder)
    press(column, f"Add as {role}")
    settle(page)


def test_good_parts_lead_to_an_outlined_flaw(page, url, plates, tmp_path):
    with store.edit(store.create("Plates").id) as study:
        study.models = []
        study.model_id = study.add_model("plates", {"source": str(plates / "plates.model")}).id
    for part in ("cracked", "masks"):
        shutil.copytree(plates / part, tmp_path / "flawed" / part)
    page.goto(f"{url}/data")
    add_folder(page, "reference", plates / "good")
    add_folder(page, "novel", tmp_path / "flawed")
    main = page.get_by_test_id("stMain")
    expect(main.get_by_text("Looking for flaws in known things, since")).to_be_visible()

    visit(page, "Detect")
    expect(page.get_by_text("Catches 100 of 100")).to_be_visible()
    expect(page.get_by_text("peaks on or beside the flaw in 100% of 12 images")).to_be_visible()
    thumbnail = page.locator(".lens-card.flagged img").first
    expect(thumbnail).to_have_attribute("src", re.compile("heat=patches"))
    expect(thumbnail).to_have_css("object-fit", "contain")
    thumbnail.click()

    heat = page.get_by_alt_text("The heat map")
    expect(heat).to_have_js_property("naturalWidth", 160)
    name = re.search(r"cracked_\d+\.png", main.inner_text()).group()
    drawn = Image.open(io.BytesIO(page.request.get(url + heat.get_attribute("src")).body()))
    outline = np.argwhere(np.ptp(np.asarray(drawn), axis=2) > 80)
    crack = np.argwhere(np.asarray(Image.open(plates / "masks" / name)))
    assert outline.mean(axis=0) == pytest.approx(crack.mean(axis=0), abs=12)
    settle(page)

    visit(page, "Data and model")
    main.get_by_text("New kinds of things", exact=True).click()
    expect(page.get_by_role("combobox", name="Method")).to_have_value("Automatic")
    visit(page, "Detect")
    assert "heat" not in page.locator(".lens-card img").first.get_attribute("src")
