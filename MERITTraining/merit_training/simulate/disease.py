"""From a stage to its signs, by way of a latent severity that makes neighbouring stages overlap."""

from dataclasses import dataclass

import numpy as np

STAGE_COUNTS = (155, 91, 76, 381)  # S1-S4 among the paper's 703 patients (section 4.1)
SEVERITY_MEANS = (0.0, 1.4, 2.5, 4.2)  # in standard deviations of severity within a stage


@dataclass(frozen=True)
class Disease:
    severity: float
    reticulation: float  # standard deviation of the texture, as a share of the liver's signal
    coverage: float  # share of the liver that shows texture and contour signs
    nodularity_mm: float
    fissure_mm: float
    lobe_shift: float  # how much the right lobe shrinks and the left and caudate lobes grow
    uptake: float  # liver signal over spleen signal
    spleen_scale: float  # along each axis


def draw_disease(rng: np.random.Generator, stage: int) -> Disease:
    """Texture and contour follow severity closely; uptake and organ sizes vary much among healthy people too."""
    severity = SEVERITY_MEANS[stage] + rng.normal()

    def seen(scatter: float) -> float:
        return severity + scatter * float(np.clip(rng.normal(), -2.5, 2.5))

    return Disease(
        severity=severity,
        reticulation=float(np.interp(seen(0.2), (-2, 0, 4, 8), (0, 0.032, 0.125, 0.18))),
        coverage=float(np.interp(seen(0.6), (-1, 6), (0.3, 0.6))),
        nodularity_mm=float(np.interp(seen(0.4), (0, 7), (0, 8))),
        fissure_mm=float(np.interp(seen(1.0), (0, 7), (2, 11))),
        lobe_shift=float(np.interp(seen(2.0), (-3, 9), (-0.07, 0.17))),
        uptake=1.1 + 0.85 * float(np.exp(-0.085 * seen(3.2))),
        spleen_scale=float(np.exp(0.03 * seen(3.4))),
    )
