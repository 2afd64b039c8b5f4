"""Advice on made-up scores, whose right grade and step can be seen at a glance."""

import numpy as np
import pandas as pd
import pytest

from ood_engine.advice import advise
from ood_engine.calibration.p_values import Calibration
from ood_engine.data.image_table import ImageTable, JudgedImages, NamedSet
from ood_engine.data.roles import Role
from ood_engine.verdicts import Verdicts

# The calibration scores run from 0 to 1, so the line for 5% lies at 0.95.
USUAL = np.linspace(0, 1, 200)
KNOWN = {"apple": USUAL, "pear": USUAL}


def caught(share, images=100):
    return np.where(np.arange(images) < share * images, 2.0, 0.7)


def advice(classes=("apple", "pear"), flaws=False, kind="file", familiar=1.0, **sets):
    """Each of `sets` is scores by class. Its role is its name, up to any underscore."""
    parts = {}
    for name, by_class in sets.items():
        labels = [label for label, scores in by_class.items() for _ in scores]
        places = [f"{name}{number}" for number in range(len(labels))]
        rows = pd.DataFrame({"label": labels, "place": places, "digest": places})
        rows = rows.assign(kind=kind, prediction=classes[0], confidence=0.9, seen=False)
        scores = np.concatenate(list(by_class.values()))[:, None]
        parts[NamedSet(name, name, Role(name.split("_")[0]))] = JudgedImages(rows, scores, scores)
    table = ImageTable(parts, classes)
    calibration = Calibration.of(np.linspace(0, 1, 999), familiar_share=familiar)
    return advise(Verdicts(table, table.scores[0], calibration, 0.05), looks_for_flaws=flaws)


@pytest.mark.parametrize(
    ("share", "grade", "words"),
    [
        (0.92, "good", "by itself"),
        (0.75, "fair", "for a person to review"),
        (0.27, "weak", "whole batches"),
        (0.06, "weak", "better than chance"),
    ],
)
def test_the_tone_follows_the_catch(share, grade, words):
    found = advice(known=KNOWN, novel={"kiwi": caught(share)})
    assert found.grade == grade and words in found.fit_for
    assert f"misses {round(100 - 100 * share)} of 100" in found.reason


def test_a_good_average_does_not_hide_a_set_that_is_missed():
    found = advice(known=KNOWN, novel={"kiwi": caught(1, 900)}, novel_b={"fig": caught(0.2, 50)})
    assert found.grade == "fair" and "80 of 100 in the set “novel_b”" in found.reason
    assert found.step.remedy == "marks" and "fig" in found.step.words


def test_a_catch_that_was_bought_with_false_alarms_is_not_good():
    found = advice(known={"apple": USUAL + 0.2, "pear": USUAL + 0.2}, novel={"kiwi": caught(1)})
    assert (found.grade, found.step.remedy) == ("fair", "sample")
    assert "25% of the familiar images, where 5%" in found.reason


def test_the_class_that_raises_the_false_alarms_is_named():
    step = advice(known=KNOWN | {"pear": caught(0.4)}, novel={"kiwi": caught(1)}).step
    assert step.remedy == "scenes"
    assert "scenes of pear" in step.words and "40 of its 100" in step.words


@pytest.mark.parametrize(
    ("given", "remedy"),
    [
        ({"novel": {"kiwi": caught(1)}}, "ship"),
        ({"novel": {"kiwi": caught(1), "fig": caught(0.3)}}, "marks"),
        ({"novel": dict.fromkeys("abc", caught(0.5))}, "improve"),
        ({"novel": dict.fromkeys("abc", caught(0.5)), "kind": "features"}, "marks"),
        ({"novel": {"crack": caught(0.5)}, "classes": ["tile"]}, "flaws"),
        ({"novel": {"crack": caught(0.5)}, "classes": ["tile"], "flaws": True}, "marks"),
        ({"novel": {"apple": caught(0.5)}}, "flaws"),
        ({"novel": {"kiwi": caught(0.5)}, "known": {"apple": USUAL / 2}}, "audit"),
        (
            {"novel": {"kiwi": caught(0.5)}, "known": {"apple": USUAL / 2}, "familiar": 0.2},
            "sample",
        ),
    ],
)
def test_the_step_follows_the_sign(given, remedy):
    assert advice(**{"known": KNOWN} | given).step.remedy == remedy


@pytest.mark.parametrize(
    ("sets", "remedy"),
    [
        ({"known": KNOWN}, "sets"),
        ({"known": KNOWN, "novel": {"kiwi": caught(1, 3)}}, "sets"),
        ({"incoming": {None: caught(0.3)}}, "marks"),
    ],
)
def test_nothing_is_promised_without_enough_novel_images(sets, remedy):
    found = advice(**sets)
    assert (found.grade, found.step.remedy) == ("unmeasured", remedy)
