"""What a saved model says about its own training, read without loading it or PyTorch."""

import json
from typing import Any

import safetensors

from ood_engine.storage.files import locate


def read(spec: dict[str, Any]) -> dict[str, Any]:
    """Return nothing for a model that is not a saved file."""
    try:
        with safetensors.safe_open(locate(spec["source"]), "np") as file:
            return json.loads((file.metadata() or {})["ood_lens"])["model"]["notes"]
    except (OSError, safetensors.SafetensorError, KeyError, ValueError):
        return {}
