"""Whole downloads, laid out as the well-known data sets are."""

import io
import json
import os
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

from ood_engine import UserError
from ood_engine.data import content, download, masks, opened
from ood_engine.data.selection import Selection
from ood_engine.data.sources import open_images, open_reference, with_masks
from tests.inputs import encoded, flat, greys, mask, photo, write_tree, write_zip


def files_in(*folders, count=2, name="{}.png", make=photo):
    return {f"{f}/{name.format(n)}".lstrip("/"): make(n) for f in folders for n in range(count)}


MVTEC = files_in("b/train/good", "b/test/good", "b/test/cut", "b/test/hole") | files_in(
    "b/ground_truth/cut", "b/ground_truth/hole", name="{}_mask.png", make=mask
)
BESIDE = files_in("good", "crack", name="{}.jpg") | files_in("good", "crack", make=mask)


@pytest.fixture(params=["folder", "zip"])
def write(request, tmp_path):
    if request.param == "zip":
        return lambda files: write_zip(tmp_path / "data.zip", files)
    return lambda files: write_tree(tmp_path / "data", files)


def roles(path):
    return {part.name: part.role for part in download.scan(Selection(path)).parts}


def tail(item, parts=2):
    return "/".join(Path(item.name).parts[-parts:])


def labels(images):
    return {tail(item): item.label for item in images.items}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            MVTEC,
            {"b/train/good": "reference", "b/test/good": "known"}
            | dict.fromkeys(["b/test/cut", "b/test/hole"], "novel")
            | dict.fromkeys(
                ["b/ground_truth/cut/*_mask.png", "b/ground_truth/hole/*_mask.png"], "masks"
            ),
        ),
        (
            BESIDE,
            {"good": "reference", "crack": "novel", "good/*.png": "masks", "crack/*.png": "masks"},
        ),
        (
            files_in("a/train/ok", "a/test/ko", "b/train/ok", "b/test/ok"),
            {
                "a/train/ok": "reference",
                "a/test/ko": "novel",
                "b/train/ok": "reference",
                "b/test/ok": "known",
            },
        ),
        (
            files_in("train/ok", "train/bad", "val/ok", "val/bad", "test"),
            {
                "train/ok": "reference",
                "train/bad": "reference",
                "val/ok": "known",
                "val/bad": "known",
                "test": "incoming",
            },
        ),
        (
            files_in("train", "test/normal", "test/not normal"),
            {"train": "reference", "test/normal": "known", "test/not normal": "novel"},
        ),
        (
            files_in("train/a", "train/b", "figures", ""),
            {"train/a": "reference", "train/b": "reference", "figures": "ignore", ".": "ignore"},
        ),
        (files_in("reference", "known", "novel"), {r: r for r in ("reference", "known", "novel")}),
        (files_in("train/Cat", "test/cat"), {"train/Cat": "reference", "test/cat": "known"}),
        (files_in("good", "cut", ""), {"good": "reference", "cut": "novel", ".": "ignore"}),
        (files_in("car", "train"), {"car": "reference", "train": "reference"}),
        (files_in("mask", "no_mask"), {"mask": "reference", "no_mask": "reference"}),
    ],
)
def test_each_folder_gets_a_role(write, files, expected):
    path = write(files)
    assert roles(path) == expected
    # Each part takes its own images, and no other's.
    for part in download.scan(Selection(path)).parts:
        assert len(open_images(Selection(path, [part.name]))) == len(part.positions) == 2


def test_masks_are_no_photos_and_find_their_own(write):
    images = open_images(write(MVTEC))
    assert images.class_counts == {"cut": 2, "good": 4, "hole": 2}
    paired = {tail(i, 3): tail(m) for i in images.items if (m := images.mask_of(i))}
    assert paired == {
        f"test/{k}/{n}.png": f"{k}/{n}_mask.png" for k in ("cut", "hole") for n in "01"
    }


@pytest.mark.parametrize(
    "named", ["images/{}.bmp", "images/{}_GT.png", "images/mask_{}.png", "annotations/{}.png"]
)
def test_masks_however_they_are_named(write, named):
    files = files_in("images", name="{}.jpg") | {named.format(n): mask(n) for n in range(2)}
    images = open_reference(write(files))
    assert labels(images) == {"images/0.jpg": None, "images/1.jpg": None}
    for number, item in enumerate(images.items):
        assert np.argwhere(masks.read(images.mask_of(item))).min() == number


def test_masks_elsewhere_and_with_class_numbers(tmp_path):
    write_tree(tmp_path, files_in("new/a", "new/b") | {"m/b/1.png": encoded(np.eye(4, dtype="u1"))})
    images = with_masks(open_images(tmp_path / "new"), tmp_path / "m")
    (marked,) = filter(images.mask_of, images.items)
    assert tail(marked) == "b/1.png" and (masks.read(images.mask_of(marked)) == np.eye(4)).all()


def test_an_ambiguous_reference_is_refused_with_the_folder_that_would_do(write):
    path = write(MVTEC)
    with pytest.raises(UserError, match="b/test/cut, b/test/hole would count as known") as refusal:
        open_reference(path)
    assert [tail(item, 3) for item in open_reference(refusal.value.folder).items] == [
        "train/good/0.png",
        "train/good/1.png",
    ]
    assert len(open_reference(Selection(path, ["b/train", "b/test"]))) == 8


def test_a_good_class_beside_others_is_a_class_but_pointed_out(write):
    images = open_reference(write(files_in("ok", "rotten")))
    assert len(images) == 4 and "If rotten should be caught" in images.summary()


@pytest.mark.parametrize(
    "folders",
    [["images"], ["train_images", "TestSet"], ["ham_part_1", "ham_part_2"], ["imgs1", "imgs2"]],
)
def test_wrappers_and_splits_are_no_classes(write, folders):
    assert open_reference(write(files_in(*folders))).class_counts == {}


def test_the_file_filter(write):
    path = write(files_in("a", "b") | files_in("a", name="{}_thumb.PNG") | {"a/x.jpg": photo(5)})
    images = open_images(Selection(path, files="*.png, !*_thumb.*, !b/1.png"))
    assert set(labels(images)) == {"a/0.png", "a/1.png", "b/0.png"} and len(images.skipped) == 4


def test_classes_that_differ_in_case_are_one_but_letters_are_not(write):
    images = open_reference(write(files_in("Cat", "A", "a") | {"cat/0.png": photo(0)}))
    assert images.class_counts == {"A": 2, "Cat": 3, "a": 2} and "letter case" in images.summary()


NAMESAKES = {f"train/{n}.png": flat(n) for n in range(4)} | {
    f"test/{n}.png": flat(10 + n) for n in range(6)
}
TRAINED = {0: "a", 1: "b", 2: "a", 3: "b"}


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("train.csv", "{}.png"),
        ("train_labels.csv", "{}"),
        ("labels.csv", "train/{}.png"),
        ("labels.csv", "/content/drive/train/{}.png"),
        ("train/metadata.csv", "{}.png"),
    ],
)
def test_a_label_never_lands_on_a_namesake(write, name, row):
    # Row 4 has lost its file, but the test folder has one of that name.
    rows = "".join(f"{row.format(n)},{'ab'[n % 2]}\n" for n in range(5))
    dummy = "image,label\n" + "".join(f"{n}.png,0\n" for n in range(6))
    path = write(
        NAMESAKES | {name: f"image,label\n{rows}".encode(), "sample_submission.csv": dummy.encode()}
    )
    assert greys(open_images(path)) == TRAINED | dict.fromkeys(range(10, 16))
    assert greys(open_reference(path)) == TRAINED
    if path.is_dir() and not row.startswith("/"):
        listed = open_images(path / name)
        listed.items.pop()
        assert greys(listed) == TRAINED


def test_a_list_that_fits_two_folders_alike_is_not_guessed(write):
    path = write(NAMESAKES | {"labels.csv": b"image,label\n0.png,a\n1.png,b\n2.png,a\n3.png,b"})
    for source in [path, path / "labels.csv"][: 1 + path.is_dir()]:
        with pytest.raises(UserError, match=r"test, .*train alike.*--image-folder"):
            open_reference(source)
        assert greys(open_reference(Selection(source, image_folder="train"))) == TRAINED


def test_lists_that_disagree_are_named(write):
    lists = {"a.csv": b"path,label\n0.png,x\n1.png,y", "b.csv": b"path,label\n0.png,y\n1.png,x"}
    path = write({"0.png": flat(0), "1.png": flat(1)} | lists)
    with pytest.raises(UserError, match=r"a\.csv and b\.csv give .* different classes"):
        open_reference(path)
    assert greys(open_reference(Selection(path, list_file="b.csv"))) == {0: "y", 1: "x"}


def workbook(rows):
    stream = io.BytesIO()
    with pd.ExcelWriter(stream, engine="openpyxl") as writer:
        pd.DataFrame([["Read me"]]).to_excel(writer, sheet_name="About", index=False, header=False)
        pd.DataFrame(rows).to_excel(writer, sheet_name="Photos", index=False, header=False)
    return stream.getvalue()


def lines(header, row):
    return "\n".join([*filter(None, [header]), *(row(n, "ab"[n % 2]) for n in range(4))]).encode()


LISTS = {
    "one-hot.csv": lines(
        "image, a, b,is_valid", lambda n, c: f"my {n},{1 - n % 2},{n % 2}.0,{n // 2}"
    ),
    "spaces.txt": lines("", lambda n, c: f"my {n}.png {c}"),
    "headed.txt": lines("file  label  width", lambda n, c: f"my {n}.png  {c}  {n}"),
    "metadata.jsonl": lines("", lambda n, c: json.dumps({"file_name": f"my {n}.png", "label": c})),
    "sheet.xlsx": workbook([["File", "Class"], *([f"my {n}.png", "ab"[n % 2]] for n in range(4))]),
    "boxes.csv": lines("filename,x,y,w,h,class_id", lambda n, c: f"my {n}.png,1,{n % 3},5,5,{c}"),
    "splits.csv": lines(
        "photo,kind,set", lambda n, c: f"my {n}.png,{c},{['train', 'val'][n // 2]}"
    ),
}


@pytest.mark.parametrize("name", LISTS)
def test_lists_of_every_form_beside_their_image_folder(write, name):
    path = write({f"pictures/my {n}.png": flat(n) for n in range(4)} | {name: LISTS[name]})
    for source in [path, path / name][: 1 + path.is_dir()]:
        assert greys(open_reference(source)) == TRAINED


def test_columns_can_be_named_and_stay_reachable(write):
    table = lines("patient,name,dx", lambda n, c: f"p{n // 2},{n},{c}")
    path = write({f"day {n // 2}/{n}.png": flat(n) for n in range(4)} | {"about.csv": table})
    for source in [path, path / "about.csv"][: 1 + path.is_dir()]:
        images = open_reference(Selection(source, path_column="Name", label_column="dx"))
        assert greys(images) == TRAINED
        assert images.column("Patient", images.items[::-1]) == ["p1", "p1", "p0", "p0"]
    assert open_images(path).column("folder") == ["day 0", "day 0", "day 1", "day 1"]
    with pytest.raises(UserError, match="no column 'site'"):
        images.column("site")


def test_an_unclear_label_column_is_pointed_out(write):
    table = lines("path,patient,dx", lambda n, c: f"{n}.png,p{n // 2},{c}")
    images = open_reference(write({f"{n}.png": flat(n) for n in range(4)} | {"a.csv": table}))
    assert "without classes. If one of 'patient', 'dx'" in images.summary()


def test_valid_utf8_is_read_as_utf8(tmp_path):
    rows = "".join(f"{n}.png,{'pear' if n % 3 else '5 €'}\n" for n in range(24))
    write_tree(tmp_path, files_in("", count=24) | {"a.csv": f"path,label\n{rows}".encode()})
    assert open_images(tmp_path / "a.csv").class_counts == {"5 €": 8, "pear": 16}


def legacy_zip(path, files, encoding):
    """A zip as Windows writes it: names in its code page, without saying which."""
    spelled = {name.encode(encoding): data for name, data in files.items()}
    stand_ins = {name: str(n).encode() + b"x" * (len(name) - 1) for n, name in enumerate(spelled)}
    data = write_zip(path, {stand_ins[n].decode(): d for n, d in spelled.items()}).read_bytes()
    for name, stand_in in stand_ins.items():
        data = data.replace(stand_in, name)
    path.write_bytes(data)
    return path


def test_names_in_other_encodings_never_merge(tmp_path):
    # In Shift-JIS, the second byte of both 表 and 能 is a backslash.
    files = {"良表/表.png": flat(1), "良表/能.png": flat(2), "良能/表.png": flat(3)}
    archive = legacy_zip(tmp_path / "a.zip", files, "shift_jis")
    russian = {"кот/я.png": flat(1), "кот/ю.png": flat(2), "пёс/я.png": flat(3)}
    folder = write_tree(
        tmp_path / "b", {os.fsdecode(n.encode("cp1251")): d for n, d in russian.items()}
    )
    for source, encoding, names in (archive, "shift_jis", files), (folder, "cp1251", russian):
        images = open_reference(source)
        assert sorted(images.class_counts.values()) == [1, 2]
        assert len({item.name for item in images.items}) == 3
        assert set(map(tail, open_reference(Selection(source, encoding=encoding)).items)) == set(
            names
        )


def test_flat_zips_together_take_their_names(tmp_path):
    zips = [write_zip(tmp_path / f"{n}.zip", {"1.png": flat(len(n))}) for n in ("cats", "horses")]
    images = open_reference(zips)
    assert greys(images) == {4: "cats", 6: "horses"}
    assert list(map(tail, images.items)) == ["cats.zip/1.png", "horses.zip/1.png"]
    assert greys(open_reference(zips[:1])) == {4: None}


def test_threads_never_read_one_zip_at_once(tmp_path, monkeypatch):
    files = {f"{n:03}.png": photo(n) for n in range(40)}
    items = open_images(write_zip(tmp_path / "a.zip", files)).items
    stock, reading, overlaps = zipfile.ZipExtFile.read, [], []

    def watched(self, size):
        reading.append(self)
        time.sleep(0.001)
        overlaps.append(len(reading) > 1)
        reading.remove(self)
        return stock(self, size)

    monkeypatch.setattr(zipfile.ZipExtFile, "read", watched)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(content.load, items)) == list(files.values())
    assert overlaps and not any(overlaps)


def test_open_files_can_be_closed_and_are_opened_again(tmp_path):
    pd.DataFrame({"image": [flat(2)]}).to_parquet(tmp_path / "a.parquet")
    images = open_images(
        [write_zip(tmp_path / "a.zip", {"1.png": flat(1)}), tmp_path / "a.parquet"]
    )

    def held():
        return [f for f in psutil.Process().open_files() if Path(f.path).parent == tmp_path]

    assert set(greys(images)) == {1, 2} and len(held()) == 2
    opened.close_files(tmp_path)
    assert not held() and set(greys(images)) == {1, 2}
