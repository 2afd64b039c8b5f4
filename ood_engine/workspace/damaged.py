"""Damaged pictures by URL: the very pixels that a sweep gave the model."""

import io

from PIL import Image
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

from ood_engine.data import content
from ood_engine.errors import UserError
from ood_engine.storage.files import ASSETS
from ood_engine.workspace.analysis import Analysis


def damaged_picture(request: Request) -> Response:
    import torch

    from ood_engine.corruptions.apply import corrupt, seeds_of
    from ood_engine.models.preprocessing import Preprocessing
    from ood_engine.storage import bundle

    name, severity, row = (request.path_params[key] for key in ("corruption", "severity", "row"))
    try:
        analysis = Analysis.open(request.path_params["analysis"])
        # Only the description: building the network would keep the pictures waiting.
        described = bundle.describe(analysis.folder / "fitted.model") or {}
        preprocessing = Preprocessing(**described["model"]["encoder"]["preprocessing"])
        clean = torch.tensor(preprocessing.pixels(content.load(analysis.item(row))))
        seeds = seeds_of([analysis.rows.digest.iat[row]], name)
        pixels = corrupt(clean.permute(2, 0, 1)[None], name, severity, seeds)[0]
    except (OSError, LookupError, UserError):
        return FileResponse(ASSETS / "no-picture.svg")
    encoded = io.BytesIO()
    # Lossless, since JPEG would add damage of its own.
    Image.fromarray(pixels.permute(1, 2, 0).numpy().squeeze()).save(
        encoded, "PNG", compress_level=1
    )
    headers = {"Cache-Control": "private, max-age=86400"}
    return Response(encoded.getvalue(), media_type="image/png", headers=headers)


# Galleries put the corruption and severity after the analysis, and so need no other change.
ROUTE = Route("/lens/picture/{analysis}/{corruption}/{severity:float}/{row:int}", damaged_picture)
