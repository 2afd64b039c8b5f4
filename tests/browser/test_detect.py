import io
import re
import shutil
import zipfile

import numpy as np
import pandas as pd
from playwright.sync_api import expect

from ood_engine import Detector
from ood_engine.workspace.study import store
from tests import samples
from tests.browser.driver import choose, settle


def open_detect(page, url):
    page.goto(f"{url}/detect")
    expect(page.locator(".lens-handle")).to_have_attribute("style", re.compile("left"))
    settle(page)


def counter(page):
    shown, total = re.findall(r"[\d,]+", page.locator(".lens-counter > span").inner_text())[-2:]
    return int(shown.replace(",", "")), int(total.replace(",", ""))


def drag(page, start, distance, release=True):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(start[0] + distance, start[1], steps=6)
    if release:
        page.mouse.up()


def test_the_demo_from_first_chart_to_a_flagged_image(page, url, demo):
    frames = []
    page.on("websocket", lambda socket: socket.on("framesent", lambda frame: frames.append(frame)))
    page.goto(url)
    expect(page.get_by_text(re.compile(r"Catches \d+ of 100 unfamiliar"))).to_be_visible()
    page.get_by_role("link", name="Choose where to draw the line").click()
    expect(page.locator(".lens-roc .point").first).to_be_visible()
    settle(page)

    def everything():
        point = page.locator(".lens-roc").evaluate("chart => chart.data.at(-1).x[0]")
        texts = [page.locator(part).inner_text() for part in (".lens-headline", ".lens-tiles")]
        return point, counter(page), *texts

    before, sent = everything(), len(frames)
    box = page.locator(".lens-handle").bounding_box()
    drag(page, (box["x"] + box["width"] / 2, box["y"] + 20), -60, release=False)
    during = everything()
    assert len(frames) == sent, "dragging must not talk to the server"
    assert all(new != old for new, old in zip(during, before, strict=True))
    page.mouse.up()
    settle(page)
    assert store.load(demo.id).false_alarm > 0.05

    page.reload()
    expect(page.locator(".lens-headline")).to_have_text(during[2])
    page.locator(".lens-card.flagged").first.click()
    expect(page).to_have_url(re.compile(r"/inspect\?.*image="))
    expect(page.get_by_text("Flagged as unfamiliar").first).to_be_visible()


def test_counts_equal_the_engines_and_filters_narrow_the_gallery(page, url, study, shapes):
    open_detect(page, url)
    choose(page, "Method", "Energy")
    detector = Detector.fit(shapes / "reference", shapes / "tiny.model", "energy")
    known, novel = (detector.score(shapes / name).flagged for name in ("known", "novel"))
    views = {
        "Missed": (~novel).sum(),
        "Falsely flagged": known.sum(),
        "All": 90,
        "Flagged": known.sum() + novel.sum(),
    }
    for view, expected in views.items():
        page.locator(".lens-segments button", has_text=re.compile(f"^{view}")).click()
        assert counter(page) == (expected, 90)

    choose(page, "Method", "Nearest")
    box = page.locator(".lens-histogram .nsewdrag").bounding_box()
    drag(page, (box["x"] + box["width"] - 2, box["y"] + 8), -0.6 * box["width"])
    expect(page.locator(".lens-segments [aria-pressed=true]")).to_contain_text("All")
    selected, _ = counter(page)
    assert 0 < selected <= 30
    page.get_by_role("button", name="Export or mark").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Scores (CSV)").click()
    table = pd.read_csv(download.value.path())
    assert table.set.tolist() == ["novel"] * selected
    with page.expect_download() as download:
        page.get_by_role("button", name="Images (zip)").click()
    with zipfile.ZipFile(download.value.path()) as archive, open(table.path[0], "rb") as original:
        assert archive.read(archive.namelist()[0]) == original.read()


def test_a_click_on_a_class_shows_its_errors(page, url, demo):
    open_detect(page, url)
    bar = page.locator(".st-key-errors-novel .point").first
    bar.scroll_into_view_if_needed()
    bar.click(force=True)
    worst = page.locator(".st-key-errors-novel .js-plotly-plot").evaluate("chart => chart.data[0]")
    errors = worst["text"][0].split()[0]
    expect(page.locator(".lens-counter > span")).to_contain_text(
        f"{worst['customdata'][0]}: {errors} of"
    )
    page.get_by_role("button", name="Clear", exact=True).click()
    expect(page.locator(".lens-counter > span")).to_have_text(re.compile(r"^\d"))


def test_a_dropped_image_gets_a_verdict_without_a_novel_set(page, url, study):
    with store.edit(study.id) as changed:
        changed.sets = changed.with_role("reference")
    page.goto(url)
    for colour, verdict in (
        ((250, 250, 30), "Flagged as unfamiliar"),
        (samples.KNOWN["red"], "Looks familiar"),
    ):
        samples.disc(colour, np.random.default_rng(5)).save(file := io.BytesIO(), "PNG")
        upload = {"name": "new.png", "mimeType": "image/png", "buffer": file.getvalue()}
        page.locator("input[type=file]").set_input_files(upload)
        expect(page.get_by_text(verdict)).to_be_visible()
    page.goto(f"{url}/detect")
    expect(page.get_by_text("The reference images that fit least")).to_be_visible()
    expect(page.locator(".st-key-audit .lens-card")).to_have_count(24)


def test_recalibrating_on_drifted_images_brings_the_flags_down(page, url, study, shapes, tmp_path):
    dimmer = {name: np.array(colour) * 0.6 for name, colour in samples.KNOWN.items()}
    incoming = samples.write_classes(tmp_path / "today", dimmer, 60)
    shutil.copy(shapes / "reference/red/red_000.png", incoming)
    with store.edit(study.id) as changed:
        changed.sets = changed.with_role("reference")
        changed.add_source("incoming", str(incoming), "today")
    open_detect(page, url)
    assert counter(page)[0] > 90
    expect(page.get_by_text(re.compile(r"At least \d+% of the batch"))).to_be_visible()
    page.get_by_text("Recalibrate on a sample").click()
    sample = page.locator("[class*=st-key-sample-] .lens-card")
    sample.first.click()
    page.get_by_role("button", name="The other 99 are known").click()
    expect(page.get_by_text(re.compile(r"chance alone would flag about \d+\.$"))).to_be_visible()
    assert counter(page)[0] < 20

    page.reload()
    expect(page.get_by_text("on 99 images of today, confirmed as known")).to_be_visible()
    page.get_by_text("Recalibrate on a sample").click()
    expect(sample.first).to_have_attribute("data-mark", "novel")
    expect(page.get_by_role("button", name="The other 99 are known")).to_be_visible()
    page.get_by_role("button", name="End recalibration").click()
    page.get_by_role("button", name="End it").click()
    expect(page.get_by_text(re.compile(r"At least \d+% of the batch"))).to_be_visible()


def test_late_replies_do_not_pull_the_slider_back(page, url, demo):
    open_detect(page, url)
    slider = page.locator(".lens-slider input")
    for _ in range(10):
        slider.press("ArrowRight")
        page.wait_for_timeout(60)
    settle(page)
    expect(page.locator(".lens-slider strong")).to_have_text("10%")
    page.locator(".lens-segments button").last.click()
    choose(page, "Method", "Energy")
    assert store.load(demo.id).false_alarm == 0.1
