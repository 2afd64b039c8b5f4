"""The score table with all that is known of each image. Importing this loads PyTorch."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from ood_engine.models.model import Model
from ood_engine.monitoring.follow import known_examples
from ood_engine.monitoring.timeline import Timeline
from ood_engine.projection.linear import linear_layout
from ood_engine.verdicts import Verdicts


def further_columns(
    model: Model,
    verdicts: Verdicts,
    timeline: Timeline | None,
    rows: np.ndarray,
    reference: tuple[np.ndarray, list[str]] | None = None,
) -> pd.DataFrame:
    """Return confidence, batch, kind, quality, map position and embedding for `rows`.

    The map is the linear one of the `reference`'s features and classes, by default of the known
    images at hand. Batch, kind and quality are empty without a `timeline`.
    """
    features = np.array(verdicts.images.features[rows])
    known, classes = reference or known_examples(model, verdicts)
    xy = linear_layout(model, np.concatenate([known, features]), classes).xy[len(known) :]
    table = pd.DataFrame({"confidence": verdicts.rows.confidence.iloc[rows]})
    about: Mapping[str, object] = dict.fromkeys(("batch", "kind", "quality"), pd.NA)
    table = table.join(timeline.columns(rows)) if timeline else table.assign(**about)
    return table.astype(dict.fromkeys(about, "string")).assign(
        projection_x=xy[:, 0],
        projection_y=xy[:, 1],
        embedding=list(model.outputs(features).embedding.cpu().numpy()),
    )
