import pytest

from ood_engine.workspace.jobs import runner
from tests import samples


@pytest.fixture
def study(shapes):
    return samples.shapes_study(shapes)


@pytest.fixture
def no_workers(monkeypatch):
    """Jobs are queued, and run only if the test runs them."""
    monkeypatch.setattr(runner, "warm", lambda lane: None)
