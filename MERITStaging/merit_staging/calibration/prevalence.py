"""The answer in a population with other class shares than the calibration cases had (Saerens et al. 2002)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from merit_staging.calibration.ordinal import above, median_class
from merit_staging.core.errors import MeritError
from merit_staging.data.staging_system import STAGES, TASK_CLASSES, TASK_ENDPOINTS
from merit_staging.result import Result


def checked_prevalence(shares: Sequence[float], task: str) -> np.ndarray:
    """Fractions or percentages, one for each class; a binary model also takes the positive class's fraction alone."""
    classes = TASK_CLASSES[task]
    values = np.array(shares, float)
    if len(classes) == 2 and values.shape == (1,):
        values = np.array([1 - values[0], values[0]])
    whole = np.isclose(values.sum(), [1, 100], rtol=0.025).any()
    if values.shape != (len(classes),) or not (values > 0).all() or not whole:
        raise MeritError(
            "bad_prevalence",
            f"The prevalence ({', '.join(f'{share:g}' for share in shares)}) does not fit this model.",
            f"Give a share above zero for each of {', '.join(classes)}, adding up to 1 or to 100.",
        )
    return values / values.sum()


def shift(probabilities: np.ndarray, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Bayes' rule for a change of prevalence alone."""
    weighted = probabilities * new / old
    return weighted / weighted.sum(-1, keepdims=True)


def estimate_prevalence(probabilities: np.ndarray, calibration: Sequence[float] | np.ndarray) -> np.ndarray:
    """The most likely class shares of unlabelled cases, by EM on their probabilities at the calibration prevalence."""
    old = new = np.asarray(calibration, float)
    for _ in range(10_000):
        previous, new = new, shift(np.asarray(probabilities), old, new).mean(0)
        if np.abs(new - previous).max() < 1e-7:
            break
    return new


def conclusions(probabilities: np.ndarray, task: str, status: str) -> dict[str, Any]:
    """The fields of a result that follow from the final probabilities."""
    staged = task == "four-stage"
    return {
        "stage": STAGES[median_class(probabilities)] if staged and status == "ok" else None,
        "probabilities": dict(zip(STAGES, probabilities.tolist(), strict=True)) if staged else None,
        "endpoints": dict(zip(TASK_ENDPOINTS[task], above(probabilities).clip(0, 1).tolist(), strict=True)),
    }


def with_prevalence(result: Result, shares: Sequence[float] | None) -> Result:
    """Always starts from the probabilities at calibration, so no two corrections ever add up."""
    if result.prevalence is None or result.task is None:
        raise MeritError("not_staged", "This result has no probabilities to adjust.", "Stage the scan with a model.")
    old = np.array(result.prevalence.calibration)
    new = old if shares is None else checked_prevalence(shares, result.task)
    probabilities = shift(np.array(result.prevalence.probabilities_at_calibration), old, new)
    update = conclusions(probabilities, result.task, result.status)
    method = "calibration" if shares is None else "label-shift"
    update["prevalence"] = result.prevalence.model_copy(update={"assumed": new.tolist(), "method": method})
    if masks := result.mask_sensitivity:
        moved = shift(np.array(masks.probabilities_at_calibration), old, new)
        update["mask_sensitivity"] = masks.model_copy(update={"probabilities": moved.tolist()})
    return result.model_copy(update=update)
