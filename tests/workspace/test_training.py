import pytest

from ood_engine.data import content
from ood_engine.data.roles import Role
from ood_engine.models.model import Model
from ood_engine.training import loop
from ood_engine.workspace.jobs import runner
from ood_engine.workspace.study import store
from ood_engine.workspace.study.demo import VARIANTS, create_demo
from ood_engine.workspace.tasks import train
from ood_engine.workspace.tasks.analysis.request import ModelFiles
from ood_engine.workspace.tasks.doe_lab import request as lab
from tests.workspace.helpers import result

QUICK = {"recipe": "ndcc", "epochs": 2}


def trained(study, model_id, **settings):
    with runner.inline():
        run = train.start(study.id, model_id, QUICK | settings)
    return store.load(study.id).find_model(run.id)


def test_a_run_adds_its_model_once_and_outside_its_job(study, no_workers):
    run = train.start(study.id, study.model_id, QUICK)
    job = train.job_of(study, run)
    job.execute()
    job.execute()  # as after a crash at the very end
    study = store.load(study.id)
    assert list(study.model_names.values()) == ["tiny", "tiny + NDCC"] and not study.runs
    assert study.model.name == "tiny" and study.models[1].base == study.model_id
    assert "jobs" not in study.models[1].spec["source"]
    epochs = job.published(train.Epochs)
    assert len(epochs.losses) == epochs.planned == 2
    assert epochs.scores["novel"].mean() > epochs.scores["known"].mean()


def test_a_cancelled_run_is_kept_until_it_is_resumed_or_discarded(study, no_workers, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_EVERY", 0)
    runs = [train.start(study.id, study.model_id, QUICK | {"epochs": 4}) for _ in range(2)]
    for run in runs:
        job = train.job_of(study, run)
        job.publish = lambda epochs, job=job: job.cancel() if len(epochs.losses) == 2 else None
        runner.run_here(job)
    trained(study, study.model_id)
    checkpoints = [study.run_folder(run.id) / "checkpoint" for run in runs]
    assert all(file.exists() for file in checkpoints)
    with runner.inline():
        runner.retry(train.job_of(study, runs[0]))
    train.discard(study.id, runs[1].id)
    study = store.load(study.id)
    assert len(train.trained_models(study)[runs[0].id]["history"]) == 4
    assert not study.runs and not any(file.exists() for file in checkpoints)


def test_a_model_that_takes_the_name_of_a_removed_base_is_not_that_base(study):
    base = trained(study, study.model_id)
    child = trained(study, base.id)
    with store.edit(study.id) as changed:
        changed.remove_model(base.id)
    namesake = trained(study, study.model_id, seed=1)
    assert namesake.name == base.name
    assert child.base not in store.load(study.id).model_names


def test_the_demo_has_a_variant_for_each_recipe_that_saw_no_evaluation_image():
    study = create_demo()
    notes = train.trained_models(study)
    assert {found["recipe"]: study.model_names[key] for key, found in notes.items()} == VARIANTS
    apart = study.with_role(Role.CALIBRATION, Role.KNOWN, Role.NOVEL)
    barred = {content.digest(content.load(item)) for each in apart for item in each.open().items}
    for model_id in notes:
        assert not barred & Model.load(study.find_model(model_id).spec["source"]).trained_on


@pytest.mark.parametrize(("layers", "has_outliers"), [("head", False), ("early", True)])
def test_the_lab_works_on_a_backbone_whose_head_is_fitted(study, layers, has_outliers):
    sets = lab.lab_sets(study, study.sets[2].id if has_outliers else None, 0)
    model = ModelFiles.as_of(study.model.spec, 0)
    found = result(study, lab.Perturb(sets, [model], layers, "energy"))
    (response,) = found.by_model
    worst, random = response.regrets
    assert worst[0] == random[0] and (worst[1:4] > random[1:4]).all()
    assert len(found.names) == response.outliers.shape[2] == (30 if has_outliers else 200)
    pictures = result(study, lab.FindEquivalents(sets, model, layers, 3, True))
    assert pictures.images.shape == (2, len(lab.STRENGTHS), 32, 32, 3)
    assert pictures.achieved[0, lab.STRENGTHS.index(1e-3)] > 0.9
    worst, random = pictures.images
    assert (worst[0] == random[0]).all() and (worst[1:] != random[1:]).any(axis=(1, 2, 3)).all()


def test_improve_that_finds_nothing_better_adds_no_model_and_stays_until_dismissed(study):
    with runner.inline():
        run = train.start(study.id, study.model_id, {"recipe": "auto", "epochs": 1})
    study = store.load(study.id)
    assert len(study.models) == 1 and [each.id for each in study.runs] == [run.id]
    assert all(attempt.changes for attempt in train.job_of(study, run).result().tried)
    train.discard(study.id, run.id)
    assert not store.load(study.id).runs
