"""The address, port and token options that the app and the scoring service share."""

import argparse
import os
import secrets
import socket
import sys
from urllib.parse import quote

from ood_engine.errors import UserError
from ood_engine.serving.access import TOKEN_VARIABLE, is_loopback


def add_arguments(parser: argparse.ArgumentParser, port: int) -> None:
    parser.add_argument("--port", type=int, default=port, metavar="N", help="default: %(default)s")
    parser.add_argument(
        "--host",
        default="127.0.0.1",
        help="the address to listen on; beyond loopback, every request needs a token",
    )


def prepare(args: argparse.Namespace) -> str | None:
    """Check the address, and make and announce a token if it needs one."""
    family = socket.AF_INET6 if ":" in args.host else socket.AF_INET
    try:
        socket.create_server((args.host, args.port), family=family).close()
    except (OSError, OverflowError, TypeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise UserError(f"Cannot listen on {args.host}, port {args.port}: {cause}.") from error
    if token := token_for(args.host):
        os.environ[TOKEN_VARIABLE] = token
        print(f"Open {link(args.host, args.port, token)}", file=sys.stderr, flush=True)
    return token


def token_for(host: str) -> str | None:
    """Return the environment's token, or else a new one if other machines can connect."""
    fresh = None if is_loopback(host) else secrets.token_urlsafe(24)
    return os.environ.get(TOKEN_VARIABLE) or fresh


def link(host: str, port: int, token: str) -> str:
    if host in ("", "0.0.0.0", "::"):
        host = socket.gethostname()
    return f"http://{f'[{host}]' if ':' in host else host}:{port}/?token={quote(token, safe='')}"
