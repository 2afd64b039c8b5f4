import asyncio
import io
import signal
import socket
import subprocess
import sys
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from starlette.exceptions import HTTPException
from starlette.requests import Request

from ood_engine.serving import service, uploads
from tests.browser.driver import free_port

HEADERS = {"content-type": "multipart/form-data; boundary=XX"}


def body_of(files):
    sent = [("other", ("ignored", b"abc")), *(("files", file) for file in files)]
    return httpx.Request("POST", "http://localhost", files=sent, headers=HEADERS).read()


def run(coroutine):
    with ThreadPoolExecutor(1) as pool:  # Playwright may have a loop running in this thread
        return pool.submit(asyncio.run, coroutine).result()


def received(*chunks, stall=False):
    """The names and contents of the files in a body that arrives in `chunks`."""
    waiting = list(chunks)

    async def receive():
        if stall and not waiting:
            await asyncio.Event().wait()
        return {"type": "http.request", "body": waiting.pop(0), "more_body": stall or bool(waiting)}

    headers = [(name.encode(), value.encode()) for name, value in HEADERS.items()]
    request = Request({"type": "http", "headers": headers}, receive)
    return [(u.name, u.read()) for u in run(uploads.receive_files(request, io.BytesIO(), 9))]


contents = st.lists(st.sampled_from([b"\r\n", b"--", b"X-", b"\xff", b"a"])).map(b"".join)
names = st.text("aé 雪;=.", min_size=1)


@given(st.lists(st.tuples(names, contents), min_size=1, max_size=4), st.integers(1, 60))
def test_files_arrive_as_they_were_sent_however_the_body_is_split(files, size):
    body = body_of(files)
    assert received(*(body[i : i + size] for i in range(0, len(body), size))) == files


def test_a_body_that_is_cut_off_anywhere_is_refused():
    body = body_of([("a.png", b"first"), ("b.png", b"second")])
    for length in range(len(body) - len(b"\r\n")):  # the last line break is optional
        with pytest.raises(HTTPException, match=r"400.*cut off"):
            received(body[:length])


def test_an_upload_that_stalls_is_given_up(monkeypatch):
    monkeypatch.setattr(uploads, "STALL_SECONDS", 0.01)
    with pytest.raises(HTTPException, match="408"):
        received(body_of([("a.png", b"first")])[:50], stall=True)


def test_memory_does_not_follow_the_requests_that_wait(detector, monkeypatch):
    monkeypatch.setattr(service, "_GROUP_BYTES", 2 * 10**6)
    body = body_of([(f"{n}.png", bytes([n]) * 500_000) for n in range(20)])
    transport = httpx.ASGITransport(service.service(detector))

    async def chunks():
        for start in range(0, len(body), 65536):
            yield body[start : start + 65536]
            await asyncio.sleep(0)

    async def ask():
        async with httpx.AsyncClient(transport=transport, headers=HEADERS) as client:
            posts = (client.post("http://localhost/score", content=chunks()) for _ in range(8))
            return await asyncio.gather(*posts)

    run(ask())  # imports what it needs
    tracemalloc.start()
    answers, (_, peak) = run(ask()), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert [len(answer.json()) for answer in answers] == [20] * 8
    assert peak < 8 * len(body) / 4


def test_the_service_stops_despite_a_stalled_upload_and_logs_no_traceback(detector, tmp_path):
    detector.save(tmp_path / "saved")
    port = free_port()
    line = [sys.executable, "-m", "ood_engine", "serve", tmp_path / "saved", "--port", str(port)]
    start = (
        f"POST /score HTTP/1.1\r\nHost: localhost\r\nContent-Type: {HEADERS['content-type']}\r\n"
        "Content-Length: 9999\r\n\r\n--XX\r\n"
    ).encode()
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert "Serving" in server.stderr.readline()
            while socket.socket().connect_ex(("127.0.0.1", port)):
                time.sleep(0.05)
            aborted, stalled = (socket.create_connection(("127.0.0.1", port)) for _ in range(2))
            with stalled:
                with aborted:
                    aborted.sendall(start)
                stalled.sendall(start)
                assert httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
                server.terminate()
                log = server.communicate(timeout=uploads.STALL_SECONDS / 2)[1]
                assert stalled.recv(99).startswith(b"HTTP/1.1 503")
        finally:
            server.kill()
    assert server.returncode == -signal.SIGTERM
    assert "Traceback" not in log and log.count("\n") <= 1
