"""torchvision's own loaders run on small files in each data set's format; no test connects."""

import io
import pickle
import tarfile
import urllib.error
import urllib.request

import numpy as np
import pytest
import scipy.io
from torchvision.datasets import Flowers102, utils

from ood_engine import UserError
from ood_engine.data import catalogue
from ood_engine.data.sources import open_images
from ood_engine.workspace.jobs import runner
from ood_engine.workspace.study import store
from ood_engine.workspace.tasks import catalogue as fetching
from tests.inputs import flat, greys, write_zip

# Three classes, with two images each for training and one for testing. Greys tell them apart.
TRAIN = {10: 0, 11: 0, 20: 1, 21: 1, 30: 2, 31: 2}
TEST = {15: 0, 25: 1, 35: 2}
NAMES = ["Ant", "Bee", "Cow"]


def tar(files):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w:gz") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return stream.getvalue()


def mat(**arrays):
    stream = io.BytesIO()
    scipy.io.savemat(stream, arrays)
    return stream.getvalue()


def lines(rows):
    return "\n".join(rows).encode()


def cifar(folder, train, test, meta, prefix):
    def batch(part):
        data = np.repeat(np.array(list(part), np.uint8)[:, None], 3072, axis=1)
        return pickle.dumps({"data": data, f"{prefix}labels": list(part.values())})

    files = dict.fromkeys(train, batch({})) | {train[0]: batch(TRAIN), test: batch(TEST)}
    files[meta] = pickle.dumps({f"{prefix}label_names": NAMES})
    return tar({f"{folder}/{name}": content for name, content in files.items()})


def svhn(part):
    pixels = np.ones((32, 32, 3, 1), np.uint8) * np.array(list(part), np.uint8)
    return mat(X=pixels, y=[[label or 10] for label in part.values()])


def dtd():
    files = {f"dtd/images/{NAMES[y]}/{g}.jpg": flat(g) for g, y in (TRAIN | TEST).items()}
    for split, values in {"train": [10, 20, 30], "val": [11, 21, 31], "test": TEST}.items():
        files[f"dtd/labels/{split}1.txt"] = lines(f"{NAMES[g // 10 - 1]}/{g}.jpg" for g in values)
    return tar(files)


def pets(part):
    return lines(f"{NAMES[y]}_{g} {y + 1} 1 1" for g, y in part.items())


def imagenette():
    ids = ["n02979186", "n03028079", "n03888257"]
    parts = {"train": TRAIN, "val": TEST}.items()
    images = [(split, ids[y], g) for split, part in parts for g, y in part.items()]
    return tar({f"imagenette2-320/{s}/{name}/{g}.JPEG": flat(g) for s, name, g in images})


def eurosat():
    # Every fifth image is for testing, so the first of five in each class.
    values = [(y, n, g + [0, -5, -4, -4, -4][n]) for g, y in TEST.items() for n in range(5)]
    files = {f"2750/{NAMES[y]}/{n}.jpg": flat(g) for y, n, g in values}
    return write_zip(io.BytesIO(), files).getvalue()


@pytest.fixture(scope="module")
def served():
    batches = [f"data_batch_{number}" for number in range(1, 6)]
    everything = TRAIN | TEST
    return {
        "cifar-10-python.tar.gz": cifar(
            "cifar-10-batches-py", batches, "test_batch", "batches.meta", ""
        ),
        "cifar-100-python.tar.gz": cifar("cifar-100-python", ["train"], "test", "meta", "fine_"),
        "train_32x32.mat": svhn(TRAIN),
        "test_32x32.mat": svhn(TEST),
        "dtd-r1.0.1.tar.gz": dtd(),
        "102flowers.tgz": tar({f"jpg/image_{g:05}.jpg": flat(g) for g in everything}),
        "imagelabels.mat": mat(
            labels=[{0: 3, 1: 2, 2: 1}[everything.get(g, 0)] for g in range(1, 36)]
        ),
        "setid.mat": mat(trnid=[10, 20, 30], valid=[11, 21, 31], tstid=list(TEST)),
        "images.tar.gz": tar(
            {f"images/{NAMES[y]}_{g}.jpg": flat(g) for g, y in everything.items()}
        ),
        "annotations.tar.gz": tar(
            {"annotations/trainval.txt": pets(TRAIN), "annotations/test.txt": pets(TEST)}
        ),
        "EuroSAT.zip": eurosat(),
        "imagenette2-320.tgz": imagenette(),
    }


@pytest.fixture(autouse=True)
def internet(served, monkeypatch):
    """The files that can be downloaded, by name. Empty it to go offline."""
    files = dict(served)

    def urlopen(request):
        name = request.full_url.rpartition("/")[2]
        if name not in files:
            raise urllib.error.URLError("Temporary failure in name resolution")
        response = io.BytesIO(files[name])
        response.url, response.length = request.full_url, len(files[name])
        return response

    monkeypatch.setattr(urllib.request, "urlopen", urlopen)
    monkeypatch.setattr(utils, "check_md5", lambda file, md5: b"cut" not in open_start(file))
    return files


def open_start(file):
    with open(file, "rb") as stream:
        return stream.read(3)


@pytest.mark.parametrize("name", catalogue.CATALOGUE)
def test_each_data_set_is_split_into_known_and_novel(name):
    first, second, third = {
        "SVHN": "012",
        "Flowers-102": Flowers102.classes[2::-1],
        "Imagenette": ["cassette player", "church", "parachute"],
    }.get(name, NAMES)
    assert not catalogue.is_downloaded(name)
    assert {role: greys(open_images(file)) for role, file in catalogue.fetch(name).items()} == {
        "reference": {10: first, 11: first, 20: second, 21: second},
        "known": {15: first, 25: second},
        "novel": {35: third},
    }
    assert catalogue.is_downloaded(name)


@pytest.mark.parametrize("name", ["CIFAR-10", "DTD"])
def test_another_size_needs_no_connection(internet, name):
    catalogue.fetch(name)
    internet.clear()
    assert open_images(catalogue.fetch(name, 1)["reference"]).class_counts == {"Ant": 1, "Bee": 1}


def test_failed_downloads_say_so_and_leave_nothing_in_the_way(internet, served, workspace):
    internet.clear()
    with pytest.raises(UserError, match="Could not download DTD: this computer is offline"):
        catalogue.fetch("DTD")
    internet["dtd-r1.0.1.tar.gz"] = b"cut"
    with pytest.raises(UserError, match="damaged"):
        catalogue.fetch("DTD")
    internet |= served
    (workspace / "catalogue/DTD/download/dtd/dtd").mkdir()  # as a kill while unpacking leaves it
    assert len(open_images(catalogue.fetch("DTD")["reference"])) == 4


def test_the_job_fills_the_study(internet, served, monkeypatch):
    monkeypatch.setattr(runner, "warm", lambda lane: None)
    study = store.create("Things")
    job = fetching.start(study, "CIFAR-10", None)
    internet.clear()
    runner.run_here(job)
    assert "offline" in fetching.pending(study).status.error
    internet |= served
    runner.retry(job)
    runner.run_here(job)
    study = store.load(study.id)
    assert {spec.role: len(spec.open()) for spec in study.sets} == {
        "reference": 4,
        "known": 2,
        "novel": 1,
    }
    assert fetching.pending(study) is None
