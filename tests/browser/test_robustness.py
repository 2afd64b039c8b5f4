import dataclasses
import io
import re

import httpx
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect

from ood_engine import Detector
from ood_engine.robustness.sweep import sweep
from ood_engine.workspace.study import store
from tests import samples
from tests.browser.driver import choose, settle


def test_the_page_shows_the_sweep_and_a_cell_opens_its_images(page, url, study, shapes):
    detector = Detector.fit(shapes / "reference", shapes / "tiny.model")
    expected = sweep(detector, shapes / "known", [shapes / "novel"]).table
    page.goto(f"{url}/robustness")
    expect(page.get_by_text("On 60 known and 30 novel images. Click a cell")).to_be_visible()
    settle(page)
    with page.expect_download() as download:
        page.get_by_role("button", name="Table").click()
    shown = pd.read_csv(download.value.path())
    pd.testing.assert_frame_equal(shown, expected, atol=0.035)

    page.get_by_role("slider", name="Severity").fill("0")
    expect(page.get_by_text("Under no damage", exact=True)).to_be_visible()
    expect(page.locator(".lens-strip img").first).to_have_attribute("src", re.compile("noise/0/"))

    heat = page.locator(".st-key-heat .nsewdrag")
    heat.scroll_into_view_if_needed()
    box = heat.bounding_box()
    page.mouse.click(box["x"] + box["width"] * 2.5 / 6, box["y"] + box["height"] * 9.5 / 15)
    expect(page.get_by_text("Under fog at severity 2", exact=True)).to_be_visible()
    expect(page.locator(".lens-strip strong")).to_have_text("Severity 2")
    rate = shown.set_index(["corruption", "severity"]).false_alarm_rate["fog", 2]
    expect(page.get_by_text(f"False alarms {round(60 * rate)}", exact=True)).to_be_visible()

    # The pictures are the ones that were judged.
    settle(page)
    cards = page.locator(".lens-strip .lens-card").all()
    sources = [url + card.locator("img").get_attribute("src") for card in cards]
    pictures = [Image.open(io.BytesIO(httpx.get(s, trust_env=False).content)) for s in sources]
    verdicts = detector.score([np.asarray(picture) for picture in pictures])
    for card, verdict in zip(cards, verdicts.itertuples(), strict=True):
        assert ("flagged" in card.get_attribute("class")) == verdict.flagged
        assert f"“{verdict.prediction}”" in card.inner_text()

    card = page.locator(".st-key-cell .lens-card").first
    flagged = "flagged" in card.get_attribute("class")
    card.click()
    expect(page).to_have_url(re.compile(r"/inspect\?.*image="))
    expect(page.get_by_text("Under fog at severity 2", exact=True)).to_be_visible()
    expect(
        page.get_by_text("Flagged as unfamiliar" if flagged else "Looks familiar")
    ).to_be_visible()
    page.get_by_role("button", name="Show the clean original").click()
    expect(page.get_by_text("The original", exact=True)).to_be_visible()


@pytest.mark.usefixtures("variant")
def test_models_and_methods_are_compared(page, url):
    page.goto(f"{url}/robustness")
    choose(page, "Corruption", "Gaussian noise by σ")
    for label, option in (("Also these models", "tiny"), ("Also these methods", "Energy")):
        page.get_by_test_id("stMultiSelect").filter(has_text=label).locator("input").fill(option)
        page.get_by_role("option", name=option).first.click()
        page.keyboard.press("Escape")
        settle(page)
    expect(page.locator(".st-key-accuracy .legendtext")).to_have_count(4)
    expect(page.locator(".st-key-accuracy .xtick").last).to_have_text("25")

    page.get_by_role("tab", name="dilemma").click()
    expect(page.get_by_text("From tiny to variant, detection")).to_be_visible()
    expect(page.locator(".st-key-dilemma .point")).to_have_count(2)
    expect(page.locator(".st-key-dilemma .annotation-arrow-g")).to_have_count(1)


def test_without_a_known_set_it_says_what_to_add(page, url, study):
    with store.edit(study.id) as changed:
        changed.sets = [spec for spec in changed.sets if spec.role != "known"]
    page.goto(f"{url}/robustness")
    expect(page.get_by_text("Add a known set")).to_be_visible()


@pytest.fixture
def variant(study, tmp_path):
    """A second model, chosen in the sidebar, that says it was trained from the first."""
    model = dataclasses.replace(samples.tiny_model(seed=1), notes={"base": "tiny"})
    model.save(tmp_path / "variant.model")
    with store.edit(study.id) as changed:
        spec = {"source": str(tmp_path / "variant.model")}
        changed.use_model(changed.add_model("variant", spec, base=changed.model_id).id)
