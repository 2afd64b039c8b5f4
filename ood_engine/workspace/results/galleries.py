"""The galleries that users step through, stored so that an address can name one."""

import functools
import os

import pandas as pd
import xxhash

from ood_engine.storage.files import atomic
from ood_engine.workspace.study.study import study_folder

_KEPT = 50


def save(study_id: str, image_ids: pd.Series) -> str:
    """Return the name under which `load` finds them, in this order."""
    content = "\n".join(image_ids.tolist()).encode()
    name, folder = xxhash.xxh3_64_hexdigest(content), study_folder(study_id) / "galleries"
    with atomic(folder / name, durable=False) as scratch:
        scratch.write_bytes(content)
    for file in sorted(folder.glob("[!.]*"), key=os.path.getmtime)[:-_KEPT]:
        file.unlink(missing_ok=True)
    return name


@functools.lru_cache(maxsize=4)
def load(study_id: str, name: str) -> pd.Series:
    """Return no ids for a gallery that is not there."""
    file = study_folder(study_id) / "galleries" / name
    return pd.Series(
        file.read_text().split() if name.isalnum() and file.exists() else [], dtype=str
    )
