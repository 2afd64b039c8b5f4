"""What the service needs to know of a detector, or of its export."""

from typing import NamedTuple

from ood_engine.detector import Detector
from ood_engine.export.reading import ExportedDetector
from ood_engine.scorers import SCORERS

_EXPORTED_BATCH = 16


class About(NamedTuple):
    model: str
    method: str
    false_alarm: float
    batch_size: int

    @classmethod
    def of(cls, detector: Detector | ExportedDetector) -> "About":
        if isinstance(detector, ExportedDetector):
            return cls(detector.model_name, detector.method, detector.false_alarm, _EXPORTED_BATCH)
        batch_size = detector.model.encoder.for_images("The service").batch_size
        return cls(detector.model.name, detector.scorer.name, detector.false_alarm, batch_size)

    @property
    def method_title(self) -> str:
        """The title of the method, or its name if it is one that this installation lacks."""
        return SCORERS[self.method].title if self.method in SCORERS else self.method
