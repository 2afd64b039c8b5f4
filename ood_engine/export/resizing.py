"""`Preprocessing.pixels` and `heat.over_image` in tensor operations, for images of any size.

ONNX's own Resize cannot take a box between pixels, so each axis is resampled by a matrix with
Pillow's weights. Sizes are tensors here, because they are not known until the graph runs.
"""

import torch
from torch import Tensor

from ood_engine.errors import UserError
from ood_engine.models.preprocessing import Preprocessing

Span = tuple[Tensor, Tensor]  # where something starts and stops, along rows and along columns
_BITS, _LOW_BITS = 22, 11  # of a weight
_MOST_HALVINGS = 8
_LUMA = (19595 / 2**16, 38470 / 2**16, 7471 / 2**16)  # as Pillow makes grey


def pixels(image: Tensor, preprocessing: Preprocessing) -> Tensor:
    """Return what the network sees of an RGB image, as channels x height x width in 0..255."""
    channels, *shape = preprocessing.input_shape
    if preprocessing.halves:
        image = _halved(image, preprocessing.shorter_side)
    box, target = _spans(image, preprocessing)
    down, across = (
        _matrix(image.shape[axis], shape[axis], box, target, axis, preprocessing.interpolation)
        for axis in (0, 1)
    )
    resized = _resampled(_resampled(image.permute(2, 0, 1).float(), across).mT, down).mT
    if channels == 1:
        resized = _rounded((resized * torch.tensor(_LUMA)[:, None, None]).sum(dim=0, keepdim=True))
    is_margin = down.sum(dim=1)[:, None] * across.sum(dim=1) < 0.5
    margin = _rounded(255 * torch.tensor(preprocessing.mean))[:, None, None]
    return torch.where(is_margin, margin, resized)


def over_image(grid: Tensor, image: Tensor, preprocessing: Preprocessing) -> Tensor:
    """Spread values on the network's `grid` of patches over the rows and columns of `image`."""
    (start, stop), target = _spans(image, preprocessing)
    cells_per_pixel = _pair(*grid.shape) / _pair(*preprocessing.input_shape[1:])
    cells = target[0] * cells_per_pixel, target[1] * cells_per_pixel
    seen = start.round(), stop.round().maximum(start.round() + 1)
    down, across = (
        _matrix(grid.shape[axis], image.shape[axis], cells, seen, axis, "bicubic")
        for axis in (0, 1)
    )
    return (down.float() @ (grid @ across.float().T)).relu()


def _halved(image: Tensor, at_least: int) -> Tensor:
    """Average over the largest blocks, of a power of two, that leave both sides `at_least`."""
    size, powers = _pair(*image.shape[:2]).long(), 2 ** torch.arange(_MOST_HALVINGS)
    block = (powers * (powers * at_least <= size.amin(dim=0))).amax(dim=0).clamp_min(1)
    sums, widths = image, []
    for axis in (0, 1):
        count = ((size[axis] + block - 1) // block).item()
        torch._check(count >= 1)  # the tracer cannot tell
        starts = torch.arange(count) * block
        stops = (starts + block).minimum(size[axis])
        running = sums.cumsum(dim=axis, dtype=torch.int32)
        before = running.index_select(axis, starts) - sums.index_select(axis, starts).int()
        sums = running.index_select(axis, stops - 1) - before
        widths.append(stops - starts)
    return _rounded(sums.float() / (widths[0][:, None] * widths[1])[..., None])


def _spans(image: Tensor, preprocessing: Preprocessing) -> tuple[Span, Span]:
    """Return `Preprocessing.box` and `Preprocessing.target`."""
    size, shape = _pair(*image.shape[:2]), _pair(*preprocessing.input_shape[1:])
    cut, filled = size * (1 - preprocessing.crop) / 2, shape
    if preprocessing.resize == "crop":
        cut = (size - size.amin(dim=0) * preprocessing.size / preprocessing.shorter_side) / 2
    elif preprocessing.resize == "pad":
        filled = (size * (shape / size).amin(dim=0)).round().clamp_min(1)
    margin = ((shape - filled) / 2).floor()
    return (cut, size - cut), (margin, margin + filled)


def _matrix(inputs: int, outputs: int, box: Span, target: Span, axis: int, kernel: str) -> Tensor:
    """Return the outputs x inputs that resample `box` into `target`, with zero rows outside it."""
    (start, stop), (first, last) = ((a[axis], b[axis]) for a, b in (box, target))
    start, stop = start.float(), stop.float()  # as Pillow takes them
    scale = (stop - start).double() / (last - first)
    places = torch.arange(outputs).double()[:, None] + 0.5
    centres = start.double() + (places - first) * scale
    offsets = (torch.arange(inputs).double() + 0.5 - centres) / scale.clamp_min(1)
    weights = _kernel(offsets.abs(), kernel) * ((first < places) & (places < last))
    return weights / weights.sum(dim=1, keepdim=True).clamp_min(1e-6)


def _resampled(rows: Tensor, matrix: Tensor) -> Tensor:
    """Apply `matrix` along the last axis in Pillow's fixed-point arithmetic, to the last bit.

    An int8 network turns one pixel that is rounded otherwise into a visible change of the score.
    Each weight is split in two, so that the sums are exact in float32.
    """
    weights = (matrix.T * 2**_BITS).round()
    high = (weights / 2**_LOW_BITS).round()
    low = weights - high * 2**_LOW_BITS
    sums = (rows @ high.float()).double() * 2**_LOW_BITS + (rows @ low.float()).double()
    return _rounded(sums / 2**_BITS).float()


def _kernel(x: Tensor, name: str) -> Tensor:
    if name == "bilinear":
        return (1 - x).relu()
    if name == "bicubic":  # Keys's, with a = -0.5
        near, far = (1.5 * x - 2.5) * x * x + 1, ((2.5 - 0.5 * x) * x - 4) * x + 2
        return torch.where(x < 1, near, far * (x < 2))
    raise UserError(f"Only bilinear and bicubic resizing can be exported, and this is {name}.")


def _pair(rows: int, columns: int) -> Tensor:
    return torch.stack([torch.scalar_tensor(side, dtype=torch.float64) for side in (rows, columns)])


def _rounded(values: Tensor) -> Tensor:
    return (values + 0.5).floor().clamp(0, 255)
