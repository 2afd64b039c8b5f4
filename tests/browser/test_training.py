from playwright.sync_api import expect

from ood_engine.workspace.study import store
from tests.browser import driver

DRAWN = "nodes => nodes.map((node) => node.data[1].y)"
KNOWN = "nodes => nodes.map((node) => node.data[0].y)"


def test_the_labs_slider_moves_histograms_and_curves_without_a_rerun(page, url, demo):
    sent = []
    page.on("websocket", lambda socket: socket.on("framesent", lambda frame: sent.append(frame)))
    page.goto(f"{url}/doe")
    expect(page.get_by_text("of the effect")).to_have_count(5)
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
