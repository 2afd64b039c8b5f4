"""The rules on who may connect, and on which server paths they may name."""

import ipaddress
import os
import re
from pathlib import Path

from ood_engine.data import confine
from ood_engine.errors import UserError

TOKEN_VARIABLE = confine.TOKEN_VARIABLE
_MODEL_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")  # a Hugging Face name starts with its owner


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def server_path(typed: str) -> Path:
    """Return a path that was typed into the app, or refuse it if the user may not read it."""
    confine.check_visitors_may_name_paths()
    # File managers copy paths in quotes.
    path = Path(os.path.expanduser(typed.strip().strip("\"'").replace("\0", "")))
    if root := confine.root():
        path = Path(os.path.realpath(root / path))
        if not path.is_relative_to(root):
            raise UserError(f"Only files and folders inside {root} can be used here.")
    if not path.exists():
        raise UserError(f"There is no file or folder at {path}.")
    return path.absolute()


def model_source(typed: str) -> str:
    """Return a typed model: a published name as it is, or a path checked by `server_path`."""
    name = typed.strip()
    is_name = _MODEL_NAME.fullmatch(name) and not os.path.lexists(name)
    return name if is_name else str(server_path(name))
