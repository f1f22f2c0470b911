"""Bring a staging run or an experiment's folder of format 1 up to today's, as it is opened."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np

from merit_staging.core.migrate import FORMAT_1_STEPS
from merit_training.staging.prepare import PreparedCohort

# Format 1 had no choice in these.
_FORMAT_1_SETTINGS = {
    "global_encoder": "transformer",
    "frozen": False,
    "scanner_changes": False,
    "avoid_lesions": False,
}


def settings_of(stored: dict[str, Any]) -> dict[str, Any]:
    """Give the settings in a `run.json`, with those that its format did not record."""
    return _FORMAT_1_SETTINGS | stored["settings"] if stored["format_version"] == 1 else dict(stored["settings"])


def run_record(stored: dict[str, Any], folder: Path, data: PreparedCohort) -> dict[str, Any]:
    """Migrate `run.json`. Format 1 knew its data by the cuts, and is taken to have today's if those hash alike."""
    if stored["format_version"] != 1:
        return stored
    settings = settings_of(stored)
    same = stored["data"] in (_digest(data, _cached_cuts(folder)), _digest(data, {}))
    return {
        "format_version": 2,
        "settings": {name: value for name, value in settings.items() if name != "task"}
        | {"steps": FORMAT_1_STEPS[settings["task"]]},
        "data": data.digest if same else stored["data"],
        "name": f"{settings['preset']}-{stored['data'][:6]}",
    }


def _cached_cuts(folder: Path) -> dict[str, np.ndarray]:
    """Find the cuts that the run began with, by their scans' fingerprints: of a scan's files, the oldest."""
    cuts = {}
    for path in sorted(folder.glob("cache/[!.]*.npz"), key=lambda path: -path.stat().st_mtime):
        with np.load(path) as kept:
            if "facts" in kept:  # and not a file of today's
                cuts[json.loads(str(kept["facts"]))["fingerprint"]] = kept["rois"]
    return cuts


def _digest(data: PreparedCohort, cuts: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256()
    for sample in data.of(data.main).samples:
        case = sample.case
        digest.update(json.dumps([case.name, case.patient, (case.stage or 0) - 1, case.centre]).encode())
        digest.update(cuts.get(sample.facts.fingerprint, sample.rois).tobytes())
    return digest.hexdigest()
