"""Exact nearest neighbours by cosine similarity."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ood_engine.device import fast_dtype

_SIMILARITIES_AT_ONCE, _MOST_QUERIES = 1 << 26, 2048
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
    """A product lays the whole bank out anew, which takes many queries to pay for."""
    budget = _SIMILARITIES_AT_ONCE * (4 if bank.is_cuda else 1)
    return queries.split(max(128, min(budget // len(bank), _MOST_QUERIES)))


def _plain(queries: Tensor, bank: Tensor, k: int) -> tuple[Tensor, Tensor]:
    chunks = _chunks(queries, bank)
    scratch = bank.new_empty(len(chunks[0]), len(bank))  # a new one would be paged in each time
    found = [torch.mm(chunk, bank.T, out=scratch[: len(chunk)]).topk(k) for chunk in chunks]
    return torch.cat([top.values for top in found]), torch.cat([top.indices for top in found])


def _through_shortlist(queries: Tensor, bank: Tensor, k: int, length: int) -> tuple[Tensor, Tensor]:
    """Shortlist in bfloat16, rank the shortlist in fp32, and redo the queries for which
    rounding could have kept a true neighbour off the list."""
    centre = bank.mean(dim=0)
    centred = bank - centre  # shorter vectors, smaller rounding errors, the same order
    input_error = 2**-7 * centred.norm(dim=1).max()
    columns = -(-len(bank) // _GROUP)
    rough_bank = F.pad(centred, (0, 0, 0, columns * _GROUP - len(bank))).bfloat16()
    offsets = torch.arange(_GROUP) * columns
    chunks = _chunks(queries, bank)
    scratch = rough_bank.new_empty(len(chunks[0]), len(rough_bank))
    similarities, rows, unsure = [], [], []
    for chunk in chunks:
        rough = torch.mm(chunk.bfloat16(), rough_bank.T, out=scratch[: len(chunk)])
        rough[:, len(bank) :] = -torch.inf
        # The best entries lie in the best groups, and a maximum is far cheaper than a top-k.
        groups = rough.view(-1, _GROUP, columns).amax(dim=1).topk(length, sorted=False).indices
        members = (groups[:, :, None] + offsets).flatten(1)
        listed = rough.gather(1, members).topk(length, sorted=False)
        shortlist = members.gather(1, listed.indices)
        exact = (F.embedding(shortlist, bank) @ chunk[:, :, None])[:, :, 0].topk(k)
        cutoff = listed.values.amin(dim=1).float()
        best_left_out = cutoff + 2**-8 * cutoff.abs() + input_error + chunk @ centre
        similarities.append(exact.values)
        rows.append(shortlist.gather(1, exact.indices))
        unsure.append(exact.values[:, -1] < best_left_out)
    all_similarities, all_rows, redo = torch.cat(similarities), torch.cat(rows), torch.cat(unsure)
    if redo.any():
        all_similarities[redo], all_rows[redo] = _plain(queries[redo], bank, k)
    return all_similarities, all_rows
