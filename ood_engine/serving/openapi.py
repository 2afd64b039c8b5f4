"""The OpenAPI description of the scoring service."""

from typing import Any

from ood_engine import __version__

_COLUMNS = {
    "path": ("string", "The file's name, as sent."),
    "prediction": (["string", "null"], "The likeliest known class; null if there is only one."),
    "score": (["number", "null"], "Higher means more unusual."),
    "p_value": (["number", "null"], "The share of known images that are at least as unusual."),
    "flagged": (["boolean", "null"], "Whether the image is unfamiliar."),
    "error": (["string", "null"], "Why the file could not be read. It then has no verdict."),
}


def description(max_files: int, max_megabytes: int) -> dict[str, Any]:
    columns = {name: {"type": kind, "description": why} for name, (kind, why) in _COLUMNS.items()}
    rows = {"type": "array", "items": {"type": "object", "properties": columns}}
    files = {
        "type": "array",
        "maxItems": max_files,
        "items": {"type": "string", "format": "binary"},
    }
    form = {"type": "object", "required": ["files"], "properties": {"files": files}}
    score = {
        "summary": "Judge images",
        "requestBody": {"required": True, "content": {"multipart/form-data": {"schema": form}}},
        "responses": {
            "200": {
                "description": "A row for each file, in order.",
                "content": {"application/json": {"schema": rows}},
            },
            "400": {"description": f"No files, more than {max_files}, or a body that is cut off."},
            "401": {"description": "The service is shared, and the token is missing or wrong."},
            "403": {"description": "The request comes from another site."},
            "408": {"description": "The upload stalled."},
            "413": {"description": f"The request is larger than {max_megabytes} MB."},
            "503": {"description": "The service is stopping."},
            "507": {"description": "The server has no room for the request."},
        },
    }
    health = {"responses": {"200": {"description": "Ready, with the model, method and rate."}}}
    metrics = {"responses": {"200": {"description": "Counts and timings, for Prometheus."}}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "OOD Lens scoring service", "version": __version__},
        "paths": {
            "/score": {"post": score},
            "/health": {"get": health},
            "/metrics": {"get": metrics},
        },
        "components": {"securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        "security": [{}, {"token": []}],
    }
