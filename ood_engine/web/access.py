"""Who may come in, and which server folders they may name."""

import ipaddress
import os
from pathlib import Path

from ood_engine.errors import UserError

TOKEN_VARIABLE = "OOD_LENS_TOKEN"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def server_path(typed: str) -> Path:
    """A path that somebody typed into the app, if they may read it."""
    # File managers copy paths in quotes.
    path = Path(typed.strip().strip("\"'")).expanduser()
    if stated := os.environ.get("OOD_LENS_ROOT"):
        root = Path(stated).resolve()
        path = (root / path).resolve()
        if not path.is_relative_to(root):
            raise UserError(f"Only folders inside {root} can be used here.")
    elif os.environ.get(TOKEN_VARIABLE):
        raise UserError(
            "This app is shared, so it reads server folders only if started with --root."
        )
    return path.absolute()
