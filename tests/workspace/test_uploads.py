import io
import os

import pytest

from ood_engine import Detector
from ood_engine.data.sources import open_images
from ood_engine.workspace.study import adding, store, uploads
from ood_engine.workspace.study.fingerprint import fingerprint
from ood_engine.workspace.study.store import edit
from ood_engine.workspace.study.uploads import Upload, store_file, store_images
from tests import samples
from tests.data.test_parquet import embedded, write_shard
from tests.inputs import flat, full_disk, greys, write_tree, write_zip
from tests.workspace.helpers import analysed


@pytest.fixture
def study():
    return store.create("Uploads")


def stored(study, files):
    return store_images(study, [Upload(name, io.BytesIO(data)) for name, data in files.items()])


def test_a_folder_keeps_its_classes_and_a_zip_its_name(study):
    packed = write_zip(io.BytesIO(), {"c/3.png": flat(3)}).getvalue()
    sources = stored(study, {"फल/a/1.png": flat(1), "फल/b/2.png": flat(2), "किताब.zip": packed})
    assert {path.name: greys(open_images(path)) for path in sources} == {
        "फल.zip": {1: "a", 2: "b"},
        "किताब.zip": {3: "c"},
    }


def test_a_list_stays_with_the_images_that_came_with_it(study):
    files = {"1.png": flat(1), "2.png": flat(2), "l.csv": b"path,label\n1.png,a\n2.png,b"}
    (source,) = stored(study, files)
    assert greys(open_images(source)) == {1: "a", 2: "b"}


def test_shards_make_one_source(study, tmp_path):
    shards = [write_shard(tmp_path / f"{n}.parquet", embedded(n), [n]) for n in (0, 1)]
    (source,) = stored(study, {f"set/{s.stem}/train.parquet": s.read_bytes() for s in shards})
    assert source.name == "set" and greys(open_images(source)) == {0: "pear", 1: "apple"}


@pytest.mark.parametrize("name", ["../../x.pt", "/x.pt", "..\\x.pt", "..", "a\0b", "犬" * 300])
def test_names_never_become_paths(study, name):
    path = store_file(study, Upload(name, io.BytesIO(b"weights")))
    (packed,) = stored(study, {name: flat(1)})
    assert path.read_bytes() == b"weights"
    assert {p.resolve().parents[1] for p in (path, packed)} == {study.folder.resolve() / "uploads"}


def test_an_upload_goes_with_its_last_user(study, tmp_path):
    (upload,), outside = stored(study, {"1.png": flat(1)}), write_tree(tmp_path, {"2.png": flat(2)})
    weights = store_file(study, Upload("a.pt", io.BytesIO(b"weights")))
    with edit(study.id) as changed:
        first = changed.add_source("incoming", str(upload), "first")
        other = changed.add_source("incoming", str(outside), "outside")
        second = changed.add_source("known", str(upload))
        model = changed.add_model("mine", {"source": str(weights)})
    with edit(study.id) as changed:
        changed.remove_source(first.id)
        changed.remove_source(other.id)
    assert greys(changed.sets[0].open()) == {1: None} and (outside / "2.png").exists()
    with edit(study.id) as changed:
        changed.remove_source(second.id)
    assert not upload.parent.exists() and weights.exists()
    with edit(study.id) as changed:
        changed.remove_model(model.id)
    assert not list((study.folder / "uploads").iterdir())


def test_a_trained_model_goes_when_it_is_removed(study):
    folder = write_tree(study.folder / "models", {"a.model": b"a", "b.model": b"b"})
    with edit(study.id) as changed:
        models = [
            changed.add_model(name, {"source": str(folder / f"{name}.model")}) for name in "ab"
        ]
    with edit(study.id) as changed:
        changed.remove_model(models[0].id)
    assert [file.name for file in folder.iterdir()] == ["b.model"]


def test_uploads_that_were_never_added_are_swept_after_a_day(study):
    forgotten, added, recent = paths = [stored(study, {"1.png": flat(1)})[0] for _ in range(3)]
    uploads.stage(paths)
    study.add_source("novel", str(added))
    for file in [*forgotten.parent.iterdir(), *added.parent.iterdir()]:
        os.utime(file, (0, 0))
    uploads.sweep(study)
    assert not forgotten.parent.exists() and added.exists() and recent.exists()


def test_a_full_disk_leaves_no_half_upload(study):
    with pytest.raises(OSError, match=r"a\.zip"), full_disk(100):
        stored(study, {"a.zip": bytes(1000)})
    assert not list(study.folder.glob("uploads/*/*"))


@pytest.mark.parametrize("source", ["", "list.csv"])
def test_a_fingerprint_follows_the_images_and_nothing_else(tmp_path, source):
    def now():
        return fingerprint(str(tmp_path / source), since=float("inf"))

    write_tree(tmp_path, {"a/1.png": flat(1), "list.csv": b"path\na/1.png"})
    before = now()
    write_tree(tmp_path, {"a/.DS_Store": b"x"})
    assert now() == before
    write_tree(tmp_path, {"a/1.png": flat(2) + b"\0"})
    assert fingerprint(str(tmp_path / source), since=0) == before
    assert now() != before


def test_loose_files_are_called_by_their_names(study):
    loose = [Upload(name, io.BytesIO(flat(1))) for name in ("kiwi.png", "lime.png", "plum.png")]
    assert [path.stem for path in store_images(study, loose)] == ["kiwi.png and 2 more"]


def test_an_adopted_detector_brings_its_method_even_a_costly_one(shapes, tmp_path):
    study = samples.shapes_study(shapes)
    saved = Detector.fit(shapes / "reference", shapes / "tiny.model", "odin", 0.1, temperature=7)
    saved.save(file := tmp_path / "saved")
    adding.adopt(study.id, saved, Upload(file.name, io.BytesIO(file.read_bytes())))
    verdicts = analysed(study)
    assert (verdicts.method.name, verdicts.false_alarm) == ("odin", 0.1)
    assert verdicts.method.settings["temperature"] == 7
