"""Exact nearest neighbours by cosine similarity."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ood_engine.common.device import fast_dtype

_SIMILARITIES_AT_ONCE = 1 << 26
_GROUP = 32
_SHORTLIST_FROM = 1 << 26  # pairs; below this a plain product is as quick


@torch.no_grad()
def nearest(queries: Tensor, bank: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """(similarities, rows of `bank`), best first, by inner product with unit `queries`."""
    k = min(k, len(bank))
    spare = 24 + k // 2
    worthwhile = len(queries) * len(bank) > _SHORTLIST_FROM and len(bank) > 4 * _GROUP * (k + spare)
    if worthwhile and fast_dtype(bank.device) == torch.bfloat16:
        return _through_shortlist(queries, bank, k, k + spare)
    return _plain(queries, bank, k)


def _chunks(queries: Tensor, bank: Tensor) -> tuple[Tensor, ...]:
    """Each product lays the bank out anew, which takes many queries to pay for if it is wide. If
    it is narrow, it matters more that the similarities stay in the processor's cache."""
    fitting = _SIMILARITIES_AT_ONCE // len(bank)
    return queries.split(max(128, 4 * fitting if bank.is_cuda else min(fitting, 4 * bank.shape[1])))


def _plain(queries: Tensor, bank: Tensor, k: int) -> tuple[Tensor, Tensor]:
    chunks = _chunks(queries, bank)
    scratch = bank.new_empty(len(chunks[0]), len(bank))  # a new one would be paged in each time
    found = [_best(torch.mm(chunk, bank.T, out=scratch[: len(chunk)]), k) for chunk in chunks]
    similarities, rows = zip(*found, strict=True)
    return torch.cat(similarities), torch.cat(rows)


def _best(similarities: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """`topk` of each row. The best entries lie in the best groups, and a maximum is far cheaper."""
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


def _through_shortlist(queries: Tensor, bank: Tensor, k: int, length: int) -> tuple[Tensor, Tensor]:
    """Shortlist in bfloat16, rank the shortlist in fp32, and redo the queries for which
    rounding could have kept a true neighbour off the list."""
    centre = bank.mean(dim=0)
    centred = bank - centre  # shorter vectors, smaller rounding errors, the same order
    input_error = 2**-7 * centred.norm(dim=1).max()
    rough_bank = centred.bfloat16()
    chunks = _chunks(queries, bank)
    scratch = rough_bank.new_empty(len(chunks[0]), len(rough_bank))
    similarities, rows, unsure = [], [], []
    for chunk in chunks:
        rough = torch.mm(chunk.bfloat16(), rough_bank.T, out=scratch[: len(chunk)])
        listed, shortlist = _best(rough, length)
        exact = (F.embedding(shortlist, bank) @ chunk[:, :, None])[:, :, 0].topk(k)
        cutoff = listed[:, -1].float()
        best_left_out = cutoff + 2**-8 * cutoff.abs() + input_error + chunk @ centre
        similarities.append(exact.values)
        rows.append(shortlist.gather(1, exact.indices))
        unsure.append(exact.values[:, -1] < best_left_out)
    all_similarities, all_rows, redo = torch.cat(similarities), torch.cat(rows), torch.cat(unsure)
    if redo.any():
        all_similarities[redo], all_rows[redo] = _plain(queries[redo], bank, k)
    return all_similarities, all_rows
