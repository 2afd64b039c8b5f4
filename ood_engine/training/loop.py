"""The one training loop: it seeds, schedules, reports, keeps a checkpoint and resumes from it."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from ood_engine.common.progress import Progress, silent
from ood_engine.errors import UserError
from ood_engine.storage import bundle
from ood_engine.training.graphs import Graphed, Step

Batch = tuple[Tensor, ...]
History = list[dict[str, float]]  # for each epoch, the mean of each term that its steps returned
CHECKPOINT_EVERY = 5.0  # seconds, at the least


def constant(share_done: float) -> float:
    return 1.0


def cosine(share_done: float) -> float:
    """A short ramp, then half a cosine wave down to zero."""
    return min(1.0, 0.1 + 30 * share_done) * (1 + math.cos(math.pi * share_done)) / 2


def descend(optimiser: torch.optim.Optimizer, loss: Tensor, clip: float | None = None) -> None:
    """One optimiser step on `loss`, its gradient's norm cut to `clip`."""
    optimiser.zero_grad()
    loss.backward()
    if clip is not None:
        nn.utils.clip_grad_norm_(_parameters(optimiser), clip)
    optimiser.step()


def _parameters(optimiser: torch.optim.Optimizer) -> list[Tensor]:
    return [parameter for group in optimiser.param_groups for parameter in group["params"]]


@contextmanager
def seeded(*seed: int) -> Iterator[None]:
    """Seed PyTorch within the block, and leave the caller's random numbers as they were."""
    gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    with torch.random.fork_rng(gpus):  # all of them, as manual_seed seeds them all
        torch.manual_seed(int(np.random.SeedSequence(seed).generate_state(1)[0]))
        yield


@dataclass
class Loop:
    """Each epoch is seeded afresh, so a resumed run equals one that was never cut off."""

    module: nn.Module  # holds all that changes, but for the optimiser's state
    optimiser: torch.optim.Optimizer
    batches: Callable[[], Sequence[Batch]]  # draws one epoch
    step_for: Callable[[int], Step]  # the step of an epoch, counted from 0
    epochs: int
    schedule: Callable[[float], float] = constant  # share of the run -> factor on learning rates
    seed: int = 0
    # Replay steps as CUDA graphs: see `Graphed` for what that asks of them.
    graphed: bool = False

    def run(
        self,
        after_epoch: Callable[[History], bool | None] = lambda history: None,
        progress: Progress = silent,
        checkpoint: Path | None = None,
    ) -> History:
        """`after_epoch` sees the module in evaluation mode, and returns True to stop early."""
        rates = [float(group["lr"]) for group in self.optimiser.param_groups]
        history = self._resume(checkpoint) if checkpoint and checkpoint.exists() else []
        saved, step, replayed = time.monotonic(), None, None
        for epoch in range(len(history), self.epochs):
            if (wanted := self.step_for(epoch)) != step or replayed is None:
                step, replayed = wanted, Graphed(wanted) if self.graphed else wanted
            with seeded(self.seed, epoch):
                history.append(self._epoch(epoch, replayed, rates, progress))
            if not all(map(math.isfinite, history[-1].values())):
                raise UserError("Training diverged. Try again with a lower learning rate.")
            self.module.eval()
            if after_epoch(history):
                break
            if checkpoint and time.monotonic() - saved >= CHECKPOINT_EVERY:
                self._save(checkpoint, history)
                saved = time.monotonic()
        self.module.eval()
        self.optimiser.zero_grad()
        return history

    def _epoch(
        self, epoch: int, step: Step, rates: list[float], progress: Progress
    ) -> dict[str, float]:
        self.module.train()
        batches = self.batches()
        sums: dict[str, Tensor] = {}
        for done, batch in enumerate(batches, epoch * len(batches)):
            total = self.epochs * len(batches)
            progress("Training", done, total)
            for group, rate in zip(self.optimiser.param_groups, rates, strict=True):
                if isinstance(group["lr"], Tensor):  # a graph reads it in place
                    group["lr"].fill_(rate * self.schedule(done / total))
                else:
                    group["lr"] = rate * self.schedule(done / total)
            for name, term in step(*batch).items():
                sums[name] = term.detach() + sums.get(name, 0)
        return {name: float(term) / len(batches) for name, term in sums.items()}

    def _save(self, checkpoint: Path, history: History) -> None:
        tensors = bundle.nest("module", self.module.state_dict())
        for number, state in self.optimiser.state_dict()["state"].items():
            tensors |= bundle.nest(f"optimiser.{number}", state)
        bundle.write(checkpoint, "checkpoint", {"history": history}, tensors)

    def _resume(self, checkpoint: Path) -> History:
        description, tensors = bundle.read(checkpoint, "checkpoint")
        self.module.load_state_dict(bundle.unnest("module", tensors))
        stored, parameters = self.optimiser.state_dict(), _parameters(self.optimiser)
        for name, tensor in bundle.unnest("optimiser", tensors).items():
            number, _, key = name.partition(".")
            like = parameters[int(number)] if int(number) < len(parameters) else None
            if like is None or (tensor.ndim and tensor.shape != like.shape):
                # It was tuning other layers, as on another device. Only its weights carry over.
                return description["history"]
            # Fused optimisers assume that state is laid out in memory as its parameter is.
            if tensor.ndim > 1:
                tensor = torch.empty_like(like).copy_(tensor)
            stored["state"].setdefault(int(number), {})[key] = tensor
        self.optimiser.load_state_dict(stored)
        return description["history"]
