import base64
import io
import json
import zipfile
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from ood_engine import UserError
from ood_engine.data.items import Item
from ood_engine.monitoring import handoff
from ood_engine.monitoring.labels import read_labels


def packed(write, timeline, count=12):
    write(stream := io.BytesIO(), timeline, handoff.best_for_labelling(timeline, count), None)
    return zipfile.ZipFile(stream)


def returned(timeline, name, content):
    images = timeline.verdicts.images
    found = read_labels(name, content, images, images.classes)
    names = handoff.relative_names(images)
    return found, {file: label for label, rows in found.rows.items() for file in names.iloc[rows]}


def test_the_best_are_suspicious_varied_and_not_yet_marked(followed):
    names = followed.verdicts.rows.name
    best = handoff.best_for_labelling(followed, 8)
    assert len(set(best)) == 8 and followed.verdicts.flagged[best].all()
    assert all(names.iloc[best].str.contains(sort).any() for sort in ("new_", "dark_"))
    marked = np.isin(np.arange(len(names)), best)
    assert not marked[handoff.best_for_labelling(followed, 8, marked)].any()


def test_the_zip_keeps_files_and_folders_and_its_manifest_comes_back(followed, week):
    archive = packed(handoff.write_zip, followed)
    manifest = pd.read_csv(archive.open("manifest.csv"), dtype=str)
    files = manifest.file.str.removeprefix("images/")
    assert len(manifest) == 12 and files.str[:10].equals(manifest.batch)
    assert all(archive.read(f"images/{file}") == (week / file).read_bytes() for file in files)
    with pytest.raises(UserError, match="holds no labels"):
        returned(followed, "manifest.csv", archive.read("manifest.csv"))
    manifest.loc[:2, "label"] = ["Novel", " RED", "lemon"]
    expected = dict(zip(files, ["novel", "red", "lemon"], strict=False))
    for table in (manifest, manifest[["file", "label"]]):
        saved = table.to_csv(index=False, sep=";").encode("utf-16")
        assert returned(followed, "manifest.csv", saved)[1] == expected


def test_no_label_goes_to_an_image_that_may_not_be_meant(followed):
    rows = ["usual_20.png,red", "gone.png,red", "2027-03-01\\usual_00.png,red"]
    rows += ["2027-03-02/usual_00.png,red", "2027-03-02/usual_00.png,blue"]
    found, labels = returned(followed, "mine.csv", "\n".join(["File,Label", *rows]).encode())
    assert labels == {"2027-03-01/usual_00.png": "red"}
    assert found.unmatched == ["usual_20.png", "gone.png"] and len(found.disputed) == 1
    replaced = f"file,label,digest\n2027-03-01/usual_00.png,red,{'a' * 32}".encode()
    with pytest.raises(UserError, match="is among the study's images"):
        returned(followed, "manifest.csv", replaced)


def test_label_studio_gets_pictures_and_its_exports_come_back(followed):
    archive = packed(handoff.write_label_studio, followed, 3)
    tasks, view = (
        json.loads(archive.read("tasks.json")),
        ElementTree.XML(archive.read("config.xml")),
    )
    choices = [choice.get("value") for choice in view.iter("Choice")]
    assert choices == ["novel", "blue", "green", "red", "fine"]
    for task in tasks:
        address = task["data"][view.find("Image").get("value").removeprefix("$")]
        assert Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2]))).size == (48, 48)

    def annotation(choice, **more):
        result = {"from_name": "label", "to_name": "image", "type": "choices"}
        return {"result": [result | {"value": {"choices": [choice]}}], **more}

    tasks[0]["annotations"] = [
        annotation("novel", updated_at="2"),
        annotation("red", updated_at="1"),
    ]
    tasks[1]["annotations"] = [annotation("red")]
    tasks[2]["annotations"] = [annotation("red", was_cancelled=True)]
    expected = {tasks[0]["data"]["file"]: "novel", tasks[1]["data"]["file"]: "red"}
    flat = [task["data"] | {"label": expected.get(task["data"]["file"])} for task in tasks]
    flat[0]["image"] += "A" * 200_000
    exports = {
        "full.json": json.dumps(tasks),
        "min.json": json.dumps(flat),
        "flat.csv": pd.DataFrame(flat).to_csv(index=False),
    }
    for name, content in exports.items():
        assert returned(followed, name, content.encode())[1] == expected
    for content in (b"{", b"[1]", b"[]", b'{"data": {}, "annotations": [3]}'):
        with pytest.raises(UserError):
            returned(followed, "bad.json", content)


def test_files_of_one_name_do_not_replace_each_other():
    items = [Item("a", data=b"1"), Item("gone", path="/nowhere"), Item("b", data=b"2")]
    with zipfile.ZipFile(io.BytesIO(), "w") as archive:
        written = handoff.write_originals(archive, items, ["x.png", "y.png", "X.png"], None)
    assert written == ["x.png", None, "X_.png"]


def test_labels_that_another_program_has_saved_mean_the_same(followed):
    """pandas writes 1 as 1.0 beside a blank, R writes a blank as NA, and macOS parts accents."""
    said = ["1.0", "NA", "#N/A", "nan", "?", "cre\u0300me", "'+ve", "N/A"]
    rows = [f"2027-03-01/usual_0{number}.png,{label}" for number, label in enumerate(said)]
    content, images = "\n".join(["file,label", *rows]).encode(), followed.verdicts.images
    found = read_labels("saved.csv", content, images, ["1", "crème", "+ve", "N/A"])
    sizes = {label: len(rows) for label, rows in found.rows.items()}
    assert sizes == {"1": 1, "crème": 1, "+ve": 1, "N/A": 1}


def test_with_nothing_left_to_label_the_zips_are_empty(followed):
    rows = handoff.best_for_labelling(followed, 8, marked=followed.incoming)
    handoff.write_label_studio(stream := io.BytesIO(), followed, rows, None)
    assert json.loads(zipfile.ZipFile(stream).read("tasks.json")) == []
