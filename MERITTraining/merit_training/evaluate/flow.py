"""What became of every case, and what a reader must know before the metrics."""

from collections import Counter
from collections.abc import Sequence

from merit_staging.data.cohort import Case
from merit_staging.result import Result
from merit_training.evaluate.predictions import Predictions
from merit_training.evaluate.table import Row, Table

FEW_CASES = 10  # in a class


def participant_flow(
    cases: Sequence[Case], results: Sequence[Result], scored: Predictions, among: Sequence[int] | None = None
) -> Table:
    """Of the whole cohort, or of its rows `among`. A case is excluded for one reason; flags may be several."""
    among = range(len(cases)) if among is None else among
    excluded: dict[str, list[int]] = {}
    flagged: dict[str, list[int]] = {}
    kept = set(scored.row.tolist())
    for n in among:
        result = results[n]
        codes = list(dict.fromkeys(flag.code.replace("_", " ") for flag in result.flags if flag.review))
        if n in kept:
            for code in codes:
                flagged.setdefault(code, []).append(n)
        else:
            reason = f"refused: {codes[0] if codes else 'no answer'}"
            reason = "no reference stage" if result.endpoints or codes == ["no stage"] else reason
            excluded.setdefault(reason, []).append(n)

    def step(name: str, rows: Sequence[int], reasons: dict[str, list[int]]) -> list[Row]:
        parts = [("", rows), *sorted(reasons.items(), key=lambda item: -len(item[1]))]
        return [
            {"Step": name, "Reason": reason, "Cases": len(part), "Patients": len({cases[n].patient for n in part})}
            for reason, part in parts
        ]

    rows = [
        *step("In the cohort", among, {}),
        *step("Excluded", [n for n in among if n not in kept], excluded),
        *step("Scored", scored.row.tolist(), {}),
        *step("Flagged for review", scored.row[scored.flagged].tolist(), flagged),
        *step("Not flagged", scored.row[~scored.flagged].tolist(), {}),
    ]
    note = (
        "A flagged case gets no stage in its own report; here it is scored on its probabilities, and may have several "
        "reasons. predictions.csv gives each case's reason in full."
    )
    return Table("flow", "Participant flow", rows, note, keys=2)


def training_warning(count: float, quoted: float, of: float) -> str:
    headline = f"are of {quoted:.0f} that were not" if quoted < of else "include them, and flatter the model"
    return f"{count:.0f} of {of:.0f} scored cases were in the model's training set. The headline metrics {headline}."


def unrecognisable_warning(count: float, of: float) -> str:
    return (
        f"It cannot be told whether {count:.0f} of {of:.0f} scored cases were in the model's training set, as a model "
        "knows its cases only by their scans. Make sure that they are other patients, or the metrics flatter it."
    )


def warnings(results: Sequence[Result], scored: Predictions) -> list[str]:
    found = []
    if not len(scored):
        return ["No case has both an answer and a reference stage, so no metric is defined."]
    if scored.trained_on.any():
        quoted = scored.groups()[scored.headline_group].sum()
        found.append(training_warning(scored.trained_on.sum(), quoted, len(scored)))
    if scored.unrecognisable.any():
        found.append(unrecognisable_warning(scored.unrecognisable.sum(), len(scored)))
    if scored.flagged.all():
        found.append("Every scored case was flagged for review: in use, the model would have staged none of them.")
    owners = {(results[n].provenance.scan_fingerprint, who) for n, who in zip(scored.row, scored.patient, strict=True)}
    if shared := sum(count > 1 for count in Counter(scan for scan, _ in owners if scan).values()):
        found.append(f"Scans listed under more than one patient: {shared}. The intervals are too narrow.")
    scarce = [name for name, (truth, _) in scored.by_endpoint().items() if min(sum(truth), sum(~truth)) < FEW_CASES]
    if scarce:
        found.append(
            f"Fewer than {FEW_CASES} cases lie on one side of {', '.join(scarce).replace('>=', '≥')}. "
            "Those metrics are rough, and their intervals may be too narrow."
        )
    return found
