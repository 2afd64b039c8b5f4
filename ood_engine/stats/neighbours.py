"""Exact nearest neighbours by cosine similarity."""

import torch
from torch import Tensor

_SIMILARITIES_AT_ONCE = 1 << 26
_GROUP = 32


@torch.no_grad()
def nearest(queries: Tensor, bank: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Return (similarities, rows of `bank`) of each query's `k` nearest rows, nearest first.

    Similarity is the inner product, which is the cosine if both sides have unit length.
    """
    k, chunks = min(k, len(bank)), _chunks(queries, bank)
    scratch = bank.new_empty(len(chunks[0]), len(bank))  # a new one would be paged in each time
    found = [_best(torch.mm(chunk, bank.T, out=scratch[: len(chunk)]), k) for chunk in chunks]
    similarities, rows = zip(*found, strict=True)
    return torch.cat(similarities), torch.cat(rows)


def _chunks(queries: Tensor, bank: Tensor) -> tuple[Tensor, ...]:
    """Split the queries into chunks of the size that multiplies fastest.

    Every matrix product repacks the bank, so a wide bank needs large chunks to be worth it. With a
    narrow bank it matters more that the similarities stay in the processor's cache.
    """
    fitting = _SIMILARITIES_AT_ONCE // len(bank)
    return queries.split(max(128, 4 * fitting if bank.is_cuda else min(fitting, 4 * bank.shape[1])))


def _best(similarities: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Return `topk` of each row, faster than PyTorch does on a CPU.

    Columns are put in groups. The best k entries lie in the k groups with the highest maxima, and a
    maximum is far cheaper than a sort.
    """
    count, width = similarities.shape
    groups = width // _GROUP
    if groups < 4 * k or similarities.device.type != "cpu":
        return similarities.topk(k)
    peaks = similarities[:, : groups * _GROUP].unflatten(1, (_GROUP, groups)).amax(dim=1)
    members = peaks.topk(k, sorted=False).indices[:, :, None] + torch.arange(_GROUP) * groups
    ungrouped = torch.arange(groups * _GROUP, width).expand(count, -1)
    candidates = torch.cat([members.flatten(1), ungrouped], dim=1)
    top = similarities.gather(1, candidates).topk(k)
    return top.values, candidates.gather(1, top.indices)
