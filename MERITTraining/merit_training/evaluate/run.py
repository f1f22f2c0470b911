"""`merit evaluate`: stage a cohort that has reference stages, and report how the model did."""

from collections.abc import Sequence
from functools import partial

from merit_staging.core.errors import MeritError
from merit_staging.core.files import PathLike, user_path
from merit_staging.core.output import check, claim
from merit_staging.core.pool import map_cases
from merit_staging.core.progress import Progress, Step, portion, silent
from merit_staging.data.cohort import Case, Cohort
from merit_staging.data.staging_system import DEFAULT_SYSTEM, StagingSystem
from merit_staging.inference.model import Model, load_model
from merit_staging.read.cohort import CohortSource, read_labelled_cohort
from merit_staging.read.columns import ColumnChoices
from merit_staging.result import Result
from merit_staging.segment.segmenter import load_segmenter
from merit_training.evaluate.answers import stage_with
from merit_training.evaluate.comparison import Comparator
from merit_training.evaluate.report import EVALUATION_FOLDER, write_evaluation


def evaluate(
    cohort: CohortSource,
    model: PathLike | Model | None,
    out: PathLike,
    *,
    columns: ColumnChoices | None = None,
    compare: Sequence[PathLike | Model] | str = (),
    segmenter: PathLike | None = None,
    workers: int | None = None,
    progress: Progress = silent,
) -> dict[str, float]:
    """Write OUT/evaluation.html with its tables and figures, and return the headline metrics of `write_evaluation`.

    Each of `compare` is a column of the cohort table or another model. All are checked before any scan is read.
    """
    check(user_path(out), EVALUATION_FOLDER)
    compare = [compare] if isinstance(compare, str) else compare
    model = load_model(model)
    used = [*model.card.variables, *(source for source in compare if isinstance(source, str))]
    cohort = read_labelled_cohort(cohort, columns, used)
    cases = cohort.cases
    if all(case.stage is None for case in cases):
        why = next((f" ({case.problem.cause})" for case in cases if case.problem), "")
        remedy = "Add a stage column with stages such as F2, or use `merit batch`, which needs none."
        raise MeritError("no_reference", f"No case of the cohort has a reference stage{why}.", remedy)
    card = model.card
    reference = _reference(cohort, card.system)
    others = [_other(source, cases, model, reference) for source in compare]
    if segmenter is not None:
        load_segmenter(segmenter)

    models = list(dict.fromkeys([model, *(other for other in others if isinstance(other, Model))]))
    results: dict[Model, list[Result]] = {each: [] for each in models}
    run = partial(stage_with, models, segmenter)
    with claim(out, EVALUATION_FOLDER) as output:
        for _, outcome in map_cases(run, cases, workers, progress=portion(progress, 0, 0.97)):
            for n, each in enumerate(models):
                results[each].append(Result.refused(outcome) if isinstance(outcome, MeritError) else outcome[n])

        progress(Step("Writing the report", 0.97))
        comparators = [
            Comparator.of_results(_name(o), results[o], o.card.system, card.system) if isinstance(o, Model) else o
            for o in others
        ]
        return write_evaluation(
            cases,
            results[model],
            output,
            title=f"Evaluation of {card.name}",
            simulated=cohort.simulated or any(each.card.simulated for each in models),
            system=card.system,
            reference=reference,
            training_fingerprints=card.training.fingerprints,
            comparators=comparators,
            description=f"A model of the {card.system.name} classes {', '.join(card.classes)}, "
            f"trained on {card.training.cases} cases. SHA-256 {model.info.sha256[:16]}.",
            warnings=_warnings(reference, model, results),
        )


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


def _name(model: Model) -> str:
    """With its checksum, as two runs often share a name."""
    return f"{model.card.name} ({model.info.sha256[:6]})"


def _other(
    source: PathLike | Model, cases: Sequence[Case], model: Model, reference: StagingSystem
) -> Comparator | Model:
    columns = sorted({column for case in cases for column in case.columns})
    if isinstance(source, str) and Comparator.column_of(source) in columns:
        return Comparator.of_column(source, cases, model.card.system, reference)
    if not isinstance(source, Model) and source != "demo" and not user_path(source).exists():
        raise MeritError(
            "comparison_unknown",
            f'"{source}" is neither a column of the cohort table nor a model file.',
            f"The columns to compare with are: {', '.join(columns) or 'none'}.",
        )
    other = load_model(source)
    if not model.card.system.shared_with(other.card.system)[0].steps:
        cause = f"A {model.card.task} model and a {other.card.task} model share no endpoint."
        raise MeritError("comparison_unusable", cause, "Compare with a model of the same task, or one of every stage.")
    return other


def _warnings(reference: StagingSystem, model: Model, results: dict[Model, list[Result]]) -> list[str]:
    found = []
    own, theirs = model.card.system.shared_with(reference)
    if own.name != theirs.name:
        pairs = zip(own.endpoint_labels.values(), theirs.endpoints, strict=True)
        found.append(
            f"The cohort's stages are {theirs.name} and the model's {own.name}. Only the endpoints that they share "
            f"are scored: {'; '.join(f'{label} against {name}' for label, name in pairs).replace('>=', '≥ ')}."
        )
    for other, answers in results.items():
        known = set(other.card.training.fingerprints)
        if other is not model and (seen := sum(result.provenance.scan_fingerprint in known for result in answers)):
            found.append(f"{seen} cases were in the training set of {_name(other)}, which flatters it.")
    return found
