"""`merit evaluate`: stage a cohort that has reference stages, and report how the model did."""

from collections.abc import Sequence
from pathlib import Path

from merit_staging.batch.job import Job
from merit_staging.batch.record import Batch
from merit_staging.core.errors import MeritError
from merit_staging.core.files import PathLike, user_path
from merit_staging.core.output import check, claim
from merit_staging.core.progress import Progress, Step, portion, silent
from merit_staging.data.cohort import Cohort
from merit_staging.data.staging_system import DEFAULT_SYSTEM, StagingSystem
from merit_staging.inference.model import Model, load_model
from merit_staging.read.cohort import CohortSource, read_labelled_cohort
from merit_staging.read.columns import ColumnChoices
from merit_staging.result import Result
from merit_staging.segment.segmenter import load_segmenter
from merit_training.evaluate.analyses import Analyses, By, Compare, column_names
from merit_training.evaluate.answers import stage_cohort
from merit_training.evaluate.report import EVALUATION_FOLDER, write_evaluation


def evaluate(
    cohort: CohortSource,
    model: PathLike | Model | None,
    out: PathLike,
    *,
    columns: ColumnChoices | None = None,
    compare: Compare = None,
    by: By = None,
    segmenter: PathLike | None = None,
    batch: PathLike | None = None,
    workers: int | None = None,
    progress: Progress = silent,
) -> dict[str, float]:
    """Score a model against a cohort's stages, write OUT/evaluation.html, and return the headline metrics.

    These are `accuracy`, `kappa`, and `auc_E`, `ece_E`, `slope_E` and `intercept_E` for each endpoint E, where defined.

    Args:
        compare: Columns of the cohort table, "fib4", "apri", measurements or other models to test it against.
        by: Columns to make subgroups of.
        batch: The folder of a batch of this cohort and model, whose results and corrected masks are used.

    Example:
        `evaluate("cohort.csv", "run/model.merit", "evaluation", compare=["fib4"])["auc_S4"]`
    """
    check(user_path(out), EVALUATION_FOLDER)
    model = load_model(model)
    used = [*model.card.variables, *column_names(compare, by)]
    cohort = read_labelled_cohort(cohort, columns, used)
    cases = cohort.cases
    if all(case.stage is None for case in cases):
        why = next((f" ({case.problem.cause})" for case in cases if case.problem), "")
        remedy = "Add a stage column with stages such as F2, or use `merit batch`, which needs none."
        raise MeritError("no_reference", f"No case of the cohort has a reference stage{why}.", remedy)
    card = model.card
    reference = _reference(cohort, card.system)
    doubts = [*filter(None, [card.convergence_warning]), *card.check_cohort(cohort)]
    analyses = Analyses.of(cases, reference, compare, by, segmenter)
    analyses.require_shared_endpoints(card.system)
    if segmenter is not None:
        load_segmenter(segmenter)
    job = None if batch is None else _job_of(user_path(batch).resolve(), cohort, model, segmenter)

    with claim(out, EVALUATION_FOLDER) as output:
        models, staging = [model, *analyses.models], portion(progress, 0, 0.97)
        answers = stage_cohort(cases, models, segmenter, analyses.measurements, workers, staging, job)
        progress(Step("Writing the report", 0.97))
        comparators, warnings = analyses.comparators(answers[model], answers, card.system, reference)
        return write_evaluation(
            cases,
            answers[model],
            output,
            title=f"Evaluation of {card.name}",
            simulated=cohort.simulated or any(each.card.simulated for each in models),
            system=card.system,
            reference=reference,
            training_fingerprints=card.training.fingerprints,
            comparators=comparators,
            groupings=analyses.groupings,
            description=f"A model of the {card.system.name} classes {', '.join(card.classes)}, "
            f"trained on {card.training.cases} cases. SHA-256 {model.info.sha256[:16]}.",
            warnings=[*_other_system(card.system, reference), *doubts, *_corrected(answers[model]), *warnings],
        )


def _job_of(folder: Path, cohort: Cohort, model: Model, segmenter: PathLike | None) -> Job:
    record = Batch.load(folder)
    if record.model is None or record.model.sha256 != model.info.sha256:
        cause = "The batch was not run with this model."
        raise MeritError("batch_differs", cause, "Give the batch's own --model, or leave out --batch.")
    return Job.of(cohort, folder, model, segmenter, record.prevalence, record.dicom)


def _corrected(results: Sequence[Result]) -> list[str]:
    count = sum(result.provenance.mask_source == "corrected" for result in results)
    return [f"{count} case(s) were staged on a mask that the user corrected."] * bool(count)


def _reference(cohort: Cohort, system: StagingSystem) -> StagingSystem:
    """Find the system of the cohort's stages. Bare numbers are taken for the model's own, if it too runs to 4."""
    alike = system if len(system.stages) == len(DEFAULT_SYSTEM.stages) else None
    if not (reference := cohort.system or alike):
        cause = f"The cohort's stages are bare numbers, which need not be {system.name}'s as the model's are."
        raise MeritError("stage_ambiguous", cause, "Name their system in a column `staging_system`.")
    if not system.shared_with(reference)[0].steps:
        cause = f"The model's {system.name} classes share no endpoint with the cohort's {reference.name} stages."
        raise MeritError("stage_systems_differ", cause, f"Evaluate it on {system.name} stages.")
    return reference


def _other_system(system: StagingSystem, reference: StagingSystem) -> list[str]:
    own, theirs = system.shared_with(reference)
    if own.name == theirs.name:
        return []
    pairs = zip(own.endpoint_labels.values(), theirs.endpoints, strict=True)
    return [
        f"The cohort's stages are {theirs.name} and the model's {own.name}. Only the endpoints that they share "
        f"are scored: {'; '.join(f'{label} against {name}' for label, name in pairs).replace('>=', '≥ ')}."
    ]
