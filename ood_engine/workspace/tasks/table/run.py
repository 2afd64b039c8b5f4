"""The tasks on a table: rank its rows, and compare the losses on it."""

from typing import Any

import numpy as np
import torch

from ood_engine.common.device import default_device
from ood_engine.common.progress import Progress
from ood_engine.errors import UserError
from ood_engine.fewlabels import example, lab, protocol
from ood_engine.fewlabels.epochs import Epochs
from ood_engine.fewlabels.synthetic import TYPES
from ood_engine.fewlabels.table import LabelledTable, learn
from ood_engine.models.overlap.settings import LOSSES, recommended
from ood_engine.workspace.study.study import TableSpec
from ood_engine.workspace.tasks.table.request import LossComparison, Ranking, label_of, read_rows

_FEWEST_TO_HOLD_OUT, _FEWEST_TO_COMPARE = 3, 30


def rank(spec: TableSpec, progress: Progress) -> Ranking:
    table = _open(spec, progress)
    vectors, labelled = table.vectors, table.is_anomaly
    settings = recommended(spec.network, spec.loss)
    epochs = Epochs(torch.as_tensor(vectors, device=default_device()), labelled)
    scores = table.scores(settings, epochs, progress)
    ranked = table.ranked(scores)

    curves = {}
    if spec.upload is None or labelled.sum() >= _FEWEST_TO_HOLD_OUT:
        if spec.upload is None:
            truth, judged = example.pumps()[1], ~labelled
        else:
            truth, judged = labelled, np.ones(len(labelled), bool)

            def checking(stage: str, done: int, total: int) -> None:
                progress("Checking on labels held out", done, total)

            options: dict[str, Any] = {"rounds": 1, "hold_out_anomalies": True}
            scores = learn(vectors, labelled, settings, progress=checking, **options).scores
        baseline = protocol.isolation_forest(vectors, vectors)
        curves = {"truth": truth[judged], "learnt": scores[judged], "baseline": baseline[judged]}
    return Ranking(ranked, table.summary(), labelled, epochs.frames, curves)


def compare(spec: TableSpec, progress: Progress) -> LossComparison:
    table = _open(spec, progress)
    vectors, labelled = table.vectors, table.is_anomaly
    if (~labelled).sum() < _FEWEST_TO_COMPARE:
        raise UserError(f"Comparing needs at least {_FEWEST_TO_COMPARE} unlabelled rows.")
    truth = labelled if spec.upload else example.pumps()[1]
    shares, numbers = lab.shares_for(truth), table.columns.numbers.shape[1]
    contest = lab.SEEDS * (len(LOSSES) + 1)
    # For each result: its rows, and how many there will be.
    parts = {
        "movement": (lab.movement(vectors, labelled), len(LOSSES) * labelled.any()),
        "shares": (lab.by_share(vectors, truth, shares), contest * len(shares)),
        "types": (lab.by_type(vectors[~truth, :numbers]), contest * len(TYPES) * (numbers > 1)),
    }
    results: dict[str, list[dict[str, Any]]] = {name: [] for name in parts}
    total = int(sum(count for _, count in parts.values()))
    for name, (rows, count) in parts.items():
        for row in rows if count else ():
            results[name].append(row)
            progress("Training each loss", sum(map(len, results.values())), total)
    return LossComparison(**results)


def _open(spec: TableSpec, progress: Progress) -> LabelledTable:
    progress("Reading the table", 0, 0)
    label = label_of(spec)
    assert label is not None
    return LabelledTable.of(read_rows(spec), label, spec.ignore, spec.anomaly, spec.decimal)
