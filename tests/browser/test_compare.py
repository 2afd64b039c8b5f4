from playwright.sync_api import expect

from ood_engine.workspace.study import store
from tests import samples
from tests.browser.driver import settle


def test_two_models_are_ranked_and_a_click_adopts_a_row(page, url, study, tmp_path):
    samples.tiny_model(seed=1).save(tmp_path / "other.model")
    with store.edit(study.id) as changed:
        changed.add_model("other", {"source": str(tmp_path / "other.model")})
    page.goto(f"{url}/compare")
    expect(page.get_by_role("heading", name="leads;")).to_be_visible()
    page.get_by_test_id("stMain").get_by_text("other", exact=True).click()
    label = page.locator(".st-key-ranking .ytick", has_text="other: Nearest neighbours")
    expect(label).to_be_visible()
    page.reload()
    expect(label).to_be_visible()
    settle(page)
    expect(page.locator(".st-key-roc .scatterlayer .trace").nth(3)).to_be_attached()
    expect(page.get_by_text("Only this one flags")).to_have_count(2)

    row, plot = label.bounding_box(), page.locator(".st-key-ranking .nsewdrag").bounding_box()
    page.mouse.click(plot["x"] + plot["width"] / 2, row["y"] + row["height"] / 2)
    expect(page.locator(".st-key-ranking .ytick", has_text="▸ other: Nearest")).to_be_visible()
    adopted = store.load(study.id)
    assert (adopted.model.name, adopted.method) == ("other", "knn")
    settle(page)

    page.locator(".st-key-ranking .ytick text", has_text="other: ViM").click()
    expect(page.locator(".st-key-ranking .ytick", has_text="▸ other: ViM")).to_be_visible()
    assert store.load(study.id).method == "vim"
    settle(page)
    page.get_by_test_id("stMain").get_by_text(study.model.name, exact=True).click()
    expect(page.locator(".st-key-ranking .ytick", has_text=": ")).to_have_count(0)
    page.reload()
    expect(page.locator(".st-key-ranking .ytick", has_text="▸ ViM")).to_be_visible()
