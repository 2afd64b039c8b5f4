"""The rules on listening, which the app and the scoring service share."""

import argparse
import os
import secrets
import socket
import sys

from ood_engine.errors import UserError
from ood_engine.web.access import TOKEN_VARIABLE, is_loopback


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
    except (OSError, OverflowError) as error:
        cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
        raise UserError(f"Cannot listen on {args.host}, port {args.port}: {cause}.") from error
    if not is_loopback(args.host) and not os.environ.get(TOKEN_VARIABLE):
        os.environ[TOKEN_VARIABLE] = secrets.token_urlsafe(24)
    if token := os.environ.get(TOKEN_VARIABLE):
        host = socket.gethostname() if args.host in ("0.0.0.0", "::") else args.host
        print(f"Open http://{host}:{args.port}/?token={token}", file=sys.stderr, flush=True)
    return token or None
