"""ood-lens table"""

import argparse
import logging

from ood_engine.cli import shared
from ood_engine.data.tables import read_table
from ood_engine.fewlabels.table import LabelledTable
from ood_engine.models.overlap.settings import LOSSES, NETWORKS, recommended
from ood_engine.storage.files import locate

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", help="CSV or Parquet")
    parser.add_argument(
        "--label",
        required=True,
        metavar="COLUMN",
        help="1 or yes for a confirmed anomaly; blank, 0 or no for the other rows",
    )
    parser.add_argument(
        "--ignore",
        nargs="+",
        action="extend",
        default=[],
        metavar="COLUMN",
        help="columns to keep in the output but not to learn from",
    )
    parser.add_argument("--anomaly", metavar="VALUE", help="the label of an anomaly, if another")
    parser.add_argument(
        "--decimal",
        choices=[".", ","],
        metavar="MARK",
        help=". or , where the numbers leave it open",
    )
    parser.add_argument("--network", choices=NETWORKS, default="mlp")
    parser.add_argument("--loss", choices=LOSSES, default="overlap")
    shared.add_table_output(parser)
    parser.epilog = (
        "Writes the rows, most anomalous first, with `row` (the position among the input's rows,\n"
        "from 0) and `score`. Scores only rank: they promise no false-alarm rate."
    )


def run(args: argparse.Namespace) -> None:
    rows = read_table(locate(args.file), naming=[args.label])
    table = LabelledTable.of(rows, args.label, args.ignore, args.anomaly, args.decimal)
    with shared.progress_bar() as progress:
        scores = table.scores(recommended(args.network, args.loss), progress=progress)
    shared.emit([table.ranked(scores)], args.out)
    log.info(table.summary())
