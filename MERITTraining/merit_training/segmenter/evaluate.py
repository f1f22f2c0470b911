"""`merit evaluate-segmenter`: score a segmenter's masks and error bars against a cohort's own masks."""

import json
from functools import partial
from pathlib import Path

from merit_staging.core.contents import OutputKind
from merit_staging.core.errors import MeritError
from merit_staging.core.files import PathLike, write_text
from merit_staging.core.output import claim
from merit_staging.core.pool import map_cases
from merit_staging.core.progress import Progress, silent
from merit_staging.core.records import says_simulated
from merit_staging.data.cohort import Case, Cohort
from merit_staging.read.cohort import CohortSource, read_labelled_cohort
from merit_staging.read.columns import ColumnChoices
from merit_staging.report.table import write_csv
from merit_staging.segment.organs import find_organs
from merit_staging.segment.segmenter import load_segmenter
from merit_training.segmenter.degrade import DEGRADATIONS, ORIGINAL, degraded
from merit_training.segmenter.raters import Structure, read_raters, structures_of, with_masks
from merit_training.segmenter.scoring import Trial, error_metrics, mean_metrics, run_trial, trial_row

TABLE, SUMMARY = "segmenter_cases.csv", "segmenter_metrics.json"
_FOLDER = OutputKind("segmenter-evaluation", r"segmenter_cases\.csv|segmenter_metrics\.json", SUMMARY, b'"segmenter"')


def evaluate_segmenter(
    cohort: CohortSource,
    out: PathLike,
    *,
    columns: ColumnChoices | None = None,
    segmenter: PathLike | None = None,
    structures: str | None = None,
    degrade: bool = False,
    workers: int | None = None,
    progress: Progress = silent,
) -> dict[str, float]:
    """Score a segmenter against a cohort's masks, write a row for each case, and return the counts and metrics.

    A mask that the segmenter would refuse or send to review is scored like any other. With `degrade`, poorer versions
    of each scan test the error bars too; Dice and distances are still those of the scans as they are.

    Args:
        segmenter: Its file; by default the bundled one.
        structures: The masks' labels, as in "liver=6,spleen=1".

    Example:
        `evaluate_segmenter("cohort.csv", "scores", degrade=True)`
    """
    model, cohort = load_segmenter(segmenter), read_labelled_cohort(cohort, columns, stages=False)
    cases, named = with_masks(cohort), structures_of(model.card, structures)
    run = partial(_case_trials, cohort, segmenter, named, tuple(DEGRADATIONS) if degrade else (ORIGINAL,))
    with claim(out, _FOLDER) as output:
        rows: list[dict[str, object]] = []
        trials, simulated = [], cohort.simulated or model.card.simulated
        for case, outcome in map_cases(run, cases, workers, progress=progress):
            if isinstance(outcome, MeritError):
                rows.append({"case": case.name, "status": "unreadable", "error": outcome.code, "cause": outcome.cause})
                continue
            for trial, status, made_up in outcome:
                rows.append({"case": case.name, "status": status} | trial_row(model.card, trial))
                trials.append(trial)
                simulated |= made_up
        statuses = [row["status"] for row in rows if row.get("scan", ORIGINAL) == ORIGINAL]
        originals = [trial.metrics for trial in trials if trial.degradation == ORIGINAL]
        metrics: dict[str, float] = {"cases": len(originals), "without_mask": len(cohort.cases) - len(cases)}
        metrics |= {status: statuses.count(status) for status in ("unreadable", "refused", "review")}
        metrics |= {"simulated": int(simulated)} | mean_metrics(originals) | error_metrics(model.card, trials)
        for key in (f"{name}_dice" for name in model.card.structures if f"{name}_dice" in metrics):
            metrics[f"{key}_worst"] = round(min(each[key] for each in originals if key in each), 4)
        with output.replace() as draft:
            write_csv(draft.folder / TABLE, rows, ["case", "scan", "status"])
            write_text(draft.folder / SUMMARY, json.dumps({"segmenter": model.info.model_dump()} | metrics, indent=1))
    return metrics


def _case_trials(
    cohort: Cohort,
    segmenter: PathLike | None,
    structures: tuple[Structure, ...] | None,
    degradations: tuple[str, ...],
    case: Case,
) -> list[tuple[Trial, str, bool]]:
    """For each degradation: the trial, the status that a user would get, and whether the scan is simulated."""
    model, (original, raters) = load_segmenter(segmenter), read_raters(cohort, case, structures)
    outcomes = []
    for name in degradations:
        scan = degraded(original, name)
        try:
            found = find_organs(scan, None, model).segmentation
            assert found is not None
            status = "review" if any(flag.review for flag in found.flags) else "ok"
        except MeritError:
            found, status = model.sample(scan), "refused"
        trial = run_trial(case.patient, name, scan, found, list(raters.values()))
        outcomes.append((trial, status, says_simulated(scan.flags)))
    return outcomes


def summary(metrics: dict[str, float], out: Path) -> str:
    """For people, as plain text."""
    lines = [f"{key.replace('_', ' ')}: {value:.4g}" for key, value in metrics.items() if key != "simulated"]
    warning = ["Simulated scans or segmenter: these metrics say nothing of real ones."] if metrics["simulated"] else []
    return "\n".join([*warning, *lines, f"Each case: {out / TABLE}"])
