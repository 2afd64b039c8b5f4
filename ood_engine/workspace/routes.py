"""What the app's pages load by URL: pictures, scripts and Plotly."""

import importlib.resources
import io

from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from ood_engine.data import content
from ood_engine.errors import UserError
from ood_engine.storage.files import ASSETS
from ood_engine.workspace import damaged
from ood_engine.workspace.analysis import Analysis

_SIZES = {"thumb": 224, "large": 900}


def picture(request: Request) -> Response:
    """An image by analysis and row, so that no URL names a file."""
    size = _SIZES.get(request.query_params.get("size", "thumb"), _SIZES["thumb"])
    try:
        analysis = Analysis.open(request.path_params["analysis"])
        image = content.picture(analysis.item(request.path_params["row"]), size, analysis.white)
    except (OSError, IndexError, UserError):
        return FileResponse(ASSETS / "no-picture.svg")
    image.thumbnail((size * 3 // 2,) * 2)
    kind = "PNG" if max(image.size) <= 96 else "JPEG"
    encoded = io.BytesIO()
    image.save(encoded, kind, quality=85)
    headers = {"Cache-Control": "private, max-age=86400"}
    return Response(encoded.getvalue(), media_type=f"image/{kind.lower()}", headers=headers)


def plotly_script(request: Request) -> Response:
    return FileResponse(str(importlib.resources.files("plotly") / "package_data" / "plotly.min.js"))


def app_routes() -> list[BaseRoute]:
    return [
        Route("/lens/picture/{analysis}/{row:int}", picture),
        damaged.ROUTE,
        Route("/lens/plotly.js", plotly_script),
        Mount("/lens/components", StaticFiles(directory=ASSETS / "components")),
    ]
