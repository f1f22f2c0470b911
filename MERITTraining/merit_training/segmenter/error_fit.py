"""Fit a segmenter's predictions of its own errors to the errors that it made on held-out patients."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from scipy.special import stdtrit

from merit_staging.data.measurements import size_key
from merit_staging.data.segmentation import ORGANS
from merit_staging.measurements.measure import Z_90
from merit_staging.segment.card import ExpectedDice, Growth, SegmenterCard, Width
from merit_training.segmenter.degrade import ORIGINAL
from merit_training.segmenter.scoring import Residual, Trial, error_metrics, mean_metrics

LEVEL = 0.9
_SCALES = (1.0, 1.5, 2.0, 3.0, 5.0)
_POWERS = (1.0, 1.5, 2.0, 0.5, 0.0)  # with too few patients to choose, errors are in proportion to the uncertainty
_ENOUGH_PATIENTS = 8
_MANY_PATIENTS = 20  # fewer can tell neither a scale, nor that errors grow less than in proportion


def fit_errors(card: SegmenterCard, trials: Sequence[Trial]) -> SegmenterCard:
    """Return `card` with interval widths, expected Dice and metrics from held-out `trials`.

    What a card already has, as that of a tuned segmenter does, stands until as many new patients replace it.
    """
    widths = fit_widths((each for trial in trials for each in trial.residuals), card.structures, card.interval_widths)
    expected = {name: fit for name in card.structures if (fit := _fit_dice(name, trials))}
    if len({trial.patient for trial in trials}) < _ENOUGH_PATIENTS:
        expected |= card.expected_dice
    card = card.model_copy(update={"interval_widths": widths, "expected_dice": card.expected_dice | expected})
    metrics = mean_metrics([trial.metrics for trial in trials if trial.degradation == ORIGINAL])
    # Coverage on the very patients that set the widths would say nothing.
    ranks = {key: value for key, value in error_metrics(card, trials).items() if key.endswith("dice_rank_correlation")}
    return card.model_copy(update={"validation": metrics | ranks})


def fit_widths(
    residuals: Iterable[Residual], structures: Sequence[str], earlier: Mapping[str, Width] | None = None
) -> dict[str, Width]:
    """Fit 90% intervals for each measurement. An `earlier` width from more patients is kept, and widened if need be."""
    by_key = defaultdict(list)
    for residual in residuals:
        by_key[residual.key].append(residual)
    widths = dict(earlier or {})
    for key, own in by_key.items():
        patients = len({residual.patient for residual in own})
        if (width := widths.get(key)) and width.patients > patients:
            error, sd, factor = _errors(own, width.growth)
            floor = _least_floor(error, sd, factor, width.scale)
            widths[key] = width.model_copy(update={"floor": max(width.floor, _rounded_up(floor))})
        else:
            sized = [name for name in structures if key in (size_key(name), size_key(name, area=True))]
            widths[key] = _fit_width(own, sized or [organ for organ in ORGANS if organ in key], patients)
    return widths


def _fit_width(residuals: Sequence[Residual], structures: list[str], patients: int) -> Width:
    """Take the scale and power with the best interval score (Gneiting and Raftery, 2007), and a floor for 90%."""
    candidates = []
    powers = _POWERS if patients >= _MANY_PATIENTS else _POWERS[: 3 if patients >= _ENOUGH_PATIENTS else 1]
    for power in powers:
        growth = _growth(structures, [residual.confidence for residual in residuals], power)
        error, sd, factor = _errors(residuals, growth)
        for scale in _SCALES if patients >= _MANY_PATIENTS else _SCALES[:1]:
            floor = _least_floor(error, sd, factor, scale)
            if patients / (patients + 1) < LEVEL:  # even the worst of so few may be too small
                floor = math.sqrt(max(np.mean((error**2 - sd**2) / factor**2), floor**2))
            reach = Z_90 * np.hypot(scale * sd, floor * factor)
            scores = reach + np.maximum(error - reach, 0) / (1 - LEVEL)
            # By their logarithms, or the one organ that was all but missed would choose for all.
            candidates.append((np.mean(np.log(scores + 1e-6)), growth, scale, floor))
    _, growth, scale, floor = min(candidates, key=lambda candidate: candidate[0])
    # A patient's degraded scans err alike, so it is the patients who count towards Student's allowance.
    floor *= stdtrit(patients, (1 + LEVEL) / 2) / Z_90
    return Width(scale=scale, floor=_rounded_up(floor), patients=patients, growth=growth)


def _errors(residuals: Sequence[Residual], growth: Growth | None) -> np.ndarray:
    """Three rows: the errors and the samples' SDs, both relative, and the growth factors."""
    return np.transpose(
        [(each.error, each.sd / each.value, growth.factor(each.confidence) if growth else 1) for each in residuals]
    )


def _least_floor(error: np.ndarray, sd: np.ndarray, factor: np.ndarray, scale: float) -> float:
    needed = np.sqrt(np.maximum((error / Z_90) ** 2 - (scale * sd) ** 2, 0)) / factor
    return float(np.quantile(needed, LEVEL, method="inverted_cdf"))


def _rounded_up(floor: float) -> float:
    return math.ceil(floor * 1e4) / 1e4


def _growth(structures: list[str], confidences: Sequence[Mapping[str, float]], power: float) -> Growth:
    as_it_is = Growth(structures=structures, typical_ratio=1, power=1)
    typical = np.median([as_it_is.factor(each) for each in confidences])
    return Growth(structures=structures, typical_ratio=float(f"{typical:.4g}"), power=power)


def _fit_dice(name: str, trials: Sequence[Trial]) -> ExpectedDice | None:
    """Fit a line to the logarithms of 1 - Dice and of the unsure over the sure volume, by least absolute deviation."""
    trials = [trial for trial in trials if f"{name}_dice" in trial.metrics]
    if not trials:
        return None
    confidences = [trial.confidence for trial in trials]
    losses = np.log([max(1 - trial.metrics[f"{name}_dice"], 1e-3) for trial in trials])
    candidates = []
    for power in np.arange(13) / 4 if len({trial.patient for trial in trials}) >= _ENOUGH_PATIENTS else _POWERS[:1]:
        growth = _growth([name], confidences, float(power))
        left = losses - np.log([growth.factor(each) for each in confidences])
        fit = ExpectedDice(typical_loss=round(float(np.exp(np.median(left))), 4), growth=growth)
        candidates.append((np.abs(left - np.median(left)).mean(), fit))
    return min(candidates, key=lambda candidate: candidate[0])[1]
