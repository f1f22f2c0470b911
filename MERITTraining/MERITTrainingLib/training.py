"""The jobs of the training module, and what a run's folder says of itself."""

import csv
import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from slicer.i18n import tr as _

from merit_staging.core.progress import Step
from MERITStagingLib import install, settings, staging
from MERITStagingLib.job import Steps, allowingRefusals
from MERITStagingLib.process import Command, merit

MODEL, EVALUATION, RUN = "model.merit", "evaluation/evaluation.html", "run.json"
_PROGRAMS = "bin/python", "Scripts/python.exe", "python.exe"  # of a venv or a conda environment
History = dict[str, list[dict[str, float]]]


def meritTraining(*arguments: object, **options: Any) -> Command:
    """Make one of the `merit` commands that the training library adds, for the Python that the user has chosen."""
    command = replace(merit(*arguments, **options), module="merit_training")
    if not (chosen := settings.read(settings.TRAINING_PYTHON)):
        return command
    python = str(next((path for name in _PROGRAMS if (path := Path(chosen, name)).is_file()), chosen))
    lists = " ".join(f'-r "{file}"' for file in install.TRAINING)
    remedy = _("That environment needs Python 3.11 or newer, and these packages: {command}")
    return replace(command, python=python, remedy=remedy.format(command=f'"{python}" -m pip install {lists}'))


def needs() -> tuple[Path, ...]:
    """List the requirement files that Slicer's own Python must meet."""
    return install.STAGING if settings.read(settings.TRAINING_PYTHON) else install.TRAINING


def check(cohort: Path, columns: Mapping[str, str] | None) -> Steps[dict[str, Any]]:
    install.require(install.STAGING)
    with staging.jobFolder() as folder:
        findings = Path(folder, "check.json")
        yield from allowingRefusals(merit("check", cohort, json=findings, column=columns))
        return json.loads(findings.read_bytes())


def train(command: str, cohort: Path, out: Path, options: Mapping[str, Any]) -> Steps[Path]:
    """`command` is "train" or "train-segmenter". The same call resumes an unfinished run."""
    install.require(needs())
    yield Step(_("Loading PyTorch"), 0)
    flags = {"column" if name == "columns" else name: value for name, value in options.items()}
    yield meritTraining(command, cohort, out=out, **flags)
    return out / MODEL


def history(out: Path) -> History:
    """Each finished epoch's metrics, by fold or ensemble member, those from before a resumption too."""
    parts = {}
    for log in sorted(out.glob("*/log.csv")):
        with log.open(encoding="utf-8", newline="") as file:
            rows = list(csv.DictReader(file))
        if rows and {"epoch", "loss"} <= rows[0].keys():
            parts[log.parent.name] = [{name: float(text) for name, text in row.items() if text} for row in rows]
    return parts
