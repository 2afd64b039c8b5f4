import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ood_engine import UserError
from ood_engine.data.items import Item
from ood_engine.storage.files import read_json, write_json
from ood_engine.workspace import study as studies
from ood_engine.workspace.study import ROLES, Study, edit
from tests.inputs import flat, full_disk, greys, write_tree

MARKER = """
import sys
from ood_engine.workspace.study import edit
print(flush=True)
for number in range(40):
    with edit(sys.argv[1]) as study:
        study.marks[f"process {number}"] = "fine"
"""


def test_create_rename_switch_and_delete(tmp_path):
    first, second = Study.create("Fruit"), Study.create(" Fruit\n")
    studies.rename(first.id, "../Fruit 2")
    assert studies.list_studies() == {first.id: "../Fruit 2", second.id: "Fruit 2"}
    with edit(first.id) as study:
        study.add_source("reference", str(write_tree(tmp_path, {"1.png": flat(1)})))
    studies.delete(first.id)
    assert list(studies.list_studies()) == [second.id]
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
    sets=st.lists(st.tuples(st.sampled_from(list(ROLES)), st.text(), st.text()), max_size=5),
    marks=st.dictionaries(st.text(), st.sampled_from(["novel", "fine"]), max_size=3),
    rate=st.floats(0.001, 0.5),
)
def test_a_study_reopens_as_it_was_saved(name, sets, marks, rate):
    with edit(Study.create(name).id) as study:
        for role, source, title in sets:
            study.add_source(role, source, title)
            study.sets[-1].pick([Item(title, path=f"{source}\udce9")])
        study.marks, study.false_alarm = marks, rate
    assert Study.load(study.id) == study
    assert len({spec.name for spec in study.sets}) == len(study.sets)


def test_tabs_and_processes_lose_none_of_each_others_changes():
    study_id = Study.create("Shared").id

    def mark(number):
        with edit(study_id) as study:
            study.marks[f"tab {number}"] = "novel"
        return Study.load(study_id).name

    with subprocess.Popen(
        [sys.executable, "-c", MARKER, study_id], stdout=subprocess.PIPE
    ) as other:
        other.stdout.readline()
        with ThreadPoolExecutor(4) as tabs:
            assert set(tabs.map(mark, range(40))) == {"Shared"}
    assert len(Study.load(study_id).marks) == 80


def test_a_full_disk_leaves_the_study_whole():
    study = Study.create("Before")
    with pytest.raises(OSError, match=r"study\.json"), full_disk():
        studies.rename(study.id, "After")
    assert Study.load(study.id) == study


def test_damaged_and_newer_studies_say_so_and_hide_no_other():
    whole, newer, cut = (Study.create(name) for name in "abc")
    file = newer.folder / "study.json"
    write_json(file, read_json(file) | {"format_version": 99, "more": 1})
    (cut.folder / "study.json").write_text("[]")
    assert list(studies.list_studies())[-1] == cut.id and whole.id in studies.list_studies()
    for study, cause in ((newer, "newer OOD Lens"), (cut, "damaged")):
        with pytest.raises(UserError, match=cause):
            Study.load(study.id)


def test_a_moved_workspace_keeps_its_uploads(workspace, tmp_path, monkeypatch):
    with edit(Study.create("Moved").id) as study:
        study.add_source(
            "reference", str(write_tree(study.folder / "uploads/a", {"1.png": flat(1)}))
        )
    monkeypatch.setenv("OOD_LENS_WORKSPACE", str(shutil.move(workspace, tmp_path / "é new")))
    assert greys(Study.load(study.id).sets[0].open()) == {1: None}


def test_removing_a_model_leaves_one_in_use():
    study = Study.create("Models")
    study.model = study.add_model("dinov2-small", {"source": "other"})
    assert study.model == "dinov2-small 2"
    study.remove_model(study.model)
    assert study.model == "dinov2-small"
    with pytest.raises(UserError, match="needs a model"):
        study.remove_model(study.model)
