"""The CARE-Liver challenge's submission file for its staging task, LiFS."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from merit_staging.data.staging_system import StagingSystem
from merit_staging.report.table import write_csv

# The format has no room for a caveat, so a simulated model's file gets a name that cannot be submitted by mistake.
LIFS_FILE, SIMULATED_LIFS_FILE = "LiFS_pred.csv", "LiFS_pred.simulated.csv"


def write_lifs(
    folder: Path, endpoints: Sequence[tuple[str, Mapping[str, Any]]], system: StagingSystem, simulated: bool
) -> None:
    """Takes each case's name and endpoints. A probability that the model did not give stays empty."""
    names = {step: name for name, step in system.endpoints.items()}
    cirrhosis, substantial = (names.get(step, "") for step in (system.cirrhosis, system.substantial))
    rows = [
        {
            "Case": case,
            "Setting": "Contrast",
            "Subtask1_prob_S4": given.get(cirrhosis),
            "Subtask2_prob_S1": None if given.get(substantial) is None else 1 - given[substantial],
        }
        for case, given in endpoints
    ]
    write_csv(folder / (SIMULATED_LIFS_FILE if simulated else LIFS_FILE), rows)
