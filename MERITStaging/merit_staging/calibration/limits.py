"""The limits that a model's held-out cases set, and the flags for a scan that is past them."""

from collections.abc import Sequence

import numpy as np

from merit_staging.core.records import Flag, Record
from merit_staging.data.results import Quality

MIN_STRUCTURE = 0.15
MAX_TILT_DEGREES = 20
MIN_USABLE_FRACTION = 0.8
MAX_GHOSTING = 0.24
_OUTLIER_SDS, _MIN_LOG_SD = 4, 0.1
_ORDINARY_SHARE = 0.96  # of each class's held-out cases, at least this share is not called out of distribution


class Limits(Record):
    sequences: list[str]
    max_pixel_mm: float
    max_atypicality: float
    min_liver_cm2: float
    min_usable_fraction: float
    max_ghosting: float | None = None

    def takes(self, kind: str) -> bool:
        """Tell whether a kind of image is among `sequences`. Plain "MR" is one of unknown weighting, and fits any."""
        return any(f"{kind} ".startswith(f"{own} ") or f"{own} ".startswith(f"{kind} ") for own in self.sequences)


def fit_limits(
    qualities: Sequence[Quality], ood_scores: np.ndarray, classes: np.ndarray, min_ood_limit: float = 0
) -> Limits:
    sequences = [quality.sequence for quality in qualities]
    areas = [quality.liver_cm2 for quality in qualities if quality.liver_cm2 is not None]
    usable = [quality.usable_fraction for quality in qualities if quality.usable_fraction is not None]
    ghosting = [quality.ghosting for quality in qualities if quality.ghosting is not None]
    return Limits(
        # A stray CT in a cohort does not make the model one for CT.
        sequences=sorted({name for name in sequences if sequences.count(name) >= 0.1 * len(sequences)}),
        max_pixel_mm=1.5 * max(1.5, float(np.quantile([quality.pixel_mm for quality in qualities], 0.95))),
        max_atypicality=max(min_ood_limit, _ood_limit(ood_scores, classes)),
        min_liver_cm2=0.4 * float(np.median(areas)) if areas else 0,
        min_usable_fraction=min(MIN_USABLE_FRACTION, float(np.quantile(usable, 0.25)) - 0.15) if usable else 0,
        max_ghosting=max(MAX_GHOSTING, 1.5 * float(np.quantile(ghosting, 0.75))) if ghosting else None,
    )


def _ood_limit(ood_scores: np.ndarray, classes: np.ndarray) -> float:
    """Set class by class, so that cirrhosis is not mistaken for corruption.

    Real cohorts hold corrupt scans too, and one of them must not lift the limit for all. So gross outliers of a class
    are left out first.
    """
    groups = [np.log(ood_scores[classes == label] + 1e-12) for label in np.unique(classes)]
    excess = [group - np.quantile(group, 0.5, method="lower") for group in groups]
    fence = _OUTLIER_SDS * max(1.4826 * np.median(np.abs(np.concatenate(excess))), _MIN_LOG_SD)
    ordinary = (group[above <= fence] for group, above in zip(groups, excess, strict=True))
    return float(np.exp(max(np.quantile(group, _ORDINARY_SHARE, method="weibull") for group in ordinary)))


def check(quality: Quality, ood_score: float, limits: Limits) -> list[Flag]:
    """Every reason to withhold the stage."""
    reasons = {}
    if quality.structure < MIN_STRUCTURE:
        reasons["no_anatomy"] = "The region read is blank or mere noise. Check the scan and its mask."
    if not limits.takes(quality.sequence):
        reasons["wrong_sequence"] = (
            f"The scan is {quality.sequence}, but the model was trained on {' and '.join(limits.sequences)}. "
            "Give a scan of that kind."
        )
    if quality.pixel_mm > limits.max_pixel_mm:
        reasons["coarse_pixels"] = (
            f"Axial pixels of {quality.pixel_mm:.1f} mm are too coarse for this model, which takes up to "
            f"{limits.max_pixel_mm:.1f} mm. Give an axial acquisition at full resolution."
        )
    if quality.tilt_degrees > MAX_TILT_DEGREES:
        reasons["not_axial"] = (
            f"The slices are tilted {quality.tilt_degrees:.0f} degrees from axial, more than {MAX_TILT_DEGREES}. "
            "Give an axial acquisition, or resample the scan to axial."
        )
    if quality.liver_cm2 is not None and quality.liver_cm2 < limits.min_liver_cm2:
        reasons["too_little_liver"] = (
            f"Only {quality.liver_cm2:.0f} cm² of liver lie in the region read; the model needs "
            f"{limits.min_liver_cm2:.0f}. Check the mask and the slice."
        )
    if quality.usable_fraction is not None and quality.usable_fraction < limits.min_usable_fraction:
        reasons["too_little_usable_liver"] = (
            f"Only {quality.usable_fraction:.0%} of the liver in the region read has an even signal; the model needs "
            f"{limits.min_usable_fraction:.0%}. Look for a large mass or an artefact, or choose another slice."
        )
    if limits.max_ghosting is not None and (quality.ghosting or 0) > limits.max_ghosting:
        reasons["ghosting"] = (
            "Copies of the body lie across the image, as from breathing, motion or wrap-around. Repeat the series."
        )
    if ood_score > limits.max_atypicality:
        reasons["out_of_distribution"] = (
            "The scan is unlike those that the model was validated on. "
            "Look for a mass, an artefact, surgery or another sequence."
        )
    return [Flag(code=code, message=message, review=True) for code, message in reasons.items()]
