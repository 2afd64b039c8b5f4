import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ood_engine.data import parquet
from ood_engine.data.sources import open_images
from tests.inputs import flat, greys, refusals_when_damaged, write_tree

IMAGE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])


def write_shard(path, cells, labels, image="image", label="label", names=("pear", "apple")):
    """As `datasets` writes it: class numbers, and their names in the schema's metadata."""
    features = {image: {"_type": "Image"}, label: {"names": names, "_type": "ClassLabel"}}
    table = pa.table({image: pa.array(cells, IMAGE), label: labels})
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    path.parent.mkdir(exist_ok=True)
    pq.write_table(table.replace_schema_metadata(metadata), path, row_group_size=2)
    return path


def embedded(*values, named=False):
    return [{"bytes": flat(value), "path": f"{value}.png" if named else None} for value in values]


@pytest.mark.parametrize("columns", [("image", "label"), ("img", "fine_label"), ("scan", "fruit")])
def test_images_and_class_names(tmp_path, monkeypatch, columns):
    monkeypatch.setattr(parquet, "_KEPT_BYTES", 1)
    file = write_shard(tmp_path / "a.parquet", embedded(*range(5)), [1, 0, 0, 1, -1], *columns)
    images = open_images(file)
    assert greys(images) == {0: "apple", 1: "pear", 2: "pear", 3: "apple", 4: None}
    assert images.class_order == ["pear", "apple"] and images.items[3].name == "a.parquet#3"


def test_a_downloaded_repository_of_shards(tmp_path):
    write_tree(tmp_path, {"README.md": b"# Fruit"})
    write_shard(tmp_path / "data/train-00000-of-00002.parquet", embedded(1, named=True), [0])
    write_shard(tmp_path / "data/train-00001-of-00002.parquet", embedded(2, named=True), [1])
    images = open_images(tmp_path)
    assert greys(images) == {1: "pear", 2: "apple"}
    assert [item.name for item in images.items] == ["1.png", "2.png"]
    assert images.skipped == [(str(tmp_path / "README.md"), "not an image")]


def test_plain_bytes_and_text_labels(tmp_path):
    pq.write_table(pa.table({"jpg": [flat(1), flat(2)], "Class": [*"ab"]}), tmp_path / "a.parquet")
    assert greys(open_images(tmp_path / "a.parquet")) == {1: "a", 2: "b"}


def test_images_that_were_left_in_their_files(tmp_path):
    write_tree(tmp_path, {"1.png": flat(1), "2.png": flat(2)})
    cells = [{"path": "1.png"}, {"path": str(tmp_path / "2.png")}]
    images = open_images(write_shard(tmp_path / "a.parquet", cells, [0, 1]))
    assert greys(images) == {1: "pear", 2: "apple"}


def test_bad_rows_keep_their_place(tmp_path, detector):
    cells = [*embedded(1), None, {"bytes": b"text"}]
    table = detector.score(write_shard(tmp_path / "a.parquet", cells, [0, 0, 0]))
    assert table.error.fillna("").str[:12].tolist() == ["", "empty file", "not an image"]


def test_damage_gives_user_errors_only(tmp_path):
    whole = write_shard(tmp_path / "a.parquet", embedded(1, 2, 3), [0, 1, 0])
    assert refusals_when_damaged(whole, 80) > 30
