import warnings

import pytest
import torch

from ood_engine import UserError
from ood_engine.common import device


@pytest.fixture(autouse=True)
def chosen_afresh(monkeypatch):
    monkeypatch.delenv("OOD_LENS_DEVICE", raising=False)
    device._choose.cache_clear()
    yield
    device._choose.cache_clear()


@pytest.fixture
def cards(monkeypatch):
    """The names of the machine's pretended GPUs. A GTX fails as it does with a current PyTorch."""
    names, ones = [], torch.ones

    def ones_on_a_card(*size, device):
        if "GTX" in names[torch.device(device).index]:
            warnings.warn("Found a GPU of CUDA capability 6.1.", stacklevel=1)
            raise RuntimeError(
                "CUDA error: no kernel image is available for execution on the device\n"
                "CUDA kernel errors might be asynchronously reported at some other API call."
            )
        return ones(*size)

    monkeypatch.setattr(torch, "ones", ones_on_a_card)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(names))
    monkeypatch.setattr(torch.cuda, "get_device_name", names.__getitem__)
    return names


def test_an_unsupported_card_leads_to_the_cpu_and_one_line(cards, caplog, recwarn):
    cards.append("GeForce GTX 1080")
    assert device.default_device() == device.default_device() == torch.device("cpu")
    (line,) = caplog.messages
    assert "GeForce GTX 1080: CUDA error: no kernel image" in line and "\n" not in line
    assert not recwarn


def test_the_first_card_that_works_is_chosen(cards):
    cards += ["GeForce GTX 1080", "RTX 4090", "RTX 3060"]
    assert device.choose_device() == (
        torch.device("cuda:1"),
        "RTX 4090 is the first GPU that works.",
    )


@pytest.mark.parametrize("name", ["gpu", "cuda:99", "xla"])
def test_a_stated_device_that_cannot_be_used_is_named(name, monkeypatch):
    monkeypatch.setenv("OOD_LENS_DEVICE", name)
    with pytest.raises(UserError, match=rf"^OOD_LENS_DEVICE={name} cannot be used: .{{9,250}}$"):
        device.default_device()


def test_running_out_of_memory_is_told_from_other_errors():
    with pytest.raises(RuntimeError) as too_large:
        torch.empty(2**55)
    with pytest.raises(RuntimeError) as misshapen:
        torch.ones(2) @ torch.ones(3)
    assert device.is_out_of_memory(too_large.value)
    assert not device.is_out_of_memory(misshapen.value)
