"""Arguments and output that several commands share."""

import argparse
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
from tqdm import tqdm

from ood_engine.calibration.p_values import DEFAULT_FALSE_ALARM
from ood_engine.cli.inputs import images
from ood_engine.cli.outputs import OutputFile
from ood_engine.common.progress import Progress
from ood_engine.models.architectures import ALIASES
from ood_engine.models.preprocessing import RESIZE_MODES
from ood_engine.models.spec import DEFAULT_MODEL, ModelSpec
from ood_engine.storage import tables


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        default=DEFAULT_MODEL,
        help=f"{', '.join(ALIASES)}, any timm, torchvision or Hugging Face name, or a checkpoint "
        "(default: %(default)s)",
    )
    parser.add_argument(
        "--resize",
        choices=RESIZE_MODES,
        help="how an image is fitted to the input (default: squash for a named model, so that "
        "it sees the whole image; for a checkpoint, whichever is most accurate)",
    )
    own = parser.add_argument_group("for a checkpoint")
    own.add_argument("--arch", help="its timm name, or torchvision/NAME")
    own.add_argument(
        "--classes", metavar="A,B,...", help="in logit order (default: sorted folders)"
    )
    own.add_argument("--weights", metavar="KEY", help="if it holds several, as state_dict_ema")
    own.add_argument("--interpolation", choices=["bilinear", "bicubic"])
    own.add_argument("--size", type=int, help="the input size in pixels")
    own.add_argument("--crop", type=float, help="the share of the shorter side that is kept")
    own.add_argument("--mean", type=float, nargs="+", help="of the normalisation, on a 0..1 scale")
    own.add_argument("--std", type=float, nargs="+", help="of the normalisation, on a 0..1 scale")
    own.add_argument(
        "--unseen-reference",
        action="store_true",
        help="state that it was not trained on the reference, which may then calibrate it",
    )


def model_spec(args: argparse.Namespace) -> ModelSpec:
    return ModelSpec(
        args.model,
        architecture=args.arch,
        classes=args.classes and [name.strip() for name in args.classes.split(",")],
        size=args.size,
        crop=args.crop,
        resize=args.resize,
        interpolation=args.interpolation,
        weights=args.weights,
        mean=args.mean,
        std=args.std,
        unseen_reference=args.unseen_reference,
    )


def add_detector_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of the commands that make a detector: `fit` and `train`."""
    parser.add_argument(
        "reference",
        type=images,
        nargs="+",
        help="known images: class folders, a flat folder, a zip, a list, ...",
    )
    parser.add_argument("--out", required=True, type=OutputFile(), metavar="DETECTOR")
    parser.add_argument(
        "--false-alarm",
        type=float,
        default=DEFAULT_FALSE_ALARM,
        metavar="RATE",
        help="the share of known images that may be flagged (default: %(default)s)",
    )
    parser.add_argument(
        "--calibration", type=images, metavar="DIR", help="known images that the model never saw"
    )
    add_model_arguments(parser)


def add_evaluation_arguments(parser: argparse.ArgumentParser, *, needs_novel: bool = True) -> None:
    parser.add_argument("detector")
    parser.add_argument(
        "--known", type=images, required=True, metavar="DIR", help="images of known classes"
    )
    parser.add_argument(
        "--novel",
        type=images,
        required=needs_novel,
        action="append",
        metavar="DIR",
        help="images that should be flagged; repeat for several sets",
    )


def named_sets(paths: list[str] | None, beside: list[str] | None = None) -> dict[str, str]:
    """Name each set after its folder or file, or by its whole path if two would share a name.

    `beside` are the sets of another role, whose names must differ too.
    """
    names = [_short_name(path) for path in [*(paths or []), *(beside or [])]]
    return {
        name if names.count(name) == 1 else str(path): path
        for name, path in zip(names, paths or [], strict=False)
    }


def _short_name(path: str) -> str:
    place = Path(path).absolute()
    return place.name if place.is_dir() else place.stem


def add_table_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out",
        type=OutputFile(*tables.WRITERS),
        metavar="FILE",
        help=".csv or .parquet (default: CSV on stdout)",
    )


def emit(chunks: Iterable[pd.DataFrame], out: Path | None) -> None:
    """Write a table to the file `out`, or without one as CSV to stdout."""
    if out:
        tables.write_table(chunks, out)
    else:
        tables.write_csv(chunks, sys.stdout.buffer)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Yield a progress callback that draws a bar on stderr, if that is a terminal."""
    with tqdm(disable=None, leave=False, delay=0.5, unit="") as bar:

        def report(stage: str, done: int, total: int) -> None:
            if not bar.disable:
                if stage != bar.desc:
                    bar.desc = stage
                    bar.reset(total)
                bar.update(done - bar.n)

        yield report
