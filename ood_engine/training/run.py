"""A recipe, a model and examples put together on the loop."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ood_engine.common.device import is_out_of_memory
from ood_engine.common.progress import Progress, silent
from ood_engine.errors import UserError
from ood_engine.models.model import Model
from ood_engine.training.augment import augment, drop_patches
from ood_engine.training.graphs import Step
from ood_engine.training.learner import Learner
from ood_engine.training.loop import History, Loop, cosine, seeded
from ood_engine.training.recipes import RECIPES
from ood_engine.training.recipes.base import Batch, Examples, Terms, Update
from ood_engine.training.settings import Settings

_FEWEST_HEAD_STEPS, _MOST_HEAD_STEPS = 20, 400  # in an epoch
# Networks that are known never to wait for the GPU, as a CUDA graph demands.
_GRAPHABLE = ("Sequential", "ResNet", "VisionTransformer")


class Run:
    """Trains a copy of `model`, which must have a head.

    If the examples have passed through the frozen blocks, `first_tuned` names the next block.
    """

    def __init__(
        self, model: Model, examples: Examples, settings: Settings, first_tuned: str | None = None
    ) -> None:
        assert model.head is not None
        self.model, self.examples = model, examples
        self.settings = settings = settings.completed(model)
        recipe = RECIPES[settings.recipe]
        with seeded(settings.seed):
            head = recipe.head_for(model.head, examples, settings.depth, settings.options)
            self.learner = Learner(
                model, head, settings.depth, bool(settings.freeze_norm), first_tuned
            )
            self.recipe = recipe(self.learner, examples, settings.options)
        self.epochs = settings.epochs or 0
        self.optimiser = self._optimiser()
        self.history: History = []
        self.share = 1.0  # of the change in the weights that is kept
        self._at_start = self._changing()
        self._at_end = self._at_start

    def finish(
        self,
        after_epoch: Callable[[History], bool | None] = lambda history: None,
        progress: Progress = silent,
        checkpoint: Path | None = None,
    ) -> Model:
        step_of = functools.cache(self._step)
        loop = Loop(
            self.recipe,
            self.optimiser,
            self._batches,
            lambda epoch: step_of(self.recipe.update_for(epoch, self.epochs)),
            self.epochs,
            cosine,
            self.settings.seed,
            self._is_graphable(),
        )
        try:
            with torch.backends.cudnn.flags(enabled=True, deterministic=True):
                self.history = loop.run(after_epoch, progress, checkpoint)
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            advice = f"Choose a batch below {self.settings.batch}, or a shallower depth."
            raise UserError(f"There is too little memory for this run. {advice}") from error
        self._at_end = self._changing()
        return self.trained_model

    @torch.no_grad()
    def keep_share(self, share: float) -> None:
        """Move the weights back towards the start, as WiSE-FT does (Wortsman et al., 2022)."""
        self.share, state = share, self.learner.state_dict()
        for name, start in self._at_start.items():
            state[name].copy_(start.lerp(self._at_end[name], share))

    def _changing(self) -> dict[str, Tensor]:
        frozen = {name for name, p in self.learner.named_parameters() if not p.requires_grad}
        state = self.learner.state_dict().items()
        return {n: t.clone() for n, t in state if t.is_floating_point() and n not in frozen}

    @property
    def notes(self) -> dict[str, Any]:
        """The notes of the model that it makes."""
        used = dataclasses.replace(self.settings, options=self.recipe.settings)
        notes: dict[str, Any] = {
            "recipe": self.recipe.name,
            "settings": dataclasses.asdict(used),
            "history": self.history,
            "was_probe": self.model.probed or self.model.notes.get("was_probe", False),
        }
        if self.recipe.method:
            notes["method"] = self.recipe.method
        return notes

    @property
    def trained_model(self) -> Model:
        return dataclasses.replace(self.learner.into(self.model), notes=self.notes)

    def _batches(self) -> list[tuple[Tensor, ...]]:
        """Rows of known images and of outliers. A set that runs out is shuffled afresh."""
        known, outliers = self.examples.inputs, self.examples.outliers
        sizes = (self.settings.batch or 0, self.settings.outlier_batch or 0)
        steps = max(1, round(len(known) / sizes[0]))
        if self.settings.depth == "head":
            steps = min(max(steps, _FEWEST_HEAD_STEPS), _MOST_HEAD_STEPS)

        def rows(count: int, size: int) -> Tensor:
            rounds = [torch.randperm(count) for _ in range(1 + steps * size // max(count, 1))]
            return torch.cat(rounds)[: steps * size].view(steps, size).to(known.device)

        return list(zip(rows(len(known), sizes[0]), rows(len(outliers), sizes[1]), strict=True))

    def _step(self, update: Update) -> Step:
        examples = self.examples

        def step(known_rows: Tensor, outlier_rows: Tensor) -> Terms:
            inputs = torch.cat([examples.inputs[known_rows], examples.outliers[outlier_rows]])
            inputs = self._augmented(inputs)
            known, outliers = inputs.split([len(known_rows), len(outlier_rows)])
            return update(self.optimiser, Batch(known, examples.labels[known_rows], outliers))

        return step

    def _augmented(self, inputs: Tensor) -> Tensor:
        network: Any = self.learner.network
        if network is None:
            return inputs
        if self.learner.first_tuned is None:
            return augment(inputs, self.settings.shift, self.settings.flip)
        if type(network).__module__ == "timm.models.vision_transformer":
            return drop_patches(inputs, network.num_prefix_tokens)
        return inputs

    def _optimiser(self) -> torch.optim.Optimizer:
        network, rate = self.learner.network, self.settings.learning_rate or 0.0
        uses_sgd, device = self.settings.uses_sgd(self.model), self.model.encoder.device
        body = [p for p in network.parameters() if p.requires_grad] if network is not None else []
        in_body = set(body)
        rest = [p for p in self.recipe.parameters() if p.requires_grad and p not in in_body]
        boost = 10 if body and not uses_sgd else 1
        groups = [
            {"params": group, "lr": torch.tensor(lr, device=device) if self._on_cuda else lr}
            for group, lr in ((body, rate), (rest, rate * boost))
            if group
        ]
        if uses_sgd:
            return torch.optim.SGD(groups, 0, 0.9, weight_decay=5e-4, nesterov=True, fused=True)
        return torch.optim.AdamW(groups, weight_decay=0.01, fused=True, capturable=self._on_cuda)

    @property
    def _on_cuda(self) -> bool:
        return self.model.encoder.device.type == "cuda"

    def _is_graphable(self) -> bool:
        network = self.learner.network
        return self._on_cuda and (network is None or type(network).__name__ in _GRAPHABLE)
