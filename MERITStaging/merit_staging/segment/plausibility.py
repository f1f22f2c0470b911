"""Whether a segmenter's answer can be believed."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from merit_staging.core.errors import MeritError
from merit_staging.core.records import Flag
from merit_staging.data.scan import Scan
from merit_staging.segment.card import SegmenterCard

# Limits on the mean Dice between sampled masks. Small structures vary more than a liver does, even among raters.
LIVER_REFUSED, LIVER_DOUBTED, OTHER_DOUBTED = 0.75, 0.85, 0.6
LIVER_EXPECTED = 0.88  # the least expected Dice against a rater that needs no review
CHEST_MM = 140  # above the dome; an abdominal scan stops within the heart
_NOISE_MARGIN = 4  # noise lifts a lung's voxels above the least signal, but not this far
_OWN_MASK = "Check that the scan shows the upper abdomen and that its header is right, or give a mask with --mask."


def dice(first: np.ndarray, second: np.ndarray) -> float:
    """Of two boolean masks; two empty ones agree fully."""
    total = np.count_nonzero(first) + np.count_nonzero(second)
    return 2 * np.count_nonzero(first & second) / total if total else 1.0


class Detection(NamedTuple):
    """The mean Dice between a structure's sampled masks, and the median of the network's input within it."""

    agreement: float
    signal: float

    @classmethod
    def of(cls, masks: Sequence[np.ndarray], signal: np.ndarray) -> "Detection":
        overlaps = [dice(*pair) for pair in combinations(masks, 2)]
        return cls(float(np.mean(overlaps or [1])), float(np.median(signal)) if signal.size else 0.0)


def check_liver(scan: Scan, areas: np.ndarray, finding: Detection, card: SegmenterCard) -> None:
    """Refuse a scan in which the segmenter finds no liver, or nothing that passes for one. `areas` are by slice."""
    volume_ml = areas.sum() * np.prod(scan.spacing_mm) / 1000
    least, most = card.plausible_liver_ml if card.plausible_liver_ml and not scan.is_slice else (0, np.inf)
    if not volume_ml:
        raise MeritError("no_liver", "No liver was found in the scan.", _OWN_MASK)
    if volume_ml < least:
        cause = (
            f"No liver was found in the scan, or only a sliver: {volume_ml:.0f} mL, where {least:.0f} mL are needed."
        )
        raise MeritError("no_liver", cause, _OWN_MASK)
    if volume_ml > most:
        raise MeritError(
            "liver_implausible",
            f"What was taken for the liver measures {volume_ml:.0f} mL, above the plausible {most:.0f} mL.",
            "Check the voxel size in the scan's header, or give a mask with --mask.",
        )
    if most < np.inf:
        _refuse_chest(areas, scan.spacing_mm[0])
    if finding.signal < _NOISE_MARGIN * card.least_signal:
        raise MeritError("no_liver", "No liver was found: what has its place is as dark as a lung.", _OWN_MASK)
    if (agreed := finding.agreement) < LIVER_REFUSED:
        cause = f"No plausible liver was found: the segmenter's masks contradict each other (mean Dice {agreed:.2f})."
        raise MeritError("liver_implausible", cause, _OWN_MASK)


def _refuse_chest(areas: np.ndarray, slice_mm: float) -> None:
    """A chest scan ends in the liver's dome, which can hold more than a litre and so pass for a liver by volume."""
    if areas[:2].max() > areas.max() / 4:
        seen = np.flatnonzero(areas)[-1] + 1
        if (above_mm := (len(areas) - seen) * slice_mm) > max(CHEST_MM, seen * slice_mm):
            raise MeritError(
                "chest_scan",
                f"This is a scan of the chest, with no whole liver: it reaches {above_mm:.0f} mm above the dome and "
                f"ends {seen * slice_mm:.0f} mm below it.",
                "Give a scan of the upper abdomen, or a mask with --mask.",
            )


def doubts(findings: Mapping[str, Detection], expected_dice: Mapping[str, float]) -> tuple[Flag, ...]:
    """Flag the structures whose masks disagree, or whose consensus is probably poor.

    Where there is a liver the answer rests on it, so doubt about another structure asks for no review.
    """
    flags = []
    for name, (agreed, _) in findings.items():
        if agreed < (LIVER_DOUBTED if name == "liver" else OTHER_DOUBTED):
            cause = f"The segmenter's masks of the {name} disagree (mean Dice {agreed:.2f})"
        elif (expected := expected_dice.get(name, 1)) < (LIVER_EXPECTED if name == "liver" else OTHER_DOUBTED):
            cause = f"The segmenter is unsure of the {name} (it expects a Dice of {expected:.2f})"
        else:
            continue
        review = name == "liver" or "liver" not in findings
        flags.append(Flag(code=f"{name}_uncertain", message=f"{cause}: check its outline.", review=review))
    return tuple(flags)
