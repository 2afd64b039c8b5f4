import re
import shutil

import httpx
import numpy as np
import pytest
import torch
from playwright.sync_api import expect
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from ood_engine.data import catalogue
from ood_engine.storage.files import workspace_root
from ood_engine.workspace.study import store
from tests import samples
from tests.browser import driver
from tests.browser.driver import choose, settle
from tests.inputs import colour_classifier, encoded, mask, write_tree, write_zip

MARKUP = "![x](x.png) <b>"


def messy_zip(path, shapes):
    files = {"My set/Thumbs.db": b"x", "My set/notes.txt": b"x", "My set/test/red/cut.jpg": b"x"}
    for number, file in enumerate(sorted(shapes.glob("reference/*/*"))):
        split, ending = ("train", "test")[number % 2], (".PNG", ".jpg", "")[number % 3]
        name = f"My set/{split}/{file.parent.name}/фото {number}{ending}"
        files |= {name: file.read_bytes(), f"__MACOSX/{name}": b"\0\5\26\7"}
    return write_zip(path, files)


def column(page, heading):
    return page.get_by_test_id("stColumn").filter(has=page.get_by_role("heading", name=heading))


def press(place, name):
    place.get_by_role("button", name=name).click()


def pick(page, label, option):
    box = page.get_by_role("combobox", name=label, exact=True)
    box.evaluate("box => box.scrollIntoView({block: 'center'})")
    settle(page)  # a list of options closes when the page scrolls
    box.click()
    page.get_by_role("option", name=option).click()


@pytest.fixture
def empty(study):
    with store.edit(study.id) as emptied:
        emptied.sets = []
    return emptied


def test_a_messy_zip_and_a_checkpoint(page, url, empty, shapes, tmp_path):
    weights = torch.nn.DataParallel(colour_classifier(samples.KNOWN.values())).state_dict()
    torch.save({"state_dict": weights, "epoch": 9}, tmp_path / "discs.ckpt")
    page.goto(f"{url}/data")
    images, models = column(page, "Add images"), column(page, "Add a model")

    images.locator("input[type=file]").set_input_files(messy_zip(tmp_path / "a.zip", shapes))
    expect(images).to_contain_text("121 images in 3 classes: blue (40), green (40), red (41)")
    expect(images).to_contain_text("hidden or system file (121), not an image (1)")
    press(images, "Add as reference")
    expect(page.get_by_text("Ready: see the results")).to_be_visible()

    models.get_by_text("Your file").click()
    models.locator("input[type=file]").set_input_files(tmp_path / "discs.ckpt")
    models.get_by_role("combobox", name="Architecture").fill("test_resnet")
    page.get_by_role("option", name="test_resnet").click()
    for label, value in {"Input size": "32", "Mean": "0.5", "Std": "[.5, .5, .5]"}.items():
        models.get_by_label(label, exact=True).fill(value)
    press(models, "Use this model")
    expect(page.get_by_text("Check the order of its classes")).to_be_visible()
    expect(page.get_by_text("Accuracy on the reference: 33.3%")).to_be_visible()

    models.get_by_role("button", name="Edit").last.click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Classes, in the order of its outputs", exact=True).fill("red, green, blue")
    press(dialog, "Save")
    expect(page.get_by_text("Accuracy on the reference: 100%")).to_be_visible()
    press(page, "It has not seen the reference")
    page.get_by_text("Ready: see the results").click()
    page.get_by_text("123 files left out of the figures").wait_for()

    page.goto(f"{url}/data")
    press(page.locator(f".st-key-remove-model-{store.load(empty.id).model_id}"), "Remove")
    page.get_by_role("button", name="Remove this model").filter(visible=True).click()
    expect(models).not_to_contain_text("discs")
    assert [file.name for file in empty.folder.glob("uploads/*/[!.]*")] == ["a.zip"]


def test_from_one_folder_with_masks_to_a_measured_detector(page, url, empty, tmp_path):
    rng, files = np.random.default_rng(0), {}
    kinds = {"good": ((200, 40, 40), 80), "stain": ((40, 40, 200), 9), "rust": ((200, 200, 40), 6)}
    for folder, (colour, count) in kinds.items():
        for number in range(count):
            files[f"{folder}/{number}.jpg"] = encoded(samples.disc(colour, rng), "JPEG")
            files[f"{folder}/{number}.png"] = mask(number % 9)
    files["good/0_thumb.jpg"] = files["rust/0.jpg"]
    before = sorted(write_tree(tmp_path / "tiles", files).rglob("*"))
    page.goto(f"{url}/data")
    images = column(page, "Add images")
    images.get_by_text("Server").click()
    images.get_by_role("textbox").fill(str(tmp_path / "tiles"))
    images.get_by_role("textbox").press("Enter")
    expect(images).to_contain_text("81 reference · 15 novel · 95 masks")

    images.get_by_text("How to read them").click()
    images.get_by_role("textbox", name="File filter").fill("!*_thumb.*")
    images.get_by_role("textbox", name="File filter").press("Enter")
    expect(images).to_contain_text("80 reference")
    pick(page, "Role of rust", "ignore")
    expect(images).to_contain_text("80 reference · 9 novel")
    press(images, "Split and add")
    expect(page.get_by_text("Ready: see the results")).to_be_visible()
    expect(column(page, "Add a model")).to_contain_text("The model in use sees")

    sets = {each.role: each.open() for each in store.load(empty.id).sets}
    reference, known, novel = (sets[role] for role in ("reference", "known", "novel"))
    assert len({item.name for item in reference.items + known.items}) == 80
    assert 12 <= len(known) == 80 - len(reference) <= 28
    assert [novel.mask_of(item).name[-5:] for item in novel.items] == [f"{n}.png" for n in range(9)]
    page.get_by_text("Ready: see the results").click()
    expect(page.get_by_text(re.compile("9 of 9")).first).to_be_visible()
    assert sorted((tmp_path / "tiles").rglob("*")) == before


def test_a_lists_columns_are_named_and_flat_zips_take_their_names(
    page, url, empty, shapes, tmp_path
):
    photos = {
        c: {f.name: f.read_bytes() for f in shapes.glob(f"known/{c}/*")} for c in ("red", "blue")
    }
    rows = "".join(f"{name},{c},day {name[-5]}\n" for c in photos for name in photos[c])
    listed = photos["red"] | photos["blue"] | {"about.csv": f"photo,kind,day\n{rows}".encode()}
    page.goto(f"{url}/data")
    images = column(page, "Add images")
    images.locator("input[type=file]").set_input_files(write_zip(tmp_path / "all.zip", listed))
    expect(images).to_contain_text("If one of 'kind', 'day' in about.csv holds the classes")
    images.get_by_text("How to read them").click()
    pick(page, "Label column", "kind")
    expect(images).to_contain_text("40 images in 2 classes: blue (20), red (20)")
    press(images, "Add as reference")
    expect(page.locator(".st-key-sets")).to_contain_text("40 images · 2 classes")

    images.get_by_text("known", exact=True).click()
    zips = [write_zip(tmp_path / f"{c}.zip", dict(list(photos[c].items())[:3])) for c in photos]
    images.locator("input[type=file]").set_input_files(zips)
    expect(images).to_contain_text("6 images in 2 classes: blue (3), red (3)")


def test_a_saved_detector_and_uploads_that_are_not_added(page, url, study, detector, tmp_path):
    detector.save(tmp_path / "saved.detector")
    (tmp_path / "bad.zip").write_bytes(b"not a zip")
    page.goto(f"{url}/data")
    images, models = column(page, "Add images"), column(page, "Add a model")
    images.locator("input[type=file]").set_input_files(tmp_path / "bad.zip")
    expect(images).to_contain_text("bad.zip is not a zip file")
    images.get_by_text("Catalogue").click()
    expect(images.get_by_role("button", name="Download 170 MB and open")).to_be_visible()
    assert not list(study.folder.glob("uploads/*"))

    models.get_by_text("Your file").click()
    models.locator("input[type=file]").set_input_files(tmp_path / "saved.detector")
    press(models, "Use this model")
    expect(models).to_contain_text("saved in use")
    expect(page.get_by_text("Ready: see the results")).to_be_visible()


def test_one_click_opens_a_data_set_of_the_catalogue(page, url, empty, shapes):
    # As an earlier fetch leaves it, so that nothing is downloaded.
    for role in catalogue.ROLES:
        shutil.make_archive(
            workspace_root() / "catalogue/CIFAR-10/100" / role, "zip", shapes / role
        )
    page.goto(f"{url}/data")
    page.get_by_text("Catalogue").click()
    press(page, "Download 170 MB and open")
    expect(page.locator(".st-key-sets")).to_contain_text("30 images · 2 classes")
    assert [spec.role for spec in store.load(empty.id).sets] == list(catalogue.ROLES)


def test_studies_are_created_renamed_switched_and_deleted(page, url, study):
    page.goto(f"{url}/data")
    dialog, sidebar = page.get_by_role("dialog"), page.get_by_test_id("stSidebar")
    for button, name, confirm in [("New study", "Draft", "Create"), ("Rename", MARKUP, "Save")]:
        press(page, button)
        dialog.get_by_label("Name").fill(name)
        if button == "New study":  # the end of the analysis must not close the dialog
            expect(page.get_by_text("Ready: see the results")).to_be_attached()
        press(dialog, confirm)
        expect(sidebar.get_by_role("combobox").first).to_have_value(name)
    choose(page, "Study", study.name)
    expect(page.get_by_text("120 images · 3 classes")).to_be_visible()
    choose(page, "Study", MARKUP)
    page.reload()
    press(page, "Delete")
    expect(dialog).to_contain_text(f"{MARKUP} goes for good")
    assert MARKUP in store.list_studies().values()
    press(dialog, "Delete for good")
    expect(dialog).to_be_hidden()
    settle(page)
    assert MARKUP not in store.list_studies().values()
    assert not [address for address in page.requested if address.endswith("x.png")]


def test_a_shared_app_wants_its_token_and_keeps_to_its_root(browser, workspace, shapes):
    store.create("Shared")
    options = ["--root", shapes / "known"]
    with driver.running_app(workspace, *options, OOD_LENS_TOKEN="secret") as url:
        routes = ["/", "/_stcore/health", "/lens/plotly.js", "/lens/picture/a-b/0", "/media/a.png"]
        with httpx.Client(base_url=url, trust_env=False) as stranger:
            answers = [*map(stranger.get, routes), stranger.put("/_stcore/upload_file/a/b")]
        assert {answer.status_code for answer in answers} == {401}
        with pytest.raises(InvalidStatus, match="403"):
            connect(f"ws{url[4:]}/_stcore/stream", proxy=None)

        with driver.new_page(browser) as page:
            page.goto(f"{url}/data?token=secret")
            images = column(page, "Add images")
            images.locator("input[type=file]").set_input_files(shapes / "known/red/red_000.png")
            expect(images).to_contain_text("Found 1 image")
            assert "secret" not in page.url
            images.get_by_text("Server").click()
            for typed, answer in {"../novel": "Only files and folders", "red": "20 images"}.items():
                images.get_by_role("textbox").fill(typed)
                images.get_by_role("textbox").press("Enter")
                expect(images).to_contain_text(answer)
