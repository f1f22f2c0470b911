"""Stage a cohort with several models. Workers import this, and so it stays apart from the report and matplotlib."""

from collections.abc import Sequence
from functools import partial

from merit_staging.batch.job import Job
from merit_staging.core.errors import MeritError
from merit_staging.core.files import PathLike
from merit_staging.core.pool import map_cases
from merit_staging.core.progress import Progress, silent
from merit_staging.core.worker import attempt
from merit_staging.data.cohort import Case
from merit_staging.inference.model import Model
from merit_staging.inference.variables import for_model
from merit_staging.pipeline import stage
from merit_staging.result import Result

Answers = dict[Model, list[Result]]


def stage_cohort(
    cases: Sequence[Case],
    models: Sequence[Model],
    segmenter: PathLike | None = None,
    measurements: Sequence[str] = (),
    workers: int | None = None,
    progress: Progress = silent,
    batch: Job | None = None,
) -> Answers:
    """Give each model's result for every case. The first model's hold the `measurements`, and may be a `batch`'s."""
    answers: Answers = {model: [] for model in models}
    run = partial(_stage_with, [*answers], segmenter, measurements, batch)
    for _, outcome in map_cases(run, cases if answers else (), workers, progress=progress):
        for n, results in enumerate(answers.values()):
            results.append(Result.refused(outcome) if isinstance(outcome, MeritError) else outcome[n])
    return answers


def _stage_with(
    models: Sequence[Model], segmenter: PathLike | None, measurements: Sequence[str], batch: Job | None, case: Case
) -> list[Result]:
    """One model's refusal does not cost another its answer."""

    def answer(n: int, _: Case) -> Result:
        result = _from_batch(batch, case, models[0], measurements) if batch and not n else None
        result = result or stage(
            case,
            models[n],
            segmenter=segmenter,
            case_folder=batch.folder(case) if batch else None,
            brief=True,
            also_measure=() if n else measurements,
        )
        # Thousands of cases are held at once.
        return result.model_copy(update={"slices": [], "views": [], "further_scans": {}})

    outcomes = (attempt(partial(answer, n), case) for n in range(len(models)))
    return [Result.refused(outcome) if isinstance(outcome, MeritError) else outcome for outcome in outcomes]


def _from_batch(batch: Job, case: Case, model: Model, measurements: Sequence[str]) -> Result | None:
    """Take a batch's result where it still holds, as a brief answer at the model's own prevalence."""
    if case.problem or case.slice or not (done := batch.done(batch.folder(case), batch.input_hash(case))):
        return None
    doubted = done.status != "ok" or any(flag.code == "source_dropped" for flag in done.flags)
    if measurements and doubted:  # only `stage` knows which measurements of a doubted scan may be used
        return None
    usable = for_model(done.measurements, is_sound=True, is_main=done.provenance.sequence == model.card.sequence)
    done = done.with_prevalence(None) if batch.prevalence else done
    return done.model_copy(update={"measurements": {key: usable.get(key) for key in measurements}})
