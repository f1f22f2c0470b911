"""A segmenter's metrics on held-out patients, and the interval widths that would have covered its errors."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from merit_staging.data.scan import Scan
from merit_staging.data.segmentation import Segmentation
from merit_staging.measurements.measure import Z_90, sample_values
from merit_staging.segment.card import Width
from merit_staging.segment.plausibility import dice
from merit_training.segmenter.metrics import energy_distance, relative_sd, surface_distances
from merit_training.segmenter.raters import unlabelled

LEVEL = 0.9
_SCALES = (1.0, 1.5, 2.0, 3.0, 5.0)
_PATIENTS_FOR_SCALE = 20  # fewer cannot tell two parameters apart


@dataclass(frozen=True)
class Residual:
    """One measurement on a segmenter's consensus, the SD of its samples, and the same on one rater's mask."""

    key: str
    patient: str
    value: float
    sd: float
    truth: float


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


def residuals(patient: str, scan: Scan, found: Segmentation, raters: Sequence[np.ndarray]) -> list[Residual]:
    """Every measurement that can be taken on both the segmenter's mask and a rater's."""
    truths = [sample_values(scan, Segmentation(labels, found.structures)) for labels in raters]
    taken = []
    for key, values in sample_values(scan, found).items():
        if values is not None and values[0] > 0:
            samples = values[1:][np.isfinite(values[1:])]
            sd = float(samples.std(ddof=1)) if len(samples) > 1 else 0.0
            drawn = (truth.get(key) for truth in truths)
            taken += [Residual(key, patient, float(values[0]), sd, float(own[0])) for own in drawn if own is not None]
    return taken


def fit_widths(taken: Iterable[Residual]) -> dict[str, Width]:
    """The narrowest intervals that cover the split-conformal share of the residuals.

    Below nine patients even the worst error is too small for that, and Student's t says how much to allow for more.
    """
    by_key = defaultdict(list)
    for reading in taken:
        by_key[reading.key].append(reading)
    return {key: _fit_width(group) for key, group in by_key.items()}


def _fit_width(taken: Sequence[Residual]) -> Width:
    patients = len({reading.patient for reading in taken})
    error, sd = np.array([(abs(r.value - r.truth) / r.value, r.sd / r.value) for r in taken]).T
    rank = min(math.ceil(len(taken) * LEVEL * (patients + 1) / patients - 1e-9), len(taken))
    floors = {
        scale: float(np.sort(np.sqrt(np.maximum((error / Z_90) ** 2 - (scale * sd) ** 2, 0)))[rank - 1])
        for scale in (_SCALES if patients >= _PATIENTS_FOR_SCALE else _SCALES[:1])
    }
    if patients / (patients + 1) < LEVEL:
        variance = np.mean(error**2) * (stdtrit(patients, (1 + LEVEL) / 2) / Z_90) ** 2 - np.mean(sd**2)
        floors[1.0] = math.sqrt(max(variance, floors[1.0] ** 2))
    scale = min(floors, key=lambda scale: np.hypot(scale * sd, floors[scale]).mean())
    return Width(scale=scale, floor=math.ceil(floors[scale] * 1e4) / 1e4, patients=patients)
