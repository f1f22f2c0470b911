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
from merit_training.evaluate.comparison import Comparator, backwards, comparison
from merit_training.evaluate.drawing import COLOURS, Picture
from merit_training.evaluate.page import PAGE_SIGN, Section, save, write_page
from merit_training.evaluate.plots import comparison_figure, curve_figures
from merit_training.evaluate.predictions import ALL_SCORED, NO_CENTRE, Predictions, case_row
from merit_training.evaluate.statistics import TABLES, statistics
from merit_training.evaluate.table import NOT_DEFINED, Row, Table, write_rows

REPORT = "evaluation.html"
_STEMS = "|".join([*TABLES, "predictions", "flow", "centres", "comparison", "roc", "reliability", "risk_coverage"])
EVALUATION_FOLDER = OutputKind(
    "evaluation", rf"evaluation\.html|({_STEMS}|decision)(_by_centre|_\d+)?\.(csv|svg)", REPORT, PAGE_SIGN
)
METHODS = (
    "Intervals are 95%. An AUC's is DeLong's, with Obuchowski's allowance for several cases a patient. The others are "
    f"percentiles of {RESAMPLES:,} bootstrap resamples of patients; a share that no resample moves, such as 0 or "
    "1, has Wilson's interval. A value stands alone where the cases are too few for an interval.",
    "ECE is Eq. 16 of Liu et al., MERIT, Medical Image Analysis 102 (2025), with ten bins. The stage is the median of "
    "the predicted distribution. “Not defined” means that the cases needed are missing, as for the AUC of one class.",
    "Every table lies beside this page as CSV, and every figure as SVG. predictions.csv has a line for each case.",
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
    training_fingerprints: Collection[str] = (),
    comparators: Sequence[Comparator] = (),
    description: str = "",
    warnings: Sequence[str] = (),
) -> dict[str, float]:
    """Write evaluation.html with its CSV and SVG files, and return those headline metrics that are defined.

    `system` is the model's, and `reference` that of the cases' stages where it is another.
    The metrics are of all scored cases: `accuracy`, `kappa`, and
    `auc_E` and `ece_E` for each endpoint E. With them come
    the counts `cases` (scored), `flagged`, `trained_on`, `excluded` and `refused`, and `simulated` (0 or 1).
    """
    fingerprints = set(training_fingerprints)
    simulated = simulated or any(c.simulated for c in comparators) or any(map(is_simulated, results))
    scored = Predictions.of(cases, results, system, reference, fingerprints)
    participants, tables = flow.participant_flow(cases, results, scored), _tables(results, scored, comparators)
    roc, reliability, risk, decision = curve_figures(
        {name: scored.where(keep) for name, keep in scored.groups().items()}, simulated
    )
    sections = [
        Section("Cases", [participants]),
        Section("Accuracy", [tables["endpoints"], roc, tables["agreement"], tables["confusion"]]),
        Section("Calibration and use", [reliability, decision, tables["conformal"], tables["rulings"]]),
        Section("Uncertainty", [tables["uncertainty"], risk]),
    ]
    warnings = [*warnings, *flow.warnings(results, scored)]
    if comparators:
        figures = [comparison_figure(f"comparison_{n}", scored, c, simulated) for n, c in enumerate(comparators, 1)]
        sections.append(Section("Comparison", [tables["comparison"], *figures]))
        warnings += backwards(tables["comparison"])
    files = [item for section in sections for item in section.items if not isinstance(item, str)]
    centre_sections, centre_files = _by_centre(cases, results, scored, comparators, simulated)

    rows = [
        case_row(case, result, reference or system, fingerprints) for case, result in zip(cases, results, strict=True)
    ]

    cards, estimates = _headline(tables)
    counts = {"cases": len(scored), "flagged": int(scored.flagged.sum()), "excluded": len(cases) - len(scored)}
    counts |= {"refused": sum(result.status == "refused" for result in results)}
    counts |= {"trained_on": int(scored.trained_on.sum()), "simulated": int(simulated)}
    cards = {"Cases scored": f"{len(scored)}/{len(cases)}", "Flagged": counts["flagged"], **cards}
    sections += [Section("Methods", METHODS), *centre_sections]
    with claim(folder, EVALUATION_FOLDER) as output, output.replace() as draft:
        for item in files + centre_files:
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
        lines.append(f"Warning: {metrics['trained_on']} of them were in the model's training set.")
    return "\n".join(lines)


def _headline(tables: Mapping[str, Table]) -> tuple[Row, dict[str, Estimate]]:
    """Of all scored cases: the metrics at the top of the page, and those for programs."""
    agreement = tables["agreement"].rows[0]
    kappa = "Quadratic kappa" if "Quadratic kappa" in agreement else "Kappa"
    aucs, eces = (_by_endpoint(tables, column) for column in ("AUC", "ECE"))
    estimates = {"accuracy": agreement["Accuracy"], "kappa": agreement[kappa]}
    estimates |= {name.replace("AUC ", "auc_").replace("ECE ", "ece_"): each for name, each in (aucs | eces).items()}
    return aucs | {kappa: agreement[kappa]}, estimates


def _by_endpoint(tables: Mapping[str, Table], column: str) -> Row:
    return {
        f"{column} {row['Endpoint']}": row[column] for row in tables["endpoints"].rows if row["Group"] == ALL_SCORED
    }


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
        note = f"The model aims at a sensitivity of {aims.sensitivity:.0%} and a specificity of {aims.specificity:.0%}."
        tables["rulings"] = replace(tables["rulings"], note=note)
    return tables | ({"comparison": comparison(scored, comparators)} if comparators else {})


def _by_centre(
    cases: Sequence[Case],
    results: Sequence[Result],
    scored: Predictions,
    comparators: Sequence[Comparator],
    simulated: bool,
) -> tuple[list[Section], list[Table | Picture]]:
    """An overview and then every table again for each centre; in the CSV files, all centres share a table."""
    names = np.array([case.centre or NO_CENTRE for case in cases], str)
    centres = {str(name): scored.where(scored.centre == name) for name in np.unique(names)}
    if len(centres) < 2:
        return [], []
    sections, overview = [], []
    joined: dict[str, list[Row]] = {}
    for centre, own in centres.items():
        tables = {"flow": flow.participant_flow(cases, results, own, np.flatnonzero(names == centre).tolist())}
        tables |= _tables(results, own, comparators)
        sections.append(Section(f"Centre {centre}", [replace(table, note="") for table in tables.values()]))
        for name, table in tables.items():
            joined.setdefault(name, []).extend({"Centre": centre, **row} for row in table.rows)
        overview.append(
            {"Centre": centre, "Cases": int(np.sum(names == centre)), "Scored": len(own)}
            | {"Flagged": int(own.flagged.sum())}
            | _by_endpoint(tables, "AUC")
            | {"Accuracy": tables["agreement"].rows[0]["Accuracy"]}
        )
    largest = sorted(sorted(centres, key=lambda name: -len(centres[name]))[: len(COLOURS)])
    note = "All scored cases." + (f" The figures show the {len(largest)} largest." if centres.keys() - largest else "")
    items: list[Table | Picture] = [Table("centres", "Centres side by side", overview, note)]
    items += curve_figures({name: centres[name] for name in largest}, simulated, "_by_centre")
    files = [Table(f"{name}_by_centre", "", rows) for name, rows in joined.items()]
    return [Section("By centre", items), *sections], [*items, *files]
