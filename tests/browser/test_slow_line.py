"""On a slow line or a busy computer, the browser acts on a page that is already out of date."""

from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from ood_engine.workspace.results.current import Current
from ood_engine.workspace.study import store
from tests.browser.driver import settle


@pytest.fixture
def answers_held(page):
    """A block within which the server's answers wait, while the browser's requests get through."""
    sockets, held = [], None

    def connect(socket):
        sockets.append(socket)
        socket.connect_to_server().on_message(
            lambda message: socket.send(message) if held is None else held.append(message)
        )

    @contextmanager
    def holding():
        nonlocal held
        held = []
        yield
        page.wait_for_timeout(2000)  # for the server to deal with the last requests
        messages, held = held, None
        for message in messages:
            sockets[-1].send(message)
        settle(page)

    page.route_web_socket("**/stream", connect)
    return holding


def test_a_new_study_stays_open_when_scripts_load_slowly(page, url, demo):
    held = []
    page.route("**/lens/components/address.js", lambda route: held.append(route))
    with page.expect_request("**/address.js"):
        page.goto(url)
    page.get_by_role("button", name="Use my own images").click()
    expect(page.get_by_text("Start with the reference")).to_be_visible()
    settle(page)
    created = next(iter(store.list_studies()))
    for route in held:
        route.continue_()
    expect(page).to_have_url(f"{url}/data?study={created}")
    page.get_by_text("Your file").click()
    settle(page)
    expect(page.get_by_text("Start with the reference")).to_be_visible()


def test_a_click_counts_although_a_job_ends_before_its_answer(page, url, study, answers_held):
    page.goto(url)
    waiting, done = page.get_by_role("button", name="Cancel"), page.get_by_text("Catches")
    expect(waiting.or_(done).first).to_be_visible()
    with answers_held():
        page.get_by_role("button", name="Take the tour").click()
        while Current(study).analysing.status.active:  # polls go on, from the old address
            page.wait_for_timeout(100)
    expect(page.get_by_role("heading", name="1 of ")).to_be_visible()


def test_a_second_click_does_not_undo_the_choice_of_a_model(page, url, demo, answers_held):
    page.goto(f"{url}/data")
    expect(page.get_by_text("Ready: see the results")).to_be_visible()
    settle(page)
    with answers_held():
        page.locator(".st-key-use-model-oe-demo").get_by_role("button").click()
        page.wait_for_timeout(2000)
        page.get_by_text("Your file").click()
    assert store.load(demo.id).model_id == "oe"
