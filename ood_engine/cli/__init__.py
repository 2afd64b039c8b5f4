"""The `ood-lens` command. Each subcommand is a module with `configure(parser)` and `run(args)`.

`run` may return the exit status.
"""

import argparse
import gc
import importlib
import logging
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from ood_engine import __version__
from ood_engine.cli import inputs, outputs
from ood_engine.errors import AmbiguousSource, UserError, one_line

COMMANDS = {
    "fit": "learn what is known from a reference folder, and save a detector",
    "split": "divide a whole download into reference, known and novel images",
    "score": "judge images with a detector",
    "evaluate": "measure a detector on known and novel images",
    "audit": "rank the images of one folder by how little they fit the rest",
    "train": "train a better model with a recipe, and save its detector",
    "robustness": "measure a detector under noise, blur and weather",
    "table": "rank the rows of a table, given a few labelled anomalies",
    "report": "write one HTML file on a detector that opens offline",
    "export": "write a detector as one ONNX file that runs without PyTorch",
    "serve": "score images over HTTP",
    "doctor": "show versions and the device, and check that it computes correctly",
}
_INTERRUPTED = 128 + signal.SIGINT  # as shells report it


class _Terminated(BaseException):
    """SIGTERM as an exception, so that scratch files are removed as they are after Ctrl-C."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message} (see {self.prog} --help)")


def command() -> NoReturn:
    """Run `main` as a process of its own, and exit with its status."""
    # Importing PyTorch makes a million lasting objects, which the collector would walk again and
    # again, and once more on the way out.
    gc.set_threshold(100_000)
    signal.signal(signal.SIGTERM, _raise_terminated)
    try:
        status = main()
    except _Terminated:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)  # service managers expect this as the cause of the end
    if status == _INTERRUPTED:
        os._exit(status)  # a normal exit would wait for threads that are still decoding
    gc.freeze()
    sys.exit(status)


def _raise_terminated(number: int, frame: object) -> NoReturn:
    raise _Terminated


def main(argv: Sequence[str] | None = None) -> int:
    logger, handler = logging.getLogger("ood_engine"), logging.StreamHandler()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    argv = sys.argv[1:] if argv is None else argv
    try:
        return _dispatch(list(argv))
    except AmbiguousSource as error:
        advice = inputs.command_instead(argv, error.path, error.folder)
        print(f"ood-lens: {one_line(error)}\n{advice}", file=sys.stderr)
        return 2
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (UserError, OSError) as error:
        print(f"ood-lens: {one_line(error)}", file=sys.stderr)
        return 2
    except (MemoryError, RuntimeError) as error:
        from ood_engine.common.device import is_out_of_memory  # imports PyTorch

        if not is_out_of_memory(error):
            raise
        print("ood-lens: There is too little memory for this job.", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return _INTERRUPTED
    finally:
        logger.removeHandler(handler)
    return 0


def parser_of(name: str) -> argparse.ArgumentParser:
    """Return the parser of a command, or of "app". Only that one is imported, for speed."""
    if summary := COMMANDS.get(name):
        parser = _Parser(
            prog=f"ood-lens {name}", description=summary[0].upper() + summary[1:] + "."
        )
    else:
        listing = "\n".join(f"  {word:12}{about}" for word, about in COMMANDS.items())
        parser = _Parser(
            prog="ood-lens",
            usage="ood-lens [options] | ood-lens COMMAND ...",
            description="Find the images your model doesn't know. Without a command: the app.",
            epilog=f"commands:\n{listing}",
        )
        parser.add_argument("--version", action="version", version=__version__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    importlib.import_module(f"{__name__}.{name}").configure(parser)
    inputs.add_options(parser)
    return parser


def _dispatch(argv: list[str]) -> int:
    name = argv.pop(0) if argv and argv[0] in COMMANDS else "app"
    parser = parser_of(name)
    args = parser.parse_args(argv)
    inputs.apply_options(parser, args)
    outputs.check(parser, args)
    return importlib.import_module(f"{__name__}.{name}").run(args) or 0
