import pandas as pd
import pytest

from ood_engine import UserError
from ood_engine.data.sources import open_images, open_reference
from tests.inputs import flat, greys, write_tree, write_zip

FILES = {"img/1.png": flat(1), "img/é 2.png": flat(2), "img/3.png": flat(3), "img/4.png": flat(4)}
CLASSES = {1: "NA", 2: "007", 3: "NA", 4: "007"}
ROWS = "img/1.png,NA\nimg/é 2.png,007\nimg/3.png,NA\nimg/4.png,007\n"


def listed(folder, content, name="list.csv", encoding="utf-8"):
    return open_images(write_tree(folder, FILES | {name: content.encode(encoding)}) / name)


@pytest.mark.parametrize(
    "content",
    [
        f"path,label\n{ROWS}",
        ROWS,
        f"\ufeffFile_Name;Class\r\n{ROWS.replace(',', ';')}",
        f"Photos of June\n\nfilename,category\n{ROWS}\n,\n",
        f"path,label\n{ROWS}".replace("é", "e\u0301"),
        f"photo,species\n{ROWS}",
        f"path,label\n{ROWS}".replace("/", "\\"),
        f"id,label\n{ROWS}".replace(".png", ""),
        "label,id,where\nNA,1,img/1.png\n007,2,img/é 2.png\nNA,3,img/3.png\n007,4,img/4.png\n",
    ],
)
def test_lists_as_people_write_them(tmp_path, content):
    assert greys(listed(tmp_path, content)) == CLASSES


def test_where_paths_start_from(tmp_path, monkeypatch):
    whole = ROWS.replace("img/", f"{tmp_path}/img/")
    assert greys(listed(tmp_path, f"path,label\n{whole}", "lists/a.csv")) == CLASSES
    assert greys(listed(tmp_path, f"path,label\n{ROWS.replace('img/', '')}", "img.csv")) == CLASSES
    with pytest.raises(UserError, match=r"lists \(img/1.png.*are not there"):
        listed(tmp_path, f"path,label\n{ROWS}", "lists/old/b.csv")
    monkeypatch.chdir(tmp_path)
    assert greys(open_images("lists/old/b.csv")) == CLASSES


@pytest.mark.parametrize("other", ["split,train,train,test,test", "score,0.1,0.2,0.3,0.4"])
def test_not_every_column_is_a_class(tmp_path, other):
    rows = map(",".join, zip(["path", *FILES], other.split(","), strict=True))
    assert greys(listed(tmp_path, "\n".join(rows))) == dict.fromkeys(CLASSES)


def test_numbered_classes_keep_their_order(tmp_path):
    images = listed(tmp_path, "path,label\nimg/1.png,10.0\nimg/3.png,2.0\nimg/4.png,\n")
    assert greys(images) == {1: "10", 3: "2", 4: None}
    assert images.class_order == [str(number) for number in range(11)]


def test_missing_files_and_blank_rows_do_not_vanish(tmp_path, detector):
    images = listed(tmp_path, "path,label\nimg/1.png,a\nimg/9.png,a\n,b\n")
    assert images.skipped == [("list.csv, row 3", "names no file")]
    table = detector.score(images)
    assert table.path.tolist() == ["img/1.png", "img/9.png"]
    assert table.error.fillna("").tolist() == ["", "No such file or directory"]


def test_a_table_without_files_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"no column of image files.*'age', 'height'"):
        listed(tmp_path, "age,height\n1,2\n")


def test_a_parquet_list(tmp_path):
    table = pd.DataFrame({"path": list(FILES), "label": list(CLASSES.values())})
    table.to_parquet(write_tree(tmp_path, FILES) / "a.parquet")
    assert greys(open_images(tmp_path / "a.parquet")) == CLASSES


@pytest.mark.parametrize("zipped", [False, True])
def test_a_list_among_its_images_gives_their_classes(tmp_path, zipped):
    tables = {"about.csv": b"a,b\n1,2", "labels.csv": f"file,label\n{ROWS}9.png,NA".encode()}
    files = FILES | tables | {"img/5.png": flat(5)}
    images = open_reference(
        write_zip(tmp_path / "a.zip", files) if zipped else write_tree(tmp_path, files)
    )
    assert greys(images) == CLASSES
    reasons = {name.rpartition("/")[2]: reason for name, reason in images.skipped}
    assert reasons.pop("about.csv").startswith("not an image")
    assert reasons == {
        "labels.csv": "gives the classes",
        "9.png": "listed, but not there",
        "5.png": "has no class",
    }


def test_class_folders_win_over_a_list(tmp_path):
    files = {"a/1.png": flat(1), "b/2.png": flat(2), "l.csv": b"path,label\na/1.png,x\nb/2.png,y"}
    assert greys(open_images(write_tree(tmp_path, files))) == {1: "a", 2: "b"}


def test_a_table_that_the_app_has_exported_gives_a_folder_no_classes(tmp_path):
    exported = b"path,prediction,score,p_value,flagged,set,label\n1.png,a,1,0.5,False,new,monday\n"
    folder = write_tree(tmp_path, FILES | {"flagged-scores.csv": exported})
    assert not open_images(folder).class_counts
