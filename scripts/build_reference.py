"""Write docs/reference.md from the commands' parsers and the public docstrings."""

import argparse
import inspect
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ood_engine
from ood_engine import cli

PAGE = Path(__file__).parents[1] / "docs/reference.md"
# The members of each public class that users call or override. The others may change.
MEMBERS = {
    "Detector": "fit score score_stream embed heat_map save load export",
    "Recipe": "terms",
    "Scorer": "learn score",
    "Timeline": "headline table findings summary",
    "Verdicts": "headline figures by_class rate_to_catch omissions",
}
_BUILT_BY_USERS = ("ModelSpec", "Selection")


def page() -> str:
    parts = [
        "# Reference",
        "Every command and every public name. `python scripts/build_reference.py` writes this "
        "page from the code. For examples, see [Command line, Python and HTTP](cli-and-python.md).",
        "## Commands",
        *_commands(),
        "## Python",
        "All of these are imported from `ood_engine`.",
        *_python(),
    ]
    return "\n\n".join(parts) + "\n"


def _commands() -> Iterator[str]:
    """Describe each command. An option that an earlier command has too is only named."""
    described: set[str] = set()
    for name in ("app", *cli.COMMANDS):
        parser = cli.parser_of(name)
        rows, repeated = [], []
        for action in parser._actions:
            if action.dest == "help" or action.help == argparse.SUPPRESS:
                continue
            row = f"| `{_usage(action)}` | {_meaning(action)} |"
            if row in described and action.option_strings and not action.required:
                repeated.append(f"`{action.option_strings[-1]}`")
            else:
                rows.append(row)
            described.add(row)
        yield f"### {parser.prog}"
        yield parser.description or ""
        if rows:
            yield "\n".join(["| Argument | Meaning |", "|---|---|", *rows])
        if parser.epilog and name != "app":
            yield f"```text\n{parser.epilog.strip()}\n```"
        if repeated:
            yield f"As above: {', '.join(repeated)}."


def _usage(action: argparse.Action) -> str:
    value = "" if action.nargs == 0 else str(action.metavar or action.dest.upper())
    value += " ..." if action.nargs in ("+", "*") else ""
    return " ".join([*action.option_strings[-1:], value]).strip()


def _meaning(action: argparse.Action) -> str:
    words = " ".join(((action.help or "") % vars(action)).split())
    notes = [words] if words else []
    if action.choices:
        notes.append(f"one of {', '.join(map(str, action.choices))}")
    if action.option_strings and action.required:
        notes.append("required")
    elif type(action.default) in (str, int, float) and action.nargs != 0 and "default" not in words:
        notes += [f"default: {action.default}"] * (action.default != "")
    return "; ".join(notes).replace("|", r"\|").replace("*", r"\*")


def _python() -> Iterator[str]:
    for name in ood_engine.__all__:
        thing = getattr(ood_engine, name)
        yield f"### {name}"
        yield _entry(name, thing, is_called=inspect.isfunction(thing) or name in _BUILT_BY_USERS)
        for member in MEMBERS.get(name, "").split():
            found = getattr(thing, member)
            is_called = inspect.isfunction(found) or inspect.ismethod(found)
            yield _entry(f"{name}.{member}", found, is_called)


def _entry(name: str, thing: Any, is_called: bool) -> str:
    heading = textwrap.fill(name + _signature(thing) if is_called else name, 96)
    body = textwrap.indent(inspect.getdoc(thing) or "", "    ")
    return "\n".join(["```text", heading, *[body] * bool(body), "```"])


class _Name(str):
    def __repr__(self) -> str:
        return str(self)


def _signature(function: Any) -> str:
    """Return it without annotations, whose spelling differs between versions of Python."""
    parameters = [
        parameter.replace(
            annotation=parameter.empty,
            default=_Name(parameter.default.__name__)
            if inspect.isfunction(parameter.default)
            else parameter.default,
        )
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    return str(inspect.Signature(parameters))


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8", newline="\n")
