"""Simulated weeks of 50 images a day: how soon a change is named, and how often a clean week is.

    python -m benchmarks.monitoring DATA --peer-python VENV/bin/python

VENV has Evidently, whose default embedding drift test then judges each day of the same weeks.
"""

import argparse
import json
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import ImageEnhance

from ood_engine import Detector, judge
from ood_engine.calibration.baseline import Baseline
from ood_engine.calibration.lookalikes import look_alike_groups
from ood_engine.calibration.p_values import Calibration
from ood_engine.data import content, quality
from ood_engine.data.sources import open_images
from ood_engine.models.extract import encode
from ood_engine.models.pictures import read_facts
from ood_engine.monitoring.findings import NEW, Finding, Search
from ood_engine.stats.metrics import separation

NOVEL = {"grocery": "novel_fruit", "waste": "novel", "solar": "novel", "tiles": "novel"}
DAY, DAYS, NEW_A_DAY, DIMMED, BRIGHTNESS = 50, 7, 10, 50, 0.4
CLEAN, CHANGED = ("clean", "clean, bursts"), ("new kind", "new kind, bursts", "dimmed")
PEER = """
import json, sys, numpy as np, pandas as pd
from evidently.legacy.metrics.data_drift import embedding_drift_methods as methods
# Its seeded bootstrap is the same for every day of one size, so it is computed once.
draw, drawn = methods.calc_roc_auc_random, {}
def remembered(labels, seed):
    key = labels.to_numpy().tobytes(), seed
    return drawn[key] if key in drawn else drawn.setdefault(key, draw(labels, seed))
methods.calc_roc_auc_random = remembered
arrays = np.load(sys.argv[1])
known, features = arrays["reference"], arrays["features"]
test = methods.model(bootstrap=len(known) < 1000)  # as EmbeddingsDriftMetric chooses it
drifts = lambda day: test(pd.DataFrame(features[day]), pd.DataFrame(known))[1]
print(json.dumps([any(map(drifts, days)) for days in json.load(sys.stdin)]))
"""


@dataclass
class Pool:
    """The known, novel and dimmed images of one set, each scored once."""

    calibration: Calibration
    baseline: Baseline
    reference: np.ndarray  # its features, for the peer
    features: np.ndarray
    scores: np.ndarray
    measures: np.ndarray
    parts: np.ndarray  # "known", "novel" or "dimmed"
    labels: np.ndarray
    scenes: np.ndarray

    def auroc(self, novel: np.ndarray) -> float:
        return 100 * separation(self.scores[self.parts == "known"], self.scores[novel]).auroc

    def draw(self, rng: np.random.Generator, among: np.ndarray, in_bursts: bool) -> np.ndarray:
        """Return a week's worth of `among`. They recur only after all have had their turn."""
        rows = np.flatnonzero(among)
        order = rng.permutation(len(among))[self.scenes[rows] if in_bursts else rows]
        return np.resize(rows[np.argsort(order, kind="stable")], DAY * DAYS)

    def week(self, rng: np.random.Generator, story: str, kind: str) -> tuple[np.ndarray, int]:
        """Return days x images of rows, up to the day after any change, and its first day."""
        in_bursts = story.endswith("bursts")
        days = self.draw(rng, self.parts == "known", in_bursts).reshape(DAYS, DAY)
        if story in CLEAN:
            return days, 0
        first = int(rng.integers(1, DAYS - 1))
        among, count = (self.parts == "novel") & (self.labels == kind), NEW_A_DAY
        if story == "dimmed":
            among, count = self.parts == "dimmed", DAY // 2
        days[first : first + 2, :count] = self.draw(rng, among, in_bursts)[: 2 * count].reshape(
            2, -1
        )
        return days[: first + 2], first

    def findings(self, days: np.ndarray) -> list[Finding]:
        rows, batch_of = days.ravel(), np.repeat(np.arange(len(days)), days.shape[1])
        search = Search(
            self.features[rows], self.scores[rows], batch_of, self.calibration, self.baseline
        )
        return search.findings(quality.Standard(self.baseline.quality).among(self.measures[rows]))


def prepare(folder: Path, model: str) -> Pool:
    detector = Detector.fit(folder / "reference", model)
    known = open_images(folder / "known").items
    some = np.random.default_rng(0).permutation(len(known))[:DIMMED]
    dimmed = [
        ImageEnhance.Brightness(content.picture(known[at])).enhance(BRIGHTNESS) for at in some
    ]
    sets = {"known": known, "novel": folder / NOVEL[folder.name], "dimmed": dimmed}
    verdicts = judge(detector, incoming=sets)
    images, rows = verdicts.images, verdicts.rows
    items = [item for source in sets.values() for item in open_images(source).items]
    labels = rows.label.astype(object).fillna("").to_numpy(str)
    parts, scenes = rows.set.to_numpy(str), np.zeros(len(rows), int)
    for part in sets:
        classes = np.unique(labels[parts == part], return_inverse=True)[1]
        features = torch.tensor(images.features[parts == part])
        scenes[parts == part] = look_alike_groups(features, torch.tensor(classes))
    assert detector.baseline
    return Pool(
        detector.calibration,
        detector.baseline,
        encode(detector.model.encoder, open_images(folder / "reference").items).features,
        images.features,
        verdicts.scores,
        read_facts(detector.model.encoder, items, rows.digest.tolist()).quality,
        parts,
        labels,
        scenes,
    )


def simulate(pool: Pool, weeks: int, seed: int, peer: str | None = None) -> pd.DataFrame:
    """Return a row for each week. A change counts as named only by a finding of its own images."""
    rng, kinds = np.random.default_rng(seed), np.unique(pool.labels[pool.parts == "novel"])
    outcomes, for_peer = [], []
    for story in CLEAN + CHANGED:
        for number in range(weeks):
            kind = kinds[number % len(kinds)]
            days, first = pool.week(rng, story, kind)
            found = everything = pool.findings(days)
            if story in CHANGED:
                what, part = ("dark", "dimmed") if story == "dimmed" else (NEW, "novel")
                is_changed = pool.parts[days.ravel()] == part
                found = [f for f in found if f.what == what and is_changed[f.rows].mean() > 0.5]
            for_peer.append(days[first:].tolist())
            outcomes.append(
                {
                    "story": story,
                    "kind's AUROC": pool.auroc((pool.parts == "novel") & (pool.labels == kind)),
                    "any finding": bool(everything),
                    "named": bool(found) if story in CHANGED else np.nan,
                    "right day": found[0].batches[0] == first if found and first else np.nan,
                }
            )
    table = pd.DataFrame(outcomes)
    return table.assign(Evidently=ask_peer(peer, pool, for_peer)) if peer else table


def ask_peer(python: str, pool: Pool, weeks: list[list[list[int]]]) -> list[bool]:
    with tempfile.TemporaryDirectory() as folder:
        np.savez(file := f"{folder}/pool.npz", reference=pool.reference, features=pool.features)
        quiet = os.environ | {"DO_NOT_TRACK": "1", "EVIDENTLY_DISABLE_TELEMETRY": "1"}
        answer = subprocess.check_output(
            [python, "-c", PEER, file], input=json.dumps(weeks), text=True, env=quiet
        )
    return json.loads(answer)


def in_percent(table: pd.DataFrame) -> str:
    clear = table[table.story.str.startswith("new") & (table["kind's AUROC"] >= 85)]
    both = pd.concat([table, clear.assign(story=clear.story + ", its AUROC 85+")])
    shares = both.drop(columns="kind's AUROC").set_index("story").astype(float).groupby("story")
    return (100 * shares.mean()).assign(weeks=shares.size()).round().to_string()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=list(NOVEL))
    parser.add_argument("--model", default="dinov2-small")
    parser.add_argument("--weeks", type=int, default=50, help="of each story")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--peer-python")
    args = parser.parse_args()
    for name in args.sets:
        pool = prepare(args.data / name, args.model)
        print(f"\n{name}: AUROC {pool.auroc(pool.parts == 'novel'):.1f}")
        print(in_percent(simulate(pool, args.weeks, args.seed, args.peer_python)), flush=True)


if __name__ == "__main__":
    main()
