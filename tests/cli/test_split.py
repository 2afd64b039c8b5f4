import shlex
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ood_engine.cli import main
from ood_engine.data.sources import open_images
from tests import samples
from tests.inputs import encoded, mask, write_tree, write_zip


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    samples.tiny_model().save("tiny.model")


def discs(folder, colour, count, seed=0, ending="png"):
    rng = np.random.default_rng(seed)
    return {f"{folder}/{n}.{ending}": encoded(samples.disc(colour, rng)) for n in range(count)}


def run(line):
    return main(
        [*shlex.split(line), *["--model", "tiny.model"] * line.startswith(("fit", "split"))]
    )


@pytest.mark.parametrize("write", [write_tree, write_zip])
def test_the_command_that_a_refusal_prints_works(write, capsys):
    files = discs("train/good", (200, 0, 0), 40) | discs("test/good", (200, 0, 0), 9, 1)
    files |= discs("test/cut", (0, 0, 200), 5) | {"ground_truth/cut/3_mask.png": mask(0)}
    path = write(Path("my bottle.zip" if write is write_zip else "my bottle"), files)
    assert run(f"fit '{path}' --method knn --out a.detector") == 2
    _, advice, other = capsys.readouterr().err.splitlines()
    assert main(shlex.split(advice)[2:]) == 0
    assert "Reference: 40 images" in capsys.readouterr().err
    assert main(shlex.split(other.partition("ood-lens ")[2])) == 0
    sets = {role: open_images(f"lists/{role}.csv") for role in ("reference", "known", "novel")}
    assert [len(images) for images in sets.values()] == [40, 9, 5]
    assert [Path(i.name).name for i in sets["novel"].items if sets["novel"].mask_of(i)] == ["3.png"]
    assert run("evaluate a.detector --known lists/known.csv --novel lists/novel.csv") == 0
    assert run(f"split '{path}' --out lists") == 2  # nothing is replaced


def test_known_folders_are_split_with_look_alikes_together(capsys):
    rng, files = np.random.default_rng(0), discs("plum", (90, 0, 90), 5)
    for name, colour in {"apple": (200, 0, 0), "kiwi": (0, 200, 0)}.items():
        for scene in range(16):
            pixels = np.array(samples.disc(colour, rng))
            for shot in range(3):
                noisy = (pixels + rng.integers(-1, 2, pixels.shape)).clip(0, 255).astype(np.uint8)
                files[f"{name}/{scene}_{shot}.png"] = encoded(noisy)
    write_tree(Path("fruit"), files)
    assert run("split fruit --known apple kiwi --novel plum --out lists") == 0
    assert "novel             5  plum" in capsys.readouterr().out
    reference, known = (pd.read_csv(f"lists/{role}.csv") for role in ("reference", "known"))
    scenes = [
        set(table.path.str.replace(r"_\d.png", "", regex=True)) for table in (reference, known)
    ]
    assert len(reference) + len(known) == 96 and not scenes[0] & scenes[1]
    assert (
        all(6 <= count <= 18 for count in Counter(known.label).values())
        and known.label.nunique() == 2
    )
    assert run("split fruit --novel pear") == 2


def test_the_reading_options_reach_every_source(capsys):
    write_tree(Path("a"), discs(".", (200, 0, 0), 30) | discs(".", (0, 200, 0), 5, 1, "bmp"))
    rows = "".join(f"{n}.png,p{n % 5},{'xy'[n % 2]}\n" for n in range(30))
    Path("a/list.csv").write_text(f"file,patient,dx\n{rows}")
    assert run("fit a --files '!*.bmp' --label-column dx --method knn --out a.detector") == 0
    assert "30 images in 2 classes: x (15), y (15)" in capsys.readouterr().err
    assert run("score a.detector a --files '*.bmp'") == 0
    assert len(capsys.readouterr().out.splitlines()) == 6
    Path("clip.mp4").write_bytes(bytes(64))
    assert run("score a.detector clip.mp4") == 2


def test_a_list_holds_no_formula_and_still_names_its_classes():
    write_tree(Path("wells"), discs("+ve", (200, 0, 0), 12) | discs("=1+1", (0, 0, 200), 12))
    assert run("split wells --out lists") == 0
    assert set(pd.read_csv("lists/reference.csv").label) == {"'+ve", "'=1+1"}
    assert set(open_images("lists/reference.csv").class_counts) == {"+ve", "=1+1"}
