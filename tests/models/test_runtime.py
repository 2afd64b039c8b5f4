import pytest
import timm
import torch

from ood_engine.models.fast import Fast
from ood_engine.models.runtime import Precision
from tests.emulation import bfloat16_cpu

FULL, HALF = torch.float32, torch.bfloat16


def transformer(**options):
    torch.manual_seed(0)
    sizes = {"img_size": 32, "embed_dim": 24, "depth": 3, "num_heads": 2, "num_classes": 0}
    return timm.create_model("vit_tiny_patch16_224", **sizes, **options).eval()


@pytest.mark.parametrize(
    "options",
    [{}, {"init_values": 0.5, "reg_tokens": 2}, {"global_pool": "avg"}, {"global_pool": "map"}],
    ids=str,
)
@torch.no_grad()
def test_a_trimmed_transformer_gives_timms_own_features(options):
    network, inputs = transformer(**options), torch.randn(5, 3, 32, 32)
    expected = network(inputs)
    torch.testing.assert_close(Fast(network, FULL, inputs)(inputs), expected)
    with bfloat16_cpu():
        assert 0 < (Fast(network, HALF, inputs)(inputs) - expected).norm() < 0.01 * expected.norm()


@pytest.mark.parametrize(
    ("name", "plain_cpu", "with_bfloat16", "gpu"),
    [
        ("fp32", "fp32", "fp32", "fp32"),
        ("fp16", "fp32", "fp32", "fp16"),
        ("bf16", "fp32", "bf16", "fp16"),
        ("int8", "int8", "int8", "fp16"),
    ],
)
def test_a_device_never_computes_more_coarsely_than_was_checked(
    name, plain_cpu, with_bfloat16, gpu, monkeypatch
):
    precision, cpu, cuda = Precision(name), torch.device("cpu"), torch.device("cuda")
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    assert (precision.on(cpu), precision.on(cuda)) == (plain_cpu, gpu)
    with bfloat16_cpu():
        assert precision.on(cpu) == with_bfloat16
    monkeypatch.setenv("OOD_LENS_PRECISION", "fp32")
    assert precision.on(cpu) == precision.on(cuda) == "fp32"
