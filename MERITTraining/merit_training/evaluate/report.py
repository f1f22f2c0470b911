"""The evaluation report, from a cohort's cases and their results."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from merit_staging.core.contents import OutputKind
from merit_staging.core.files import PathLike
from merit_staging.core.output import Output, claim
from merit_staging.data.cohort import Case
from merit_staging.data.staging_system import StagingSystem
from merit_staging.report.wording import is_simulated
from merit_staging.result import Result
from merit_training.evaluate import flow
from merit_training.evaluate.bootstrap import RESAMPLES, Estimate
from merit_training.evaluate.characteristics import characteristics
from merit_training.evaluate.comparison import Comparator, backwards, comparison
from merit_training.evaluate.drawing import Picture
from merit_training.evaluate.groups import Grouping, by_centre, by_fold, by_pattern
from merit_training.evaluate.page import PAGE_SIGN, Section, save, write_page
from merit_training.evaluate.plots import comparison_figure, curve_figures
from merit_training.evaluate.predictions import Predictions, case_row
from merit_training.evaluate.sources import contributions, source_names
from merit_training.evaluate.statistics import TABLES, statistics
from merit_training.evaluate.subgroups import pattern_tables, side_by_side, subgroup_sections
from merit_training.evaluate.table import NOT_DEFINED, Row, Table, write_rows

REPORT = "evaluation.html"
_OVERVIEWS = "centres", "groups", "folds", "sources", "pattern_calibration", "pattern_coverage"
_CURVES = "roc", "reliability", "risk_coverage", "decision"
_STEMS = "|".join([*TABLES, *_OVERVIEWS, *_CURVES, "predictions", "flow", "characteristics", "comparison"])
EVALUATION_FOLDER = OutputKind(
    "evaluation", rf"evaluation\.html|({_STEMS})(_by_\w+|_\d+)?\.(csv|svg)", REPORT, PAGE_SIGN
)
METHODS = (
    "The stage is the median of the predicted distribution. The set and the rulings come from one interval of classes "
    "around it, so the three cannot disagree. That interval holds the classes that split conformal prediction, within "
    "each class, cannot exclude, and is widened to take in the middle half of the probabilities. Coverage, sensitivity "
    "and specificity therefore tend to lie above their aims.",
    "Intervals of metrics are 95%. An AUC's is DeLong's, with Obuchowski's allowance for several cases a patient. The "
    "calibration slope is from a logistic regression on the predicted log-odds, and the intercept from one with the "
    "slope fixed at 1; their intervals are Wald's, with errors clustered by patient. ECE is Eq. 16 of Liu et al., "
    "MERIT, Medical Image Analysis 102 (2025), with ten bins; its interval allows for the part that chance adds. The "
    f"others are percentiles of {RESAMPLES:,} bootstrap resamples of patients; a share that no resample moves, such as "
    "0 or 1, has Wilson's interval.",
    "A value stands alone where the cases are too few for an interval. “Not defined” means that the cases needed are "
    "missing, as for the AUC of one class. Every table lies beside this page as CSV, and every figure as SVG. "
    "predictions.csv has a line for each case.",
)


def write_evaluation(
    cases: Sequence[Case],
    results: Sequence[Result],
    folder: PathLike | Output,
    *,
    title: str,
    simulated: bool,
    system: StagingSystem,
    reference: StagingSystem | None = None,
    training_fingerprints: Collection[str] | None = None,
    comparators: Sequence[Comparator] = (),
    groupings: Sequence[Grouping] = (),
    folds: Sequence[int | None] = (),
    description: str = "",
    warnings: Sequence[str] = (),
) -> dict[str, float]:
    """Write evaluation.html with its CSV and SVG files, and return those headline metrics that are defined.

    `system` is the model's, and `reference` that of the cases' stages where it is another.
    `training_fingerprints` is None where the cases are known to be held out, and `folds` then has each case's.

    The metrics are `accuracy`, `kappa`, and `auc_E`, `ece_E`, `slope_E` and `intercept_E` for each endpoint E. With
    them come the counts `cases` (scored), `flagged`, `trained_on`, `unrecognisable` (no scan tells whether they were
    trained on), `headline_cases` (those behind the metrics), `excluded` and `refused`, and `simulated` (0 or 1).
    """
    fingerprints = None if training_fingerprints is None else set(training_fingerprints)
    simulated = simulated or any(c.simulated for c in comparators) or any(map(is_simulated, results))
    scored = Predictions.of(cases, results, system, reference, fingerprints)
    participants, tables = flow.participant_flow(cases, results, scored), _tables(results, scored, comparators)
    roc, reliability, risk, decision = curve_figures(
        {name: scored.where(keep) for name, keep in scored.groups().items()}, simulated
    )
    patients = characteristics(cases, scored)
    sections = [
        Section("Cases", [participants, *[patients] * bool(patients.rows[1:])]),
        Section("Accuracy", [tables["endpoints"], roc, tables["agreement"], tables["confusion"]]),
        Section("Calibration and use", [reliability, decision, tables["conformal"], tables["rulings"]]),
        Section("Uncertainty", [tables["uncertainty"], risk]),
    ]
    warnings = [*warnings, *flow.warnings(results, scored)]
    if comparators:
        figures = [comparison_figure(f"comparison_{n}", scored, c, simulated) for n, c in enumerate(comparators, 1)]
        sections.append(Section("Comparison", [tables["comparison"], *figures]))
        warnings += backwards(tables["comparison"])
    if len(source_names(results)) > 1:
        patterns = pattern_tables(by_pattern(results, scored), scored)
        sections.append(Section("Sources", [contributions(results, scored, system), *patterns]))
    rows = [
        case_row(case, result, reference or system, fingerprints) for case, result in zip(cases, results, strict=True)
    ]
    if folds:
        note = "All scored cases, each in the fold that held it out."
        sections.append(Section("By fold", [side_by_side("folds", by_fold(folds), scored, note)]))
        rows = [row | {"fold": fold} for row, fold in zip(rows, folds, strict=True)]

    def tables_of(own: Predictions, among: Sequence[int]) -> dict[str, Table]:
        return {"flow": flow.participant_flow(cases, results, own, among), **_tables(results, own, comparators)}

    overviews, details, joined = subgroup_sections([by_centre(cases), *groupings], scored, tables_of, simulated)
    sections += overviews
    files = [item for section in sections for item in section.items if not isinstance(item, str)] + joined

    cards, estimates = _headline(tables, scored.headline_group)
    counts = {"cases": len(scored), "flagged": int(scored.flagged.sum()), "excluded": len(cases) - len(scored)}
    counts |= {"refused": sum(result.status == "refused" for result in results)}
    counts |= {"trained_on": int(scored.trained_on.sum()), "unrecognisable": int(scored.unrecognisable.sum())}
    counts |= {"simulated": int(simulated), "headline_cases": int(scored.groups()[scored.headline_group].sum())}
    cards = {"Cases scored": f"{len(scored)}/{len(cases)}", "Flagged": counts["flagged"], **cards}
    sections += [Section("Methods", METHODS), *details]
    if len(scored.groups()) == 1:
        sections = [replace(section, items=[*map(_without_group, section.items)]) for section in sections]
    with claim(folder, EVALUATION_FOLDER) as output, output.replace() as draft:
        for item in files:
            save(item, draft.folder, simulated)
        write_rows(draft.folder / "predictions.csv", rows, simulated)
        write_page(draft.folder / REPORT, title, sections, simulated, description, warnings, cards)
    return counts | {key: estimate.value for key, estimate in estimates.items() if np.isfinite(estimate.value)}


def summary(metrics: Mapping[str, float]) -> str:
    """The headline metrics in a few lines for a terminal."""
    aucs = [f"{key.removeprefix('auc_')} {value:.3f}" for key, value in metrics.items() if key.startswith("auc_")]
    lines = [
        f"Scored {metrics['cases']} cases ({metrics['flagged']} flagged for review); excluded {metrics['excluded']}.",
        f"AUC{' (simulated; not clinical accuracy)' if metrics['simulated'] else ''}: {', '.join(aucs) or NOT_DEFINED}",
    ]
    if metrics["trained_on"]:
        lines.append(
            f"Warning: {flow.training_warning(metrics['trained_on'], metrics['headline_cases'], metrics['cases'])}"
        )
    if metrics["unrecognisable"]:
        lines.append(f"Warning: {flow.unrecognisable_warning(metrics['unrecognisable'], metrics['cases'])}")
    return "\n".join(lines)


def _without_group(item: Table | Picture | str) -> Table | Picture | str:
    """Drop from the page a column that would only ever say "All scored"."""
    if not (isinstance(item, Table) and item.keys > 1 and "Group" in item.columns):
        return item
    rows = [{column: cell for column, cell in row.items() if column != "Group"} for row in item.rows]
    return replace(item, rows=rows, keys=item.keys - 1)


def _headline(tables: Mapping[str, Table], group: str) -> tuple[Row, dict[str, Estimate]]:
    """Give one group's metrics for the top of the page, and for programs."""
    agreement = next(row for row in tables["agreement"].rows if row["Group"] == group)
    kappa = "Quadratic kappa" if "Quadratic kappa" in agreement else "Kappa"
    endpoints = {row["Endpoint"]: row for row in tables["endpoints"].rows if row["Group"] == group}
    estimates = {"accuracy": agreement["Accuracy"], "kappa": agreement[kappa]}
    for column in "AUC", "ECE", "Calibration slope", "Calibration intercept":
        estimates |= {f"{column.split()[-1].lower()}_{name}": row[column] for name, row in endpoints.items()}
    return {f"AUC {name}": row["AUC"] for name, row in endpoints.items()} | {kappa: agreement[kappa]}, estimates


def _tables(results: Sequence[Result], scored: Predictions, comparators: Sequence[Comparator]) -> dict[str, Table]:
    """The statistics, with what the model promises beside what it achieves."""
    tables = statistics(scored)
    if promise := next((result.conformal_set for result in results if result.conformal_set), None):
        note = f"{tables['conformal'].note} The model aims at {promise.level:.0%} or more in every class."
        tables["conformal"] = replace(tables["conformal"], note=note)
    elif not scored.flagged.all():
        note = "No sets were scored: they were calibrated on too few cases. Calibrate the model on more."
        tables["conformal"] = replace(tables["conformal"], note=note)
    if aims := next((result.rulings for result in results if result.rulings), None):
        note = f"{tables['rulings'].note} The model aims at a sensitivity of {aims.sensitivity:.0%} or more, "
        note += f"and a specificity of {aims.specificity:.0%} or more."
        tables["rulings"] = replace(tables["rulings"], note=note)
    return tables | ({"comparison": comparison(scored, comparators)} if comparators else {})
