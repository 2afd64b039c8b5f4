import torch
from playwright.sync_api import expect


def test_the_data_page_checks_the_computer(page, url, study):
    page.goto(f"{url}/data")
    page.get_by_text("Check this computer").click()
    expect(page.get_by_text("All checks passed.")).to_be_visible()
    expect(page.get_by_text("Computing on")).to_be_visible()
    expect(page.get_by_text("from the CPU's plain result")).to_have_count(4)
    expect(page.get_by_text(f"torch: {torch.__version__.partition('+')[0]}")).to_be_visible()
