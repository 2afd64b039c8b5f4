import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from ood_engine.workspace.study import store
from tests.browser import driver, mapping
from tests.browser.driver import choose, settle
from tests.workspace.helpers import current


def open_map(page, url, view="Linear"):
    page.goto(f"{url}/map?view={view}")
    mapping.painted(page)
    settle(page)


def rows_of(study):
    return current(study).verdicts().rows


def selected_count(page):
    counter = page.get_by_text(re.compile(r"^\d+ of 210, \d+ flagged"))
    return int(counter.inner_text().split()[0])


def test_hover_shows_the_image_and_a_click_inspects_it(page, url, study):
    open_map(page, url)
    expect(
        page.get_by_text(re.compile(r"Gaussians of Mahalanobis\+\+.*really hold", re.S))
    ).to_be_visible()
    points = mapping.on_screen(page)
    assert len(points) == 210
    places = np.array(list(points.values()))
    gaps = np.sort(np.linalg.norm(places[:, None] - places, axis=2), axis=1)[:, 1]
    loneliest = list(points)[gaps.argmax()]

    page.get_by_role("button", name="Move").click()
    page.mouse.move(*points[loneliest])
    page.mouse.down()
    page.mouse.move(points[loneliest][0] + 40, points[loneliest][1], steps=3)
    page.mouse.up()  # on a point, yet a drag is no click
    settle(page)
    assert mapping.on_screen(page)[0][0] == pytest.approx(points[0][0] + 40, abs=2)
    page.get_by_role("button", name="Show all").click()
    assert mapping.on_screen(page) == points

    page.mouse.move(*points[loneliest])
    thumbnail = page.locator(".lens-tip img")
    expect(thumbnail).to_have_attribute("src", re.compile(f"/{loneliest}$"))
    expect(thumbnail).to_have_js_property("naturalWidth", 48)
    page.mouse.click(*points[loneliest])
    expect(page).to_have_url(re.compile(rf"/inspect\?.*image={rows_of(study).id[loneliest]}"))


def test_a_lasso_selects_survives_a_new_threshold_and_is_marked(page, url, study):
    sent = []
    page.on("websocket", lambda socket: socket.on("framesent", lambda frame: sent.append(frame)))
    open_map(page, url)
    page.get_by_text("reference", exact=True).click(force=True)  # in the legend: hides it
    page.wait_for_function("document.querySelector('.lens-plot').data[0].visible === 'legendonly'")
    whole = mapping.on_screen(page)
    page.mouse.move(*np.mean(list(whole.values()), axis=0))
    page.mouse.wheel(0, 100)
    settle(page)
    points = mapping.on_screen(page)
    assert len(points) == 90
    assert points != whole

    left, top, right, bottom = mapping.lasso(page, 0.01, 0.01, 0.6, 0.99)
    inside = [row for row, (x, y) in points.items() if left < x < right and top < y < bottom]
    assert 0 < selected_count(page) == len(inside) < 90
    assert any(b"outline" in frame for frame in sent if isinstance(frame, bytes))

    page.get_by_role("slider", name="False-alarm rate").press("ArrowRight")
    choose(page, "Method", "Energy")
    assert store.load(study.id).false_alarm > 0.05
    assert selected_count(page) == len(inside)
    assert mapping.on_screen(page) == points

    page.get_by_role("heading", name="Map", exact=True).click()
    page.keyboard.press("n")
    expect(page.locator(".st-key-selected .lens-card").first).to_have_attribute(
        "data-mark", "novel"
    )
    assert store.load(study.id).marks == dict.fromkeys(rows_of(study).digest[inside], "novel")

    page.reload()
    expect(page.get_by_text(f"{len(inside)} images marked as novel")).to_be_visible()
    settle(page)
    with page.expect_download() as download:
        page.get_by_role("button", name="Scores (CSV)").click()
    assert pd.read_csv(download.value.path()).mark.tolist() == ["novel"] * len(inside)
    page.get_by_role("button", name="Undo marking").click()
    expect(page.get_by_text("Reviewed so far")).to_have_count(0)
    assert store.load(study.id).marks == {}


def test_a_cluster_joins_the_reference_as_a_new_class(page, url, study):
    open_map(page, url)
    cluster = page.locator(".st-key-cluster-0")
    size = int(cluster.get_by_text("images like these").inner_text().split()[0])
    cluster.get_by_role("button", name="Select").click()
    assert selected_count(page) == size
    settle(page)
    cluster.get_by_role("button", name="Add to reference").click()
    page.get_by_role("combobox", name="Under which class?").fill("pale")
    page.keyboard.press("Enter")
    page.get_by_role("button", name=f"Add {size} images and refit").click()
    expect(page.locator(".lens-map .annotation-text", has_text="pale")).to_be_visible()
    assert (rows_of(study).label == "pale").sum() == size


def test_two_tabs_ask_for_umap_at_once_and_get_the_same_map(browser, page, url, study):
    other = driver.new_page(browser)
    for tab in (page, other):
        tab.goto(f"{url}/map")
    maps = []
    for tab in (page, other):
        mapping.painted(tab)
        tab.get_by_text("describe each class's cloud").wait_for()
        settle(tab)
        maps.append(mapping.on_screen(tab))
    assert not other.errors
    other.close()
    assert maps[0] == maps[1]

    # Each image lies beside one of its own colour: the novel ones were not pulled into a class.
    labels = rows_of(study).label.to_numpy()[list(maps[0])]
    places = np.array(list(maps[0].values()))
    beside = np.linalg.norm(places[:, None] - places, axis=2).argsort(axis=1)[:, 1]
    assert (labels[beside] == labels).mean() > 0.95
