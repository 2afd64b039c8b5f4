"""Overlap loss on the paper's tables and on the grocery photos.

python -m benchmarks.few_labels PART --data DIR

tables       the paper's protocol: each network and loss, the default, and Isolation Forest
transformer  FT-Transformer by the same protocol, cut short to fit a CPU
peers        the default and PyOD's detectors that use labels, on two seeds, since they are slow
images       20 marks on the groceries, against `auto`
refit        the seconds from marks to new scores, through the app's own task
"""

import argparse
import contextlib
import io
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from pyod.models.devnet import DevNet
from pyod.models.iforest import IForest
from pyod.models.xgbod import XGBOD
from sklearn.preprocessing import MinMaxScaler

from ood_engine.data.roles import Role
from ood_engine.fewlabels import protocol
from ood_engine.fewlabels.columns import Columns
from ood_engine.fewlabels.encoding import RowEncoder
from ood_engine.fewlabels.suggest import most_useful
from ood_engine.fewlabels.table import learn
from ood_engine.models.overlap.settings import LOSSES, NETWORKS, Settings, published, recommended
from ood_engine.stats import metrics
from ood_engine.training.overlap.fit import fit
from ood_engine.workspace.jobs import runner
from ood_engine.workspace.results.current import Current
from ood_engine.workspace.results.verdicts import StudyVerdicts
from ood_engine.workspace.study import store

SEEDS, SHARE, MARKS, DRAWS = 5, 0.2, 20, 5
# (training rows, which are labelled, test rows, seed) -> scores of the test rows
Contender = Callable[[pd.DataFrame, np.ndarray, pd.DataFrame, int], np.ndarray]


def min_max(train: pd.DataFrame, test: pd.DataFrame) -> list[np.ndarray]:
    scaler = MinMaxScaler().fit(train)
    return [scaler.transform(rows).astype(np.float32) for rows in (train, test)]


def our_inputs(train: pd.DataFrame, test: pd.DataFrame) -> list[np.ndarray]:
    columns = [Columns(rows, rows[[]], {}) for rows in (train, test)]
    return list(map(RowEncoder(columns[0]), columns))


def network(settings: Settings, inputs: Callable = min_max) -> Contender:
    def scores(
        train: pd.DataFrame, labelled: np.ndarray, test: pd.DataFrame, seed: int
    ) -> np.ndarray:
        rows, queries = map(torch.as_tensor, inputs(train, test))
        return fit(rows[~labelled], rows[labelled], settings, seed=seed).score(queries).numpy()

    return scores


def default(train: pd.DataFrame, labelled: np.ndarray, test: pd.DataFrame, seed: int) -> np.ndarray:
    rows, queries = our_inputs(train, test)
    committee = learn(rows, labelled, recommended(), seed=seed).committee
    return committee(torch.as_tensor(queries, device=committee.centres.device)).cpu().numpy()


def pyod(make: Callable[[int], object], *, supervised: bool) -> Contender:
    def scores(
        train: pd.DataFrame, labelled: np.ndarray, test: pd.DataFrame, seed: int
    ) -> np.ndarray:
        rows, queries = min_max(train, test)
        detector = make(seed)
        with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            detector.fit(rows, labelled.astype(int) if supervised else None)
            return np.ravel(detector.decision_function(queries))

    return scores


def read_tables(data: Path) -> dict[str, tuple[pd.DataFrame, np.ndarray]]:
    frames = {file.stem: pd.read_csv(file) for file in sorted((data / "tabular").glob("*.csv"))}
    return {n: (t.drop(columns="anomaly"), t.anomaly.to_numpy(bool)) for n, t in frames.items()}


def by_protocol(data: Path, contenders: dict[str, Contender], seeds: int = SEEDS) -> Iterator[list]:
    named = read_tables(data)
    yield ["AUC-PR", *named, "Mean"]
    for title, contender in contenders.items():
        found = np.zeros((len(named), seeds))
        for (at, seed), _ in np.ndenumerate(found):
            rows, truth = list(named.values())[at]
            train, test, labelled = protocol.trial(truth, SHARE, seed)
            scores = contender(rows.iloc[train], labelled, rows.iloc[test], seed)
            found[at, seed] = protocol.auc_pr(scores, truth[test])
        yield [title, *found.mean(axis=1), found.mean()]


def tables(data: Path, only: str = "", seeds: int = SEEDS) -> Iterator[list]:
    contenders = {"Default": default}
    for name in ("mlp", "autoencoder", "resnet"):
        contenders[f"{NETWORKS[name]}, Overlap"] = network(published(name))
    for loss in list(LOSSES)[1:]:
        contenders[f"MLP, {LOSSES[loss]}"] = network(published(loss=loss))
    for loss, title in LOSSES.items():
        contenders[f"Our inputs, MLP, {title}"] = network(recommended(loss=loss), our_inputs)
    contenders["PyOD Isolation Forest"] = pyod(lambda s: IForest(random_state=s), supervised=False)
    return by_protocol(data, {title: c for title, c in contenders.items() if only in title}, seeds)


def peers(data: Path) -> Iterator[list]:
    contenders = {
        "Default": default,
        "PyOD XGBOD": pyod(lambda seed: XGBOD(random_state=seed), supervised=True),
        "PyOD DevNet": pyod(lambda seed: DevNet(random_seed=seed), supervised=True),
    }
    return by_protocol(data, contenders, 2)


def transformer(data: Path) -> Iterator[list]:
    short = published("ft-transformer").but(epochs=10, steps=10, patience=None)
    return by_protocol(data, {"FT-Transformer, Overlap (100 steps, 1 seed)": network(short)}, 1)


@contextlib.contextmanager
def groceries(data: Path) -> Iterator[tuple[StudyVerdicts, Callable[[np.ndarray], StudyVerdicts]]]:
    """The verdicts of `auto`, and a function that marks rows by their true set and trains."""
    study = store.create("Few labels benchmark")

    def computed() -> StudyVerdicts:
        with runner.inline():
            Current(study).start()
        return Current(study).verdicts()

    try:
        for role, name in ("reference",) * 2, ("known",) * 2, ("novel", "novel_fruit"):
            study.add_source(Role(role), str((data / "grocery" / name).absolute()), name)
        auto = computed()
        marks = np.where(auto.analysis.in_role(Role.NOVEL), "novel", "fine")

        def train(rows: np.ndarray) -> StudyVerdicts:
            digests = auto.rows.digest.iloc[rows]
            study.overlap_marks = dict(zip(digests, marks[rows].tolist(), strict=True))
            return computed().with_method("overlap")

        yield auto, train
    finally:
        store.delete(study.id)


def images(data: Path) -> Iterator[list]:
    columns = ["AUC-PR", "Caught", "False alarms"]
    yield ["20 marks", *(f"{c}, {m}" for c in columns for m in ("auto", "Overlap")), "AUC-PR won"]
    with groceries(data) as (auto, train):
        analysis, labels = auto.analysis, auto.rows.label.to_numpy(object)
        counted = np.flatnonzero(auto.counted)

        def half(rng: np.random.Generator) -> np.ndarray:
            return rng.permutation(counted)[: len(counted) // 2]

        def one_class(rng: np.random.Generator) -> np.ndarray:
            chosen = labels == rng.choice(np.unique(labels[auto.novel]))
            return rng.permutation(np.flatnonzero(chosen))[:MARKS]

        ways = {
            "As suggested": lambda rng: most_useful(
                analysis.features, auto.p_values, half(rng), counted[:0], MARKS
            ),
            "At random": lambda rng: half(rng)[:MARKS],
            "The most unusual": lambda rng: auto.most_unusual_first(
                np.isin(range(len(labels)), half(rng))
            )[:MARKS],
            "One class; measured on the others": one_class,
        }
        for way, draw in ways.items():
            found = np.zeros((DRAWS, len(columns), 2))
            for number in range(DRAWS):
                rows = draw(np.random.default_rng(number))
                trained = train(rows)
                novel = trained.novel & ((labels != labels[rows[0]]) | (draw is not one_class))
                for at, verdicts in enumerate((auto, trained)):
                    pair = verdicts.scores[trained.known], verdicts.scores[novel]
                    rates = (verdicts.count(mask).share for mask in (novel, trained.known))
                    found[number, :, at] = metrics.aupr(*pair), *rates
            won = int((found[:, 0, 1] > found[:, 0, 0]).sum())
            yield [way, *found.mean(axis=0).ravel(), f"{won} of {DRAWS}"]


def refit(data: Path) -> Iterator[list]:
    yield ["Refit on 20 marks", "Seconds", "CPU seconds"]
    with groceries(data) as (auto, train):
        for seed, title in enumerate(["First", "Second", "Third"]):
            rows = np.random.default_rng(seed).permutation(np.flatnonzero(auto.counted))[:MARKS]
            wall, cpu = time.perf_counter(), time.process_time()
            train(rows)
            yield [title, time.perf_counter() - wall, time.process_time() - cpu]


def main() -> None:
    parts = {part.__name__: part for part in (tables, transformer, peers, images, refit)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=parts)
    parser.add_argument("--data", type=Path, required=True, help="holds tabular/ and grocery/")
    parser.add_argument("--seeds", type=int, default=SEEDS, help="of `tables`")
    parser.add_argument("--only", default="", help="of `tables`: the rows whose title holds this")
    args = parser.parse_args()
    options = (args.only, args.seeds) if args.part == "tables" else ()
    for number, row in enumerate(parts[args.part](args.data, *options)):
        cells = [cell if isinstance(cell, str) else f"{cell:.3f}" for cell in row]
        print("|", " | ".join(cells), "|", flush=True)
        if not number:
            print("|---" * len(cells) + "|")


if __name__ == "__main__":
    main()
