import numpy as np
from PIL import Image
from playwright.sync_api import expect

from ood_engine.models.graphs.session import Session


def test_share_exports_a_file_that_judges_and_keeps_it_over_a_reload(page, url, study, shapes):
    page.goto(f"{url}/share")
    page.get_by_role("button", name="Export to ONNX").click()
    button = page.get_by_role("button", name="Download the ONNX file")
    button.wait_for()
    page.reload()
    expect(page.get_by_text("Checked on this study's images")).to_be_visible()
    with page.expect_download() as download:
        button.click()
    assert download.value.suggested_filename == f"{study.name.replace(' ', '_')}.onnx"
    session = Session(download.value.path().read_bytes())
    novel = np.asarray(Image.open(shapes / "novel/white/white_000.png"))
    assert session.run(novel, ["flagged"]) == [True]
