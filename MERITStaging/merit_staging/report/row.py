"""A result as one row of a table."""

from typing import Any

from merit_staging.data.results import ResultRecord
from merit_staging.report.table import column_name
from merit_staging.report.wording import headline, is_simulated, measured_on


def result_row(result: ResultRecord) -> dict[str, Any]:
    """Flatten a result into the cells of results.csv that are its own."""
    row: dict[str, Any] = {"status": result.status, "reason": result.reason, "stage": result.stage}
    probabilities = (result.probabilities or {}) | (result.endpoints or {})
    row |= {f"p_{column_name(name)}": probability for name, probability in probabilities.items()}
    if result.model:
        row["uncertainty"] = result.uncertainty
        row["plausible_stages"] = result.conformal_set and " ".join(map(column_name, result.conformal_set.classes))
        rulings = result.rulings.endpoints if result.rulings else {}
        row |= {f"ruling_{column_name(name)}": rulings.get(name) for name in result.endpoints or {}}
        if len(result.sources) > 1:
            row["sources"] = " ".join(column_name(source.name) for source in result.sources if source.status == "used")
        row |= {"atypicality": result.atypicality, "conflict": result.conflict}
    if sequence := measured_on(result):
        row["measured_on"] = sequence
    for key, measured in result.measurements.items():
        row[key] = measured and measured.value
        if measured and measured.sd is not None:
            row |= {f"{key}_sd": measured.sd, f"{key}_low": measured.low, f"{key}_high": measured.high}
    return row | {
        "flags": " ".join(flag.code for flag in result.flags),
        "mask_source": result.provenance.mask_source,
        "answer": headline(result),
        "simulated": is_simulated(result),
    }
