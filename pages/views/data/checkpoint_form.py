"""The particulars of a model, where its file or name does not tell them."""

import re
from typing import Any

import streamlit as st

from ood_engine.errors import UserError

_COMMON = [
    *("resnet18", "resnet34", "resnet50", "efficientnet_b0", "convnext_tiny", "densenet121"),
    *("mobilenet_v3_small", "vit_b_16", "vit_small_patch16_224", "vit_base_patch16_224"),
]
_RESIZING = {
    "crop": "cropping a central square",
    "squash": "squashing the whole image",
    "pad": "padding the whole image",
}
UNSEEN = "It has not seen the reference"


def ask(spec: dict[str, Any], key: str) -> dict[str, Any]:
    """Draw widgets that start from a ModelSpec's fields, and return what they hold."""
    known = spec.get("architecture")
    typed: dict[str, Any] = {}
    typed["architecture"] = st.selectbox(
        "Architecture",
        list(dict.fromkeys([known, *_COMMON] if known else _COMMON)),
        index=0 if known else None,
        accept_new_options=True,
        placeholder="Choose, or type any timm or torchvision name",
        help="Needed unless the file, or a config.json beside it, states it.",
        key=f"architecture-{key}",
    )
    typed["classes"] = st.text_input(
        "Classes, in the order of its outputs",
        ", ".join(spec.get("classes") or ()),
        placeholder="The reference's, sorted",
        help="Separated by commas.",
        key=f"classes-{key}",
    )
    typed["weights"] = st.text_input(
        "Weights",
        spec.get("weights") or "",
        placeholder="The plain ones",
        help="The key of the weights, if the file holds several, such as state_dict_ema.",
        key=f"weights-{key}",
    )
    typed |= ask_preprocessing(spec, key, "automatic")
    typed["unseen_reference"] = st.checkbox(
        UNSEEN,
        spec.get("unseen_reference", False),
        help="Images that a model was trained on look too familiar to set a threshold. If it was "
        "trained on the reference, leave this off and add a calibration set.",
        key=f"unseen-{key}",
    )
    return typed


def ask_preprocessing(spec: dict[str, Any], key: str, usual: str) -> dict[str, Any]:
    """Ask how images are prepared for the model. An empty field shows the word `usual`."""
    typed: dict[str, Any] = {}

    def choice(label: str, name: str, options: dict[str, str], about: str | None = None) -> None:
        at = list(options).index(spec[name]) if spec.get(name) in options else None
        typed[name] = st.selectbox(
            label, list(options), at, options.__getitem__, f"{name}-{key}", about, placeholder=usual
        )

    with st.container(horizontal=True):
        typed["size"] = st.number_input(
            "Input size", 8, 2048, spec.get("size"), placeholder=usual, key=f"size-{key}"
        )
        typed["crop"] = st.number_input(
            "Centre crop",
            0.1,
            1.0,
            spec.get("crop"),
            format="%.3f",
            placeholder=usual,
            help="The share of the shorter side that is kept: 0.875 for Resize(256), "
            "CenterCrop(224).",
            key=f"crop-{key}",
        )
    with st.container(horizontal=True):
        choice(
            "Fit images to the input by",
            "resize",
            _RESIZING,
            "Whatever lies outside a crop cannot be flagged. Your own classifier needs what it "
            "was trained with: squashing for Resize((224, 224)).",
        )
        choice("Interpolation", "interpolation", {name: name for name in ("bilinear", "bicubic")})
    with st.container(horizontal=True):
        for name in ("mean", "std"):
            typed[name] = st.text_input(
                name.capitalize(),
                " ".join(f"{value:g}" for value in spec.get(name) or ()),
                placeholder=usual,
                help="Of the normalisation, for pixels in 0..1: one number, or three.",
                key=f"{name}-{key}",
            )
    return typed


def parsed(typed: dict[str, Any], spec: dict[str, Any]) -> dict[str, Any]:
    """Return `spec` with what the widgets hold. An empty one removes its field."""
    classes = [name.strip() for name in typed.get("classes", "").split(",") if name.strip()]
    fields = typed | {name: _numbers(name, typed[name]) for name in ("mean", "std")}
    fields |= {"classes": classes} if "classes" in typed else {}
    return {name: value for name, value in (spec | fields).items() if value}


def _numbers(name: str, typed: str) -> list[float]:
    """Parse none, one or three numbers, which may be a list pasted from Python."""
    parts = re.split(r"[\s,;()\[\]]+", typed)
    try:
        numbers = [float(part) for part in parts if part]
    except ValueError:
        numbers = None
    if numbers is None or len(numbers) not in (0, 1, 3):
        raise UserError(f"The {name} must be one number or three, such as 0.485 0.456 0.406.")
    return numbers
