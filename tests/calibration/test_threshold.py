"""The threshold in worlds of many shapes, with 5% false alarms asked for."""

import numpy as np
import pytest

from ood_engine import Detector, UserError, cli
from ood_engine.calibration.grouping import CannotCalibrate
from tests.calibration.worlds import fixed_camera, flagged, photos, video


def with_copies_in_another_folder(seed):
    world = photos(4, 60, seed=seed)
    copies = np.random.default_rng(seed).normal(world.rows, 0.02)
    return world._replace(rows=np.r_[world.rows, copies], labels=np.r_[world.labels, [4] * 240])


def with_bursts_across_folders(seed):
    world = photos(1, 120, shots=3, shake=0.3, seed=seed)
    return world._replace(labels=np.random.default_rng(seed).integers(0, 3, 360))


def shuffled(world):
    order = np.random.default_rng(0).permutation(len(world.rows))
    return world._replace(rows=world.rows[order], labels=world.labels[order])


WORLDS = {
    "two classes": lambda seed: photos(2, 150, seed=seed),
    "many small classes": lambda seed: photos(30, 10, seed=seed),
    "twelve kinds in one folder": lambda seed: photos(12, 30, apart=3, seed=seed).flat(),
    "many small kinds in one folder": lambda seed: photos(25, 16, seed=seed).flat(),
    "copies in another folder": with_copies_in_another_folder,
    "bursts across folders": with_bursts_across_folders,
    "long bursts": lambda seed: photos(2, 20, shots=30, shake=0.3, seed=seed),
    "bursts of kinds in one folder": lambda seed: photos(4, 30, 4, 0.3, seed=seed).flat(),
    "many slow clips": lambda seed: video(2, 40, 25, 0.99, seed=seed),
    "a fixed camera": lambda seed: fixed_camera(300, 3, 0.02, seed=seed),
    "a fixed camera over two products": lambda seed: fixed_camera(300, 5, 0.05, 2, seed=seed),
}


@pytest.mark.parametrize("name", WORLDS)
def test_the_rate_holds_and_novel_images_are_caught(name, tmp_path):
    alarms = []
    for seed in range(2):
        world = WORLDS[name](seed)
        detector = world.fit(tmp_path)
        alarms.append(flagged(detector, world.fresh))
        assert flagged(detector, world.novel) > 0.9
    assert 0.015 < np.mean(alarms) < 0.085


@pytest.mark.parametrize("seed", range(6))
def test_small_ordinary_references_are_never_refused(seed, tmp_path):
    rng = np.random.default_rng(seed)
    kinds, shots, width = rng.choice([1, 2, 3, 10]), rng.choice([1, 3]), rng.choice([4, 48, 384])
    scenes = -(-rng.integers(30, 100) // (kinds * shots)) + 1
    world = photos(kinds, scenes, shots, 0.3, width, seed=seed)
    for each in (world, world.flat(), fixed_camera(30, 1 + seed, 0.01, seed=seed)):
        assert flagged(each.fit(tmp_path, method="knn"), each.fresh) < 0.25


@pytest.mark.parametrize(
    "world",
    [
        video(2, 1, 300, 0.995),
        video(2, 1, 300, 0.995, noise=0.2),
        shuffled(video(2, 1, 300, 0.995)),
        video(10, 1, 40, 0.99),
    ],
    ids=["plain", "noisy", "shuffled", "one clip a class"],
)
def test_a_few_slow_clips_are_refused(world, tmp_path):
    with pytest.raises(CannotCalibrate, match=r"scenes.*Add images of other scenes"):
        world.fit(tmp_path)


def test_a_long_video_that_moves_on_is_cut_into_shots(tmp_path):
    world = video(1, 1, 800, 0.9)
    assert flagged(world.fit(tmp_path), world.fresh) < 0.09


def test_rounding_does_not_move_the_threshold(tmp_path):
    world = photos(3, 30, shots=3, shake=0.8)
    rounded = world._replace(rows=world.rows.astype(np.float16))
    first, second = (flagged(each.fit(tmp_path), world.fresh) for each in (world, rounded))
    assert abs(first - second) < 0.005


class TestSample:
    world = photos(3, 30, shots=4, shake=0.3)
    scenes = world.rows.reshape(90, 4, -1).mean(axis=1)
    # The mean of four shots is off the scene by half a shake.
    familiar = np.random.default_rng(1).normal(scenes.repeat(10, axis=0), 0.26)

    def test_the_interval_allows_for_both_until_a_sample_tells(self, tmp_path):
        detector = self.world.fit(tmp_path)
        low, high = detector.calibration.rate_interval(0.05)
        assert low <= flagged(detector, self.familiar) < flagged(detector, self.world.fresh) < high
        detector.save(tmp_path / "saved.detector")
        loaded = Detector.load(tmp_path / "saved.detector")
        assert loaded.calibration.rate_interval(0.05) == (low, high)

    def test_images_of_the_same_scenes_lower_the_threshold(self, tmp_path):
        sample = np.r_[self.familiar[::9], self.world.novel[:8]]
        detector = self.world.fit(tmp_path, sample, method="knn")
        assert flagged(detector, self.familiar) < 0.08
        assert flagged(detector, self.world.fresh) > 0.9

    @pytest.mark.parametrize("strangers", [0, 15, 100])
    def test_strangers_in_it_only_make_it_more_cautious(self, strangers, tmp_path):
        sample = np.r_[self.world.fresh[:100], self.world.novel[:strangers]]
        detector = self.world.fit(tmp_path, sample)
        assert flagged(detector, self.world.fresh) < 0.09
        assert flagged(detector, self.world.novel) > 0.9

    def test_it_tells_large_scenes_from_kinds(self, tmp_path):
        world = photos(1, 12, shots=40, shake=0.3).flat()
        assert flagged(world.fit(tmp_path), world.fresh) > 0.9
        assert flagged(world.fit(tmp_path, world.fresh[:60]), world.fresh) < 0.15

    def test_many_strangers_do_not_turn_kinds_into_scenes(self, tmp_path):
        world = photos(12, 30).flat()
        detector = world.fit(tmp_path, np.r_[world.fresh[:100], world.novel[:100]])
        assert flagged(detector, world.novel) > 0.9

    def test_one_that_is_covered_in_part_is_reported(self, tmp_path, caplog):
        self.world.fit(tmp_path, np.r_[self.world.fresh[:60], self.world.novel[:140]])
        assert "% of the sample is unlike the reference" in caplog.text

    def test_one_that_the_reference_does_not_cover_is_refused(self, tmp_path):
        world = photos(6, 1, shots=30, shake=0.2)
        with pytest.raises(CannotCalibrate, match="does not cover the sample"):
            world.fit(tmp_path, world.fresh[:100])

    def test_reference_images_do_not_count(self, tmp_path):
        with pytest.raises(UserError, match=r"at least 20 .* has 5"):
            self.world.fit(tmp_path, np.r_[self.world.rows, self.world.fresh[:5]])


class TestNamedGroups:
    world = photos(1, 12, shots=40, shake=0.3).flat()

    def test_they_are_held_out_whole(self, tmp_path):
        detector = self.world.fit(tmp_path, groups=np.arange(12).repeat(40))
        assert flagged(detector, self.world.fresh) < 0.15
        assert detector.calibration.effective_count < 40

    @pytest.mark.parametrize(
        ("groups", "cause"), [(["a"] * 480, "two groups or more"), (["a", "b"], "2 group names")]
    )
    def test_mistakes_are_named(self, groups, cause, tmp_path):
        with pytest.raises(UserError, match=cause):
            self.world.fit(tmp_path, groups=groups)

    def test_the_command_reads_them_from_a_list(self, shapes, tmp_path):
        files = sorted((shapes / "reference").rglob("*.png"))
        rows = [f"{file},{file.parent.name},{number % 4}" for number, file in enumerate(files)]
        (tmp_path / "list.csv").write_text("\n".join(["path,label,Patient", *rows]))
        out = tmp_path / "a.detector"
        line = ["fit", tmp_path / "list.csv", "--model", shapes / "tiny.model", "--out", out]
        assert cli.main([*map(str, line), "--groups", "ward"]) == 2
        assert cli.main([*map(str, line), "--groups", "patient"]) == 0
        assert Detector.load(out).calibration.effective_count < 50


class TestStrangers:
    @pytest.mark.parametrize("labels", [[0] * 6, [0, 1, 2] * 2], ids=["in one class", "spread"])
    def test_they_are_named_and_vouch_for_nothing(self, labels, tmp_path):
        world = photos(3, 100, apart=1)
        strangers, others = world.novel[:24:4], world.novel[24::4]  # all of one kind
        dirty = world._replace(
            rows=np.r_[world.rows, strangers], labels=np.r_[world.labels, labels]
        )
        detector = dirty.fit(tmp_path, method="knn")
        assert set(detector.strangers[:6]) == {f"a.npz#{row}" for row in range(300, 306)}
        assert flagged(detector, others) > 0.9
        assert flagged(dirty.fit(tmp_path, method="knn", keep_strangers=True), others) < 0.5
        assert flagged(detector, world.fresh) < 0.08

    def test_a_rare_class_is_kept(self, tmp_path):
        world = photos(4, 100)
        detector = world._replace(rows=world.rows[:306], labels=world.labels[:306]).fit(tmp_path)
        outputs = detector.model.outputs(world.fresh[3::4].astype(np.float32))
        assert (detector.model.predictions(outputs) == "3").mean() > 0.9
