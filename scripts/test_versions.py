"""Run the tests on the oldest libraries that requirements.txt allows, and on other Pythons.

    python scripts/test_versions.py [--on lowest newest ubuntu] [--folder DIR] [-- PYTEST ARGUMENTS]

uv makes each environment. It takes the Python from PATH (conda-forge has them all), or downloads
it. With PyTorch's CUDA libraries, the three environments take about 15 GB.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

ROOT = Path(__file__).parents[1]
# For each environment, its Python and how uv chooses the versions of libraries.
ENVIRONMENTS = {
    "lowest": ("3.11", "lowest-direct"),
    "newest": ("3.14", "highest"),  # for 3.15, Ray and CleverCSV have no wheels yet
    "ubuntu": ("3.12.3", "highest"),  # Ubuntu 24.04's, whose zipfile is not safe for threads
}
# A package that the tests compare against would install this over the OpenCV under test.
_LEFT_OUT = "opencv-python; sys_platform == 'never'"


def uv(*arguments: object) -> None:
    line = [sys.executable, "-m", "uv", "--quiet", *map(str, arguments)]
    subprocess.run(line, cwd=ROOT, check=True)


def install(name: str, folder: Path) -> Path:
    """Make or update the environment, and return its Python."""
    version, resolution = ENVIRONMENTS[name]
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    pins, overrides = folder / "pins.txt", folder / "overrides.txt"
    uv("venv", "--allow-existing", "--python", version, folder)
    overrides.write_text(_LEFT_OUT)
    versions: list[object] = ["--upgrade"]
    if resolution != "highest":
        # Pinned first and alone, so that the tools for testing cannot raise a version unnoticed.
        choice = ["--python", python, "--resolution", resolution, "--upgrade"]
        uv("pip", "compile", "requirements.txt", *choice, "--output-file", pins)
        versions = ["-r", pins]
    uv("pip", "install", "--python", python, *versions, "-e", ".[dev]", "--overrides", overrides)
    return python


def untested_bounds(pins: Path) -> list[str]:
    """Return the lower bounds in requirements.txt that could not be installed together."""
    pinned = dict(re.findall(r"^([\w.-]+)==(\S+)", pins.read_text(), re.MULTILINE))
    untested = []
    for line in (ROOT / "requirements.txt").read_text().splitlines():
        if stated := line.partition("#")[0].strip():
            requirement = Requirement(stated)
            bound = next(s.version for s in requirement.specifier if s.operator == ">=")
            found = pinned.get(canonicalize_name(requirement.name), bound)  # or not for this system
            if Version(found) != Version(bound):
                untested.append(f"{stated}, but the oldest that installs is {found}")
    return untested


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--on", nargs="+", choices=ENVIRONMENTS, default=list(ENVIRONMENTS))
    default = Path(tempfile.gettempdir(), "ood-lens-versions")
    parser.add_argument("--folder", type=Path, default=default, help="default: %(default)s")
    parser.add_argument("pytest", nargs="*", help="arguments for pytest, after --")
    args = parser.parse_args()
    failed = []
    for name in args.on:
        print(f"\n{name}: Python {ENVIRONMENTS[name][0]}", flush=True)
        folder = args.folder.absolute() / name
        python = install(name, folder)
        if name == "lowest":
            failed += untested_bounds(folder / "pins.txt")
        if subprocess.run([python, "-m", "pytest", *args.pytest], cwd=ROOT).returncode:
            failed.append(f"the tests on {name}")
    print("\n".join(f"Failed: {what}" for what in failed) or f"Passed on {', '.join(args.on)}.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
