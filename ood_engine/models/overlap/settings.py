"""What can be chosen about a fit. Free of PyTorch, so that menus can list it."""

from dataclasses import dataclass, replace
from typing import Any, Literal

# Titles by name.
LOSSES = {
    "overlap": "Overlap",
    "minus": "Minus",
    "inverse": "Inverse",
    "hinge": "Hinge",
    "deviation": "Deviation",
    "ordinal": "Ordinal",
}
NETWORKS = {
    "mlp": "MLP",
    "autoencoder": "Autoencoder",
    "resnet": "ResNet",
    "ft-transformer": "FT-Transformer",
}


@dataclass(frozen=True)
class Settings:
    """By default a short run with strong decay: a longer one memorises the few anomalies."""

    network: str = "mlp"
    loss: str = "overlap"
    optimiser: Literal["sgd", "rmsprop", "adamw"] = "sgd"
    rate: float = 0.01
    decay: float = 0.6
    bandwidth: float = 1.0
    epochs: int = 15
    steps: int | None = 10  # in an epoch; None for one pass over the unlabelled rows
    patience: int | None = None  # epochs without a gain in the training rows' AUC-PR

    def but(self, **changes: Any) -> "Settings":
        return replace(self, **changes)


def recommended(network: str = "mlp", loss: str = "overlap") -> Settings:
    """Return settings with a fixed number of steps, so that any number of rows takes as long."""
    if (network, loss) == ("mlp", "overlap"):
        return Settings()
    settings = published(network, loss).but(epochs=15, steps=10, patience=None)
    return settings.but(rate=0.01, decay=0.1) if settings.optimiser == "sgd" else settings


def published(network: str = "mlp", loss: str = "overlap") -> Settings:
    """Return the settings of the paper's code, which trains the rival losses with RMSprop."""
    settings = Settings(network, loss, "sgd", rate=1e-3, decay=0.01, epochs=20, steps=None)
    if loss != "overlap":
        settings = settings.but(optimiser="rmsprop")
    if network in ("resnet", "ft-transformer"):
        settings = settings.but(epochs=100, patience=10)
    if network == "ft-transformer":
        settings = settings.but(optimiser="adamw", rate=1e-4, decay=1e-5, bandwidth=0.1)
    return settings
