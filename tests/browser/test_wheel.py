import subprocess
import sys
from pathlib import Path

import httpx
from playwright.sync_api import expect

from tests.browser.driver import new_page, running_app


def test_the_wheel_serves_the_whole_app_from_any_folder(browser, tmp_path):
    root, site = Path(__file__).parents[2], tmp_path / "site"
    # Through an sdist, so that nothing which only the checkout has can slip in.
    subprocess.run([sys.executable, "-m", "build", "-n", "-o", tmp_path, root], check=True)
    install = [
        "install",
        "-q",
        "--no-deps",
        "--no-index",
        "--target",
        site,
        *tmp_path.glob("*.whl"),
    ]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    (site / "ood_engine/_app/assets/components/installed.js").touch()

    command = [site / "bin/ood-lens"]
    with running_app(tmp_path / "work", command=command, cwd=tmp_path, PYTHONPATH=str(site)) as url:
        assert httpx.get(f"{url}/lens/components/installed.js", trust_env=False).status_code == 200
        page = new_page(browser)
        page.goto(f"{url}/detect")  # a deep link on a fresh server
        expect(page.locator(".lens-card.flagged")).to_have_count(24)
        expect(page.get_by_role("link", name="Data and model")).to_be_visible()
        page.close()
