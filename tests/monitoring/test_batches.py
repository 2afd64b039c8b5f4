import datetime
import os

import numpy as np
import pytest
from PIL import ExifTags, Image

from ood_engine import UserError, judge
from ood_engine.monitoring.batches import days_in
from ood_engine.monitoring.follow import follow
from tests import samples


def write(folder, names, taken=()):
    rng = np.random.default_rng(0)
    for position, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        exif = Image.Exif()
        if position < len(taken):
            exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = taken[position]
        samples.disc(samples.KNOWN["red"], rng).save(folder / name, exif=exif)
    return folder


def batches(detector, by="auto", **sets):
    verdicts = judge(detector, incoming=sets)
    found = follow(detector.model, verdicts, by).batches
    files = [os.path.basename(name) for name in verdicts.rows.name]
    return found.names, {file: found.names[n] for file, n in zip(files, found.of_row, strict=True)}


@pytest.mark.parametrize(
    "names",
    [
        ("2027-02-28", "2027-03-01"),
        ("20270228", "20270301_120000"),
        ("trap 2027_2_28", "2027-03-01T08:00:00Z"),
        ("28.02.2027", "01.03.2027"),
        ("2/28/2027 23:00", "3/1/2027 01:00"),
        ("28 February 2027", "Mar 1, 2027"),
    ],
)
def test_days_are_read_as_people_write_them(names):
    assert list(days_in(names).values()) == [datetime.date(2027, 2, 28), datetime.date(2027, 3, 1)]


def test_unclear_days_take_the_shortest_span_and_other_numbers_are_none():
    assert {day.month for day in days_in(["03-04-2027", "03-05-2027"]).values()} == {3}
    assert {day.month for day in days_in(["03-04-2027", "04-04-2027"]).values()} == {4}
    assert not days_in(["20271399", "lot 120270301", "camera 2027"])


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        (["2027-03-02/north", "2027-03-01/south", "2027-03-01"], ["2027-03-01", "2027-03-02"]),
        (["north/2027-03-02", "south/2027-03-01", "."], ["no date", "2027-03-01", "2027-03-02"]),
        (["2027/03/01", "2027/03/02"], ["2027-03-01", "2027-03-02"]),
        (["day 10/a", "day 9/a", "day 9/b"], ["day 9", "day 10"]),
        (["red", "green"], ["camera"]),
    ],
)
def test_subfolders_are_batches_unless_they_are_classes(detector, tmp_path, folders, expected):
    write(tmp_path, [f"{folder}/{number}.jpg" for number, folder in enumerate(folders)])
    assert batches(detector, camera=tmp_path)[0] == expected


def test_sets_that_are_named_by_their_days_are_those_days(detector, tmp_path):
    sets = {
        day: write(tmp_path / n, ["a.jpg"]) for n, day in (("a", "2027-03-02"), ("b", "2027-3-1"))
    }
    found = follow(detector.model, judge(detector, incoming=sets)).batches
    assert (found.by, found.names) == ("set", ["2027-03-01", "2027-03-02"])


def test_the_day_comes_from_exif_or_else_from_the_file(detector, tmp_path):
    taken = ["2026:12:31 23:59:00", "2027:01:01 00:01:00", "0000:00:00 00:00:00"]
    write(tmp_path, ["a.jpg", "b.jpg", "c.jpg"], taken)
    for file in tmp_path.iterdir():
        os.utime(file, (noon := datetime.datetime(2027, 2, 2, 12).timestamp(), noon))
    expected = {"a.jpg": "2026-12-31", "b.jpg": "2027-01-01", "c.jpg": "2027-02-02"}
    assert batches(detector, camera=tmp_path)[1] == expected
    assert batches(detector, "file-time", camera=tmp_path)[0] == ["2027-02-02"]


def test_any_column_of_a_list_can_give_the_batches(detector, tmp_path):
    write(tmp_path, ["a.jpg", "b.jpg", "c.jpg"])
    (listed := tmp_path / "list.csv").write_text(
        "path,Date,line\na.jpg,2027-03-02 08:00,B\nb.jpg,2027-03-02 09:00,A\nc.jpg,2027-03-01,\n"
    )
    assert batches(detector, camera=listed)[0] == ["2027-03-01", "2027-03-02"]
    expected = {"a.jpg": "B", "b.jpg": "A", "c.jpg": "no batch"}
    assert batches(detector, "LINE", camera=listed)[1] == expected
    with pytest.raises(UserError, match="Date, line"):
        batches(detector, "shift", camera=listed)


def test_a_column_of_times_that_are_no_days_gives_no_batches_unasked(detector, tmp_path):
    files = [f"{lot}/{lot}{number}.jpg" for lot in "ab" for number in range(3)]
    rows = [f"{file},1/{100 + number}" for number, file in enumerate(files)]
    (listed := write(tmp_path, files) / "list.csv").write_text(
        "\n".join(["path,exposure time", *rows])
    )
    assert batches(detector, camera=listed)[0] == ["a", "b"]
