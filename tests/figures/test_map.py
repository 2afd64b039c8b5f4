import numpy as np

from ood_engine.figures import map as figures
from ood_engine.projection.layout import Layout


def test_every_colouring_draws_each_image_once_and_the_flagged_as_crosses():
    rng = np.random.default_rng(0)
    judged, p_values = np.arange(300) >= 100, rng.random(300) ** 3
    flagged = judged & (p_values <= 0.05)
    classes = np.array([f"<b>{number}" for number in rng.integers(0, 40, 300)], object)
    layout = Layout(rng.normal(size=(300, 2)), ["<b>0"], np.zeros((1, 2)), np.eye(2)[None], "", 300)
    for groups in (
        figures.by_verdict(judged, flagged),
        figures.by_score(judged, p_values),
        figures.by_class(classes),
        figures.by_set({("reference", "reference"): ~judged, ("new", "incoming"): judged}),
    ):
        figure = figures.map_figure(layout, groups, flagged)
        assert sorted(row for trace in figure.data for row in trace.customdata) == list(range(300))
        for trace in figure.data:
            assert (flagged[trace.customdata] == (trace.marker.symbol == "x")).all()
            assert np.allclose(trace.x, layout.xy[trace.customdata, 0])
            assert "<" not in trace.name
        assert figure.layout.annotations[0].text == "<b>&lt;b&gt;0</b>"


def test_a_score_band_starts_at_its_own_rarity():
    groups = figures.by_score(np.ones(4, bool), np.array([0.9, 0.051, 0.05, 0.001]))
    bands = [group.name for group in groups if group.members.any()]
    assert bands == ["ordinary", "1 in 10", "1 in 20", "1 in 100 or rarer"]


def test_class_names_that_would_overlap_are_moved_apart():
    centres = np.array([[0, 0], [0.01, 0], [0, 0.01], [0.9, 0]])
    corners = np.array([[-1.0, -1], [1, 1]])
    layout = Layout(corners, ["Pear", "Plum", "Lime", "Kiwi"], centres, [np.eye(2)] * 4, "", 2)
    everything = np.ones(2, bool)
    figure = figures.map_figure(layout, figures.by_verdict(everything, ~everything), ~everything)
    assert [name.yshift for name in figure.layout.annotations] == [-11, -24, 0, 0]
