"""A detector is a model, a scorer and a calibration: what is shown, saved and served."""

import functools
import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch

from ood_engine import __version__
from ood_engine.calibration.baseline import Baseline
from ood_engine.calibration.fitting import Groups, ReferenceCheck, fit
from ood_engine.calibration.p_values import DEFAULT_FALSE_ALARM, Calibration, check_rate
from ood_engine.common import text
from ood_engine.common.aims import METHOD_FOR, check_aim
from ood_engine.common.progress import Progress, silent
from ood_engine.data import content
from ood_engine.data.items import Item, report_skipped
from ood_engine.data.sources import (
    Source,
    open_reference,
    require_images,
    stream_images,
)
from ood_engine.errors import UserError
from ood_engine.models.encoded import Encoded
from ood_engine.models.encoder import Encoder
from ood_engine.models.extract import encode, encode_stream, in_chunks
from ood_engine.models.heat import over_image
from ood_engine.models.model import Model
from ood_engine.models.spec import DEFAULT_MODEL, AnyModel
from ood_engine.scorers import Scorer, make_scorer
from ood_engine.scorers.patches import Patches
from ood_engine.storage import bundle
from ood_engine.storage.files import locate

log = logging.getLogger(__name__)
NO_HEAT_MAP = (
    "This detector judges each picture as a whole, so it has no heat map. Fit one that looks for "
    'flaws, or for both (--looking-for, or looking_for="flaws").'
)


@dataclass(frozen=True, eq=False, repr=False)
class Detector:
    """A model, a scorer and a calibrated threshold. Make one with `fit` or `load`.

    Attributes:
        model: The network, with its `name` and `classes`.
        false_alarm: The share of known images that may be flagged.
        threshold: The score above which an image is flagged.
        strangers: The names of the reference images that the fit left out.
    """

    COLUMNS: ClassVar[dict[str, str]] = {
        "path": "string",
        "prediction": "string",
        "score": "float64",
        "p_value": "float64",
        "flagged": "boolean",
        "error": "string",
    }

    model: Model
    scorer: Scorer
    calibration: Calibration
    false_alarm: float = DEFAULT_FALSE_ALARM
    # Digests of the reference and calibration images, on which no evaluation is fair.
    fitted_on: frozenset[str] = field(default_factory=frozenset)
    # Names of the reference images that `fit` left out, the oddest first. They are not saved.
    strangers: tuple[str, ...] = ()
    # What batches are tested against. Files of format 1 have none.
    baseline: Baseline | None = None

    def __post_init__(self) -> None:
        if shortfall := self.calibration.shortfall(check_rate(self.false_alarm)):
            raise UserError(shortfall)

    def __repr__(self) -> str:
        return (
            f"Detector({self.model.name!r}, {self.scorer.name!r}, false_alarm={self.false_alarm})"
        )

    @classmethod
    def fit(
        cls,
        reference: Source,
        model: AnyModel = DEFAULT_MODEL,
        method: str | Scorer = "auto",
        false_alarm: float = DEFAULT_FALSE_ALARM,
        calibration: Source | None = None,
        *,
        sample: Source | None = None,
        groups: Groups | None = None,
        keep_strangers: bool = False,
        looking_for: str = "auto",
        progress: Progress = silent,
        **options: float,
    ) -> "Detector":
        """Learn what is known from `reference`, and set the threshold.

        Parameters
        ----------
        reference
            Known images: class folders, a flat folder, a zip, a list or an array.
        model
            A model's name, a checkpoint, a `ModelSpec` or a `torch.nn.Module`.
        method
            The scorer. `options` go to it, such as `k=5`.
        false_alarm
            The share of known images that may be flagged.
        calibration
            Known images that set the threshold. By default, held-out reference images do.
        sample
            Recent images, unlabelled and mostly normal. They show whether new images come from
            the reference's own scenes or from new ones, and so how to hold the reference out.
        groups
            Which reference images belong together, such as those of one patient, clip or day:
            the name of a list's column, "folder" for subfolders, or a name for each image.
        keep_strangers
            Whether to fit on every reference image, even the few that are unlike all the rest.
        looking_for
            "kinds" for new kinds of things, "flaws" for small flaws in known things, "both", or
            "auto" to decide from the reference. It chooses the method if that is "auto".

        Returns
        -------
        The detector. Its `strangers` name the reference images that it left out.

        Examples
        --------
        >>> detector = Detector.fit("reference/", sample="yesterday/")
        >>> detector.score("incoming/").flagged.mean()
        """
        check_rate(false_alarm)
        scorer = method if isinstance(method, Scorer) else make_scorer(str(method), **options)
        scorer, looking_for = _reconcile(scorer, looking_for)
        images = open_reference(reference)
        further = functools.partial(require_images, as_features=images.are_features)
        separate = None if calibration is None else further(calibration, "the calibration set")
        recent = None if sample is None else further(sample, "the sample")
        log.info("Reference: %s", images.summary())
        fitted = fit(
            model,
            images,
            lambda _: [scorer],
            separate,
            sample=recent,
            groups=groups,
            vouched=images.items if keep_strangers else (),
            looking_for=looking_for,
            progress=progress,
            on_check=_log_check,
        )
        report_skipped(entry for skipped in fitted.skipped.values() for entry in skipped)
        if fitted.held_out_accuracy is not None:
            log.info("Accuracy on held-out images: %s", text.percent(fitted.held_out_accuracy))
        for warning in fitted.choice.warnings if fitted.choice else ():
            log.warning(warning)
        strangers = tuple(fitted.images.items[row].name for row in fitted.strangers)
        if strangers:
            log.info(
                "Left out %s unlike the rest of the reference (--keep-strangers): %s",
                text.count(len(strangers), "image"),
                text.some(strangers, 10),
            )
        if scorer.name == "auto":
            log.info(fitted.aim.explain())
        names = [found.scorer.name for found in fitted.methods]
        chosen = names.index(fitted.aim.method) if fitted.aim.method in names else 0
        scorer, calibrated, _ = fitted.methods[chosen]
        baseline = fitted.baseline.of_method(chosen)
        return cls(
            fitted.model, scorer, calibrated, false_alarm, fitted.fitted_on, strangers, baseline
        )

    @property
    def threshold(self) -> float:
        """Images that score above it are flagged."""
        return self.calibration.threshold(self.false_alarm)

    @property
    def made_from(self) -> frozenset[str]:
        """Digests of every image that trained, fitted or calibrated it."""
        return self.fitted_on | (self.model.trained_on or frozenset())

    @property
    def encoder(self) -> Encoder:
        """The encoder that gives all that the scorer needs."""
        return self.scorer.encoder(self.model.encoder)

    def score(
        self, images: Source, *, progress: Progress = silent, cached: bool = True
    ) -> pd.DataFrame:
        """Judge images. One that cannot be read keeps its row, with the cause in `error`.

        Args:
            images: A file, folder, zip, list, array or data set, or several of those.
            progress: Called with the stage, the steps done and the steps in all.
            cached: Whether to use the feature cache.

        Returns:
            A row for each image: path, prediction, score, p_value, flagged and error.

        Example:
            >>> table = detector.score("incoming/")
        """
        chunks = self.score_stream(images, progress=progress, cached=cached)
        return pd.concat(chunks, ignore_index=True)

    def score_stream(
        self, images: Source, *, progress: Progress = silent, cached: bool = True
    ) -> Iterator[pd.DataFrame]:
        """Yield the rows of `score` a chunk at a time, so that memory does not follow the input.

        A generator, such as a camera's, is drawn from only as the chunks are asked for.
        """
        encoder, is_empty = self.encoder, True
        for listed in stream_images(images, as_features=not encoder.takes_images):
            report_skipped(listed.skipped)
            if listed:
                is_empty = False
                batches = encode_stream(encoder, listed.items, progress, "Scoring", cached=cached)
                yield from map(self.judge, in_chunks(batches))
        if is_empty:
            yield self.judge(Encoded.join([]))

    def embed(
        self, images: Source, *, progress: Progress = silent, cached: bool = True
    ) -> np.ndarray:
        """Return the embeddings on which the scores rest.

        Args:
            images: Anything that `score` takes.
            progress: Called with the stage, the steps done and the steps in all.
            cached: Whether to use the feature cache.

        Returns:
            A row for each row of `score`, in the same order. That of an unreadable image is NaN.

        Example:
            >>> detector.embed("incoming/").shape
            (202, 384)
        """
        encoder = self.model.encoder
        listed = require_images(images, "the images", as_features=not encoder.takes_images)
        report_skipped(listed.skipped)
        encoded = encode(encoder, listed.items, progress, "Embedding", cached=cached)
        if not encoded.ok.any():
            raise UserError(f"Could not read {listed.items[0].name}: {encoded.errors[0]}.")
        found = self.model.outputs(encoded.features).embedding.cpu().numpy()
        embeddings = np.full((len(listed), found.shape[1]), np.nan, np.float32)
        embeddings[encoded.ok] = found
        return embeddings

    def judge(self, encoded: Encoded) -> pd.DataFrame:
        """The score columns for images that `self.encoder` has encoded."""
        ok = encoded.ok
        scores, predictions = np.full(len(ok), np.nan), np.full(len(ok), None)
        if ok.any():
            outputs = self.model.outputs(encoded.features, encoded.local)
            scores[ok] = self.scorer(outputs).cpu().numpy()
            predictions[ok] = self.model.predictions(outputs)
        values = (
            [item.name for item in encoded.items],
            predictions,
            scores,
            self.calibration.p_values(scores),
            pd.arrays.BooleanArray(scores > self.threshold, ~ok),
            [error or None for error in encoded.errors],
        )
        typed = zip(self.COLUMNS.items(), values, strict=True)
        return pd.DataFrame({name: pd.array(column, dtype) for (name, dtype), column in typed})

    def heat_map(self, image: Source, *, cached: bool = True) -> np.ndarray:
        """Show where one image is unlike the reference. The detector must look for flaws.

        Args:
            image: A file's path, its bytes, a PIL image or an array.
            cached: Whether to use the feature cache.

        Returns:
            An array of the upright image's height and width. Values above 1 are suspect: the
            worst patches of only 1 good image in 20 reach that level.

        Example:
            >>> detector = Detector.fit("good/", looking_for="flaws")
            >>> flaw = detector.heat_map("part.png") > 1
        """
        items = require_images(image, "the image").items
        if len(items) > 1:
            raise UserError(f"A heat map is of one image, and these are {len(items):,}.")
        return self.heat_at(
            items[0], content.picture(items[0], white=self.model.white).size, cached
        )

    def heat_at(self, item: Item, size: tuple[int, int], cached: bool = True) -> np.ndarray:
        """Return the `heat_map` of an item at any width and height."""
        if not isinstance(self.scorer, Patches):
            raise UserError(NO_HEAT_MAP)
        encoded = encode(self.encoder, [item], cached=cached)
        if encoded.local is None:
            raise UserError(f"Could not read {item.name}: {encoded.errors[0]}.")
        preprocessing = self.model.encoder.for_images().preprocessing
        return over_image(encoded.local[0] / self.scorer.outline_level, preprocessing, size)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the detector, with its weights, as one file for `load`."""
        description: dict[str, Any] = {
            "written_by": __version__,
            "model": self.model.describe(),
            "scorer": self.scorer.describe(),
            "effective_count": self.calibration.effective_count,
            "familiar_share": self.calibration.familiar_share,
            "false_alarm": self.false_alarm,
        }
        tensors = self.model.tensors() | bundle.nest("scorer", self.scorer.state)
        tensors["calibration"] = torch.tensor(self.calibration.scores)
        tensors["fitted_on"] = bundle.pack_digests(self.fitted_on)
        if self.baseline:
            kept = {name: torch.tensor(value) for name, value in self.baseline.arrays().items()}
            tensors |= bundle.nest("baseline", kept)
        bundle.write(locate(path), "detector", description, tensors)

    def export(
        self,
        path: str | os.PathLike[str],
        check: Source | None = None,
        *,
        progress: Progress = silent,
    ) -> float | None:
        """Write one ONNX file of resizing, network, scorer and calibration.

        The file is first run beside the detector, and is not written if the two differ. While
        PyTorch traces the detector, no other thread may be running a `torch.nn.Module`.

        Args:
            path: The file to write.
            check: Images on which it must agree too, besides generated ones. Up to 100 are used.
            progress: Called with a stage's name, the steps done and their total.

        Returns:
            The mean gap between the two's p-values on `check`, if that was given.

        Example:
            >>> Detector.fit("reference/").export("check.onnx", check="known/")
        """
        from ood_engine.export.writing import export  # its converters take seconds to import

        return export(self, locate(path), check, progress)

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], module: torch.nn.Module | None = None
    ) -> "Detector":
        """`module` is needed only for a detector made from your own `torch.nn.Module`."""
        description, tensors = bundle.read(locate(path), "detector")
        model = Model.restore(description["model"], tensors, module)
        state = {n: t.to(model.encoder.device) for n, t in bundle.unnest("scorer", tensors).items()}
        kept = {name: t.numpy() for name, t in bundle.unnest("baseline", tensors).items()}
        return cls(
            model,
            Scorer.restore(description["scorer"], state),
            Calibration(
                tensors["calibration"].numpy(),
                description["effective_count"],
                description.get("familiar_share", 1.0),
            ),
            description["false_alarm"],
            bundle.unpack_digests(tensors["fitted_on"]),
            baseline=Baseline.from_arrays(kept) if kept else None,
        )


def _reconcile(scorer: Scorer, looking_for: str) -> tuple[Scorer, str]:
    """Return the scorer of whole images to fit and the aim, which a named method settles."""
    if scorer.name == "auto":
        return scorer, check_aim(looking_for)
    aim = {method: aim for aim, method in METHOD_FOR.items()}.get(scorer.name, "kinds")
    if check_aim(looking_for) not in ("auto", aim):
        raise UserError(
            f"The method {scorer.name} looks for {aim}, not for {looking_for}. Leave out either "
            "the method or what to look for."
        )
    return make_scorer("auto") if scorer.uses_patches else scorer, aim


def _log_check(check: ReferenceCheck) -> None:
    for warning in () if check.is_sample else check.warnings:
        log.warning(warning)
    if check.accuracy is not None:
        where = "a sample of the reference" if check.is_sample else "the reference"
        log.info("Accuracy on %s: %s", where, text.percent(check.accuracy))
