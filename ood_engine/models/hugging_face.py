"""Image classifiers of the `transformers` library, from the Hugging Face hub or from a folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from torch import Tensor, nn

from ood_engine.common.downloads import check_hub_answers, downloading
from ood_engine.errors import UserError, one_line
from ood_engine.models.preprocessing import Preprocessing, as_batch

# Settings that make `transformers` fetch or import code. A config may come from a stranger's file.
_LOADS_CODE = ("_", "auto_map", "attn_implementation", "experts_implementation", "quantization")
_WRAPS_TIMM = "timm_wrapper"
_CONVNEXT_UNCROPPED = 384  # from this size on, ConvNeXt's processor squashes the whole image


class Published(NamedTuple):
    module: nn.Module
    config: dict[str, Any]  # from which `build` makes the same network
    labels: list[str]  # empty if the model has no trained classifier
    preprocessing: Preprocessing


class _Logits(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> Tensor:
        return self.model(pixel_values=images).logits


def load(source: str) -> Published:
    """Load the model in a folder or of a name such as google/vit-base-patch16-224."""
    transformers = _library()
    with _explained(source), downloading(source, ", or give the folder of a downloaded copy"):
        if not Path(source).is_dir():
            check_hub_answers(source)
        stated = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False).to_dict()
        config = _config(stated)
        model, report = transformers.AutoModelForImageClassification.from_pretrained(
            source, config=config, trust_remote_code=False, output_loading_info=True
        )
        processor = transformers.AutoImageProcessor.from_pretrained(source, trust_remote_code=False)
    missing = [key for key in report["missing_keys"] if "classifier" not in key]
    if missing:
        raise UserError(f"{source} is no image classifier: it lacks weights such as {missing[0]}.")
    labels = (
        [] if report["missing_keys"] else [config.id2label[n] for n in range(config.num_labels)]
    )
    stated = {key: value for key, value in stated.items() if key not in ("id2label", "label2id")}
    stated["num_labels"] = config.num_labels
    return Published(_Logits(model), stated, labels, _preprocessing(source, processor))


def build(config: dict[str, Any]) -> nn.Module:
    """Return the network that `config` describes, without its weights."""
    return _Logits(_library().AutoModelForImageClassification.from_config(_config(config)))


def _config(stated: dict[str, Any]) -> Any:
    if stated["model_type"] == _WRAPS_TIMM:
        raise UserError("This is a timm model. Give its timm name, or the file with its weights.")
    plain = {key: value for key, value in stated.items() if not key.startswith(_LOADS_CODE)}
    return _library().AutoConfig.for_model(**plain | {"dtype": "float32"})


def _preprocessing(source: str, processor: Any) -> Preprocessing:
    """Translate an image processor, and check on an image that the translation does the same."""
    settings = processor.to_dict()
    size = dict(settings.get("size") or {})
    resized: Any = size.get("shortest_edge") or size.get("height")
    side, resize = resized, "crop" if size.get("shortest_edge") else "squash"
    if not resized:
        raise UserError(f"The image processor of {source} states no size.")
    if settings.get("do_center_crop"):
        side = min(dict(settings["crop_size"])["height"], resized)
    elif settings.get("crop_pct") and resize == "crop":
        is_cropped = resized < _CONVNEXT_UNCROPPED
        resized, resize = (
            (int(side / settings["crop_pct"]), "crop") if is_cropped else (side, "squash")
        )
    is_normalised = settings.get("do_normalize", "image_mean" in settings)
    mean, std = (settings["image_mean"], settings["image_std"]) if is_normalised else (0, 1)
    found = Preprocessing.of_sizes(
        side,
        resized,
        mean=np.broadcast_to(mean, 3),
        std=np.broadcast_to(std, 3),
        interpolation=Image.Resampling(settings.get("resample", 2)).name.lower(),
        resize=resize,
    )
    x, y = np.meshgrid(np.linspace(0, 255, 3 * resized // 2), np.linspace(0, 255, resized))
    ramps = np.dstack([x, y, 255 - x]).astype(np.uint8)
    theirs = processor(Image.fromarray(ramps), return_tensors="pt")["pixel_values"]
    ours = found.normalise(as_batch([found.pixels(ramps)], theirs.device))
    if ours.shape != theirs.shape or (ours - theirs).abs().mean() > 0.02 * theirs.std():
        raise UserError(
            f"{source} prepares images in a way that cannot be repeated here. Compute its "
            "features yourself, and give them in an .npz file."
        )
    return found


def _library() -> Any:
    try:
        import transformers
    except ImportError as error:
        raise UserError(
            'Hugging Face models need the transformers library: pip install ".[huggingface]"'
        ) from error
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


@contextmanager
def _explained(source: str) -> Iterator[None]:
    try:
        yield
    except (UserError, MemoryError):
        raise
    except Exception as error:  # a missing model, or one for another task
        cause = one_line(error)[:200]
        raise UserError(f"Could not load {source} as an image classifier: {cause}") from error
