import numpy as np

from ood_engine.workspace.jobs import runner
from ood_engine.workspace.jobs.job import Job
from ood_engine.workspace.results.current import Current
from ood_engine.workspace.study import store


def current(study, model_id=None):
    """As stored now, and with a fresh look at its folders."""
    return Current(store.load(study.id), model_id, float("inf"))


def analysed(study, method=None, model_id=None):
    """The verdicts that the app would show, computed in this process."""
    results = current(study, model_id)
    with runner.inline():
        results.start()
    assert results.awaited is None, results.awaited.status
    return results.verdicts().with_method(method) if method else results.verdicts()


def result(study, task):
    return runner.result_of(Job(study.id, task))


def add(study, role, path, name=""):
    with store.edit(study.id) as stored:
        return stored.add_source(role, str(path), name)


def labelled(verdicts, label):
    return np.flatnonzero(verdicts.judged & (verdicts.rows.label == label))
