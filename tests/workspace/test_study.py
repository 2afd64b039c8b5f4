import io
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ood_engine import UserError
from ood_engine.data.roles import Role
from ood_engine.storage.files import read_json, write_json
from ood_engine.workspace.study import adding, store
from ood_engine.workspace.study.sets import Files, SetSource
from ood_engine.workspace.study.store import edit
from ood_engine.workspace.study.uploads import Upload, store_images
from tests import samples
from tests.inputs import flat, full_disk, greys, write_tree

MARKER = """
import sys
from ood_engine.workspace.study.store import edit
print(flush=True)
for number in range(40):
    with edit(sys.argv[1]) as study:
        study.marks[f"process {number}"] = "fine"
"""


def test_create_rename_switch_and_delete(tmp_path):
    first, second = store.create("Fruit"), store.create(" Fruit\n")
    store.rename(first.id, "../Fruit 2")
    assert store.list_studies() == {first.id: "../Fruit 2", second.id: "Fruit 2"}
    with edit(first.id) as study:
        study.add_source("reference", str(write_tree(tmp_path, {"1.png": flat(1)})))
    store.delete(first.id)
    assert list(store.list_studies()) == [second.id]
    assert not first.folder.exists() and (tmp_path / "1.png").exists()
    for study_id, cause in {first.id: "has been deleted", "../x": "no such study"}.items():
        with pytest.raises(UserError, match=cause), edit(study_id):
            pass


@settings(
    max_examples=25,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    name=st.text(),
    sets=st.lists(st.tuples(st.sampled_from(list(Role)), st.text(), st.text()), max_size=5),
    marks=st.dictionaries(st.text(), st.sampled_from(["novel", "fine"]), max_size=3),
    rate=st.floats(0.001, 0.5),
)
def test_a_study_reopens_as_it_was_saved(name, sets, marks, rate):
    with edit(store.create(name).id) as study:
        for role, source, title in sets:
            files = Files(f"{source}\udce9", title)
            study.add_set(title, role).sources.append(SetSource(title, files))
        study.marks, study.false_alarm = marks, rate
    assert store.load(study.id) == study
    assert len({spec.name for spec in study.sets}) == len(study.sets)


def test_tabs_and_processes_lose_none_of_each_others_changes():
    study_id = store.create("Shared").id

    def mark(number):
        with edit(study_id) as study:
            study.marks[f"tab {number}"] = "novel"
        return store.load(study_id).name

    with subprocess.Popen(
        [sys.executable, "-c", MARKER, study_id], stdout=subprocess.PIPE
    ) as other:
        other.stdout.readline()
        with ThreadPoolExecutor(4) as tabs:
            assert set(tabs.map(mark, range(40))) == {"Shared"}
    assert len(store.load(study_id).marks) == 80


def test_a_full_disk_leaves_the_study_whole():
    study = store.create("Before")
    with pytest.raises(OSError, match=r"study\.json"), full_disk():
        store.rename(study.id, "After")
    assert store.load(study.id) == study


def test_damaged_and_newer_studies_say_so_and_hide_no_other():
    whole, newer, cut = (store.create(name) for name in "abc")
    file = newer.folder / "study.json"
    write_json(file, read_json(file) | {"format_version": 99, "more": 1})
    (cut.folder / "study.json").write_text("[]")
    assert list(store.list_studies())[-1] == cut.id and whole.id in store.list_studies()
    for study, cause in ((newer, "newer OOD Lens"), (cut, "damaged")):
        with pytest.raises(UserError, match=cause):
            store.load(study.id)


def test_a_moved_workspace_keeps_its_uploads(workspace, tmp_path, monkeypatch):
    with edit(store.create("Moved").id) as study:
        study.add_source(
            "reference", str(write_tree(study.folder / "uploads/a", {"1.png": flat(1)}))
        )
    monkeypatch.setenv("OOD_LENS_WORKSPACE", str(shutil.move(workspace, tmp_path / "é new")))
    assert greys(store.load(study.id).sets[0].open()) == {1: None}


def test_removing_a_model_leaves_one_in_use():
    study = store.create("Models")
    study.use_model(study.add_model("dinov2-small", {"source": "other"}).id)
    assert study.model.name == "dinov2-small 2"
    study.remove_model(study.model_id)
    assert study.model.name == "dinov2-small"
    with pytest.raises(UserError, match="needs a model"):
        study.remove_model(study.model_id)


def test_an_action_from_a_stale_tab_touches_nothing_of_the_same_name():
    first, second = store.create("A"), store.create("B")
    for study in (first, second):
        (upload,) = store_images(study, [Upload("1.png", io.BytesIO(flat(1)))])
        adding.add_images(study.id, Role.KNOWN, [upload])
    drawn = store.load(first.id).sets[0].id
    store.delete(first.id)
    for study, cause in (first, "has been deleted"), (second, "has been removed"):
        with pytest.raises(UserError, match=cause), edit(study.id) as stored:
            stored.remove_set(drawn)
    assert greys(store.load(second.id).sets[0].open()) == {1: None}


def test_one_folder_is_not_added_twice_however_it_is_named(study, shapes, tmp_path):
    (tmp_path / "link").symlink_to(shapes / "known")
    for path in (shapes / "known", shapes / "novel/../known", tmp_path / "link"):
        with pytest.raises(UserError, match="in the study already"):
            adding.add_images(study.id, Role.KNOWN, [path])


def test_loose_photos_join_a_reference_with_classes_under_a_class(study, tmp_path):
    loose = write_tree(tmp_path, {"1.png": flat(1), "2.png": flat(2)})
    with pytest.raises(UserError, match="Name a class"):
        adding.add_images(study.id, Role.REFERENCE, [loose])
    adding.add_images(study.id, Role.REFERENCE, [loose], "grey")
    assert store.load(study.id).reference.open().class_counts["grey"] == 2


def test_a_flat_reference_gets_a_class_when_classes_join_it(shapes, tmp_path):
    study = store.create("Flat")
    adding.add_images(study.id, Role.REFERENCE, [write_tree(tmp_path, {"1.png": flat(1)})])
    adding.add_images(study.id, Role.REFERENCE, [shapes / "novel"], "grey")
    counts = store.load(study.id).reference.open().class_counts
    assert counts == {"grey": 1, "white": 15, "yellow": 15}


def test_features_do_not_join_pictures(study, tmp_path):
    rows = samples.write_features(tmp_path / "a.npz", samples.clusters([4])[0])
    with pytest.raises(UserError, match="cannot share a study"):
        adding.add_images(study.id, Role.INCOMING, [rows])
