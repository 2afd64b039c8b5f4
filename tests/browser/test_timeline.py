import io
import zipfile

import pandas as pd
from playwright.sync_api import expect

from ood_engine.workspace.study import review, store
from tests import samples
from tests.browser.driver import choose, settle
from tests.monitoring import weeks


def downloaded(page, label):
    with page.expect_download() as download:
        page.get_by_role("button", name=label).click()
    return download.value.path().read_bytes()


def test_from_date_folders_to_the_finding_a_report_and_labels_back(page, url, shapes, tmp_path):
    study = samples.shapes_study(shapes, ["reference"])
    for day in range(4):
        weeks.write_day(tmp_path / "days", day)
    with store.edit(study.id) as changed:
        changed.add_source("incoming", str(tmp_path / "days"), "camera")
    page.goto(f"{url}/data")
    expect(page.get_by_text("120 images · 4 subfolders")).to_be_visible()

    page.get_by_role("link", name="Timeline").click()
    expect(page.get_by_text("120 images in 4 batches, by subfolder")).to_be_visible()
    weeks.write_day(tmp_path / "days", 4)
    page.get_by_role("button", name="Look for new images").click()
    expect(page.get_by_role("heading", name=weeks.HEADLINE)).to_be_visible()
    settle(page)
    expect(page.locator(".st-key-finding-0 .lens-card").first).to_be_visible()

    page.locator(".st-key-timeline-quality .bars .point").nth(3).click(force=True)
    chosen = page.locator(".st-key-chosen-bar")
    expect(chosen).to_contain_text("4 March: dark")
    page.reload()
    expect(chosen).to_contain_text("15 of 270")

    archive = zipfile.ZipFile(io.BytesIO(downloaded(page, "Zip with a manifest")))
    manifest = pd.read_csv(io.BytesIO(archive.read("manifest.csv")), dtype=str)
    is_new = manifest.file.str.contains("new_")
    manifest.loc[is_new, "label"] = "novel"
    manifest.loc[(~is_new).idxmax(), "label"] = "Red"
    manifest.to_csv(tmp_path / "manifest.csv", index=False)

    for name in ("Overview", "Detect"):
        page.get_by_role("link", name=name).first.click()
        expect(page.get_by_role("heading", name="Timeline")).to_be_hidden()
        expect(page.get_by_text(weeks.HEADLINE)).to_be_visible()
    page.get_by_role("link", name="Share").click()
    page.get_by_role("button", name="Make the report").click()
    assert weeks.HEADLINE in downloaded(page, "Download the report").decode()

    page.get_by_role("link", name="Timeline").click()
    expect(page.get_by_role("heading", name="Bring labels back")).to_be_visible()
    page.locator("input[type=file]").set_input_files(tmp_path / "manifest.csv")
    page.get_by_role("button", name=f"Apply to {is_new.sum() + 1} images").click()
    expect(page.get_by_role("button", name="Undo applying the labels")).to_be_visible()
    study = store.load(study.id)
    assert {d for d, mark in study.marks.items() if mark == "novel"} == set(manifest.digest[is_new])
    assert study.reference.sources[-1].name.endswith("added as red")
    assert review.last_step(study).sources == [study.reference.sources[-1].id]


def test_the_demo_has_a_week_and_a_line_by_the_catch(page, url, demo):
    # Pictures that load late push the controls down, and an open menu goes with them.
    page.set_viewport_size({"width": 1440, "height": 2400})
    page.goto(f"{url}/timeline")
    headline = page.get_by_role("heading", name="Since 3 March")
    expect(headline).to_contain_text("something new. Since 5 March: half of the photos are dark.")
    settle(page)
    choose(page, "Batches by", "Set")
    expect(page.get_by_text("350 images in 1 batch.")).to_be_visible()

    page.get_by_role("link", name="Detect").click()
    expect(page.locator(".lens-headline")).to_be_visible()
    settle(page)
    page.get_by_text("Set the line by the catch").click()
    page.get_by_role("button", name="Catch 95%").click()
    expect(page.locator(".lens-headline")).to_contain_text("Catches 95 of 100")
