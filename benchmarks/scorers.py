"""Fit and score on 50,000 x 512 features in 100 classes with 10,000 queries, beside pytorch-ood.

python -m benchmarks.scorers
"""

import torch
from pytorch_ood import detector as peers

from benchmarks.measuring import header, row, seconds
from ood_engine.common.device import default_device, fast_dtype
from ood_engine.models.heads import LinearHead
from ood_engine.scorers import Reference, make_scorer


def main() -> None:
    device = default_device()
    torch.manual_seed(0)
    centres, labels = torch.randn(100, 512), torch.arange(60_000) % 100
    spreads = torch.arange(1, 513) ** -0.5 * 6  # as in real features, a few directions dominate
    mixing = spreads[:, None] * torch.linalg.qr(torch.randn(512, 512)).Q
    points = (centres[labels] + torch.randn(60_000, 512) @ mixing).relu().to(device)
    features, queries, labels = points[:50_000], points[50_000:], labels[:50_000].to(device)
    weight, bias = centres.to(device) / 10, torch.zeros(100, device=device)
    reference = Reference(features, labels, 100, LinearHead.of(weight, bias))
    outputs = reference.apply(queries)
    contests = {
        "mahalanobis": ({}, peers.Mahalanobis(None)),
        "rmds": ({}, peers.RMD(None)),
        "knn": ({"k": 50}, peers.KNN(None, k=50)),
        "vim": ({}, peers.ViM(None, 256, weight, bias)),
    }
    torch.linalg.eigh(features[:9].T @ features[:9])  # neither side pays for loading the solvers

    def time_both(
        name: str, options: dict[str, int], peer: peers.Mahalanobis
    ) -> tuple[float, float]:
        # Their kNN runs in scikit-learn.
        given = (features.cpu(), labels.cpu()) if name == "knn" else (features, labels)
        theirs = seconds(lambda: peer.fit_features(*given).predict_features(queries).cpu())
        ours = seconds(lambda: make_scorer(name, **options).fit(reference)(outputs).cpu())
        return theirs, ours

    times = {name: time_both(name, *contest) for name, contest in contests.items()}
    times["all four"] = tuple(map(sum, zip(*times.values(), strict=True)))
    header(f"Seconds ({device.type}, {fast_dtype(device)})", "pytorch-ood", "OOD Lens", "Ratio")
    for name, (theirs, ours) in times.items():
        row(name, f"{theirs:.2f}", f"{ours:.2f}", f"{theirs / ours:.1f}x")


if __name__ == "__main__":
    main()
