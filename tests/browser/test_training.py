from playwright.sync_api import expect

from ood_engine.workspace.study import store
from tests import samples
from tests.browser import driver

DRAWN = "nodes => nodes.map((node) => node.data[1].y)"
KNOWN = "nodes => nodes.map((node) => node.data[0].y)"


def test_the_labs_slider_moves_histograms_and_curves_without_a_rerun(page, url, demo):
    sent = []
    page.on("websocket", lambda socket: socket.on("framesent", lambda frame: sent.append(frame)))
    page.goto(f"{url}/doe")
    expect(page.get_by_text("Nothing, at strength 0")).to_be_visible()
    expect(page.locator(".lens-lab-models header")).to_have_text(["Plain", "OE", "DOE"])
    regrets = page.locator(".lens-lab-models p > span:last-child strong")
    expect(regrets.first).not_to_be_empty()
    driver.settle(page)
    charts, histograms = page.locator(".lens-histogram, .lens-roc"), page.locator(".lens-histogram")
    at_zero, known, frames = charts.evaluate_all(DRAWN), histograms.evaluate_all(KNOWN), len(sent)

    slider = page.get_by_label("Perturbation strength")
    box = slider.bounding_box()
    page.mouse.move(box["x"] + 4, box["y"] + box["height"] / 2)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.66 * box["width"], box["y"] + box["height"] / 2, steps=3)
    expect(slider).to_have_value("6")
    assert all(new != old for new, old in zip(charts.evaluate_all(DRAWN), at_zero, strict=True))
    assert histograms.evaluate_all(KNOWN) == known
    page.mouse.up()

    slider.fill("3")
    worst = regrets.all_inner_texts()
    page.get_by_role("button", name="Random direction").click()
    assert all(float(w) > float(r) for w, r in zip(worst, regrets.all_inner_texts(), strict=True))
    slider.fill("0")
    assert charts.evaluate_all(DRAWN) == at_zero
    assert len(sent) == frames

    for strength in "0.0001", "0.1", "0.02":
        page.get_by_role("button", name=strength, exact=True).click()
    driver.choose(page, "Model", "DOE")
    page.get_by_role("button", name="Train DOE with these").click()
    expect(page.get_by_role("button", name="Train a copy of Plain")).to_be_visible()
    assert store.load(demo.id).model.name == "DOE"
    expect(page.get_by_role("textbox", name="Strengths")).to_have_value("0.001, 0.01, 0.02")


def test_the_labs_picture_follows_slider_and_direction_and_opens_inspect(page, url, study):
    page.goto(f"{url}/doe")
    outlier, picture = (page.get_by_alt_text(alt) for alt in ("The outlier", "What it acts like"))
    expect(page.get_by_text("Nothing, at strength 0")).to_be_visible()
    driver.settle(page)
    slider, seen = page.get_by_label("Perturbation strength"), set()
    for direction in "Worst direction", "Random direction":
        page.get_by_role("button", name=direction).click()
        slider.fill("0")
        assert picture.get_attribute("src") == outlier.get_attribute("src")
        for stop in "5", "7", "9":
            slider.fill(stop)
            expect(page.get_by_text("of the effect")).to_be_visible()
            seen.add(source := picture.get_attribute("src"))
    assert len(seen | {outlier.get_attribute("src")}) == 7
    picture.click()
    expect(page.get_by_text("At strength 0.3, random direction")).to_be_visible()
    expect(page.locator(".lens-panels img").first).to_have_attribute("src", source)
    expect(page.get_by_text("Its nearest reference images")).to_be_visible()


def test_typed_settings_stay_open_and_outlast_another_page(page, url, study):
    page.goto(f"{url}/train")
    driver.choose(page, "Recipe", "DOE")
    page.get_by_text("Settings: left empty").click()
    strengths = page.get_by_role("textbox", name="Strengths")
    strengths.fill("0,01")
    strengths.press("Enter")
    driver.settle(page)
    expect(strengths).to_be_visible()
    for name in "Compare", "Train":
        page.get_by_role("link", name=name).first.click()
        expect(page.get_by_role("heading", name=name, exact=True)).to_be_visible()
    expect(strengths).to_have_value("0,01")
    page.get_by_role("button", name="Train a copy").click()
    expect(page.get_by_text("Write decimals with a point")).to_be_visible()


def test_improve_shows_its_attempts_and_keeps_a_model_that_it_cannot_beat(page, url, tmp_path):
    rows = samples.write_features(tmp_path / "rows.npz", *samples.clusters([40] * 4))
    with store.edit(store.create("Rows").id) as study:
        study.add_source("reference", str(rows))
    page.goto(f"{url}/train")
    page.get_by_role("button", name="Improve").click()
    expect(page.get_by_text("The model stays as it is")).to_be_visible()
    page.reload()
    expect(page.get_by_text("Energy-bounded, head only")).to_be_visible()
    page.get_by_role("button", name="Dismiss").click()
    expect(page.get_by_text("The model stays as it is")).to_have_count(0)
    assert len(store.load(study.id).models) == 1 and not store.load(study.id).runs


def test_improve_offers_a_better_model(page, url, tmp_path):
    def slanted(name, each, classes):
        """Rows without classes differ from the known ones only a little, in a few features."""
        features, labels = samples.clusters([each] * 2, width=64, seed=each)
        features[:, :8] += 1.0 * (not classes)
        return samples.write_features(tmp_path / name, features, labels if classes else None)

    with store.edit(store.create("Rows").id) as study:
        for role, each in ("reference", 300), ("known", 150), ("outliers", 400), ("novel", 200):
            study.add_source(
                role, str(slanted(f"{role}.npz", each, role in ("reference", "known")))
            )
    page.goto(f"{url}/train")
    page.get_by_role("button", name="Improve").click()
    expect(page.get_by_text("What Improve tried")).to_be_visible()
    expect(page.get_by_text("Better, and nothing got clearly worse")).to_be_visible()
    page.get_by_role("button", name="everywhere").click()
    expect(page.get_by_role("button", name="everywhere")).to_be_disabled()
    assert store.load(study.id).model.base == study.model_id


def test_training_shows_live_charts_can_be_cancelled_and_adds_a_model(page, url, study):
    page.goto(f"{url}/train")
    page.get_by_text("Settings: left empty").click()
    epochs, start = page.get_by_label("Epochs"), page.get_by_role("button", name="Train a copy")
    epochs.fill("9000")
    epochs.press("Enter")
    driver.settle(page)
    start.click()
    expect(page.get_by_text("Terms of the loss")).to_be_visible()
    expect(page.get_by_text("Share of the set")).to_be_visible()
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_role("button", name="Resume")).to_be_visible()
    assert len(store.load(study.id).models) == 1

    epochs.fill("2")
    epochs.press("Enter")
    driver.settle(page)
    start.click()
    expect(page.get_by_text("After: tiny + Energy")).to_be_visible()
    expect(page.get_by_test_id("stMetric")).to_have_count(5)
    page.get_by_role("button", name="everywhere").click()
    expect(page.get_by_role("button", name="everywhere")).to_be_disabled()
    assert store.load(study.id).model.name == "tiny + Energy"
    expect(page.get_by_role("button", name="Resume")).to_be_visible()  # the first run is kept
