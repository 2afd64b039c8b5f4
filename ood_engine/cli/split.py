"""ood-lens split"""

import argparse
import dataclasses
import logging
import os
import shlex
from pathlib import Path

import pandas as pd

from ood_engine.cli import inputs, shared
from ood_engine.common import text
from ood_engine.data import archive, download
from ood_engine.data.items import ImageSet, Item
from ood_engine.data.parts import Download
from ood_engine.data.selection import Selection
from ood_engine.data.sources import open_reference
from ood_engine.errors import UserError
from ood_engine.splitting import hold_out
from ood_engine.storage.tables import write_table

log = logging.getLogger(__name__)

_CHOICES = {
    "reference": "parts to learn from; split, unless some part is known",
    "known": "parts with further images of the reference's classes",
    "novel": "parts that should be caught",
    "masks": "parts that hold masks",
    "ignore": "parts to leave out",
}
_LISTED = ("reference", "known", "novel", "incoming")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("download", type=inputs.images, help="a folder, zip or list")
    parser.add_argument(
        "--out", dest="folder", metavar="DIR", help="for the lists (default: only show the roles)"
    )
    for role, description in _CHOICES.items():
        parser.add_argument(
            f"--{role}", nargs="+", action="extend", default=[], metavar="PART", help=description
        )
    shared.add_model_arguments(parser)
    parser.epilog = (
        "A part is a folder or class, as this command shows them. Those not named keep their\n"
        "proposed role. Unless there are both reference and known parts, a quarter of the known\n"
        "images is held out, with look-alikes kept together. No image is copied or changed."
    )


def run(args: argparse.Namespace) -> None:
    whole = args.download if isinstance(args.download, Selection) else Selection(args.download)
    found = download.scan(whole)
    roles = _roles(found, args)
    for part in found.parts:
        print(f"{roles[part.name]:10}{len(part.positions):>9,}  {part.name}")
    if not args.folder:
        log.info("Change roles with --reference, --novel and so on. --out DIR writes the lists.")
        return
    files = {role: Path(os.path.expanduser(args.folder), f"{role}.csv") for role in _LISTED}
    if taken := [file for file in files.values() if file.exists()]:
        raise UserError(f"{text.some(taken)} would be replaced. Choose another folder (--out).")
    if any(item.kind not in ("file", "zip") for item in found.images.items):
        raise UserError(f"The images in {whole} are not files, so no list can name them.")

    sets = {
        role: download.choose(found, dataclasses.replace(whole, **fields))
        for role, fields in download.by_role(roles).items()
    }
    known = sets["reference"] = open_reference(sets["reference"])
    if "known" not in sets:
        with shared.progress_bar() as progress:
            held = hold_out(known, shared.model_spec(args), progress)
        keys = {item.key for item in held}
        sets["known"] = dataclasses.replace(known, items=held)
        kept = [item for item in known.items if item.key not in keys]
        sets["reference"] = dataclasses.replace(known, items=kept)
    for role in filter(sets.__contains__, _LISTED):
        _write(sets[role], files[role])
        log.info("%s: %s", files[role], sets[role].summary())
    measure = ["ood-lens", "evaluate", "my.detector", "--known", str(files["known"])]
    log.info(
        "Next: %s", shlex.join(["ood-lens", "fit", str(files["reference"]), "--out", measure[2]])
    )
    if "novel" in sets:
        log.info("Then: %s", shlex.join([*measure, "--novel", str(files["novel"])]))


def _roles(found: Download, args: argparse.Namespace) -> dict[str, str]:
    """Return the role of each part: the one asked for, or else the proposed one."""
    roles = {part.name: part.role for part in found.parts}
    for role in _CHOICES:
        for name in getattr(args, role):
            name = name.replace(os.sep, "/").rstrip("/")
            places = {part.name: found.places[part.positions[0]] for part in found.parts}
            meant = [part for part, place in places.items() if place.is_in([name])]
            meant = meant or [part for part, place in places.items() if name == place.label]
            if not meant:
                raise UserError(f"There is no part {name!r}. There are {text.some(roles, 12)}.")
            roles |= dict.fromkeys(meant, role)
    return roles


def _write(images: ImageSet, file: Path) -> None:
    def path_of(item: Item | None) -> str | None:
        return item and os.path.abspath(archive.path_of(item) if item.kind == "zip" else item.path)

    own = {
        "path": list(map(path_of, images.items)),
        "label": [item.label for item in images.items],
        "mask": [path_of(images.mask_of(item)) for item in images.items],
    }
    # A column of splits would no longer be true.
    further = [name for name in images.column_names if name.casefold() not in (*own, "split")]
    table = pd.DataFrame(own | {name: images.column(name) for name in further}, dtype=object)
    table = table.drop(columns=[name for name in table if name != "label" and not any(table[name])])
    try:
        write_table([table], file)
    except UnicodeEncodeError as error:
        raise UserError("A list cannot name files whose names are not UTF-8.") from error
