"""A detector over HTTP."""

import asyncio
import tempfile
from typing import Any

import jinja2
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from ood_engine.common import text
from ood_engine.common.budget import group_by_bytes
from ood_engine.data.items import Item
from ood_engine.detector import Detector
from ood_engine.export.reading import ExportedDetector
from ood_engine.serving.batching import Batcher
from ood_engine.serving.guard import Guard
from ood_engine.serving.metrics import Metrics
from ood_engine.serving.openapi import description
from ood_engine.serving.served import About
from ood_engine.serving.uploads import Upload, receive_files

MAX_FILES = 256
MAX_MEGABYTES = 256
_SPOOL_BYTES = 10**6  # of a request that stay in memory; a larger one goes to a temporary file
_GROUP_BYTES = 128 * 10**6  # of files that are read into memory and scored together


def service(detector: Detector | ExportedDetector, max_megabytes: int = MAX_MEGABYTES) -> Starlette:
    """Return the ASGI app that scores images with `detector`."""
    about = About.of(detector)

    def judge_group(uploads: list[Upload]) -> list[dict[str, Any]]:
        items = [Item(upload.name, kind="memory", data=upload.read()) for upload in uploads]
        # Uncached: a service should keep no trace of what its clients send.
        table = detector.score(items, cached=False)
        return table.astype(object).where(table.notna(), None).to_dict("records")

    def judge(uploads: list[Upload]) -> list[dict[str, Any]]:
        groups = group_by_bytes(uploads, lambda upload: upload.size, _GROUP_BYTES)
        return [row for group, _ in groups for row in judge_group(group)]

    metrics = Metrics(about)
    page = _page(about)
    in_batches = Batcher(judge, turn=4 * about.batch_size)

    async def score(request: Request) -> Response:
        with tempfile.SpooledTemporaryFile(_SPOOL_BYTES) as spool, metrics.seconds.time():
            try:
                uploads = await receive_files(request, spool, MAX_FILES)
                metrics.count(rows := await in_batches(uploads))
                return JSONResponse(rows)
            except asyncio.CancelledError:  # the server would log a traceback for each request
                raise HTTPException(503, "The service is stopping. Send it again.") from None

    async def home(request: Request) -> Response:
        return HTMLResponse(page)

    async def health(request: Request) -> Response:
        names = {"model": about.model, "method": about.method}
        return JSONResponse({"status": "ok", **names, "false_alarm": about.false_alarm})

    async def openapi(request: Request) -> Response:
        return JSONResponse(description(MAX_FILES, max_megabytes))

    async def refuse(request: Request, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        metrics.refusals.labels(error.status_code).inc()
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)

    return Starlette(
        routes=[
            Route("/", home),
            Route("/metrics", metrics.endpoint),
            Route("/score", score, methods=["POST"]),
            Route("/health", health),
            Route("/openapi.json", openapi),
        ],
        middleware=[Middleware(Guard)],
        exception_handlers={HTTPException: refuse},
        max_body_size=max_megabytes * 10**6,
    )


def _page(about: About) -> str:
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    return environment.get_template("page.html").render(
        model=about.model,
        method=about.method_title,
        false_alarm=text.percent(about.false_alarm),
    )
