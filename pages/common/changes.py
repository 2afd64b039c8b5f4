"""Changes to a study's images and models."""

from collections.abc import Iterator
from contextlib import contextmanager

from ood_engine.workspace import runner
from ood_engine.workspace.study import Study
from pages.common import state


@contextmanager
def edit() -> Iterator[Study]:
    """Afterwards the new analysis need not wait for an older one, whose features it inherits."""
    with state.edit() as study:
        yield study
    wanted = state.analysis_job() if study.with_role("reference") else None
    runner.set_aside(study.folder, "workspace.analyse:run", but=wanted)
