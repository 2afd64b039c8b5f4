"""A detector over HTTP."""

import asyncio
import tempfile
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from ood_engine.common.budget import group_by_bytes
from ood_engine.data.items import Item
from ood_engine.detector import Detector
from ood_engine.serving.batching import Batcher
from ood_engine.serving.guard import Guard
from ood_engine.serving.openapi import description
from ood_engine.serving.uploads import Upload, receive_files

MAX_FILES = 256
MAX_MEGABYTES = 256
_SPOOL_BYTES = 10**6  # of a request that stay in memory; a larger one goes to a temporary file
_GROUP_BYTES = 128 * 10**6  # of files that are read into memory and scored together


def service(detector: Detector, max_megabytes: int = MAX_MEGABYTES) -> Starlette:
    """Return the ASGI app that scores images with `detector`."""
    encoder = detector.model.encoder.for_images("The service")

    def judge_group(uploads: list[Upload]) -> list[dict[str, Any]]:
        items = [Item(upload.name, kind="memory", data=upload.read()) for upload in uploads]
        # Uncached: a service should keep no trace of what its clients send.
        table = detector.score(items, cached=False)
        return table.astype(object).where(table.notna(), None).to_dict("records")

    def judge(uploads: list[Upload]) -> list[dict[str, Any]]:
        groups = group_by_bytes(uploads, lambda upload: upload.size, _GROUP_BYTES)
        return [row for group, _ in groups for row in judge_group(group)]

    in_batches = Batcher(judge, turn=4 * encoder.batch_size)

    async def score(request: Request) -> Response:
        with tempfile.SpooledTemporaryFile(_SPOOL_BYTES) as spool:
            try:
                uploads = await receive_files(request, spool, MAX_FILES)
                return JSONResponse(await in_batches(uploads))
            except asyncio.CancelledError:  # the server would log a traceback for each request
                raise HTTPException(503, "The service is stopping. Send it again.") from None

    async def health(request: Request) -> Response:
        about = {"model": detector.model.name, "method": detector.scorer.name}
        return JSONResponse({"status": "ok", **about, "false_alarm": detector.false_alarm})

    async def openapi(request: Request) -> Response:
        return JSONResponse(description(MAX_FILES, max_megabytes))

    async def refuse(request: Request, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)

    return Starlette(
        routes=[
            Route("/score", score, methods=["POST"]),
            Route("/health", health),
            Route("/openapi.json", openapi),
        ],
        middleware=[Middleware(Guard)],
        exception_handlers={HTTPException: refuse},
        max_body_size=max_megabytes * 10**6,
    )
