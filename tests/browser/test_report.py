import shutil

from playwright.sync_api import expect

from ood_engine import Detector
from ood_engine.cli import main
from ood_engine.evaluation import evaluate
from tests.browser.driver import new_page

MARKUP = "<img src=x onerror=alert(1)>"


def test_the_report_opens_offline_and_keeps_names_as_text(browser, shapes, tmp_path):
    for role in ("reference", "known"):
        shutil.copytree(shapes / role, tmp_path / role)
        (tmp_path / role / "red").rename(tmp_path / role / MARKUP)
    detector = Detector.fit(tmp_path / "reference", shapes / "tiny.model")
    detector.save(tmp_path / "saved")
    report = tmp_path / "report.html"
    line = [
        "report",
        tmp_path / "saved",
        "--known",
        tmp_path / "known",
        "--novel",
        shapes / "novel",
    ]
    line += ["--out", report, "--damaged-images", 12, "--title", "</title>" + MARKUP]
    assert main(list(map(str, line))) == 0

    page = new_page(browser)
    page.context.set_offline(True)
    page.goto(report.as_uri())
    expected = evaluate(detector, tmp_path / "known", {"novel": shapes / "novel"})
    false_alarms = round(100 * expected["false_alarm_rate"])
    expect(page.locator("h1")).to_have_text(
        "Catches 100 of 100 unfamiliar images "
        f"and wrongly flags {false_alarms} of 100 familiar ones."
    )
    expect(page.locator(".js-plotly-plot .main-svg:first-child")).to_have_count(5)
    assert page.locator("h2").all_inner_texts() == [
        *["Where it fails"] * (false_alarms > 0),
        "Scores and the trade-off",
        "Map",
        "Kinds of flagged images",
        "Noise, blur and weather",
        "Data, model, method and seed",
    ]
    expect(page.locator(".advice.good")).to_contain_text("It caught all 30 unfamiliar images.")
    assert page.title() == "</title>" + MARKUP
    expect(page.locator(".annotation-text", has_text=MARKUP)).to_be_visible()
    assert page.evaluate("[...document.images].every(image => image.naturalWidth === 224)")
    assert [url for url in page.requested if not url.startswith("data:")] == [report.as_uri()]
    assert not page.errors
    page.close()
