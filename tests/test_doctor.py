import pytest
import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode

from ood_engine.cli import main
from ood_engine.doctor.checks import diagnose
from ood_engine.models import runtime
from ood_engine.training import loop, precision
from ood_engine.training.run import Run
from tests.emulation import bfloat16_cpu
from tests.fake_gpu import GPU, fake_gpu, is_on_gpu


class Faulty(TorchFunctionMode):
    """Passes the pretended GPU's results of one function through `spoil`."""

    def __init__(self, function, spoil):
        super().__init__()
        self.function, self.spoil = function, spoil

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        return self.spoil(result) if function is self.function and is_on_gpu(result) else result


def failed_checks():
    return [check.title for check in diagnose().checks if not check.passed]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_a_sound_installation_passes(device, capsys, monkeypatch):
    monkeypatch.setenv("OOD_LENS_DEVICE", device)
    assert main(["doctor"]) == 0
    out = capsys.readouterr().out
    assert torch.__version__.partition("+")[0] in out
    assert f"Device: {device}. OOD_LENS_DEVICE names it." in out
    assert out.count("\nok ") == 4


def test_the_rounding_of_half_precision_passes(monkeypatch):
    def on_the_gpu(dtype):
        return lambda device: dtype if device == GPU else torch.float32

    monkeypatch.setattr(runtime, "fast_dtype", on_the_gpu(torch.float16))
    # The pretended GPU is of the type "cpu", for which fp16 is never chosen.
    monkeypatch.setattr(runtime.Precision, "on", lambda self, device: self.name)
    monkeypatch.setattr(precision, "fast_dtype", on_the_gpu(torch.bfloat16))
    with bfloat16_cpu(), fake_gpu():
        checks = diagnose().checks
    assert all(check.passed for check in checks)
    assert [check.detail.startswith("0.00%") for check in checks] == [False, False, True, False]


@pytest.mark.parametrize(
    ("function", "spoil", "failed"),
    [
        (F.scaled_dot_product_attention, lambda x: x.flip(1), "Features of a transformer"),
        (torch.linalg.cholesky, lambda x: x * torch.nan, "Scores"),
    ],
)
def test_a_device_that_miscalculates_fails_the_check_concerned(function, spoil, failed):
    with fake_gpu(), Faulty(function, spoil):
        assert failed_checks() == [failed]


def test_steps_that_stop_updating_are_noticed(monkeypatch, capsys):
    def replaying_nothing(step):
        done = []
        return lambda *batch: done[-1] if len(done) == 3 else done.append(step(*batch)) or done[-1]

    monkeypatch.setattr(loop, "Graphed", replaying_nothing)
    monkeypatch.setattr(Run, "_is_graphable", lambda run: run.model.encoder.device == GPU)
    with fake_gpu():
        assert main(["doctor"]) == 2
    out, err = capsys.readouterr()
    assert (out.count("FAILED"), out.count("FAILED  Training")) == (1, 1)
    assert "OOD_LENS_DEVICE=cpu" in err
