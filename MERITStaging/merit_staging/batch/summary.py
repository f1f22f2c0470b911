"""The little that a batch keeps of each result: its row in results.csv, and its line on the index page."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from merit_staging.calibration.ordinal import median_class
from merit_staging.data.cohort import Case
from merit_staging.data.staging_system import STAGES
from merit_staging.report.wording import class_probabilities, headline, is_simulated
from merit_staging.result import Prevalence, Result

FIRST_COLUMNS = ("case", "status", "reason", "stage", *(f"p_{s}" for s in STAGES), "uncertainty", "liver_volume_ml")
_ENDPOINT_COLUMNS = {">=S2": "ge_S2", ">=S3": "ge_S3", "S4": "S4"}


@dataclass(frozen=True, slots=True)
class Summary:
    """`reused` is true of a result that an earlier run left."""

    cells: Mapping[str, Any]
    headline: str
    doubt: float
    endpoints: Mapping[str, float]
    prevalence: Prevalence | None
    reused: bool
    simulated: bool

    @property
    def status(self) -> str:
        return self.cells["status"]


def summarise(result: Result, reused: bool = False) -> Summary:
    cells: dict[str, Any] = {"status": result.status, "reason": result.reason, "stage": result.stage}
    cells |= {f"p_{stage}": p for stage, p in (result.probabilities or {}).items()}
    cells |= {f"p_{_ENDPOINT_COLUMNS[name]}": p for name, p in (result.endpoints or {}).items()}
    if result.model:
        cells["uncertainty"] = result.uncertainty
        cells["plausible_stages"] = result.conformal_set and " ".join(result.conformal_set.classes)
        rulings = result.rulings.endpoints if result.rulings else {}
        cells |= {f"ruling_{_ENDPOINT_COLUMNS[name]}": rulings.get(name) for name in result.endpoints or {}}
        cells |= {"atypicality": result.atypicality, "conflict": result.conflict}
    for key, measured in result.measurements.items():
        cells[key] = measured and measured.value
        if measured and measured.sd is not None:
            cells |= {f"{key}_sd": measured.sd, f"{key}_low": measured.low, f"{key}_high": measured.high}
    cells |= {"flags": " ".join(flag.code for flag in result.flags), "mask_source": result.provenance.mask_source}
    return Summary(
        cells, headline(result), _doubt(result), result.endpoints or {}, result.prevalence, reused, is_simulated(result)
    )


def _doubt(result: Result) -> float:
    """The chance that the answer is another class; without a model, the relative spread of the liver's volume."""
    if probabilities := class_probabilities(result):
        return 1 - probabilities[median_class(np.array(probabilities))]
    volume = result.measurements.get("liver_volume_ml")
    return volume.sd / volume.value if volume and volume.sd else 0.0


def table_row(case: Case, summary: Summary, batch_cells: Mapping[str, Any], taken: set[str]) -> dict[str, Any]:
    """The cohort's own columns come last; those whose names are `taken` get the prefix `cohort_`."""
    known = {
        "patient": case.patient,
        "centre": case.centre,
        "known_stage": None if case.stage is None else STAGES[case.stage],
    }
    row = {"case": case.name, **summary.cells, **batch_cells, **known}
    return row | {f"cohort_{key}" if key in taken or key in row else key: text for key, text in case.columns.items()}
