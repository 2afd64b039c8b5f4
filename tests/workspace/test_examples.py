"""The examples, from the click to a filled study, with a server on loopback as the internet."""

import http.server
import io
import threading
import urllib.request
from functools import partial

import pytest
from torchvision.datasets import Flowers102, utils

from ood_engine.workspace.jobs import runner
from ood_engine.workspace.study import store
from ood_engine.workspace.study.examples import EXAMPLES
from ood_engine.workspace.tasks import catalogue
from tests.data.test_catalogue import lines, mat, tar
from tests.inputs import flat, write_zip

# The classes as each data set spells them: EuroSAT's folders, and the stems of the pets' files.
LAND = "AnnualCrop Forest HerbaceousVegetation Highway Industrial Pasture PermanentCrop "
LAND += "Residential River SeaLake"
PETS = "Bengal Persian Siamese Sphynx basset_hound beagle boxer pug saint_bernard samoyed shiba_inu"


def files():
    land = {f"2750/{name}/{n}.jpg": flat(n) for name in LAND.split() for n in range(5)}
    flowers = range(1, 3 * len(Flowers102.classes) + 1)
    pets = PETS.split()

    def listed(n):
        return lines(f"{name}_{n} {label} 1 1" for label, name in enumerate(pets, start=1))

    return {
        "EuroSAT.zip": write_zip(io.BytesIO(), land).getvalue(),
        "102flowers.tgz": tar({f"jpg/image_{n:05}.jpg": flat(n % 255) for n in flowers}),
        "imagelabels.mat": mat(labels=[(n + 2) // 3 for n in flowers]),
        "setid.mat": mat(trnid=flowers[::3], valid=flowers[1::3], tstid=flowers[2::3]),
        "images.tar.gz": tar({f"images/{name}_{n}.jpg": flat(n) for name in pets for n in (1, 2)}),
        "annotations.tar.gz": tar(
            {"annotations/trainval.txt": listed(1), "annotations/test.txt": listed(2)}
        ),
    }


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The folder from which every download is served."""
    (folder := tmp_path / "served").mkdir()
    for name, content in files().items():
        (folder / name).write_bytes(content)
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/"
        monkeypatch.setattr(
            urllib.request,
            "urlopen",
            lambda request: opener.open(address + request.full_url.rpartition("/")[2]),
        )
        monkeypatch.setattr(utils, "check_md5", lambda file, md5: True)
        monkeypatch.setattr(runner, "warm", lambda lane: None)
        yield folder
        server.shutdown()


@pytest.mark.parametrize("study_id", EXAMPLES)
def test_an_example_gets_every_class_of_its_story(served, study_id):
    runner.run_here(catalogue.pending(catalogue.open_example(study_id)))
    study, (known, novel) = store.load(study_id), EXAMPLES[study_id].classes
    assert {each.role: set(each.open().class_counts) for each in study.sets} == {
        "reference": set(known),
        "known": set(known),
        "novel": set(novel),
    }
    assert catalogue.open_example(study_id) == study
    assert catalogue.pending(study) is None


def test_a_second_click_tries_a_failed_download_again(served):
    (served / "EuroSAT.zip").rename(served / "away")
    study = catalogue.open_example("land")
    runner.run_here(catalogue.pending(study))
    assert "EuroSAT" in catalogue.pending(study).status.error
    (served / "away").rename(served / "EuroSAT.zip")
    runner.run_here(catalogue.pending(catalogue.open_example("land")))
    assert len(store.load("land").sets) == 3
