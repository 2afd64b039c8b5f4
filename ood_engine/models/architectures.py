"""Building timm, torchvision and built-in networks, and removing their classifiers."""

import copy
import difflib
import re
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

from torch import Tensor, nn

from ood_engine.common import text
from ood_engine.common.downloads import check_hub_answers, downloading
from ood_engine.errors import UserError, one_line
from ood_engine.models import alterations, hugging_face
from ood_engine.models.networks import NETWORKS
from ood_engine.models.preprocessing import Preprocessing

ALIASES = {
    "dinov2-small": "vit_small_patch14_dinov2.lvd142m",
    "resnet18": "resnet18.a1_in1k",
    "resnet50": "resnet50.a1_in1k",
    "mobilenetv3": "mobilenetv3_small_100.lamb_in1k",
}
CROP_MODES = {"center": "crop", "squash": "squash", "border": "pad"}  # timm's names for them
AUXILIARY_HEADS = ("aux1", "aux2", "AuxLogits")
_CONVOLUTION_STRIDE = 32  # by which nearly all convolutional networks reduce their input
# As torchvision builds them for their published weights, from which fine-tuning starts.
_INCEPTION_OPTIONS = {"transform_input": True, "init_weights": False}


@dataclass(frozen=True)
class Architecture:
    """All that is needed to rebuild a network without its weights."""

    library: str  # timm, torchvision, transformers, builtin, or custom for a user's own module
    name: str
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def altered(self) -> alterations.Alterations:
        """How a checkpoint's network differs from the stock one."""
        return self.options.get("altered", {})

    @property
    def classifiers(self) -> list[str]:
        """The layers that give a checkpoint's logits."""
        return self.altered.get("classifiers", [])

    def build(self, *, pretrained: bool = False, **overrides: Any) -> nn.Module:
        options = {k: v for k, v in (self.options | overrides).items() if k != "altered"}
        if self.library == "builtin":
            return NETWORKS[self.name](**options)
        fetching = downloading(f"the weights of {self.name}", ", or use a checkpoint")
        try:
            if self.library == "transformers":
                classes = {"num_labels": options["num_classes"]} if overrides else {}
                return hugging_face.build(options["config"] | classes)
            _refuse_paths(self.name, options)
            build = _build_timm if self.library == "timm" else _build_torchvision
            with fetching if pretrained else nullcontext():
                return alterations.alter(build(self.name, pretrained, options), self.altered)
        except UserError:
            raise
        except Exception as error:  # each architecture checks its options in its own way
            raise UserError(f"Could not build {self.name}: {one_line(error)[:200]}") from error

    def side_multiple(self) -> int | None:
        """Return what the input's sides should be a multiple of, or None if it must be square."""
        if self.library == "torchvision":
            return None if "vit_" in self.name else _CONVOLUTION_STRIDE
        import timm

        plain = self.name.partition(".")[0]
        patch = re.search(r"patch(\d+)", plain)
        if patch and timm.models.is_model_in_modules(plain, ["vision_transformer", "deit"]):
            return int(patch[1])
        return None if _published(self.name).get("fixed_input_size") else _CONVOLUTION_STRIDE

    def for_shape(self, shape: tuple[int, int] | None) -> "Architecture":
        """Return the architecture for inputs of this height and width."""
        if shape and self.library == "timm" and _published(self.name).get("fixed_input_size"):
            return replace(self, options=self.options | {"img_size": list(shape)})
        return self

    def remove_classifier(self, network: nn.Module) -> nn.Module:
        """Make `network` return what its classifier would have received."""
        if self.classifiers:
            return alterations.remove_classifiers(network, self.classifiers)
        if self.library == "timm":
            if not hasattr(network, "reset_classifier"):
                raise UserError(
                    f"{self.name} gives tokens for a language model, and no vector for an image. "
                    "Choose a member of its family that classifies."
                )
            network.reset_classifier(0)  # type: ignore[operator]
        elif self.library == "torchvision":
            name = classifier_name(network)
            network.set_submodule(name or "classifier", nn.Identity() if name else _pooling())
        elif self.library == "custom":
            return Tapped(network, self.options["head"])
        return network

    def preprocessing(self) -> Preprocessing:
        """Return what the published weights were trained with."""
        if self.library == "timm":
            from timm.data import resolve_data_config

            config = resolve_data_config(pretrained_cfg=_published(self.name))
            size = self.options.get("img_size", config["input_size"][-1])
            crop = min(config["crop_pct"], 1.0)
            if "dinov2" in self.name and size < config["input_size"][-1]:
                crop = 0.875  # as its authors evaluate it at 224 px
            mean, std = config["mean"], config["std"]
            if self.options.get("in_chans") == 1:
                mean, std = [sum(mean) / len(mean)], [sum(std) / len(std)]
            resize = CROP_MODES[config["crop_mode"]]
            crop = 1.0 if resize == "pad" else crop
            return Preprocessing(size, crop, mean, std, config["interpolation"], resize=resize)
        import torchvision

        preset = torchvision.models.get_model_weights(self.name).DEFAULT.transforms()
        values = {
            "mean": preset.mean,
            "std": preset.std,
            "interpolation": preset.interpolation.value,
        }
        return Preprocessing.of_sizes(preset.crop_size[0], preset.resize_size[0], **values)


def _refuse_paths(name: str, options: dict[str, Any]) -> None:
    """Refuse names and options that hold a path or an address.

    timm would open those, and the description may come from a stranger's file.
    """
    values = [v for o in options.values() for v in (o if isinstance(o, list) else [o])]
    if not re.fullmatch(r"[\w.-]+", name) or not all(isinstance(v, int | float) for v in values):
        raise UserError(f"{name!r} with {options} is not a plain architecture.")


def _build_timm(name: str, pretrained: bool, options: dict[str, Any]) -> nn.Module:
    import timm

    if pretrained and (repository := _published(name).get("hf_hub_id")):
        check_hub_answers(repository)
    return timm.create_model(name, pretrained=pretrained, **options)


def _build_torchvision(name: str, pretrained: bool, options: dict[str, Any]) -> nn.Module:
    from torchvision import models

    if pretrained and "image_size" in options:
        # torchvision refuses to load a ViT's weights at another size than the published one.
        network = models.get_model(name, **options)
        published = models.get_model(name, weights="DEFAULT").state_dict()
        sizes = options["image_size"], network.patch_size
        network.load_state_dict(models.vision_transformer.interpolate_embeddings(*sizes, published))
        return network
    network = models.get_model(name, weights="DEFAULT" if pretrained else None, **options)
    for head in AUXILIARY_HEADS:
        if hasattr(network, head):
            setattr(network, head, None)
    return network


def find(name: str, size: int | None = None) -> Architecture:
    """Return the architecture called `name`. timm wins a shared name, unless told otherwise."""
    return candidates(name, size)[0]


def is_known(name: str) -> bool:
    try:
        return bool(candidates(name))
    except UserError:
        return False


def candidates(name: str, size: int | None = None) -> list[Architecture]:
    """Return timm's and torchvision's architectures called `name`: at least one."""
    import timm
    import torchvision

    library, _, bare = name.strip().rpartition("/")
    found = []
    in_timm = ALIASES.get(bare.lower(), bare)
    if library in ("", "timm") and timm.is_model(in_timm):
        plain = in_timm.partition(".")[0]
        tagged = timm.list_pretrained(f"{plain}.*")
        if in_timm != plain and in_timm not in tagged:
            raise UserError(f"timm has no weights {in_timm!r}. It has {text.some(tagged, 8)}.")
        # DINOv2 is published at 518 px, which costs five times as much for little gain.
        size = size or (224 if "dinov2" in in_timm else None)
        resize = size and _published(in_timm).get("fixed_input_size")
        found.append(Architecture("timm", in_timm, {"img_size": size} if resize else {}))
    in_torchvision = torchvision.models.list_models(torchvision.models)
    if library in ("", "torchvision") and bare in in_torchvision:
        options: dict[str, Any] = {"image_size": size} if size and bare.startswith("vit_") else {}
        options |= _INCEPTION_OPTIONS if bare in ("googlenet", "inception_v3") else {}
        found.append(Architecture("torchvision", bare, options))
    if found:
        return found
    close = difflib.get_close_matches(bare, [*ALIASES, *in_torchvision, *timm.list_models()])
    hint = f"Did you mean {text.some(close)}?" if close else f"Try {', '.join(ALIASES)}."
    raise UserError(f"{name!r} is neither a file nor a timm or torchvision model. {hint}")


def _published(name: str) -> dict[str, Any]:
    """Return what timm records of a model's published weights."""
    import timm

    published = timm.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    return published.to_dict()


def classifier_name(network: nn.Module) -> str | None:
    """Return the name of the last linear layer."""
    linear = [name for name, module in network.named_modules() if isinstance(module, nn.Linear)]
    return linear[-1] if linear else None


def copy_module(module: nn.Module) -> nn.Module:
    """Return a deep copy, even if `weight_norm` or pruning left computed tensors in the module."""
    if not isinstance(module, nn.Module):
        raise UserError(f"A torch.nn.Module is needed, not a {type(module).__name__}.")
    attributes = (value for part in module.modules() for value in vars(part).values())
    computed = [value for value in attributes if isinstance(value, Tensor) and not value.is_leaf]
    try:
        return copy.deepcopy(module, {id(tensor): tensor.detach().clone() for tensor in computed})
    except Exception as error:  # the module's code may be anyone's
        raise UserError(f"Could not copy {type(module).__name__}: {one_line(error)}") from error


def _pooling() -> nn.Module:
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())


class Tapped(nn.Module):
    """Returns the input of a module's named head, whatever the module does after it."""

    def __init__(self, module: nn.Module, head: str) -> None:
        super().__init__()
        self.module, self.head = module, head

    def forward(self, images: Tensor) -> Tensor:
        received: list[Tensor] = []
        head = self.module.get_submodule(self.head)
        with head.register_forward_pre_hook(lambda _, inputs: received.append(inputs[0])):
            self.module(images)
        return received[-1]
