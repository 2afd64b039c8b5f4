import pytest
import timm
import torch

from ood_engine.models.runtime import Fast, precision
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


def test_only_transformers_are_trusted_in_bfloat16():
    networks = [transformer(), *map(timm.create_model, ["resnet10t", "mobilenetv3_small_050"])]
    with bfloat16_cpu():
        found = [precision(network, torch.device("cpu")) for network in networks]
    assert found == [HALF, FULL, FULL]
    assert precision(networks[2], torch.device("cuda")) == torch.float16
