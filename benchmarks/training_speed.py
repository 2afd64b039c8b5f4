"""How long training takes: on a CPU whole runs, on a CUDA GPU a step against a plain loop.

python -m benchmarks.training_speed
"""

import copy
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.trials import print_header, print_row
from ood_engine.common.progress import silent
from ood_engine.data.roles import Role
from ood_engine.data.sources import open_images
from ood_engine.models.spec import load_model
from ood_engine.retraining import Retraining, Sets
from ood_engine.training.losses import regret, uniformity
from ood_engine.training.recipes.base import Examples
from ood_engine.training.run import Run
from ood_engine.training.scratch import untrained
from ood_engine.training.settings import Settings
from ood_engine.workspace.study.demo import create_demo
from ood_engine.workspace.tasks.analysis.request import ModelFiles
from ood_engine.workspace.tasks.doe_lab.request import Perturb, lab_sets
from ood_engine.workspace.tasks.doe_lab.run import perturb

STEPS = 60


def whole_runs(folder: Path) -> None:
    """From listed images to a new model with its accuracies, the features being cached."""
    rng = np.random.default_rng(0)
    centres, labels = rng.normal(size=(12, 384)), rng.integers(10, size=5000)
    known = centres[labels] + rng.normal(0, 3, (5000, 384))
    np.savez(folder / "known.npz", features=known, labels=labels)
    np.savez(folder / "outliers.npz", features=centres[10] + rng.normal(0, 3, (5000, 384)))
    rows = Sets(open_images(folder / "known.npz"), (), open_images(folder / "outliers.npz").items)
    names = ("reference", "calibration", "outliers", "known")
    reference, *others = (open_images(f"demo:{name}.npz") for name in names)
    demo = Sets(reference, *(images.items for images in others))

    print_header("Run", "Recipe", "Seconds")
    for title, source, sets, depth, recipes in [
        ("A head on 5,000 × 384 features", "features", rows, "head", ("energy", "doe", "dul")),
        ("The whole demo network", "demo:plain.model", demo, "full", ("energy", "doe")),
    ]:
        model = load_model(source, sets.reference)
        Retraining(model, sets, Settings("plain", epochs=1)).run()  # fills the cache
        for recipe in recipes:
            began = time.perf_counter()
            Retraining(model, sets, Settings(recipe, depth)).run(lambda history, scores: None)
            print_row(title, recipe, runs=[[time.perf_counter() - began]])

    study = create_demo()
    sets = lab_sets(study, study.with_role(Role.OUTLIERS)[0].id, 0)
    models = [ModelFiles.as_of(study.find_model(name).spec, 0) for name in ("plain", "oe", "doe")]
    began = time.perf_counter()
    perturb(Perturb(sets, models, "auto", "maxlogit"), silent)
    print_row("The demo's lab, three models", "", runs=[[time.perf_counter() - began]])


def plain_step(network: nn.Module, recipe: str) -> Callable[[Tensor, Tensor], None]:
    """Eager fp32 with PyTorch's defaults, in the form of the papers' code. It augments nothing."""
    optimiser = torch.optim.SGD(network.parameters(), 0.01, 0.9, weight_decay=5e-4, nesterov=True)
    proxy = copy.deepcopy(network)
    weights = [p for p in network.parameters() if p.ndim > 1]
    average = [torch.zeros_like(weight) for weight in weights]

    def descend(loss: Tensor) -> None:
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimiser.step()

    def oe(images: Tensor, labels: Tensor) -> None:
        logits = network(images)
        descend(F.cross_entropy(logits[:128], labels) + 0.5 * uniformity(logits[128:]).mean())

    def doe(images: Tensor, labels: Tensor) -> None:
        proxy.load_state_dict(network.state_dict())
        copies = [p for p in proxy.parameters() if p.ndim > 1]
        gradients = torch.autograd.grad(regret(proxy(images)[128:]), copies)
        for weight, kept, gradient in zip(weights, average, gradients, strict=True):
            kept.lerp_(gradient * weight.data.norm() / (gradient.norm() + 1e-20), 0.4)
            weight.data.add_(kept, alpha=0.01)
        descend(uniformity(network(images)[128:]).mean())
        for weight, kept in zip(weights, average, strict=True):
            weight.data.sub_(kept, alpha=0.01)
        descend(F.cross_entropy(network(images)[:128], labels))

    return oe if recipe == "oe" else doe


def gpu_steps() -> None:
    """WRN-16-4 on 128 known images and 256 outliers. The first epoch of each warms up."""
    model = untrained("0123456789")
    pixels = torch.randint(256, (128 * STEPS, 3, 32, 32), dtype=torch.uint8, device="cuda")
    labels = torch.randint(10, (len(pixels),), device="cuda")
    examples = Examples(model.encoder(pixels), labels, pixels, pixels)
    ends: list[float] = []

    def clock(history: object = None) -> None:
        torch.cuda.synchronize()
        ends.append(time.perf_counter())

    print_header("Step", "Plain loop, ms", "OOD Lens, ms", "Times faster")
    for recipe, options in ("oe", {}), ("doe", {"warm_up": 0}):
        network = copy.deepcopy(nn.Sequential(model.encoder.network, model.head.classifier))
        step = plain_step(network.to(memory_format=torch.contiguous_format).train(), recipe)
        images = model.encoder.preprocessing.normalise(pixels[:384])
        with torch.backends.cudnn.flags(enabled=True, benchmark=True):
            for steps in 5, STEPS:
                for _ in range(steps):
                    step(images, labels[:128])
                clock()
        settings = Settings(recipe, "full", 2, 0.01, outlier_batch=256, options=options)
        Run(model, examples, settings).finish(clock)
        plain, ours = 1000 * np.diff(ends[-4:])[[0, 2]] / STEPS
        print_row(recipe, runs=[[plain, ours, plain / ours]])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["OOD_LENS_WORKSPACE"] = scratch
        gpu_steps() if torch.cuda.is_available() else whole_runs(Path(scratch))
