"""Training a ranker on balanced batches of unlabelled rows and anomalies."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor

from ood_engine.common.progress import Progress, silent
from ood_engine.models.overlap.ranker import Ranker
from ood_engine.models.overlap.settings import Settings
from ood_engine.stats import metrics
from ood_engine.training.loop import Batch, History, Loop, descend, seeded

GROUP = 128  # rows of each kind in a batch
# Sees the ranker before training and after each epoch.
Watcher = Callable[[Ranker], None]


def fit(
    unlabelled: Tensor,
    anomalies: Tensor,
    settings: Settings,
    *,
    seed: int = 0,
    watch: Watcher | None = None,
    progress: Progress = silent,
) -> Ranker:
    watch = watch or (lambda ranker: None)
    with seeded(seed):
        ranker = Ranker(unlabelled.shape[1], settings).to(unlabelled.device)
    optimiser = _optimiser(ranker, settings)
    steps = settings.steps or max(1, len(unlabelled) // GROUP)

    def batches() -> list[Batch]:
        groups = (_draw(rows, steps * GROUP) for rows in (unlabelled, anomalies))
        return list(zip(*(group.split(GROUP) for group in groups), strict=True))

    def step(plain: Tensor, odd: Tensor) -> dict[str, Tensor]:
        loss = ranker.loss(plain, odd)
        descend(optimiser, loss)
        return {"loss": loss}

    merits: list[float] = []
    best: dict[str, Tensor] = {}

    def after_epoch(history: History) -> bool:
        watch(ranker)
        if settings.patience is None:
            return False
        merits.append(
            metrics.aupr(*(ranker.score(r).cpu().numpy() for r in (unlabelled, anomalies)))
        )
        since_best = len(merits) - 1 - merits.index(max(merits))
        if not since_best:
            best.update(copy.deepcopy(ranker.state_dict()))
        return since_best >= settings.patience

    watch(ranker.eval())
    loop = Loop(ranker, optimiser, batches, lambda _: step, settings.epochs, seed=seed)
    with torch.enable_grad():
        loop.run(after_epoch, progress)
    if best:
        ranker.load_state_dict(best)
    return ranker


def _draw(rows: Tensor, count: int) -> Tensor:
    """Every row once, before any comes again."""
    rounds = -(-count // len(rows))
    order = torch.rand(rounds, len(rows)).topk(min(count, len(rows)), largest=False).indices
    return rows[order.flatten()[:count].to(rows.device)]


def _optimiser(ranker: Ranker, settings: Settings) -> torch.optim.Optimizer:
    weights, rate, decay = ranker.parameters(), settings.rate, settings.decay
    if settings.optimiser == "sgd":
        return torch.optim.SGD(weights, rate, momentum=0.7, weight_decay=decay)
    if settings.optimiser == "rmsprop":
        return torch.optim.RMSprop(weights, rate, weight_decay=decay)
    return torch.optim.AdamW(weights, rate, weight_decay=decay)
