"""The README's examples run, and the manual agrees with the code."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from ood_engine.cli import COMMANDS, main
from ood_engine.models import architectures
from ood_engine.scorers import SCORERS

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text("utf-8")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", README, re.DOTALL)


@pytest.fixture
def users_folder(shapes, tmp_path, monkeypatch):
    """The folders that the README names, and a tiny network in place of the download."""
    shutil.copytree(shapes, tmp_path, dirs_exist_ok=True)
    shutil.copytree(shapes / "novel", tmp_path / "incoming")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(architectures.ALIASES, "dinov2-small", "test_resnet")
    build = architectures.Architecture.build
    monkeypatch.setattr(
        architectures.Architecture, "build", lambda self, pretrained=False, **o: build(self, **o)
    )
    return tmp_path


def test_the_readmes_commands_run(users_folder):
    lines = [shlex.split(line, comments=True) for b in blocks("bash") for line in b.splitlines()]
    examples = [line[1:] for line in lines if line[:1] == ["ood-lens"] and len(line) > 1]
    assert [main(arguments) for arguments in examples] == [0, 0, 0]
    assert len((users_folder / "scores.csv").read_text().splitlines()) == 31


def test_the_readmes_python_runs(users_folder):
    (code,) = blocks("python")
    exec(code, names := {})
    assert len(names["table"]) == 30
    assert (users_folder / "fruit.detector").exists()


def test_every_method_and_command_is_documented():
    methods = (ROOT / "docs/methods.md").read_text("utf-8")
    for name, scorer in SCORERS.items():
        assert f"| `{name}` | {scorer.summary} |" in methods
    commands = (ROOT / "docs/cli-and-python.md").read_text("utf-8")
    assert all(re.search(f"ood-lens {command}[ `]", commands) for command in COMMANDS)


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
