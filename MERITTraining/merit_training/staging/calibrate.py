"""`merit calibrate`: refit all that a model learnt from held-out cases, on a new site's. It needs no torch."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from merit_staging.calibration.fit import Observation
from merit_staging.core.errors import MeritError
from merit_staging.core.files import PathLike
from merit_staging.core.output import check
from merit_staging.core.progress import Progress, Step, portion, silent
from merit_staging.inference.card import StagingCard
from merit_staging.inference.model import Model, load_model
from merit_staging.inference.variables import VALUES
from merit_staging.read.cohort import CohortSource, read_labelled_cohort
from merit_staging.read.columns import ColumnChoices
from merit_training.engine.run import owns_run_folder
from merit_training.evaluate.analyses import Analyses
from merit_training.evaluate.report import EVALUATION_FOLDER
from merit_training.staging.cache import PreparedCase
from merit_training.staging.classes import in_words_of, require_classes
from merit_training.staging.finish import EVALUATION, HeldOut, finish, observe_sample
from merit_training.staging.prepare import prepare
from merit_training.staging.settings import resolve_settings


@owns_run_folder
def calibrate(
    cohort: CohortSource,
    model: PathLike | Model | None,
    out: PathLike,
    *,
    columns: ColumnChoices | None = None,
    name: str | None = None,
    segmenter: PathLike | None = None,
    level: float | None = None,
    sensitivity: float | None = None,
    specificity: float | None = None,
    skip_refused: bool = False,
    progress: Progress = silent,
) -> Path:
    """Refit a model's calibration on a new site's cases, and return the path of the new model, OUT/model.merit.

    It has the same networks, and an evaluation beside it. Rates that are not given stay as they were.

    Args:
        cohort: The site's cases, with their stages. The model must not have met them.
        level: The share of each stage's patients whose confidence set holds that stage.
        sensitivity: What a rule-out keeps.
        specificity: What a rule-in keeps.

    Example:
        `calibrate("site.csv", "run/model.merit", "site", sensitivity=0.95)`
    """
    out, model = Path(out), load_model(model)
    cohort = read_labelled_cohort(cohort, columns, model.card.variables)
    card, kept = model.card, model.card.calibration.patterns[0].guarantees
    system, warnings = in_words_of(cohort, card.system), card.check_cohort(cohort)
    check(out / EVALUATION, EVALUATION_FOLDER)
    settings = resolve_settings(
        level=kept.level if level is None else level,
        sensitivity=kept.sensitivity if sensitivity is None else sensitivity,
        specificity=kept.specificity if specificity is None else specificity,
        skip_refused=skip_refused,
    )
    with TemporaryDirectory() as cache:
        data = prepare(cohort, settings, Path(cache), segmenter, portion(progress, 0, 0.6), card)
    require_classes(data.labels(system), system, "the cohort")
    known = set(card.training.fingerprints)
    if met := [item.case.name for item in data.items if known.intersection(item.facts.fingerprints)]:
        raise MeritError(
            "already_learnt",
            f"The model has learnt from {len(met)} of these scans, such as case {met[0]}, and would seem too sure.",
            "Calibrate on other patients.",
        )
    for sequence, limits in card.calibration.limits.items():
        if other := [each for each in data.of(sequence).samples if not limits.takes(each.facts.quality.sequence)]:
            raise MeritError(
                "wrong_sequence",
                f"Case {other[0].case.name} is {other[0].facts.quality.sequence}, which the model was not trained on.",
                "Leave such cases out, or train a model on them.",
            )
    if len({case.patient for case in data.cases}) < 2:
        raise MeritError("too_few_patients", "All cases are of one patient.", "Check the `patient` column.")
    held_out: list[HeldOut] = []
    for item in data.items:
        progress(Step("Staging", 0.6 + 0.35 * len(held_out) / len(data.items)))
        held_out.append(HeldOut(item, _observe(model, item)))
    fingerprints = sorted(known.union(*(item.facts.fingerprints for item in data.items)))
    fields = dict(card) | {
        "name": name or f"{card.name}, recalibrated",
        "simulated": card.simulated or data.simulated,
        "system": system,
        "training": card.training.model_copy(update={"fingerprints": fingerprints}),
    }
    description = "The networks are unchanged; all else was refitted on these cases."
    refitted, graphs, analyses = partial(StagingCard, **fields), model.archive.graphs, Analyses.of(cohort.cases, system)
    return finish(out, refitted, system, card.sources, graphs, held_out, data, analyses, description, warnings, known)


def _observe(model: Model, item: PreparedCase) -> dict[str, Observation]:
    sources, variables = model.card.image_sources, model.card.variable_source
    seen = {
        name: observe_sample(sources[name], sources[name].scales, model.networks[name], sample)
        for name, sample in item.samples.items()
    }
    values = variables.observe(item.given)[0] if variables else None
    return seen | ({VALUES: values} if values else {})
