"""ood-lens without a command: the app."""

import argparse
import importlib
import os

from ood_engine.cli import listening
from ood_engine.data.confine import ROOT_VARIABLE
from ood_engine.errors import UserError
from ood_engine.storage.files import APP_ROOT


def configure(parser: argparse.ArgumentParser) -> None:
    listening.add_arguments(parser, port=8501)
    parser.add_argument("--workspace", metavar="DIR", help="where studies and the cache are kept")
    parser.add_argument(
        "--root", metavar="DIR", help="the only server folder that the app may read from"
    )
    parser.add_argument("--no-browser", action="store_true", help="do not open a browser tab")


def run(args: argparse.Namespace) -> None:
    if args.workspace:
        os.environ["OOD_LENS_WORKSPACE"] = os.path.abspath(args.workspace)
    if args.root:
        if not os.path.isdir(args.root):
            raise UserError(f"--root must be a folder, and there is none at {args.root}.")
        os.environ[ROOT_VARIABLE] = os.path.abspath(args.root)
    token = listening.prepare(args)
    options = {"server.address": args.host, "server.port": args.port}
    if token:
        # The token guards against DNS rebinding, so colleagues may use any name for the host.
        options |= {"server.allowedHosts": "*", "logger.hideWelcomeMessage": "true"}
    if token or args.no_browser:
        options["server.headless"] = "true"
    flags = [f"--{name}={value}" for name, value in options.items()]

    from ood_engine.workspace.jobs import runner

    runner.warm("main")  # it imports PyTorch while the server starts
    runner.resume()
    # By name, as the engine itself never imports Streamlit.
    streamlit = importlib.import_module("streamlit.web.cli")
    streamlit.main(["run", str(APP_ROOT / "app.py"), *flags], standalone_mode=False)
