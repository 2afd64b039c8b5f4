"""ood-lens audit"""

import argparse

from ood_engine.cli import inputs, shared
from ood_engine.explain.audit import audit


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("images", type=inputs.images, metavar="DIR")
    shared.add_table_output(parser)
    shared.add_model_arguments(parser)


def run(args: argparse.Namespace) -> None:
    with shared.progress_bar() as progress:
        table = audit(args.images, shared.model_spec(args), progress=progress)
    shared.emit([table], args.out)
