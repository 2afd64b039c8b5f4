"""Checks the Host, Origin and token of every HTTP request and WebSocket."""

import os
import secrets
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ood_engine.serving.access import TOKEN_VARIABLE, is_loopback

_HEADERS = [
    # No page may load from, report to, or be framed by another site.
    (
        b"content-security-policy",
        b"default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'; frame-ancestors 'self'",
    ),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"same-origin"),
]


class Guard:
    """ASGI middleware that refuses requests from other sites and from strangers.

    Without a token, only this machine may connect, and only under a loopback name, which defeats
    DNS rebinding. With a token, every request must give it as a cookie, header or parameter.
    """

    def __init__(self, app: ASGIApp) -> None:
        self.app = app
        self.token = os.environ.get(TOKEN_VARIABLE)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        answer = self._intercept(HTTPConnection(scope))
        if answer is not None and scope["type"] == "websocket":
            return await send({"type": "websocket.close", "code": 1008})
        if answer is not None:
            return await answer(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", []), *_HEADERS]
            await send(message)

        return await self.app(scope, receive, send_with_headers)

    def _intercept(self, request: HTTPConnection) -> Response | None:
        """Return the refusal or redirect that answers a request, or None to let it through."""
        if _from_another_site(request):
            return PlainTextResponse("Requests from other sites are refused.", 403)
        if not self.token:
            if (
                is_loopback(_hostname(request))
                and request.client
                and is_loopback(request.client.host)
            ):
                return None
            return PlainTextResponse("Only localhost is served. To share, use --host.", 403)
        # Cookies ignore the port, and two servers on one host have two tokens.
        cookie = f"ood-lens-{(request.scope.get('server') or ('', 0))[1]}"
        if self._matches(request.query_params.get("token")):
            if request.scope.get("method") != "GET" or not _is_navigation(request):
                return None
            clean = request.url.remove_query_params("token")
            response = RedirectResponse(f"/{clean.path.lstrip('/')}?{clean.query}".rstrip("?"), 303)
            response.set_cookie(cookie, self.token, httponly=True, samesite="lax")
            return response
        bearer = request.headers.get("authorization", "").partition(" ")[2]
        if self._matches(request.cookies.get(cookie)) or self._matches(bearer):
            return None
        return PlainTextResponse("A token is needed. Open the link that the server printed.", 401)

    def _matches(self, offered: str | None) -> bool:
        return secrets.compare_digest((offered or "").encode(), (self.token or "").encode())


def _hostname(request: HTTPConnection) -> str:
    try:
        return urlsplit(f"//{request.headers.get('host', '')}").hostname or ""
    except ValueError:
        return ""


def _is_navigation(request: HTTPConnection) -> bool:
    return "text/html" in request.headers.get("accept", "")


def _from_another_site(request: HTTPConnection) -> bool:
    headers = request.headers
    if origin := headers.get("origin"):
        return origin.partition("://")[2] != headers.get("host")
    # Following a link here is fine; fetching or embedding from elsewhere is not.
    foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site")
    return foreign and headers.get("sec-fetch-dest") != "document"
