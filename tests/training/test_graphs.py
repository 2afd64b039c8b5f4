from contextlib import contextmanager
from unittest import mock

import torch

from ood_engine.training.graphs import Graphed


def test_streams_and_graphs_are_made_and_replayed_on_the_gpu_of_the_data(monkeypatch):
    current, used_on = ["cuda:0"], []

    @contextmanager
    def on(device):
        current.append(device)
        yield
        current.pop()

    def noting(*arguments, **options):
        used_on.append(current[-1])
        return mock.MagicMock(replay=noting)

    monkeypatch.setattr(torch.cuda, "device", on)
    for name in ("Stream", "CUDAGraph", "graph", "stream", "current_stream"):
        monkeypatch.setattr(torch.cuda, name, noting)
    step = Graphed(lambda rows: {})
    for _ in range(6):
        step(mock.Mock(device="cuda:1"))
    assert set(used_on) == {"cuda:1"}
    assert current == ["cuda:0"]
