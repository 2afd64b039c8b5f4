import os

import pytest


@pytest.fixture(scope="session")
def browser():
    from tests.browser import driver

    if driver.CHROMIUM is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH")
    with driver.chromium() as launched:
        yield launched


@pytest.fixture(scope="session")
def server(browser, tmp_path_factory):
    """One app for all browser tests, since starting takes seconds: (URL, workspace)."""
    from tests.browser import driver

    workspace = tmp_path_factory.mktemp("served")
    with driver.running_app(workspace) as url:
        yield url, workspace


@pytest.fixture
def url(server, workspace, monkeypatch):
    """The app's address. Studies that the test makes are the app's; it opens the latest."""
    monkeypatch.setenv("OOD_LENS_WORKSPACE", str(server[1]))
    return server[0]


@pytest.fixture
def demo(url):
    """The demo with its settings reset, as the latest study."""
    from ood_engine.workspace.study.demo import create_demo

    return create_demo()


@pytest.fixture
def study(url, shapes):
    """A new study of the generated pictures, as the latest study."""
    from tests import samples

    return samples.shapes_study(shapes)


@pytest.fixture
def page(browser, url):
    from tests.browser import driver

    opened = driver.new_page(browser)
    yield opened
    crashed = opened.get_by_text("Something went wrong").all_inner_texts()
    opened.close()
    assert not crashed
    assert not opened.errors
    assert not [u for u in opened.requested if not u.startswith((url, "blob:", "data:"))]
