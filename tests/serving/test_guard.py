import argparse
import socket

import pytest
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route, WebSocketRoute
from starlette.testclient import TestClient
from starlette.websockets import WebSocketDisconnect

from ood_engine import UserError
from ood_engine.cli import listening, main
from ood_engine.serving.guard import Guard

HOME = "localhost:8501"


async def greet(websocket):
    await websocket.accept()
    await websocket.close()


def client(address="127.0.0.1"):
    """Calls the guard in this process; nothing listens or connects."""
    page = Route("/{path:path}", lambda _: PlainTextResponse("in"), methods=["GET", "PUT"])
    app = Guard(Starlette(routes=[page, WebSocketRoute("/stream", greet)]))
    return TestClient(app, f"http://{HOME}", client=(address, 1), follow_redirects=False)


def admitted(visitor, query="", **headers):
    """Whether a page, an upload and the WebSocket get in. They must agree."""
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    answers = [visitor.request(way, f"/a{query}", headers=headers) for way in ("GET", "PUT")]
    try:
        with visitor.websocket_connect(f"ws://{HOME}/stream{query}", headers=headers):
            is_open = True
    except WebSocketDisconnect:
        is_open = False
    assert [answer.text == "in" for answer in answers] == [is_open] * 2
    return is_open


@pytest.fixture
def token(monkeypatch):
    monkeypatch.setenv("OOD_LENS_TOKEN", "secret")


def test_without_a_token_only_this_machine_gets_in_under_a_loopback_name():
    for host in (HOME, "127.0.0.1:9000", "[::1]:8501"):
        assert admitted(client(), host=host, origin=f"http://{host}")
    for host in ("rebound.example:8501", "localhost.example", "[", ""):
        assert not admitted(client(), host=host)
    assert not admitted(client("192.0.2.1"))


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "https://other.example"},
        {"origin": "http://localhost:3000"},
        {"origin": "null"},
        {"sec_fetch_site": "cross-site", "sec_fetch_dest": "image"},
        {"sec_fetch_site": "same-site", "sec_fetch_dest": "iframe"},
    ],
)
@pytest.mark.parametrize("secret", ["", "secret"])
def test_another_site_cannot_drive_the_app(headers, secret, monkeypatch):
    monkeypatch.setenv("OOD_LENS_TOKEN", secret)
    assert admitted(client(), "?token=secret")
    assert not admitted(client(), "?token=secret", **headers)


def test_a_link_from_another_site_opens_but_cannot_be_framed():
    link = {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}
    answer = client().get("/", headers=link)
    assert "frame-ancestors 'self'" in answer.headers["content-security-policy"]


def test_a_token_is_asked_of_everybody(token):
    for visitor in (client(), client("192.0.2.1")):
        assert not admitted(visitor)
        assert not any(admitted(visitor, f"?token={wrong}") for wrong in ("", "secre", "sécret"))
        assert not admitted(visitor, authorization="Bearer wrong", cookie="ood-lens-8501=wrong")
        assert admitted(visitor, "?token=secret")
        assert admitted(visitor, authorization="Bearer secret", host="lab-server:8501")


def test_the_printed_link_turns_into_a_cookie_and_leaves_the_address_bar(token):
    visitor = client()
    answer = visitor.get(f"http://{HOME}//detect?token=secret&a=1", headers={"accept": "text/html"})
    assert answer.headers["location"] == "/detect?a=1"
    assert "httponly" in answer.headers["set-cookie"].lower()
    assert admitted(visitor)


def test_any_address_beyond_loopback_gets_a_fresh_token(monkeypatch):
    monkeypatch.delenv("OOD_LENS_TOKEN", raising=False)
    assert {listening.token_for(host) for host in ("127.0.0.1", "::1", "localhost")} == {None}
    tokens = {listening.token_for(host) for host in ("0.0.0.0", "::", "", "lab-server")}
    assert len(tokens) == 4 and min(map(len, tokens)) >= 32
    assert listening.link("::1", 80, "a&b") == "http://[::1]:80/?token=a%26b"


def test_a_busy_port_and_a_missing_root_are_named(tmp_path, capsys):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        for port, cause in {busy.getsockname()[1]: "already in use", 99999: "0-65535"}.items():
            with pytest.raises(UserError, match=cause):
                listening.prepare(argparse.Namespace(host="127.0.0.1", port=port))
    assert main(["--root", str(tmp_path / "nothing")]) == 2
    assert "--root must be a folder" in capsys.readouterr().err
