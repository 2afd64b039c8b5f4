"""Tables, sentences and charts of sweeps whose outcome is set by hand."""

import numpy as np
import pytest
from scipy import stats

from ood_engine.corruptions.catalogue import SIGMA, Condition, grid
from ood_engine.figures.dilemma import dilemma
from ood_engine.figures.robustness import by_severity, heat_map
from ood_engine.robustness.dilemma import compare, trades
from ood_engine.robustness.results import OUTCOME, Sweep, auroc_estimate
from ood_engine.robustness.summary import findings

NOISE = Condition(SIGMA, 15)


def independent_auroc(known, novel):
    return auroc_estimate(known, novel, np.arange(len(known)), np.arange(len(novel)))


def table_of(conditions, flagged=None, wrong=None, known=1000, caught=1.0):
    """Of the known images, 5% are flagged and 10% wrong unless a condition says otherwise.
    The flagged ones are the first, and so are the wrong ones."""
    outcomes = {}
    for condition in conditions:
        each = outcomes[Sweep.key(condition)] = np.zeros(known + 200, OUTCOME)
        each["score"][: round(known * (flagged or {}).get(condition, 0.05))] = 1
        each["guess"][: round(known * (wrong or {}).get(condition, 0.1))] = 1
        each["score"][known : known + round(200 * caught)] = 2
    return Sweep(conditions, outcomes, np.zeros(known, int), 0.5, np.arange(known + 200)).table


def test_silent_errors_are_those_that_are_not_flagged():
    row = table_of([NOISE], {NOISE: 0.3}, {NOISE: 0.42}).iloc[0]
    assert (row.accuracy, row.false_alarm_rate, row.silently_wrong) == (0.58, 0.3, 0.12)
    exact = stats.binomtest(120, 1000).proportion_ci()
    assert (row.silently_wrong_low, row.silently_wrong_high) == pytest.approx(exact)


@pytest.mark.parametrize(("count", "apart"), [(16, 3.0), (200, 1.0)])
def test_the_auroc_interval_covers_the_truth_and_is_not_needlessly_wide(count, apart):
    rng, truth = np.random.default_rng(0), stats.norm.cdf(apart / np.sqrt(2))
    draws = [(rng.normal(size=count), rng.normal(apart, size=count)) for _ in range(400)]
    found, low, high = np.array([independent_auroc(*draw) for draw in draws]).T
    assert np.mean((low <= truth) & (truth <= high)) >= 0.93
    assert np.mean(high - low) < (4.5 if count > 100 else 12) * found.std()


def test_the_summary_names_the_severity_from_which_false_alarms_stay_tripled():
    flagged = {("motion_blur", 1): 0.2} | {("motion_blur", s): 0.04 * s + 0.04 for s in (3, 4, 5)}
    table = table_of(grid(), flagged | {("fog", 5): 0.9}, {("snow", 2): 0.3})
    assert findings(table, 0.05) == [
        "Motion blur from severity 3 at least triples false alarms: from 5% to 16%. "
        "So does fog, by severity 5.",
        "Accuracy falls furthest under snow at severity 2: from 90% to 70%.",
        "Mistakes slip through most under snow at severity 2: 25 of 100 familiar images are "
        "misclassified and not flagged, against 5 of 100 clean ones.",
    ]


def test_the_summary_says_only_what_the_sample_can_show():
    conditions, flagged = grid([], [15]), {NOISE: 0.2}
    assert findings(table_of(conditions, flagged), 0.05) == [
        "False alarms rise under Gaussian noise of σ = 15: from 5% to 20%."
    ]
    assert findings(table_of(conditions, flagged, known=20), 0.05) == [
        "None of this damage does harm that shows clearly on 20 known images."
    ]


def test_charts_hold_the_table():
    table = table_of(grid(["snow", "fog"], [15]), {("fog", 4): 0.5})
    heat = heat_map(table, "false_alarm_rate").data[0]
    assert (np.shape(heat.z), heat.z[1][4], heat.customdata[1][4]) == ((2, 6), 0.5, "fog 4")
    line = by_severity({"<b>": table}, "fog", "false_alarm_rate").data[1]
    assert (line.y, line.name) == ((0.05, 0.05, 0.05, 0.05, 0.5, 0.05), "&lt;b&gt;")


def test_the_dilemma_runs_from_each_base_to_its_variants():
    conditions = grid([], [15])
    tables = {
        "Plain": table_of(conditions, caught=0.5),
        "OE": table_of(conditions, wrong={NOISE: 0.4}),
        "Other": table_of(conditions),
    }
    models = compare(tables, {"OE": "Plain", "Other": "not shown"}, NOISE)
    (arrow,) = dilemma(models, NOISE).layout.annotations
    assert (arrow.ax, arrow.ay, arrow.x, arrow.y) == pytest.approx((0.9, 0.7375, 0.6, 1))
    (sentence,) = trades(models)
    assert sentence.startswith("From Plain to OE, detection rises")
    assert sentence.endswith("accuracy under damage falls (90% to 60%).")


@pytest.mark.parametrize("flagged", [0, 10, 30])
def test_shots_of_one_scene_count_as_one_image_in_intervals(flagged):
    scenes = np.zeros(150, OUTCOME)
    scenes["score"] = np.r_[np.arange(100) < flagged, np.arange(50) % 5 > 0]

    def row(shots, groups):
        outcomes = {NOISE: scenes.repeat(shots)}
        table = Sweep([NOISE], outcomes, np.zeros(100 * shots, int), 0.5, groups).table
        return table.filter(regex="_low|_high").iloc[0]

    once = row(1, np.arange(150))
    np.testing.assert_allclose(row(6, np.arange(150).repeat(6)), once, atol=1e-3)
    assert row(6, np.arange(900)).false_alarm_rate_high < once.false_alarm_rate_high - 0.02


def test_one_corruption_alone_is_not_called_the_worst():
    fog = grid(["fog"])
    assert findings(table_of(fog, wrong={fog[5]: 0.5}), 0.05)[0].startswith("Accuracy falls under")
    both = table_of(grid(["fog", "snow"]), wrong={fog[5]: 0.5})
    assert findings(both, 0.05)[0].startswith("Accuracy falls furthest under fog")


def test_the_dilemmas_models_have_colours_and_label_places_of_their_own():
    tables = {f"model {n}": table_of([NOISE._replace(severity=0), NOISE]) for n in range(9)}
    points = dilemma(compare(tables, {}, NOISE), NOISE).data
    assert len({point.marker.color for point in points}) == 9
    assert len({point.textposition for point in points[:6]}) == 6  # all lie on one spot
