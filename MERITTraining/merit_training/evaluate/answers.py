"""A worker's part of `merit evaluate`, apart from the report so that workers do not import matplotlib."""

from collections.abc import Sequence
from functools import partial

from merit_staging.core.errors import MeritError
from merit_staging.core.files import PathLike
from merit_staging.core.worker import attempt
from merit_staging.data.cohort import Case
from merit_staging.inference.model import Model
from merit_staging.pipeline import stage
from merit_staging.result import Result


def stage_with(models: Sequence[Model], segmenter: PathLike | None, case: Case) -> list[Result]:
    """Stage a case with each model. One's refusal does not cost another its answer."""

    def answer(model: Model, _: Case) -> Result:
        result = stage(case, model, segmenter=segmenter, brief=True)
        return result.model_copy(
            update={"slices": [], "views": [], "further_scans": {}}
        )  # thousands of cases are held at once

    outcomes = (attempt(partial(answer, model), case) for model in models)
    return [Result.refused(outcome) if isinstance(outcome, MeritError) else outcome for outcome in outcomes]
