"""The images that a report is about, judged by its detector."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ood_engine.calibration.fitting import ONE_CLASS
from ood_engine.common.progress import Progress, silent
from ood_engine.data.sources import Source
from ood_engine.detector import Detector
from ood_engine.evaluation import unseen_images
from ood_engine.models.encoded import Encoded


@dataclass(frozen=True)
class Evidence:
    detector: Detector
    images: Encoded  # all readable, the known ones first
    rows: pd.DataFrame  # for each image the score columns, and set, role, label and confidence
    left_out: dict[str, int]  # by set: unreadable, or used to make the detector

    @classmethod
    def gather(
        cls, detector: Detector, sets: Mapping[tuple[str, str], Source], progress: Progress = silent
    ) -> "Evidence":
        """`sets` are by (name, role), and one has the role `known`."""
        parts, tables, left_out = [], [], {}
        for name, role in sorted(sets, key=lambda key: key[1] != "known"):
            images, counts = unseen_images(detector, name, sets[name, role], progress)
            columns = {
                "label": [item.label for item in images.items],
                "confidence": detector.model.outputs(images.features).confidence.cpu().numpy(),
            }
            parts.append(images)
            tables.append(detector.judge(images).assign(set=name, role=role, **columns))
            left_out[name] = counts["unreadable"] + len(counts["overlap"])
        rows = pd.concat(tables, ignore_index=True).astype({"flagged": bool})
        return cls(detector, Encoded.join(parts), rows, left_out)

    def in_role(self, role: str) -> pd.DataFrame:
        return self.rows[self.rows.role == role]

    @property
    def set_scores(self) -> dict[tuple[str, str], np.ndarray]:
        by_set = self.rows.groupby(["set", "role"], sort=False).score
        return {key: scores.to_numpy() for key, scores in by_set}

    @property
    def known_labels(self) -> list[str]:
        """Of the known images; the prediction stands in where there is no label."""
        known = self.in_role("known")
        return known.label.fillna(known.prediction.astype(object)).fillna(ONE_CLASS).tolist()
