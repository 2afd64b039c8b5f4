"""What the app's pages load by URL: pictures, scripts and Plotly."""

import functools
import importlib.resources
import io
import threading
from typing import TYPE_CHECKING, Any

from PIL import Image
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from ood_engine.calibration.p_values import DEFAULT_FALSE_ALARM
from ood_engine.corruptions.catalogue import Condition
from ood_engine.data import content
from ood_engine.errors import UserError
from ood_engine.storage.files import ASSETS
from ood_engine.workspace.results.analysis import Analysis
from ood_engine.workspace.results.verdicts import StudyVerdicts

if TYPE_CHECKING:
    from ood_engine.detector import Detector

_SIZES = {"thumb": 224, "large": 900, "full": 4000}
_LOADING = threading.Lock()  # a gallery asks for many pictures at once


def picture(request: Request) -> Response:
    """Serve an image by analysis and row, so that no URL names a file.

    `heat` may name a method that looks for flaws, and they are then outlined.
    """
    size = _SIZES.get(request.query_params.get("size", "thumb"), _SIZES["thumb"])
    try:
        analysis = Analysis.open(request.path_params["analysis"])
        item = analysis.item(request.path_params["row"])
        image = content.picture(item, size, analysis.fit.white)
        image.thumbnail((size * 3 // 2,) * 2)
        if method := request.query_params.get("heat"):
            from ood_engine.figures.overlay import with_flaws

            with _LOADING:
                detector = _detector(analysis, method)
            image = with_flaws(image, detector, item)
    except (OSError, LookupError, UserError):
        return FileResponse(ASSETS / "no-picture.svg")
    return _cached(image, "PNG" if max(image.size) <= 96 else "JPEG", quality=85)


@functools.lru_cache(maxsize=2)
def _detector(analysis: Analysis, method: str) -> "Detector":
    detector = StudyVerdicts.of(analysis, analysis.methods[method], DEFAULT_FALSE_ALARM).detector()
    _ = detector.encoder.for_images().key  # here, so that each request need not hash the weights
    return detector


def damaged_picture(request: Request) -> Response:
    """Serve the very pixels that a robustness sweep gave the model."""
    from ood_engine.workspace.results.damaged import damaged_pixels

    name, severity, row = (request.path_params[key] for key in ("corruption", "severity", "row"))
    try:
        analysis = Analysis.open(request.path_params["analysis"])
        pixels = damaged_pixels(analysis, row, Condition(name, severity))
    except (OSError, LookupError, UserError):
        return FileResponse(ASSETS / "no-picture.svg")
    # Lossless, since JPEG would add damage of its own.
    return _cached(Image.fromarray(pixels.squeeze()), "PNG", compress_level=1)


def _cached(image: Image.Image, kind: str, **options: Any) -> Response:
    """Return a picture that the browser may keep, since its address changes when it does."""
    image.save(encoded := io.BytesIO(), kind, **options)
    headers = {"Cache-Control": "private, max-age=86400"}
    return Response(encoded.getvalue(), media_type=f"image/{kind.lower()}", headers=headers)


def plotly_script(request: Request) -> Response:
    return FileResponse(str(importlib.resources.files("plotly") / "package_data" / "plotly.min.js"))


def app_routes() -> list[BaseRoute]:
    return [
        Route("/lens/picture/{analysis}/{row:int}", picture),
        # Galleries put the corruption and severity after the analysis, and need no other change.
        Route("/lens/picture/{analysis}/{corruption}/{severity:float}/{row:int}", damaged_picture),
        Route("/lens/plotly.js", plotly_script),
        Mount("/lens/components", StaticFiles(directory=ASSETS / "components")),
    ]
