"""Named sets of images as one table, with a row for each image that could be read."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import xxhash

from ood_engine.common import text
from ood_engine.data.items import ImageSet, Item, Skipped
from ood_engine.data.roles import JUDGED_ROLES, Role

LISTED = "listed: "  # starts the columns that come from a set's subfolders and its list


class NamedSet(NamedTuple):
    id: str
    name: str
    role: Role


@dataclass(frozen=True)
class JudgedImages:
    """What a model and some scorers made of the images of one set."""

    # The columns of `item_rows`, and: digest, prediction, confidence, and `seen`, which is true
    # of the images that the detector was made from.
    rows: pd.DataFrame
    features: np.ndarray
    scores: np.ndarray  # images x scorers
    skipped: list[Skipped] = field(default_factory=list)
    unreadable: int = 0  # how many of those looked like images

    @classmethod
    def empty(cls, skipped: list[Skipped], unreadable: int = 0) -> "JudgedImages":
        return cls(pd.DataFrame(), np.empty((0, 0)), np.empty((0, 0)), skipped, unreadable)

    @classmethod
    def join(cls, parts: Sequence["JudgedImages"]) -> "JudgedImages":
        filled = [part for part in parts if len(part.rows)] or parts[:1]
        return cls(
            pd.concat([part.rows for part in filled], ignore_index=True),
            np.concatenate([part.features for part in filled]),
            np.concatenate([part.scores for part in filled]),
            [entry for part in parts for entry in part.skipped],
            sum(part.unreadable for part in parts),
        )

    def with_columns_of(self, images: ImageSet) -> "JudgedImages":
        """Return it with the subfolder and the list's cells of each of its rows, from `images`."""
        if self.rows.empty:
            return self
        item_at = dict(zip(item_rows(images.items).place, images.items, strict=True))
        items = [item_at[place] for place in self.rows.place]
        cells = {
            LISTED + n: pd.array(images.column(n, items), "string") for n in images.column_names
        }
        return dataclasses.replace(self, rows=self.rows.assign(**cells))


def item_rows(items: Sequence[Item]) -> pd.DataFrame:
    """Return the fields of `items` as columns, and a `place` that tells where each one lies."""
    rows = pd.DataFrame(items, columns=Item._fields, dtype=object)
    if all(item.data is None for item in items):
        rows = rows.drop(columns="data")
    places = [xxhash.xxh3_64_hexdigest(ascii((i.path, i.member)).encode()) for i in items]
    # As bytes, since a path need not be valid Unicode.
    return rows.assign(path=[os.fsencode(item.path) for item in items], place=places)


class ImageTable:
    """`rows` has the columns of `JudgedImages`, and set, role and a lasting `id`.

    Sets come in the order of their roles, so the reference, if it is there, is first.
    """

    def __init__(self, parts: Mapping[NamedSet, JudgedImages], classes: Sequence[str]) -> None:
        self.parts = dict(sorted(parts.items(), key=lambda part: list(Role).index(part[0].role)))
        self.classes = list(classes)
        self._filled = {key: part for key, part in self.parts.items() if len(part.rows)}
        rows = pd.concat(
            [
                part.rows.assign(set=key.name, role=key.role.value, id=part.rows.place + key.id)
                for key, part in self._filled.items()
            ],
            ignore_index=True,
        )
        # A known folder "galia melon" is the class Galia-Melon, and counts towards accuracy.
        known = rows.label[rows.role == Role.KNOWN].dropna()
        rows.loc[known.index, "label"] = known.map(text.respell(known.unique(), self.classes))
        self.rows = rows.astype(dict.fromkeys(("set", "role", "label", "prediction"), "category"))
        self._masks: dict[tuple[str, tuple[str, ...]], np.ndarray] = {}

    @cached_property
    def features(self) -> np.ndarray:
        return np.concatenate([part.features for part in self._filled.values()])

    @cached_property
    def scores(self) -> np.ndarray:
        """A row for each scorer, and a column for each image."""
        return np.concatenate([part.scores.T for part in self._filled.values()], axis=1)

    @property
    def judged_sets(self) -> list[NamedSet]:
        return [key for key in self._filled if key.role in JUDGED_ROLES]

    @property
    def has_pictures(self) -> bool:
        """False if the rows are precomputed features."""
        return self.rows.kind.iat[0] != "features"

    @property
    def set_names(self) -> dict[str, str]:
        """The name of each set, by its id."""
        return {key.id: key.name for key in self.parts}

    @cached_property
    def is_copy(self) -> np.ndarray:
        """Whether the same image stands in an earlier row of the same set."""
        return np.concatenate([part.rows.digest.duplicated() for part in self._filled.values()])

    def in_role(self, *roles: Role) -> np.ndarray:
        return self._among("role", roles)

    def in_set(self, name: str) -> np.ndarray:
        return self._among("set", (name,))

    def _among(self, column: str, values: tuple[str, ...]) -> np.ndarray:
        if (column, values) not in self._masks:
            self._masks[column, values] = self.rows[column].isin(values).to_numpy()
        return self._masks[column, values]

    @cached_property
    def truths(self) -> pd.Categorical:
        """What each row is said to be: its label, or without one the name of its set."""
        return pd.Categorical(self.rows.label.astype(object).fillna(self.rows.set.astype(object)))

    def items(self, rows: np.ndarray) -> list[Item]:
        columns = [name for name in Item._fields if name in self.rows]
        chosen = self.rows.iloc[rows][columns].astype(object)
        records = chosen.where(chosen.notna(), None).to_dict("records")
        return [Item(**record | {"path": os.fsdecode(record["path"])}) for record in records]

    def item(self, row: int) -> Item:
        return self.items(np.array([row]))[0]

    def row_of(self, image_id: str) -> int | None:
        found = np.flatnonzero(self.rows.id == image_id)
        return int(found[0]) if len(found) else None
