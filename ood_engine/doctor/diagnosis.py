"""What a check of the installation finds. Pages can import this without loading PyTorch."""

import platform
from dataclasses import dataclass
from importlib import metadata

from ood_engine import __version__

_PACKAGES = (
    *("torch", "torchvision", "timm", "numpy", "scipy", "pandas", "pillow"),
    *("opencv-python-headless", "streamlit", "onnxruntime"),
)


@dataclass(frozen=True)
class Check:
    """One comparison of the device with the CPU. `detail` has the gap, or the error met."""

    title: str
    passed: bool
    detail: str


@dataclass(frozen=True)
class Diagnosis:
    """The device in use, the reason for it, and how it did in each check."""

    device: str
    reason: str
    checks: list[Check]

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    @property
    def verdict(self) -> str:
        """The result in one sentence, with what to do about a failure."""
        if self.passed:
            return "All checks passed."
        if self.device == "cpu":
            return "A check failed. Install OOD Lens again, in a fresh environment."
        return (
            f"Results on {self.device} cannot be trusted. Start OOD Lens with the environment "
            "variable OOD_LENS_PRECISION=fp32, or with OOD_LENS_DEVICE=cpu if that does not help."
        )


def versions() -> dict[str, str]:
    """Return the versions of OOD Lens, Python, the system and the main libraries, by name."""
    found = {"OOD Lens": __version__, "Python": platform.python_version()}
    found["System"] = platform.platform()
    for package in _PACKAGES:
        try:
            found[package] = metadata.version(package)
        except metadata.PackageNotFoundError:
            found[package] = "not installed"
    return found
