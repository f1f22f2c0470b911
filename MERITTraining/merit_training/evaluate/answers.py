"""A worker's part of `merit evaluate`, apart from the report so that workers do not import matplotlib."""

from collections.abc import Sequence
from functools import partial

from merit_staging.core.errors import MeritError
from merit_staging.core.files import PathLike
from merit_staging.core.worker import attempt
from merit_staging.data.cohort import Case
from merit_staging.inference.model import Model
from merit_staging.pipeline import stage
from merit_staging.read.case import read_case
from merit_staging.result import Result


def stage_with(models: Sequence[Model], segmenter: PathLike | None, case: Case) -> list[Result]:
    """The scan is read once. One model's refusal does not cost another its answer."""
    scan, mask = read_case(case, models[0].card.sources[0].sequence)

    def answer(model: Model, _: Case) -> Result:
        result = stage(scan, model, mask, segmenter=segmenter, brief=True)
        return result.model_copy(update={"slices": [], "views": []})  # thousands of cases are held at once

    outcomes = (attempt(partial(answer, model), case) for model in models)
    return [Result.refused(outcome) if isinstance(outcome, MeritError) else outcome for outcome in outcomes]
