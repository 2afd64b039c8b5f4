"""Starts the real app and drives it in Chromium, for browser tests and benchmarks."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx
from playwright.sync_api import expect, sync_playwright

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "chrome"])), None)
# A busy machine must not fail a test.
PATIENCE = int(os.environ.get("BROWSER_PATIENCE_MS", 120_000))
QUIET = 400  # milliseconds without activity, after which a page has settled
expect.set_options(timeout=PATIENCE)
# A page looks idle until the server has begun to answer. A late poll is never answered.
_NOTE_REQUESTS = """{
    const send = WebSocket.prototype.send;
    WebSocket.prototype.send = function (request) {
        window.answerDue = performance.now() + 3000;
        this.addEventListener("message", () => (window.answerDue = 0), { once: true });
        send.call(this, request);
    };
}"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def running(*arguments, command=(sys.executable, "-m", "ood_engine"), cwd=None, **environment):
    """Run `ood-lens ARGUMENTS --port N` until the block ends; yields its URL."""
    port = free_port()
    line = [*command, *map(str, arguments), "--port", str(port)]
    # Otherwise every server would draw its maps in the background.
    environment = {"OOD_LENS_WARM_UP": "0"} | environment
    with subprocess.Popen(line, env=os.environ | environment, cwd=cwd) as server:
        try:
            deadline = time.monotonic() + PATIENCE / 1000
            while True:
                assert server.poll() is None and time.monotonic() < deadline, "it did not start"
                try:
                    httpx.get(f"http://127.0.0.1:{port}/", trust_env=False)
                    break
                except httpx.TransportError:
                    time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


def running_app(workspace, *arguments, **options):
    return running("--no-browser", "--workspace", workspace, *arguments, **options)


@contextmanager
def chromium():
    flags = ["--disable-background-networking", "--disable-component-update", "--disable-gpu"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=flags)
        yield browser
        browser.close()


def new_page(browser, width=1440, height=1000, scheme="light"):
    """A page that collects script errors in `errors` and requested URLs in `requested`."""
    page = browser.new_page(viewport={"width": width, "height": height}, color_scheme=scheme)
    page.set_default_timeout(PATIENCE)
    page.add_init_script(_NOTE_REQUESTS)
    page.errors, page.requested = [], []
    page.on("pageerror", lambda error: page.errors.append(str(error)))
    page.on("request", lambda request: page.requested.append(request.url))
    return page


def settle(page):
    """Wait until no script is running, no job is in progress and no element is still loading."""
    idle = """(quiet) => {
        const busy = performance.now() < window.answerDue
            || !document.querySelector('[data-test-script-state="notRunning"] h1')
            || document.querySelector('[data-testid="stMain"] [data-testid="stProgress"]')
            || document.querySelector('[data-testid="stSkeleton"]');
        if (busy) window.busyAt = performance.now();
        return performance.now() - window.busyAt > quiet;
    }"""
    page.evaluate("window.busyAt = performance.now()")
    page.wait_for_function(idle, arg=QUIET, polling=50)


def choose(page, label, option):
    """Pick `option` in the select box called `label`."""
    box = page.get_by_test_id("stSelectbox").filter(has=page.get_by_text(label, exact=True))
    box.locator("input").click()
    box.locator("input").fill(option)
    page.get_by_role("option", name=option).first.click()
    settle(page)
