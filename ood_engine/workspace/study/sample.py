"""A sample of incoming images, which chooses how the reference is held out for the threshold."""

import numpy as np

from ood_engine.common import text
from ood_engine.errors import UserError
from ood_engine.workspace.study import kept, store
from ood_engine.workspace.study.sets import Files, SetSource, new_id

_SIZE = 200


def take_sample(study_id: str, set_id: str) -> None:
    """Keep copies of random images of a set, so that the threshold stays put if the set changes."""
    with store.edit(study_id) as study:
        if study.calibration:
            raise UserError("This study has a calibration set now, which fixes the threshold.")
        origin = study.find_set(set_id)
        items = origin.open().items
        drawn = np.sort(np.random.default_rng(0).permutation(len(items))[:_SIZE])
        folder = study.folder / "kept" / new_id()
        try:
            kept.keep(folder, ((items[row]._replace(label=None), None) for row in drawn))
        except BaseException:
            store.discard(study, [folder])
            raise
        name = f"{text.count(len(drawn), 'image')} of {origin.name}"
        study.sample = SetSource(name, Files(str(folder), is_kept=True))
