"""The whole job as a new user does it, from upload to scoring with the exported detector."""

import re
import shutil

import pandas as pd
import pytest
from playwright.sync_api import expect

from ood_engine import Detector
from tests.browser.driver import settle


def press(place, name):
    place.get_by_role("button", name=name).first.click()


def visit(page, title):
    page.get_by_test_id("stSidebarNav").get_by_role("link", name=title).click()
    expect(page.get_by_role("heading", name=title, level=1)).to_be_visible()
    settle(page)


def download(page, button, folder):
    with page.expect_download() as started:
        button.click()
    started.value.save_as(file := folder / started.value.suggested_filename)
    return file


def upload_sets(page, folders, scratch):
    column = page.get_by_test_id("stColumn").filter(has_text="Add images")
    for role, folder in folders.items():
        settle(page)
        column.get_by_text(role, exact=True).last.click()
        if role == "known":
            column.get_by_text("Folder", exact=True).click()
            expect(column.get_by_text("A folder", exact=True)).to_be_visible()
            column.locator("input[type=file]").set_input_files(folder)
        else:
            column.get_by_text("Files or a zip").click()
            settle(page)
            zipped = shutil.make_archive(scratch / role, "zip", folder)
            column.locator("input[type=file]").set_input_files(zipped)
        count = sum(file.is_file() for file in folder.rglob("*"))
        expect(column.get_by_text(f"Found {count} images")).to_be_visible()
        press(column, f"Add as {role}")
        expect(column.get_by_text(f"Found {count} images")).to_have_count(0)


def review_train_and_share(page, folders, scratch):
    visit(page, "Detect")
    page.locator(".lens-card.flagged").first.click()
    expect(page.get_by_text("Beside its nearest reference images")).to_be_visible()
    press(page, "Truly novel")
    expect(page.get_by_role("button", name=re.compile("Undo .*mark"))).to_be_enabled()

    visit(page, "Train")
    press(page, "Train a copy")
    press(page, "everywhere")
    expect(page.get_by_role("button", name="everywhere")).to_be_disabled()

    page.get_by_test_id("stSidebarNav").get_by_role("link", name="Robustness").click()
    expect(page.get_by_role("slider", name="Severity")).to_be_visible()

    visit(page, "Share")
    page.get_by_text("With robustness charts").click()
    settle(page)
    press(page, "Make the report")
    report = download(page, page.get_by_role("button", name="Download the report"), scratch)
    assert "+ Energy" in report.read_text("utf-8")
    shown = pd.read_csv(
        download(page, page.get_by_role("button", name="Scores (CSV)").last, scratch)
    )
    assert shown.mark.dropna().tolist() == ["novel"]

    saved = download(page, page.get_by_role("button", name="Download the detector"), scratch)
    scored = Detector.load(saved).score([folders["known"], folders["novel"]])
    assert scored.flagged.tolist() == shown.flagged.tolist()
    assert scored.score.tolist() == pytest.approx(shown.score.tolist(), rel=1e-3, abs=1e-3)

    page.get_by_role("tab", name="Load a detector").click()
    page.locator("input[type=file]").set_input_files(saved)
    expect(page.get_by_text("set for 5% false alarms")).to_be_visible()
    page.locator("input[type=file]").nth(1).set_input_files(scored.path[scored.flagged].iloc[-1])
    expect(page.get_by_text("Flagged 1 of 1 image")).to_be_visible()
    press(page, "Use its model, method and rate")
    expect(page.get_by_role("heading", name="Catches")).to_be_visible()


def test_from_upload_to_the_exported_detector(page, url, demo, shapes, tmp_path):
    page.goto(url)
    press(page, "Use my own images")
    models = page.get_by_test_id("stColumn").filter(has_text="Add a model")
    models.get_by_text("Your file").click()
    models.locator("input[type=file]").set_input_files(shapes / "tiny.model")
    expect(models.get_by_text("tiny.model")).to_be_visible()
    settle(page)
    press(models, "Use this model")
    folders = {role: shapes / role for role in ("reference", "known", "novel")}
    upload_sets(page, folders, tmp_path)
    review_train_and_share(page, folders, tmp_path)
