"""Every example of the manual runs, and the manual agrees with the code."""

import re
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
import timm
import torch

from ood_engine import Detector, ModelSpec, cli
from ood_engine.scorers import SCORERS
from tests import examples, samples

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
TEXTS = {name: path.read_text("utf-8") for name, path in PAGES.items()}
# Its examples are files to add to the project: tests/browser/test_architecture.py does that.
RUN_ELSEWHERE = "architecture.md"
# Other tests start the app, a server and a cluster. Here their arguments need only be accepted.
STARTED_ELSEWHERE = {"--host": "app", "serve": "serve", "--ray": "score"}
SHORTENED = {"train": ["--epochs", "1"], "robustness": ["--images", "2"]}


def with_examples(*languages):
    return [name for name, text in TEXTS.items() if examples.blocks(text, *languages)]


@pytest.fixture
def folder(shapes, plates, tmp_path, monkeypatch):
    """The files that the manual names."""
    examples.furnish(tmp_path, shapes, monkeypatch)
    copies = {"camera/day 1": "known", "camera/day 2": "novel", "fruit": "reference"}
    copies |= {"bottle/train": "reference", "bottle/test": "known"}
    copies |= {f"fruit/{name}": next(Path("novel").iterdir()) for name in ("kiwi", "lime")}
    copies |= {"good": plates / "good", "flawed": plates / "cracked", "masks": plates / "masks"}
    for name, source in copies.items():
        shutil.copytree(source, name)
    shutil.copy(next(Path("novel").rglob("*.png")), "photo.jpg")
    shutil.copy("fruit.detector", "my.detector")
    return tmp_path


def know_cats_and_dogs():
    for name in ("reference", "validation", "unseen"):
        for colour, pet in ("blue", "cat"), ("green", "dog"):
            Path(name, colour).rename(Path(name, pet))


def prepare(page):
    """Make what one page takes for granted, and return the names that its Python uses."""
    detector = Detector.load("fruit.detector")
    names = {"np": np, "Detector": Detector, "ModelSpec": ModelSpec, "detector": detector}
    if page == "cli-and-python.md":
        know_cats_and_dogs()
        names |= {"network": examples.Network(), "Network": examples.Network}
    elif page == "inputs.md":
        know_cats_and_dogs()
        network = timm.create_model("test_resnet", num_classes=2)
        torch.save(network.state_dict(), "best.pt")
        features, labels = samples.clusters([30, 30])
        names |= {"features": features, "logits": features[:, :2], "labels": labels}
        names |= {"images": np.zeros((60, 16, 16, 3), np.uint8), "file_names": range(60)}
        names |= {"network": examples.MyNetwork(), "MyNetwork": examples.MyNetwork}
    elif page == "explaining.md":
        features, numbers = samples.clusters([30, 30, 30])
        names["detector"] = Detector.fit((features[:60], numbers[:60]))
        rest = np.arange(90) >= 60
        names |= {"features": features, "labels": list(map(str, numbers[:60]))}
        names |= {"judged": rest, "flagged": rest}
    elif page == "robustness.md":
        names["pixels"] = torch.full((2, 3, 32, 32), 60, dtype=torch.uint8)
    return names


@pytest.mark.parametrize(
    "page",
    [name for name in with_examples("bash", "sh", "console", "python") if name != RUN_ELSEWHERE],
)
def test_the_examples_of_a_page_run_in_order(page, folder, monkeypatch):
    names = prepare(page)
    for block in re.findall(r"```\w+\n.*?```", TEXTS[page], re.DOTALL):
        for code in examples.blocks(block, "python"):
            exec(code, names)
        for arguments in examples.commands(block.replace("\\\n", "")):
            if "own.onnx" in arguments and not Path("own.onnx").exists():
                shutil.copy("check.onnx", "own.onnx")
            stubbed = [STARTED_ELSEWHERE[word] for word in arguments if word in STARTED_ELSEWHERE]
            with monkeypatch.context() as patch:
                for command in stubbed:
                    patch.setattr(f"ood_engine.cli.{command}.run", lambda args: None)
                status = cli.main(arguments + SHORTENED.get(arguments[0], []))
            assert status == 0 or (status == 1 and "--fail-above" in arguments), arguments
            if "--out" in arguments and not stubbed:
                assert Path(arguments[arguments.index("--out") + 1]).stat().st_size
    if page == "README.md":
        assert len(names["table"]) == 30
        assert len(Path("scores.csv").read_text().splitlines()) == 31


@pytest.mark.parametrize("page", PAGES)
def test_no_example_escapes_that_test(page):
    prose = re.sub(r"```.*?```", "", TEXTS[page], flags=re.DOTALL)
    assert not re.findall(r"^    (?:ood-lens|from|import) .*", prose, re.MULTILINE)


def test_the_reference_is_current():
    written = runpy.run_path(str(ROOT / "scripts/build_reference.py"))["page"]()
    assert TEXTS["reference.md"] == written, "Run: python scripts/build_reference.py"


def test_every_method_and_page_is_listed():
    for name, scorer in SCORERS.items():
        assert f"| `{name}` | {scorer.summary} |" in TEXTS["methods.md"]
    assert [name for name in PAGES if f"(docs/{name})" not in TEXTS["README.md"]] == ["README.md"]


def leads_somewhere(page, link):
    file, _, anchor = link.partition("#")
    target = page.parent / file if file else page
    if not (anchor and target.exists()):
        return target.exists()
    headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
    return anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.parametrize("page", [*PAGES.values(), ROOT / "CHANGELOG.md"], ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)]+)\)", page.read_text("utf-8"))
    assert [link for link in links if not leads_somewhere(page, link)] == []
