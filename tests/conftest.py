import json
from pathlib import Path
from unittest import mock

import pytest
import torch
from hypothesis import settings

from tests import samples

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    if not torch.cuda.is_available():
        for item in items:
            if "cuda" in item.keywords:
                item.add_marker(pytest.mark.skip(reason="needs a CUDA GPU"))


@pytest.fixture(autouse=True)
def workspace(tmp_path_factory, monkeypatch):
    """Every test has a workspace and feature cache of its own."""
    folder = tmp_path_factory.mktemp("workspace")
    monkeypatch.setenv("OOD_LENS_WORKSPACE", str(folder))
    return folder


@pytest.fixture(scope="session")
def reference_values():
    return json.loads((Path(__file__).parent / "reference_values.json").read_bytes())


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """A folder with reference/, known/ and novel/ of generated pictures, and tiny.model."""
    return samples.write_shapes(tmp_path_factory.mktemp("shapes"))


@pytest.fixture
def detector(shapes):
    from ood_engine import Detector

    return Detector.fit(shapes / "reference", shapes / "tiny.model", "knn")


@pytest.fixture
def own_registries():
    """Scorers and recipes that a test defines are forgotten after it."""
    from ood_engine.scorers import SCORERS
    from ood_engine.training.recipes import RECIPES

    with mock.patch.dict(SCORERS), mock.patch.dict(RECIPES):
        yield


@pytest.fixture(scope="session")
def plates(tmp_path_factory):
    """A folder with good/, known/, cracked/ and masks/ of generated parts, and plates.model."""
    return samples.write_plates(tmp_path_factory.mktemp("plates"))
