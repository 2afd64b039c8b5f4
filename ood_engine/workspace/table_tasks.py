"""The tasks on a table: rank its rows, and compare the losses on it."""

from typing import Any

import numpy as np
import torch

from ood_engine.common.device import default_device
from ood_engine.errors import UserError
from ood_engine.fewlabels import example, lab, protocol
from ood_engine.fewlabels.epochs import Epochs
from ood_engine.fewlabels.synthetic import TYPES
from ood_engine.fewlabels.table import LabelledTable, learn
from ood_engine.models.overlap.settings import LOSSES, recommended
from ood_engine.storage.files import atomic, save_arrays, write_json
from ood_engine.workspace.jobs import Job
from ood_engine.workspace.tables import TableSpec

_FEWEST_TO_HOLD_OUT, _FEWEST_TO_COMPARE = 3, 30


def rank(job: Job) -> None:
    spec, table = _open(job)
    vectors, labelled = table.vectors, table.is_anomaly
    settings = recommended(spec.network, spec.loss)
    epochs = Epochs(torch.as_tensor(vectors, device=default_device()), labelled)
    scores = table.scores(settings, epochs, job.progress)
    with atomic(job.folder / "ranked.parquet") as scratch:
        table.ranked(scores).to_parquet(scratch, index=False)

    curves = {}
    if spec.upload is None or labelled.sum() >= _FEWEST_TO_HOLD_OUT:
        if spec.upload is None:
            truth, judged = example.pumps()[1], ~labelled
        else:
            truth, judged = labelled, np.ones(len(labelled), bool)

            def checking(stage: str, done: int, total: int) -> None:
                job.progress("Checking on labels held out", done, total)

            options: dict[str, Any] = {"rounds": 1, "hold_out_anomalies": True}
            scores = learn(vectors, labelled, settings, progress=checking, **options).scores
        baseline = protocol.isolation_forest(vectors, vectors)
        curves = {"truth": truth[judged], "learnt": scores[judged], "baseline": baseline[judged]}
    save_arrays(job.folder / "curves.npz", labelled=labelled, **curves)
    write_json(job.folder / "result.json", {"summary": table.summary(), "frames": epochs.frames})


def compare(job: Job) -> None:
    spec, table = _open(job)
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
            job.progress("Training each loss", sum(map(len, results.values())), total)
    write_json(job.folder / "result.json", results)


def _open(job: Job) -> tuple[TableSpec, LabelledTable]:
    job.progress("Reading the table", 0, 0)
    spec = TableSpec(**job.params)
    assert spec.label is not None
    rows = spec.read(job.folder.parent.parent)
    return spec, LabelledTable.of(rows, spec.label, spec.ignore, spec.anomaly, spec.decimal)
