"""A detector over HTTP."""

from typing import Any

from starlette.applications import Starlette
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from ood_engine.data.items import Item
from ood_engine.detector import Detector
from ood_engine.serving.batching import Batcher
from ood_engine.serving.guard import Guard
from ood_engine.serving.openapi import description

MAX_FILES = 256
MAX_MEGABYTES = 256


def service(detector: Detector, max_megabytes: int = MAX_MEGABYTES) -> Starlette:
    encoder = detector.model.encoder.for_images("The service")

    def judge(uploads: list[UploadFile]) -> list[dict[str, Any]]:
        items = [Item(u.filename or "", kind="memory", data=u.file.read()) for u in uploads]
        # Uncached: a service should keep no trace of what its clients send.
        table = detector.score(items, cached=False)
        return table.astype(object).where(table.notna(), None).to_dict("records")

    in_batches = Batcher(judge, turn=4 * encoder.batch_size)

    async def score(request: Request) -> Response:
        async with request.form(max_files=MAX_FILES) as form:
            sent = form.getlist("files")
            uploads = [part for part in sent if isinstance(part, UploadFile)]
            if not uploads or len(uploads) < len(sent):
                raise HTTPException(400, "Send images as files in the multipart field `files`.")
            return JSONResponse(await in_batches(uploads))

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
