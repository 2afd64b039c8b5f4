"""One image of an analysis, explained. Importing this loads PyTorch."""

import functools
from functools import cached_property

import numpy as np
import torch

from ood_engine.data import content
from ood_engine.data.quality import Reading, Standard
from ood_engine.data.roles import Role
from ood_engine.explain import regions
from ood_engine.explain.explainer import Explainer
from ood_engine.workspace.results.analysis import Analysis
from ood_engine.workspace.results.verdicts import StudyVerdicts

_TYPICAL_OF = 500
_FAINTEST = 0.15
_SIDE = 512  # of the picture under an estimated heat map


class _ModelView:
    """What the model makes of an image, which no method or threshold changes."""

    def __init__(self, analysis: Analysis, row: int) -> None:
        self._analysis, self._row, self._explainer = analysis, row, _explainer(analysis)
        self.features = np.array(analysis.features[row])
        self.neighbours = self._explainer.neighbours(self.features, regions.MATCHES, but=row)

    @cached_property
    def pixels(self) -> np.ndarray:
        return self._explainer.pixels(self._analysis.item(self._row))

    @cached_property
    def picture(self) -> np.ndarray:
        picture = content.picture(self._analysis.item(self._row), _SIDE, self._analysis.fit.white)
        picture.thumbnail((_SIDE, _SIDE))
        return np.asarray(picture)

    @cached_property
    def heat(self) -> np.ndarray:
        height, width, _ = self.picture.shape
        item = self._analysis.item(self._row)
        return self._explainer.heat(item, list(self.neighbours), (width, height))

    @cached_property
    def readings(self) -> list[Reading]:
        pixels, measured = self.pixels, self._analysis.fit.baseline.quality
        return Standard(measured).readings(pixels) if len(measured) else []

    @cached_property
    def resembles_nothing(self) -> bool:
        """Whether even reference pictures with the same flaws are far from it."""
        baseline = self._analysis.fit.baseline
        if baseline.gaps(self.features[None])[0] <= baseline.far:
            return False
        return self._explainer.gap_to_spoilt(self.features, self.readings) > baseline.far


_view = functools.lru_cache(maxsize=4)(_ModelView)


class Explanation:
    """What the model makes of an image with these features."""

    def __init__(self, verdicts: StudyVerdicts, features: np.ndarray) -> None:
        self.verdicts, self._features = verdicts, features
        self._analysis, self._explainer = verdicts.analysis, _explainer(verdicts.analysis)

    def top_classes(self) -> dict[str, float]:
        return self._explainer.top_classes(self._features)

    def uncertainties(self) -> dict[str, tuple[float, float]]:
        """Return the (data, distributional) uncertainty of this image and of typical ones."""
        verdicts = self.verdicts
        known = "typical known" if verdicts.known.any() else "typical reference"
        peers = {
            known: verdicts.known if verdicts.known.any() else ~verdicts.judged,
            "typical novel": verdicts.novel,
        }
        found = {"this image": self._explainer.uncertainty(self._features[None])}
        for name, mask in peers.items():
            if len(rows := np.flatnonzero(mask)):
                sample = self._analysis.features[rows[:: 1 + len(rows) // _TYPICAL_OF]]
                found[name] = self._explainer.uncertainty(sample)
        return found


class AlteredInspection(Explanation):
    """An image that is in no set, such as a damaged copy. `pixels` are as the model takes them."""

    def __init__(self, verdicts: StudyVerdicts, pixels: np.ndarray) -> None:
        detector = verdicts.detector()
        encoder = detector.encoder.for_images("Judging a picture")
        rows = encoder(torch.tensor(pixels).permute(2, 0, 1)[None])
        features, local = encoder.split(rows.cpu().numpy())
        super().__init__(verdicts, features[0])
        self.score = float(detector.scorer(detector.model.outputs(features, local))[0])
        self.neighbours = self._explainer.neighbours(features[0], regions.MATCHES)


class Inspection(Explanation):
    """An image of the analysis."""

    def __init__(self, verdicts: StudyVerdicts, row: int) -> None:
        self.row, self._view = row, _view(verdicts.analysis, row)
        super().__init__(verdicts, self._view.features)
        self.neighbours = self._view.neighbours

    def p_values(self) -> dict[str, float]:
        """Return its p-value by each method's title. A reference image has none unless held out."""
        found = {
            method.title: float(method.calibration.p_values(method.scores[self.row]))
            for method in self._analysis.methods.values()
        }
        return {title: p for title, p in found.items() if not np.isnan(p)}

    @property
    def pixels(self) -> np.ndarray:
        return self._view.pixels

    @property
    def picture(self) -> np.ndarray:
        """The whole image, at the size of `heat`."""
        return self._view.picture

    def heat(self) -> np.ndarray:
        """Estimate where the image is unusual, for a method without a heat map of its own.

        Every image has a worst region, so the heat is full only if the image is flagged.
        """
        p_value = np.nan_to_num(self.verdicts.p_values[self.row], nan=1.0)
        weight = np.clip(np.log(p_value) / np.log(self.verdicts.false_alarm), _FAINTEST, 1)
        return weight * self._view.heat

    @property
    def readings(self) -> list[Reading]:
        return self._view.readings

    def diagnosis(self) -> tuple[str, str]:
        """Say whether it is a poor picture or something new, as a heading and a reason."""
        flaws = " and ".join(reading.flaw for reading in self.readings if reading.flaw)
        flagged = self.verdicts.flagged[self.row]
        if not flaws:
            usual = "Its exposure, sharpness and noise are like the reference's"
            if flagged and self.verdicts.has_heat_maps:
                cause = "so the cause is what it shows. Any outline marks the unfamiliar part"
                return "Looks like a flaw, or something new", f"{usual}, {cause}."
            if flagged:
                cause = (
                    "so the cause is what it shows: a new thing, or a known one in a new setting"
                )
                return "Looks like something new", f"{usual}, {cause}."
            return "A sound picture", f"{usual}."
        poor = f"It is {flaws}, beyond 99 of 100 reference images."
        if flagged and self._view.resembles_nothing:
            why = f"But nothing in the reference resembles it, even when made as {flaws}."
            return "Looks like something new, in a poor picture", f"{poor} {why}"
        if flagged:
            advice = "That alone can raise the score, so judge it on a better picture if you can."
            return "May be a poor picture of something known", f"{poor} {advice}"
        return "A poor picture", poor


@functools.lru_cache(maxsize=2)
def _explainer(analysis: Analysis) -> Explainer:
    features = analysis.features[analysis.in_role(Role.REFERENCE)]
    return Explainer(analysis.model, features, analysis.item)
