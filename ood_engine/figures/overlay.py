"""An image as the model saw it, plain or under a heat map."""

import base64
import io

import numpy as np
from PIL import Image, ImageColor

from ood_engine.figures import style

_WARM, _HOT = np.array((255, 200, 40)), np.array(ImageColor.getrgb(style.FLAGGED))


def under_heat(pixels: np.ndarray, strength: np.ndarray) -> np.ndarray:
    """Yellow to red as `strength` goes from 0 to 1, on grey so that no colour is the image's."""
    strength = strength[..., None]
    opacity = 0.75 * np.sqrt(strength)
    grey = 0.85 * pixels.mean(axis=2, keepdims=True)
    tint = _WARM + strength * (_HOT - _WARM)
    return (grey + opacity * (tint - grey)).round().astype(np.uint8)


def data_url(pixels: np.ndarray) -> str:
    encoded = io.BytesIO()
    Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(encoded, "PNG")
    return f"data:image/png;base64,{base64.b64encode(encoded.getvalue()).decode()}"
