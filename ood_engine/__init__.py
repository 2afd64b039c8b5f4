"""Find the images a model doesn't know."""

from typing import TYPE_CHECKING, Any

from ood_engine.errors import UserError

if TYPE_CHECKING:
    from ood_engine.detector import Detector
    from ood_engine.models.spec import ModelSpec

__version__ = "0.1.0"
__all__ = ["Detector", "ModelSpec", "UserError"]


def __getattr__(name: str) -> Any:
    # PyTorch takes seconds to import, which `ood-lens --help` must not pay.
    if name == "Detector":
        from ood_engine.detector import Detector

        return Detector
    if name == "ModelSpec":
        from ood_engine.models.spec import ModelSpec

        return ModelSpec
    raise AttributeError(name)
