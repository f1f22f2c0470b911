"""Score a segmenter's masks against raters', and its predicted errors against the true ones."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import spearmanr

from merit_staging.data.scan import Scan
from merit_staging.data.segmentation import Segmentation
from merit_staging.measurements.measure import Z_90, sample_values
from merit_staging.segment.card import SegmenterCard, Width
from merit_staging.segment.plausibility import dice
from merit_training.segmenter.metrics import energy_distance, relative_sd, surface_distances
from merit_training.segmenter.raters import unlabelled

_UNFITTED = Width(scale=1, floor=0, patients=0)


@dataclass(frozen=True)
class Residual:
    """One measurement on a segmenter's consensus, the SD of its samples, and the same on one rater's mask."""

    key: str
    patient: str
    value: float
    sd: float
    truth: float
    confidence: Mapping[str, float]

    @property
    def error(self) -> float:
        """As a share of the value."""
        return abs(self.value - self.truth) / self.value

    def predicted_sd(self, widths: Mapping[str, Width]) -> float:
        """The SD that a result would give, as a share of the value."""
        width = widths.get(self.key, _UNFITTED)
        return math.hypot(width.scale * self.sd / self.value, width.floor_at(self.confidence))


@dataclass(frozen=True)
class Trial:
    """How a segmenter did on one scan, as it is or degraded."""

    patient: str
    degradation: str
    confidence: Mapping[str, float]
    metrics: dict[str, float]
    residuals: list[Residual]


def run_trial(patient: str, degradation: str, scan: Scan, found: Segmentation, raters: Sequence[np.ndarray]) -> Trial:
    taken = _residuals(patient, scan, found, raters)
    return Trial(patient, degradation, found.confidence, score(scan, found, raters), taken)


def score(scan: Scan, found: Segmentation, raters: Sequence[np.ndarray]) -> dict[str, float]:
    """For each structure. Dice and distances are the consensus against each rater, averaged. NaN where undefined."""
    metrics: dict[str, float] = {}
    for label, name in enumerate(found.structures, 1):
        consensus, samples = found.labels == label, [labels == label for labels in found.samples]
        drawn = [mask for labels in raters if not unlabelled(name, mask := labels == label)]
        if not drawn:
            continue
        size = float(np.mean([np.count_nonzero(mask) for mask in drawn]))
        mean_mm, high_mm = np.mean([surface_distances(consensus, mask, scan.spacing_mm) for mask in drawn], axis=0)
        metrics |= {
            f"{name}_dice": float(np.mean([dice(consensus, mask) for mask in drawn])),
            f"{name}_surface_distance_mm": float(mean_mm),
            f"{name}_hausdorff95_mm": float(high_mm),
            f"{name}_energy_distance": energy_distance(samples, drawn),
            f"{name}_size_sd_predicted": relative_sd(samples, size),
            f"{name}_size_sd_raters": relative_sd(drawn, size),
        }
    return metrics


def mean_metrics(scores: Sequence[Mapping[str, float]]) -> dict[str, float]:
    defined = defaultdict(list)
    for case in scores:
        for key, value in case.items():
            if math.isfinite(value):
                defined[key].append(value)
    return {key: round(float(np.mean(values)), 4) for key, values in defined.items()}


def _residuals(patient: str, scan: Scan, found: Segmentation, raters: Sequence[np.ndarray]) -> list[Residual]:
    """Every measurement that can be taken on both the segmenter's mask and a rater's."""
    truths = [sample_values(scan, Segmentation(labels, found.structures)) for labels in raters]
    taken = []
    for key, values in sample_values(scan, found).items():
        if values is not None and values[0] > 0:
            samples = values[1:][np.isfinite(values[1:])]
            sd = float(samples.std(ddof=1)) if len(samples) > 1 else 0.0
            drawn = (truth.get(key) for truth in truths)
            taken += [
                Residual(key, patient, float(values[0]), sd, float(own[0]), found.confidence)
                for own in drawn
                if own is not None
            ]
    return taken


def trial_row(card: SegmenterCard, trial: Trial) -> dict[str, object]:
    """A table's cells. With several raters, `KEY_reference` is their mean."""
    cells = {key: value for key, value in trial.metrics.items() if math.isfinite(value)}
    cells |= {f"{name}_expected_dice": fit.at(trial.confidence) for name, fit in card.expected_dice.items()}
    for each in trial.residuals:
        reference = float(np.mean([other.truth for other in trial.residuals if other.key == each.key]))
        sd = each.predicted_sd(card.interval_widths) * each.value
        cells |= {each.key: each.value, f"{each.key}_sd": sd, f"{each.key}_reference": reference}
    return {"scan": trial.degradation, **{key: float(f"{value:.5g}") for key, value in cells.items()}}


def error_metrics(card: SegmenterCard, trials: Sequence[Trial]) -> dict[str, float]:
    """How often the 90% intervals hold the raters' values, and how well predicted errors rank the true ones."""
    metrics = {}
    for name, fit in card.expected_dice.items():
        key = f"{name}_dice"
        pairs = [(fit.at(trial.confidence), trial.metrics[key]) for trial in trials if key in trial.metrics]
        metrics[f"{key}_rank_correlation"] = _rank_correlation(pairs)
    by_key = defaultdict(list)
    for each in (each for trial in trials for each in trial.residuals):
        by_key[each.key].append((each.predicted_sd(card.interval_widths), each.error))
    for key, pairs in by_key.items():
        metrics[f"{key}_coverage"] = float(np.mean([error <= Z_90 * sd for sd, error in pairs]))
        metrics[f"{key}_rank_correlation"] = _rank_correlation(pairs)
    return mean_metrics([metrics])


def _rank_correlation(pairs: Sequence[tuple[float, float]]) -> float:
    """Spearman's; NaN for under four pairs, or where either side never varies."""
    return float(spearmanr(pairs).statistic) if len(pairs) > 3 and np.ptp(pairs, axis=0).all() else math.nan
