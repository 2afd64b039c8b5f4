"""The options that concern images as a whole: batches, a summary, all columns, a hand-off."""

import argparse

from ood_engine.cli.outputs import OutputFile
from ood_engine.monitoring.batches import AUTO, WAYS

# Testing batches holds every image's features, so unasked it is done only for so many images.
MOST_UNASKED = 5000


def add_argument(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--batch-by",
        default=AUTO,
        metavar="WAY",
        help=f"{', '.join(WAYS)}, or a column of a list (default: %(default)s)",
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("batches")
    add_argument(group)
    group.add_argument(
        "--summary",
        type=OutputFile(),
        metavar="FILE",
        help="write each batch's figures, and the findings, as JSON",
    )
    group.add_argument(
        "--all-columns",
        action="store_true",
        help="add confidence, batch, kind, quality, map position and, in Parquet, the embedding",
    )
    for flag, what in (("--for-labelling", "a manifest"), ("--label-studio", "Label Studio tasks")):
        about = f"write varied and suspicious images there, with {what}"
        group.add_argument(flag, type=OutputFile(".zip"), metavar="FILE.zip", help=about)
    group.add_argument(
        "--best", type=int, default=50, metavar="N", help="how many of those (default: %(default)s)"
    )


def are_asked_for(args: argparse.Namespace) -> bool:
    outputs = args.summary or args.all_columns or args.for_labelling or args.label_studio
    return bool(outputs) or args.batch_by != AUTO
