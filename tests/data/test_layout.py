import os
import tempfile
import unicodedata
import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ood_engine import UserError
from ood_engine.data import content, limits
from ood_engine.data.layout import class_labels
from ood_engine.data.sources import open_images, open_reference, require_images
from tests.inputs import flat, greys, refusals_when_damaged, write_tree, write_zip

CLASSES = ["cat", "Red apple", "犬", "café", "кошка", "قطة", "a.b", "007", "test tube", "=1+1"]
WRAPPERS = [[], ["data"], ["My photos (2)", "export"], ["ünï"]]
SPLITS = [[""], ["train"], ["train", "test"], ["Train", "Val"], ["seg_train", "seg_test"]]
ENDINGS = [".png", ".PNG", ".jpg", ".JPEG", ".txt", ""]
JUNK = ["Thumbs.db", ".DS_Store", "._photo.jpg", "desktop.ini", "notes.txt", ".git/a.png"]


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    classes=st.lists(st.sampled_from(CLASSES), min_size=2, max_size=4, unique=True),
    wrapper=st.sampled_from(WRAPPERS),
    splits=st.sampled_from(SPLITS),
    zipped=st.booleans(),
    random=st.randoms(use_true_random=False),
)
def test_a_messy_tree_gives_the_classes_of_a_clean_one(classes, wrapper, splits, zipped, random):
    files, expected = {}, {}
    for split in splits:
        for name in classes:
            spelled = unicodedata.normalize(random.choice(["NFC", "NFD"]), name)
            folder = [*wrapper, split, spelled, random.choice(["", "day 1"])]
            grey = len(expected)
            file = "/".join(filter(None, [*folder, f"фото {grey}{random.choice(ENDINGS)}"]))
            files[file], expected[grey] = flat(grey), name
            files[f"__MACOSX/{file}"] = b"\0\5\26\7"
            files[(Path(*folder[: random.randint(0, 4)]) / random.choice(JUNK)).as_posix()] = b"x"
    with tempfile.TemporaryDirectory() as scratch:
        place = Path(scratch)
        images = open_reference(
            write_zip(place / "a.ZIP", files) if zipped else write_tree(place, files)
        )
        assert greys(images) == expected
        # Whatever is not an image is reported, itself or by a folder above it.
        named = {name.removeprefix(f"{place}/") for name, _ in images.skipped}
        named |= {item.name.removeprefix(f"{place}/") for item in images.items}
        for file in map(Path, files):
            assert named & {str(path) for path in (file, *file.parents)}


@pytest.mark.parametrize(
    ("folders", "labels"),
    [
        (["", ""], [None, None]),
        (["car", "train"], ["car", "train"]),
        (["train/car", "train/train", "test/train"], ["car", "train", "train"]),
        (["car/train", "car/test", "bus/train"], ["car", "car", "bus"]),
        (["train", "test"], [None, None]),
        (["train/cat", "train/dog", "test"], ["cat", "dog", None]),
        (["all", "all/cat", "all/dog"], [None, "cat", "dog"]),
        (["only"], ["only"]),
        (["training_set/training_set/a", "test_set/test_set/b"], ["a", "b"]),
    ],
)
def test_which_folder_is_the_class(folders, labels):
    assert class_labels([Path(folder).parts for folder in folders]) == labels


def test_a_reference_skips_strays_but_does_not_guess(tmp_path):
    write_tree(tmp_path, {"a/1.png": flat(1), "b/2.png": flat(2), "cover.png": flat(3)})
    images = open_reference(tmp_path)
    assert greys(images) == {1: "a", 2: "b"}
    assert images.skipped == [(str(tmp_path / "cover.png"), "has no class")]
    assert images.summary() == "2 images in 2 classes: a (1), b (1)"
    write_tree(tmp_path, {"4.png": flat(4), "5.png": flat(5)})
    with pytest.raises(UserError, match="have no class"):
        open_reference(tmp_path)


def test_links_are_followed_and_odd_files_reported(tmp_path):
    write_tree(tmp_path, {"elsewhere/1.png": flat(1), "tree/b/2.png": flat(2)})
    tree = tmp_path / "tree"
    (tree / "a").symlink_to(tmp_path / "elsewhere")
    (tree / "b/loop").symlink_to(tree)
    (tree / "b/gone.png").symlink_to(tmp_path / "nothing")
    (tree / "b" / os.fsdecode(b"caf\xe9.png")).write_bytes(flat(3))
    images = open_images(tree)
    assert greys(images) == {1: "a", 2: "b", 3: "b"}
    assert images.items[-1].name.endswith("caf\\xe9.png")
    assert {Path(name).name: why for name, why in images.skipped} == {
        "gone.png": "a link to nothing",
        "loop": "a link back to a folder above it",
    }


def test_a_folder_that_cannot_be_opened_is_reported(tmp_path, monkeypatch):
    write_tree(tmp_path, {"a/1.png": flat(1), "locked/2.png": flat(2)})
    scandir = os.scandir

    def refusing(path):
        if path.endswith("locked"):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", refusing)
        images = open_images(tmp_path)
    assert len(images) == 1 and "Permission denied" in images.skipped[0].reason


def test_one_bad_file_stops_nothing_and_keeps_its_row(detector, tmp_path):
    files = {"good.png": flat(9), "cut.png": flat(9)[:45], "empty.jpg": b"", "bad.zip": b"PK"}
    write_tree(tmp_path, files)
    os.mkfifo(tmp_path / "pipe.png")
    names = [*files, "pipe.png", "missing.png"]
    table = detector.score([tmp_path / name for name in names])
    causes = ["", "damaged", "empty file", "not a zip", "not a regular file", "no file or folder"]
    assert [Path(path).name for path in table.path] == names
    assert all(cause in error for cause, error in zip(causes, table.error.fillna(""), strict=True))
    assert table.flagged.isna().tolist() == [False] + [True] * 5


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("missing", "no file or folder"),
        ("empty", "Found no images in it. Skipped .*notes.txt: not an image"),
        ("a.tar.gz", "only zips"),
        ("a.zip", "not a zip"),
    ],
)
def test_a_source_without_images_says_why(tmp_path, name, cause):
    write_tree(tmp_path, {"empty/notes.txt": b"hello", "a.tar.gz": b"x", "a.zip": b"x"})
    with pytest.raises(UserError, match=cause):
        require_images(tmp_path / name, "it")


def test_no_zip_entry_lands_anywhere(tmp_path, workspace):
    names = ["../../a/1.png", f"{tmp_path}/../2.png", "b\\..\\3.png"]
    archive = write_zip(tmp_path / "a.zip", {name: flat(n) for n, name in enumerate(names)})
    images = open_images(archive)
    assert set(greys(images)) == {0, 1, 2}
    assert not [item for item in images.items if ".." in item.name or item.name[0] == "/"]
    assert list(tmp_path.iterdir()) == [archive] and not list(workspace.iterdir())
    assert not (tmp_path.parent / "2.png").exists()


def patched_zip(path, offset, value):
    """A zip of one image, with a field of its directory entry overwritten."""
    data = bytearray(write_zip(path, {"é/1.png": flat(1)}).read_bytes())
    at = data.index(b"PK\1\2") + offset
    data[at : at + len(value)] = value
    if offset == 8:  # the flags are in the local header too
        data[6:8] = value
    path.write_bytes(data)
    return path


def test_utf8_names_without_their_flag_are_read(tmp_path):
    assert greys(open_images(patched_zip(tmp_path / "a.zip", 8, b"\0\0"))) == {1: "é"}


@pytest.mark.parametrize(
    ("offset", "value", "cause"), [(8, b"\1\0", "password"), (10, b"\t", "64")]
)
def test_zips_that_cannot_be_read_are_refused_at_once(tmp_path, offset, value, cause):
    with pytest.raises(UserError, match=cause):
        open_images(patched_zip(tmp_path / "a.zip", offset, value))


def test_a_huge_entry_is_refused_unread(tmp_path):
    (item,) = open_images(patched_zip(tmp_path / "a.zip", 24, b"\0\0\0\xf0")).items
    with pytest.raises(UserError, match="2 GB a file"):
        content.load(item)


@pytest.mark.parametrize("limit", ["MAX_ENTRIES", "MAX_DEPTH", "MAX_ARCHIVE_BYTES"])
def test_limits_give_a_clear_refusal(tmp_path, monkeypatch, limit):
    files = {f"a/b/c/d/{number}.png": flat(number) for number in range(4)}
    sources = [write_zip(tmp_path / "a.zip", files), write_tree(tmp_path / "tree", files)]
    assert [len(open_images(source)) for source in sources] == [4, 4]
    monkeypatch.setattr(limits, limit, 3)
    for source in sources[: 1 if limit == "MAX_ARCHIVE_BYTES" else 2]:
        with pytest.raises(UserError, match="more than the limit"):
            open_images(source)


@pytest.mark.parametrize("compression", [zipfile.ZIP_DEFLATED, zipfile.ZIP_LZMA])
def test_a_damaged_zip_gives_user_errors_only(tmp_path, compression):
    whole = write_zip(tmp_path / "a.zip", {"a/1.png": flat(1), "a/2": flat(2)}, compression)
    assert refusals_when_damaged(whole, 150) > 75


def test_a_replaced_zip_is_read_anew(tmp_path):
    for grey in (1, 2):
        archive = write_zip(tmp_path / "a.zip", {f"{'a' * grey}.png": flat(grey)})
        assert greys(open_images(archive)) == {grey: None}
