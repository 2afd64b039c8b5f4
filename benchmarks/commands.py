"""Every command on a small and a large input, from a shell and from within Python.

    python -m benchmarks.commands [--sizes 1000 50000] [--only audit table ...]

Images go through the demo's small network, so that it is the rest of the work that shows.
"""

import argparse
import contextlib
import io
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.app import jittered
from benchmarks.measuring import cold_workspace, header, row, seconds
from ood_engine import cli

MODEL = "--model demo:plain.model --calibration demo:calibration.npz"
SETS = "--known known.npz --novel novel.npz"
COMMANDS = {
    "fit": f"reference.npz {MODEL} --out detector",
    "score": "detector known.npz --out rows.csv",
    "evaluate": f"detector {SETS}",
    "audit": "reference.npz --model demo:plain.model --out rows.csv",
    "train": f"reference.npz {MODEL} --recipe oe --out trained",
    "robustness": f"detector {SETS} --images 100 --out rows.csv",
    "report": f"detector {SETS} --damaged-images 30 --out report.html",
    "table": "table.csv --label fault --out rows.csv",
}


def write_inputs(folder: Path, count: int) -> None:
    for name, source in {"reference": "reference", "known": "known", "novel": "digits"}.items():
        np.savez(folder / f"{name}.npz", **jittered(source, count))
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(4 * count, 20)).round(3)).add_prefix("reading ")
    table["site"] = rng.choice(list("abcdef"), len(table))
    table["fault"] = (table["reading 0"] > 2.3) & (rng.random(len(table)) < 0.5)
    table.to_csv(folder / "table.csv", index=False)


def in_a_shell(arguments: list[str]) -> None:
    line = [sys.executable, "-m", "ood_engine", *arguments]
    subprocess.run(line, check=True, capture_output=True)


def in_python(arguments: list[str]) -> None:
    with contextlib.redirect_stderr(io.StringIO()) as said, contextlib.redirect_stdout(said):
        assert cli.main(arguments) == 0, said.getvalue()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1000, 50_000])
    parser.add_argument("--only", nargs="+", choices=COMMANDS, default=list(COMMANDS))
    args = parser.parse_args()
    times: dict[str, list[str]] = {name: [] for name in ("fit", *args.only)}
    for count in args.sizes:
        with cold_workspace() as folder, contextlib.chdir(folder):
            write_inputs(folder, count)
            for name, found in times.items():
                arguments = [name, *COMMANDS[name].split()]
                if count == args.sizes[0]:
                    in_python(arguments)  # imports all that it needs
                for way in (in_a_shell, in_python):
                    with cold_workspace():
                        found.append(f"{seconds(partial(way, arguments)):.1f}")
                print(count, name, *found[-2:], file=sys.stderr)
    ways = (f"{count:,}: {way}" for count in args.sizes for way in ("shell", "Python"))
    header("Seconds, with a cold cache", *ways)
    for name, found in times.items():
        row(f"`{name}`", *found)


if __name__ == "__main__":
    main()
