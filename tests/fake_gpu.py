"""A pretended GPU, which lets a machine without one catch tensors on mixed devices.

Its tensors are ordinary ones whose storage is marked. They report the device `cpu:1`, and obey a
real GPU's rules: they mix with the CPU's only as CUDA allows, and do not convert to NumPy.
As Apple's GPU it also lacks float64 and some of linear algebra.
"""

from contextlib import contextmanager
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

GPU = torch.device("cpu", 1)
# They take tensors of either device, and their results follow the first argument.
_FOLLOW_THE_FIRST = {"copy_", "_has_compatible_shallow_copy_type", "view_as", "expand_as"}
_NOT_ON_APPLE = {"linalg_qr", "linalg_eigh", "linalg_eigvalsh", "linalg_lstsq"}  # in PyTorch 2.10
_INDEXING = {"__getitem__", "__setitem__"}


class MixedDevices(AssertionError):
    """Not a RuntimeError, so that no fallback in the product can swallow it."""


def is_on_gpu(tensor):
    return getattr(tensor.untyped_storage(), "is_on_fake_gpu", False)


def _tensors(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


def _marked(tensor):
    tensor.untyped_storage().is_on_fake_gpu = True
    return tensor


def _stated_device(name, args, kwargs):
    """Whether the call asks for its result on the GPU; None if it does not say."""
    if name == "cpu":
        return False
    stated = kwargs.get("device")
    if name in ("to", "type_as") and len(args) > 1 and not isinstance(args[1], torch.dtype):
        stated = args[1]
    if isinstance(stated, Tensor):
        return is_on_gpu(stated)
    return None if stated is None else torch.device(stated) == GPU


def _must_agree(name, args, kwargs):
    """The tensors that have to be on one device for this call."""
    if name in _FOLLOW_THE_FIRST or name == "__set__":
        return _tensors(args[0])
    if name in _INDEXING and is_on_gpu(args[0]):
        # The CPU's indices are fine, and its values too unless the indices are arrays.
        by_arrays = any(getattr(index, "ndim", 0) for index in tree_leaves(args[1]))
        return _tensors(args[0], args[2:] if by_arrays else ())
    return _tensors(args, kwargs)


class _FakeGpu(TorchFunctionMode):
    def __init__(self, is_apple):
        super().__init__()
        self.is_apple = is_apple

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(function, "__name__", "")
        if function == Tensor.device.__get__:
            return GPU if is_on_gpu(args[0]) else function(*args)
        if function == Tensor.is_mps.__get__:
            return self.is_apple and is_on_gpu(args[0])
        if name in ("numpy", "__array__") and is_on_gpu(args[0]) and not kwargs.get("force"):
            raise MixedDevices("A tensor on the GPU cannot be converted to NumPy.")

        wanted = _stated_device(name, args, kwargs)
        if wanted is None:
            inputs = _must_agree(name, args, kwargs)
            wanted = any(map(is_on_gpu, inputs))
            is_checked = wanted and not name.startswith(("_fused", "_foreach"))  # they keep counts
            if is_checked and any(tensor.ndim and not is_on_gpu(tensor) for tensor in inputs):
                raise MixedDevices(f"{name} got tensors on the GPU and on the CPU.")
        generator = kwargs.get("generator")
        if generator is not None and getattr(generator, "is_on_fake_gpu", False) != wanted:
            raise MixedDevices(f"{name} got a generator of another device.")

        given = {tensor.untyped_storage() for tensor in _tensors(args, kwargs)}
        moves = _stated_device(name, args, kwargs) is not None

        def placed(tensor):
            is_missing = name in _NOT_ON_APPLE or tensor.dtype == torch.float64
            if wanted and self.is_apple and is_missing:
                raise MixedDevices(f"Apple's GPUs cannot do {name} in {tensor.dtype}.")
            is_shared = tensor.untyped_storage() in given or name in ("as_tensor", "asarray")
            if moves and is_shared and is_on_gpu(tensor) != wanted:
                tensor = tensor.clone()  # a move between devices copies
            return _marked(tensor) if wanted else tensor

        result = function(*args, **kwargs)
        if isinstance(result, Tensor):
            return placed(result)
        return tree_map_only(Tensor, placed, result) if isinstance(result, tuple | list) else result


class _Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        generator = super().__new__(cls)
        generator.is_on_fake_gpu = torch.device(device) == GPU
        return generator


@contextmanager
def fake_gpu(is_apple=False):
    """Within it, and in this thread, OOD Lens chooses the pretended GPU."""
    with (
        mock.patch.dict("os.environ", OOD_LENS_DEVICE=str(GPU), OOD_LENS_PRECISION="fp32"),
        mock.patch.object(torch, "Generator", _Generator),
        _FakeGpu(is_apple),
    ):
        yield
