"""ood-lens doctor"""

import argparse

from ood_engine.cli import shared
from ood_engine.doctor.checks import diagnose
from ood_engine.doctor.diagnosis import versions
from ood_engine.errors import UserError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Takes some seconds and downloads nothing. Exits with 2 if a check fails."


def run(args: argparse.Namespace) -> None:
    # These come first, as they help most when what follows fails.
    for name, version in versions().items():
        print(f"{name:24}{version}", flush=True)
    with shared.progress_bar() as progress:
        diagnosis = diagnose(progress)
    print(f"\nDevice: {diagnosis.device}. {diagnosis.reason}\n")
    for check in diagnosis.checks:
        print(f"{'ok' if check.passed else 'FAILED':8}{check.title}: {check.detail}", flush=True)
    if not diagnosis.passed:
        raise UserError(diagnosis.verdict)
    print(f"\n{diagnosis.verdict}")
