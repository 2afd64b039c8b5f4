"""The examples of docs/architecture.md work as written, in a copy of the project."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import expect

from ood_engine.workspace.study import store
from tests import examples, samples
from tests.browser import driver
from tests.workspace.helpers import analysed

ROOT = Path(__file__).parents[2]


def test_a_scorer_recipe_encoder_task_and_page_are_added(browser, shapes, workspace, tmp_path):
    manual = (ROOT / "docs/architecture.md").read_text("utf-8")
    scorer, recipe, encoder, task, script = examples.blocks(manual, "python")
    for name in ("ood_engine", "pages", "assets", ".streamlit"):
        shutil.copytree(ROOT / name, tmp_path / name)
    line = '"Explore": [\n    ("confidence", "Least sure", "help"),'
    added = {
        "app.py": (ROOT / "app.py").read_text("utf-8").replace('"Explore": [', line, 1),
        "ood_engine/scorers/mean.py": scorer,
        "ood_engine/training/recipes/push.py": recipe,
        "ood_engine/workspace/tasks/confidence.py": task,
        "pages/confidence.py": script,
    }
    for name, code in added.items():
        (tmp_path / name).write_text(code, "utf-8")
    check = f"""{encoder}
assert Detector.load("colours.detector").score({str(shapes / "novel")!r}).flagged.mean() > 0.9
from ood_engine import train
model = train("reference", {str(shapes / "tiny.model")!r}, "push", epochs=1)
assert model.notes["recipe"] == "push"
"""
    shutil.copytree(shapes / "reference", tmp_path / "reference")
    path = {"PYTHONPATH": str(tmp_path)}
    subprocess.run([sys.executable, "-c", check], cwd=tmp_path, env=os.environ | path, check=True)

    study = samples.shapes_study(shapes)
    analysed(study)  # before the scorer existed
    with (
        driver.running_app(workspace, cwd=tmp_path, **path) as url,
        driver.new_page(browser) as page,
    ):
        page.goto(f"{url}/least")
        expect(page.locator(".st-key-unsure .lens-card")).to_have_count(12)
        driver.choose(page, "Method", "Distance to the mean")
    assert store.load(study.id).method == "mean"
