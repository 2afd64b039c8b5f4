"""A detector is a model, a scorer and a calibration: what is shown, saved and served."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import pandas as pd
import torch

from ood_engine.calibration.baseline import Baseline
from ood_engine.calibration.fitting import Groups
from ood_engine.calibration.p_values import DEFAULT_FALSE_ALARM, Calibration, check_rate
from ood_engine.common.progress import Progress, silent
from ood_engine.data import content
from ood_engine.data.items import Item, report_skipped
from ood_engine.data.sources import Source, require_images, stream_images
from ood_engine.detector import file_format
from ood_engine.detector.one_method import fit_one_method
from ood_engine.errors import UserError
from ood_engine.models.encoded import Encoded
from ood_engine.models.encoder import Encoder
from ood_engine.models.extract import encode, encode_stream, in_chunks
from ood_engine.models.heat import over_image
from ood_engine.models.model import Model
from ood_engine.models.spec import DEFAULT_MODEL, AnyModel
from ood_engine.scorers import Scorer, make_scorer
from ood_engine.storage.files import locate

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

    Example:
        >>> detector = Detector.fit("reference/", false_alarm=0.05)
        >>> table = detector.score("incoming/")
        >>> table[table.flagged]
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

        Args:
            reference: Known images: class folders, a flat folder, a zip, a list or an array.
            model: A model's name, a checkpoint, a `ModelSpec` or a `torch.nn.Module`.
            method: The scorer, or its name.
            false_alarm: The share of known images that may be flagged.
            calibration: Known images that set the threshold. By default, held-out reference
                images do.
            sample: Recent images, unlabelled and mostly normal. They show whether new images come
                from the reference's own scenes or from new ones, and so how to hold it out.
            groups: Which reference images belong together, such as those of one patient, clip or
                day: the name of a list's column, "folder" for subfolders, or a name for each image.
            keep_strangers: Whether to fit on every reference image, even the few that are unlike
                all the rest.
            looking_for: "kinds" for new kinds of things, "flaws" for small flaws in known things,
                "both", or "auto" to decide from the reference. It chooses the method if that is
                "auto".
            progress: Called with the stage, the steps done and the steps in all.
            **options: Those of the method, such as `k=5`.

        Returns:
            The detector. Its `strangers` name the reference images that it left out.

        Example:
            >>> detector = Detector.fit("reference/", sample="yesterday/")
            >>> detector.score("incoming/").flagged.mean()
        """
        check_rate(false_alarm)
        scorer = method if isinstance(method, Scorer) else make_scorer(str(method), **options)
        fitted = fit_one_method(
            reference,
            model,
            scorer,
            calibration,
            sample=sample,
            groups=groups,
            keep_strangers=keep_strangers,
            looking_for=looking_for,
            progress=progress,
        )
        return cls(false_alarm=false_alarm, **fitted._asdict())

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

        Args:
            images: Anything that `score` takes. A generator, such as a camera's, is drawn from
                only as the chunks are asked for.
            progress: Called with the stage, the steps done and the steps in all.
            cached: Whether to use the feature cache.

        Yields:
            Tables with the columns of `score`, in the order of the images.

        Example:
            >>> flagged = sum(chunk.flagged.sum() for chunk in detector.score_stream("incoming/"))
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
        """Return the score columns for images that `self.encoder` has encoded."""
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
        if not self.scorer.uses_patches:
            raise UserError(NO_HEAT_MAP)
        encoded = encode(self.encoder, [item], cached=cached)
        if encoded.local is None:
            raise UserError(f"Could not read {item.name}: {encoded.errors[0]}.")
        preprocessing = self.model.encoder.for_images().preprocessing
        return over_image(encoded.local[0] / self.scorer.outline_level, preprocessing, size)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the detector, with its weights, as one file for `load`.

        Args:
            path: The file to write. An earlier one is replaced only once this one is whole.

        Example:
            >>> Detector.fit("reference/").save("my.detector")
        """
        file_format.write(self, locate(path))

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
            progress: Called with the stage, the steps done and the steps in all.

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
        """Read a detector that `save`, `ood-lens fit` or the app has written.

        Args:
            path: The file to read.
            module: Only for a detector made from your own `torch.nn.Module`: a fresh one of the
                same class, since the file holds weights but no code.

        Returns:
            The detector, on the default device.

        Example:
            >>> Detector.load("my.detector").score("incoming/")
        """
        return cls(**file_format.read(locate(path), module))
