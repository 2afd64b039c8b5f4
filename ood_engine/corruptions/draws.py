"""Random numbers that depend on an image's own seed, and not on its batch, order or device."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

# One seed for each image, or a single one from which the images' seeds follow by position.
Seeds = int | Sequence[int] | np.ndarray


class Draws:
    """A counter-based generator for each image: number i is a hash of its seed and of i.

    PyTorch's generators hold one stream, whose numbers differ between CPU and GPU.
    """

    def __init__(self, seeds: Seeds, count: int, device: torch.device) -> None:
        if isinstance(seeds, int):
            seeds = np.random.SeedSequence(seeds).generate_state(count, np.uint64)
        halves = np.array(seeds, np.uint64).reshape(count, 1).view(np.int32)
        low, high = torch.from_numpy(halves).to(device).split(1, dim=1)
        self._start = _scramble(low + 0x3C6EF372)
        self._key = _scramble(high + self._start)
        self._used = 0

    def uniform(self, *shape: int) -> Tensor:
        """Return a tensor of images x `shape`, with float32 values strictly between 0 and 1."""
        first, self._used = self._used, self._used + math.prod(shape)
        counter = torch.arange(first, self._used, dtype=torch.int32, device=self._key.device)
        bits = _scramble((_scramble(counter) + self._start).bitwise_xor_(self._key))
        return bits.bitwise_and_(2**23 - 1).float().add_(0.5).mul_(2**-23).view(-1, *shape)

    def normal(self, *shape: int) -> Tensor:
        """Return a tensor of images x `shape`, with standard normal values."""
        return self.uniform(*shape).mul_(2).sub_(1).erfinv_().mul_(math.sqrt(2))


def _scramble(bits: Tensor) -> Tensor:
    """Apply MurmurHash3's finaliser. The masks undo the sign extension of shifting int32."""
    bits = bits ^ (bits >> 16).bitwise_and_(0xFFFF)
    bits *= 0x85EBCA6B - 2**32
    bits ^= (bits >> 13).bitwise_and_(0x7FFFF)
    bits *= 0xC2B2AE35 - 2**32
    return bits.bitwise_xor_((bits >> 16).bitwise_and_(0xFFFF))
