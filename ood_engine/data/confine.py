"""Keeps an app that was started with `--root` from reading any other folder."""

import os
from pathlib import Path

from ood_engine.errors import UserError
from ood_engine.storage.files import ASSETS, workspace_root

ROOT_VARIABLE = "OOD_LENS_ROOT"
TOKEN_VARIABLE = "OOD_LENS_TOKEN"
OUTSIDE = "outside the folder that this app may read (--root)"


def root() -> Path | None:
    stated = os.environ.get(ROOT_VARIABLE)
    return Path(stated).resolve() if stated else None


def allows(path: str | Path) -> bool:
    """Return whether `path`, with its links followed, lies in the root or the app's own files."""
    if (stated := root()) is None:
        return True
    real = Path(os.path.realpath(path))
    return real.is_relative_to(stated) or any(
        real.is_relative_to(own.resolve()) for own in (workspace_root(), ASSETS)
    )


def check(path: str | Path) -> None:
    if not allows(path):
        raise UserError(f"{Path(path).name} is {OUTSIDE}.")


def check_visitors_may_name_paths() -> None:
    if os.environ.get(TOKEN_VARIABLE) and root() is None:
        raise UserError(
            "This app is shared, so it reads server folders only if started with --root."
        )


def check_may_list_paths(file: Path) -> None:
    """Refuse an uploaded list if visitors may not name server paths, since its rows name some."""
    if file.resolve().is_relative_to((workspace_root() / "studies").resolve()):
        check_visitors_may_name_paths()
