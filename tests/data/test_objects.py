import itertools

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch.utils import data
from torchvision import datasets, transforms

from ood_engine import Detector, UserError
from ood_engine.data.sources import open_images, open_reference
from tests import samples

NORMALISED = transforms.Compose([transforms.ToTensor(), transforms.Normalize([0.5] * 3, [0.2] * 3)])


class Photos(data.Dataset):
    classes = ("even", "odd")

    def __init__(self, files, transform=NORMALISED):
        self.files, self.transform = files, transform

    def __len__(self):
        return len(self.files)

    def __getitem__(self, position):
        return self.transform(Image.open(self.files[position])), position % 2


class Feed(data.IterableDataset):
    def __init__(self, files):
        self.files = files

    def __iter__(self):
        return ({"image": transforms.ToTensor()(Image.open(f)), "label": 0} for f in self.files)


@pytest.fixture
def files(shapes):
    return sorted((shapes / "known").rglob("*.png"))


def tensors(files):
    return torch.stack([transforms.ToTensor()(Image.open(file)) for file in files])


SOURCES = {
    "image folder": lambda files: datasets.ImageFolder(files[0].parents[1], NORMALISED),
    "data set": Photos,
    "shuffling loader": lambda files: data.DataLoader(Photos(files), 7, shuffle=True),
    "tensor data set": lambda files: data.TensorDataset(tensors(files), torch.zeros(len(files))),
    "stream": Feed,
    "loader of a stream": lambda files: data.DataLoader(Feed(files), 2),
    "batches": lambda files: iter(data.DataLoader(Photos(files, transforms.ToTensor()), 4)),
    "table": lambda files: pd.DataFrame({"label": "a", "path": files}, index=files[::-1]),
    "column": lambda files: pd.Series(map(str, files)),
    "array of paths": lambda files: np.array(files, str),
    "pairs": lambda files: [(file, "a") for file in files],
}


@pytest.mark.parametrize("kind", SOURCES)
def test_every_source_scores_like_its_files(kind, files, detector):
    table = detector.score(SOURCES[kind](files))
    assert table.path.is_unique
    assert table.score.tolist() == pytest.approx(detector.score(files).score.tolist(), abs=1e-5)


def test_labels_and_subsets_are_kept(files):
    chosen = data.DataLoader(data.Subset(Photos(files), [5, 2, 7, 8]), sampler=[2, 1])
    images = open_reference(chosen)
    assert [(item.name, item.label) for item in images.items] == [
        ("image 7", "odd"),
        ("image 2", "even"),
    ]
    assert open_reference((tensors(files[:5]), [1, 0, 1, 1, 0])).class_counts == {"0": 2, "1": 3}
    table = pd.DataFrame({"file": files[:2], "class": ["x", "y"], "day": [3, 4]})
    assert open_reference(table).column("day") == ["3", "4"]


def test_a_generator_is_drawn_from_as_the_scores_are(detector, files):
    drawn, buffer = itertools.count(), np.array(Image.open(files[0]))

    def camera():
        for file in itertools.cycle(files):
            next(drawn)
            buffer[:] = Image.open(file)
            yield buffer

    first = next(detector.score_stream(camera()))
    assert next(drawn) <= 16
    expected = detector.score(files[: len(first)]).score
    assert first.score.tolist() == pytest.approx(expected.tolist(), abs=1e-5)
    assert detector.score(iter([])).empty


def test_a_matrix_serves_like_a_file_of_features(tmp_path):
    features, labels = samples.clusters([30, 30])
    file = samples.write_features(tmp_path / "a.npz", features, labels)
    expected = Detector.fit(file, method="knn").score(file).score.tolist()
    detector = Detector.fit((features, labels), method="knn")
    for rows in (features, torch.as_tensor(features), pd.DataFrame(np.asarray(features))):
        assert detector.score(rows).score.tolist() == pytest.approx(expected, abs=1e-5)


def test_narrow_floats_are_images():
    assert len(open_images(torch.rand(2, 3, 8, 8).bfloat16())) == 2


@pytest.mark.parametrize(
    "arguments",
    [
        {"reference": None},
        {"reference": 3},
        {"reference": {"cat": "cats/"}},
        {"model": 3},
        {"model": None},
        {"model": {"weight": torch.ones(1)}},
        {"model": torch.nn.Linear},
        {"method": 3},
        {"false_alarm": "5%"},
        {"false_alarm": None},
        {"method": "knn", "k": "five"},
        {"calibration": 0.2},
    ],
    ids=repr,
)
def test_a_wrong_argument_is_a_user_error(arguments, shapes):
    with pytest.raises(UserError):
        Detector.fit(**{"reference": shapes / "known", "model": samples.tiny_model()} | arguments)


def test_so_is_one_of_a_detector(detector):
    for call in (detector.save, Detector.load, detector.score):
        with pytest.raises(UserError, match="int"):
            call(3)
