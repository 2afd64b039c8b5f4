"""Windows cannot delete a file that any process has open."""

import shutil
from pathlib import Path

import psutil

from ood_engine.data import content
from ood_engine.data.sources import open_images
from ood_engine.workspace.study import store
from tests import samples
from tests.workspace.helpers import add, analysed


def open_files_of(study):
    files = (Path(file.path) for file in psutil.Process().open_files())
    return [file for file in files if file.is_relative_to(study.folder)]


def uploaded_zip(study, folder):
    return Path(shutil.make_archive(study.folder / "uploads/1/incoming", "zip", folder))


def test_a_job_leaves_no_upload_open(shapes):
    study = samples.shapes_study(shapes)
    add(study, "incoming", uploaded_zip(study, shapes / "novel"))
    analysed(study)
    assert open_files_of(study) == []


def test_an_upload_is_closed_before_it_is_discarded(shapes):
    study = store.create("Zips")
    upload = uploaded_zip(study, shapes / "novel")
    content.load(open_images(upload).items[0])
    assert open_files_of(study) == [upload]
    store.discard(study, [upload])
    assert (open_files_of(study), upload.exists()) == ([], False)


def test_what_could_not_be_deleted_with_its_study_goes_later(monkeypatch):
    kept, gone = store.create("Kept"), store.create("Gone")
    with monkeypatch.context() as in_use:
        in_use.setattr(shutil, "rmtree", lambda folder, ignore_errors: None)
        store.delete(gone.id)
    assert list(store.list_studies()) == [kept.id]
    store.create("Another")
    assert (gone.folder.exists(), kept.folder.exists()) == (False, True)
