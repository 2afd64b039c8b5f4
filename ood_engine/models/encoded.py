"""Items with their features, or with the reason why they have none."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ood_engine.data.items import Item, Skipped


@dataclass
class Encoded:
    """The outcome for each item. `features` has a row for each item without an error."""

    items: list[Item]
    digests: list[str]
    errors: list[str]
    features: np.ndarray
    # For the same rows, from the encoders of `patch_encoder.py`: patches, or their distances.
    local: np.ndarray | None = None

    @property
    def ok(self) -> np.ndarray:
        return np.array([not error for error in self.errors], dtype=bool)

    @property
    def failures(self) -> list[Skipped]:
        outcomes = zip(self.items, self.errors, strict=True)
        return [Skipped(item.name, error) for item, error in outcomes if error]

    def take(self, positions: np.ndarray) -> "Encoded":
        """Return the items at `positions`, none of which may have an error."""
        rows = (np.cumsum(self.ok) - 1)[positions]
        local = None if self.local is None else self.local[rows]
        kept = positions.tolist()
        items, digests = [self.items[i] for i in kept], [self.digests[i] for i in kept]
        return Encoded(items, digests, [""] * len(kept), self.features[rows], local)

    def without_local(self) -> "Encoded":
        return Encoded(self.items, self.digests, self.errors, self.features)

    def readable(self) -> "Encoded":
        return self.take(np.flatnonzero(self.ok)) if any(self.errors) else self

    def distinct(self, without: Container[str] = ()) -> "Encoded":
        """Return the first readable copy of each image whose digest is not among `without`."""
        first: dict[str, int] = {}
        for position in np.flatnonzero(self.ok).tolist():
            if self.digests[position] not in without:
                first.setdefault(self.digests[position], position)
        return (
            self if len(first) == len(self.items) else self.take(np.fromiter(first.values(), int))
        )

    @classmethod
    def join(cls, parts: Sequence["Encoded"]) -> "Encoded":
        local = [part.local for part in parts if part.local is not None]
        return cls(
            [item for part in parts for item in part.items],
            [digest for part in parts for digest in part.digests],
            [error for part in parts for error in part.errors],
            np.concatenate([p.features for p in parts if len(p.features)] or [stack_rows([])]),
            np.concatenate(local) if local else None,
        )


def stack_rows(rows: Sequence[Any]) -> np.ndarray:
    return np.array(rows, np.float32) if rows else np.empty((0, 0), np.float32)
