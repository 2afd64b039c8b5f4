import pandas as pd
from playwright.sync_api import expect

from ood_engine.workspace.study import store
from tests import samples
from tests.browser.driver import choose, settle


def test_mark_train_and_rank(page, url, study):
    page.goto(f"{url}/few")
    train = page.get_by_role("button", name="Train")
    expect(train).to_be_disabled()
    cells = page.locator(".lens-marking")
    expect(cells).to_have_count(16)
    novel = 0
    for cell in cells.all()[:6]:
        is_novel = cell.inner_text().split()[0] in samples.NOVEL
        cell.get_by_role("button", name="Novel" if is_novel else "Fine", exact=True).click()
        novel += is_novel
    expect(page.get_by_text(f"{novel} marked novel, {6 - novel} fine.")).to_be_visible()

    train.click()
    expect(page.get_by_text("of 84 are flagged")).to_contain_text("by Overlap (your marks)")
    expect(page.get_by_text("Drag to replay. Epoch 12")).to_be_visible()
    saved = store.load(study.id)
    assert (saved.method, saved.overlap_marks) == ("overlap", saved.marks)
    queue = page.locator(".st-key-queue .lens-card")
    expect(queue).to_have_count(16)
    assert {card.split()[0] for card in queue.all_inner_texts()} <= set(samples.NOVEL)
    expect(page.locator(".st-key-queue .lens-card[data-mark='']")).to_have_count(16)

    page.get_by_role("link", name="Detect").click()
    # The six marked images, and one that looks like another shot of one of them.
    expect(page.get_by_text("7 files left out of the figures")).to_be_visible()
    page.get_by_role("link", name="Compare").click()
    expect(page.locator(".st-key-ranking")).to_contain_text("Overlap (your marks)")


def test_upload_a_table_and_download_it_ranked(page, url, study, tmp_path):
    lines = [f"{n % 7},5;{n % 5},25;" for n in range(40)] + ["30,5;20,5;yes", "31,5;21,5;"]
    (tmp_path / "t.csv").write_text("Export;;\na;b;odd\n" + "\n".join(lines))
    page.goto(f"{url}/few?view=A+table")
    expect(page.get_by_text("to 15 labelled anomalies")).to_be_visible()
    page.locator("input[type=file]").set_input_files(tmp_path / "t.csv")
    expect(page.get_by_text("Choose the column that marks")).to_be_visible()
    settle(page)
    choose(page, "Label column", "odd")
    expect(page.get_by_text("Ranked 42 rows by their likeness to 1 labelled")).to_be_visible()
    settle(page)
    with page.expect_download() as download:
        page.get_by_role("button", name="All rows (CSV)").click()
    assert set(pd.read_csv(download.value.path()).a[:2]) == {"30,5", "31,5"}  # as they came
