"""Stage a cohort with several models. Workers import this, and so it stays apart from the report and matplotlib."""

from collections.abc import Sequence
from functools import partial

from merit_staging.core.errors import MeritError
from merit_staging.core.files import PathLike
from merit_staging.core.pool import map_cases
from merit_staging.core.progress import Progress, silent
from merit_staging.core.worker import attempt
from merit_staging.data.cohort import Case
from merit_staging.inference.model import Model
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
) -> Answers:
    """Give each model's result for every case. Those of the first model hold the `measurements`."""
    answers: Answers = {model: [] for model in models}
    run = partial(_stage_with, [*answers], segmenter, measurements)
    for _, outcome in map_cases(run, cases if answers else (), workers, progress=progress):
        for n, results in enumerate(answers.values()):
            results.append(Result.refused(outcome) if isinstance(outcome, MeritError) else outcome[n])
    return answers


def _stage_with(
    models: Sequence[Model], segmenter: PathLike | None, measurements: Sequence[str], case: Case
) -> list[Result]:
    """One model's refusal does not cost another its answer."""

    def answer(n: int, _: Case) -> Result:
        result = stage(case, models[n], segmenter=segmenter, brief=True, also_measure=() if n else measurements)
        # Thousands of cases are held at once.
        return result.model_copy(update={"slices": [], "views": [], "further_scans": {}})

    outcomes = (attempt(partial(answer, n), case) for n in range(len(models)))
    return [Result.refused(outcome) if isinstance(outcome, MeritError) else outcome for outcome in outcomes]
