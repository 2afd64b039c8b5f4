"""Whatever a user does to a study, in any order and from any tab, nothing is lost unasked, and
screen, export and report agree."""

import contextlib
import io
import re
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from ood_engine import UserError
from ood_engine.data.roles import Role
from ood_engine.report import page
from ood_engine.workspace.jobs.job import forget_results
from ood_engine.workspace.results import exports
from ood_engine.workspace.results.analysis import forget_analyses
from ood_engine.workspace.results.operating_points import operating_points
from ood_engine.workspace.study import adding, review, store, uploads
from ood_engine.workspace.tasks import train
from ood_engine.workspace.tasks.share import MakeReport
from tests import samples
from tests.workspace.helpers import analysed, result

PICK = st.integers(0, 99)


class User(RuleBasedStateMachine):
    """Keeps its own account of what the study must hold."""

    shapes: Path

    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp(dir=self.shapes.parent))
        self.study = samples.shapes_study(self.shapes, ["reference", "known"])
        self.bystander = samples.shapes_study(self.shapes)
        self.sizes = {}  # by source id: the images of each source that the user has added
        self.additions, self.confirmed = {}, {}  # by source id: {digest: class}, and a count
        self.marks, self.runs, self.made = {}, set(), 0
        self.add("incoming", as_upload=False)
        self.old_tab = self.stored, analysed(self.study)

    @property
    def stored(self):
        return store.load(self.study.id)

    def removed(self, *source_ids):
        for account in (self.sizes, self.additions, self.confirmed):
            for source_id in source_ids:
                account.pop(source_id, None)

    @rule(role=st.sampled_from(["incoming", "novel"]), as_upload=st.booleans())
    def add(self, role, as_upload):
        self.made += 1
        colours = {"a": (200, 200, 20 * self.made % 255), "b": samples.KNOWN["red"]}
        path = samples.write_classes(self.folder / f"set{self.made}", colours, 11, 100 + self.made)
        shutil.copy(self.shapes / "reference/red/red_000.png", path / "a")
        if as_upload:
            files = [uploads.Upload(f.name, io.BytesIO(f.read_bytes())) for f in path.glob("*/*")]
            (path,) = uploads.store_images(self.stored, files)
        adding.add_images(self.study.id, Role(role), [path])
        self.sizes[self.stored.sets[-1].sources[0].id] = 23

    @rule(pick=PICK, is_stale=st.booleans())
    def remove(self, pick, is_stale):
        shown = (self.old_tab[0] if is_stale else self.stored).sources
        own = {source.id for source in self.study.sources}
        if removable := [source.id for source in shown if source.id not in own]:
            source_id = removable[pick % len(removable)]
            is_there = source_id in [source.id for source in self.stored.sources]
            outcome = contextlib.nullcontext() if is_there else pytest.raises(UserError)
            with outcome, store.edit(self.study.id) as study:
                study.remove_source(source_id)
            self.removed(source_id)

    @rule(pick=PICK, name=st.sampled_from(["known", "set1", "tiny", "a <b>"]))
    def rename(self, pick, name):
        with store.edit(self.study.id) as study:
            parts = [*study.sets, *study.sources, *study.models, *study.runs]
            study.rename(parts[pick % len(parts)].id, name)

    def some_rows(self, pick, is_stale, count):
        verdicts = self.old_tab[1] if is_stale else analysed(self.study)
        rows = np.random.default_rng(pick).permutation(np.flatnonzero(verdicts.judged))[:count]
        return verdicts.analysis, rows

    @rule(pick=PICK, is_stale=st.booleans(), mark=st.sampled_from(["novel", "fine", None]))
    def mark(self, pick, is_stale, mark):
        images, rows = self.some_rows(pick, is_stale, 3)
        review.mark(self.study.id, images, rows, mark)
        self.marks |= dict.fromkeys(images.rows.digest[rows], mark)

    @rule(pick=PICK, is_stale=st.booleans(), label=st.sampled_from(["red", "lemon"]))
    def add_to_reference(self, pick, is_stale, label):
        images, rows = self.some_rows(pick, is_stale, 4)
        known = {*images.rows.digest[images.in_role(Role.REFERENCE)]}
        fresh = {*images.rows.digest[rows]} - known.union(*self.additions.values())
        try:
            assert review.add_to_reference(self.study.id, images, rows, label) == len(fresh)
        except UserError:
            assert is_stale  # its files have gone since the old tab showed them
            return
        if fresh:
            self.additions[self.stored.reference.sources[-1].id] = dict.fromkeys(fresh, label)

    @rule()
    def recalibrate(self):
        images = analysed(self.study).analysis
        seen = images.rows.digest.isin(images.rows.digest[images.in_role(Role.REFERENCE)])
        rows = np.flatnonzero(images.in_role(Role.INCOMING) & ~seen)[:22]
        if len(rows) > 15:
            review.recalibrate(self.study.id, images, rows[1:], rows[:1])
            self.confirmed[self.stored.calibration.sources[0].id] = len(rows) - 1
            fine = {d: None for d in images.rows.digest[rows] if self.marks.get(d) == "novel"}
            self.marks |= fine | {images.rows.digest[rows[0]]: "novel"}

    @precondition(lambda self: review.last_step(self.stored))
    @rule()
    def undo(self):
        step = review.last_step(self.stored)
        review.undo(self.study.id, step.id)
        self.marks |= step.marks
        self.removed(*step.sources)

    @rule()
    def move_files(self):
        for source in self.stored.sources:
            if Path(source.files.path).is_relative_to(self.folder) and source.id in self.sizes:
                shutil.move(source.files.path, f"{source.files.path} moved")
                del self.sizes[source.id]

    @rule()
    def start_and_cancel_training(self):
        run = train.start(self.study.id, self.study.model_id, {"recipe": "ndcc", "epochs": 1})
        train.job_of(self.study, run).cancel()
        self.runs.add(run.id)

    @rule(clean=st.booleans())
    def restart(self, clean):
        forget_analyses()
        forget_results()
        if clean:  # the manual says that this is safe
            shutil.rmtree(self.study.folder / "jobs")

    @rule()
    def open_another_tab(self):
        self.old_tab = self.stored, analysed(self.study)

    @invariant()
    def nothing_is_lost(self):
        study, verdicts = self.stored, analysed(self.study)
        assert study.marks == {digest: mark for digest, mark in self.marks.items() if mark}
        assert {run.id for run in study.runs} == self.runs
        sources = {source.id: source for source in study.sources}
        for source_id, size in (self.sizes | self.confirmed).items():
            assert len(sources[source_id].files.open()) == size
        added = {d: label for each in self.additions.values() for d, label in each.items()}
        reference = verdicts.rows[verdicts.analysis.in_role(Role.REFERENCE)]
        assert len(reference) == 120 + len(added)
        assert dict(zip(reference.digest, reference.label, strict=True)).items() >= added.items()
        assert verdicts.judged.sum() == 60 + sum(self.sizes.values())
        assert store.load(self.bystander.id) == self.bystander

    @invariant()
    def screen_export_and_report_agree(self):
        verdicts = analysed(self.study)
        (stop,) = (s for s in operating_points(verdicts) if s["rate"] == verdicts.false_alarm)
        on_screen = dict(zip((key.name for key in verdicts.sets), stop["counts"], strict=True))
        csv = exports.csv(verdicts.table(np.flatnonzero(verdicts.judged), {}))
        table = pd.read_csv(io.BytesIO(csv))
        flags = table[table.left_out.isna()].groupby("set").flagged
        assert {name: f"{each.sum()} of {len(each)}" for name, each in flags} == on_screen
        report = result(self.study, MakeReport.of(verdicts, "Title")).file.read_text("utf-8")
        assert re.findall(r"<br>\s*<small>(\d+ of \d+)</small></div>", report) == stop["counts"]


def test_a_study_survives_its_user(shapes, no_workers, monkeypatch):
    monkeypatch.setattr(User, "shapes", shapes, raising=False)
    monkeypatch.setattr(page, "get_plotlyjs", str)  # megabytes that hold no figure
    chosen = settings(
        max_examples=6, stateful_step_count=16, suppress_health_check=list(HealthCheck)
    )
    run_state_machine_as_test(User, settings=chosen)
