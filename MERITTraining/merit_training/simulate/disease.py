"""From a stage to its signs, by way of a latent severity that makes neighbouring stages overlap."""

from dataclasses import dataclass, replace

import numpy as np

from merit_training.simulate.sequences import SimulatedSequence

STAGE_COUNTS = (155, 91, 76, 381)  # S1-S4 among the paper's 703 patients (section 4.1)
SEVERITY_MEANS = (0.0, 1.4, 2.5, 4.2)  # in standard deviations of severity within a stage
_LIVER_SIGNAL_SD = 0.07  # of its logarithm, among people of one severity
# Each value's median at severity 0, its logarithm's growth with severity and scatter, and the digits that are written.
_BLOOD = {
    "age": (48, 0.025, 0.24, 0),
    "ast": (29, 0.13, 0.42, 0),
    "alt": (33, 0.06, 0.6, 0),
    "platelets": (215, -0.125, 0.3, 0),
    "albumin": (44, -0.028, 0.09, 1),
    "bilirubin": (10, 0.11, 0.5, 1),
}
_REPORTED_WITHIN = {"age": (0, 75), "alt": (10, 1000), "bilirubin": (5, 500)}
VALUE_NAMES = tuple(_BLOOD)


@dataclass(frozen=True)
class Disease:
    severity: float
    reticulation: float  # standard deviation of the texture, as a share of the liver's signal
    coverage: float  # share of the liver that shows texture and contour signs
    nodularity_mm: float
    fissure_mm: float
    lobe_shift: float  # how much the right lobe shrinks and the left and caudate lobes grow
    uptake: float  # the liver's signal, over the spleen's in the hepatobiliary phase
    spleen_scale: float  # along each axis


def draw_disease(rng: np.random.Generator, stage: int) -> Disease:
    """Texture and contour follow severity closely; uptake and organ sizes vary much among healthy people too."""
    severity = SEVERITY_MEANS[stage] + rng.normal()

    def seen(scatter: float) -> float:
        return severity + scatter * float(np.clip(rng.normal(), -2.5, 2.5))

    return Disease(
        severity=severity,
        reticulation=_reticulation(seen(0.2)),
        coverage=float(np.interp(seen(0.6), (-1, 6), (0.3, 0.6))),
        nodularity_mm=float(np.interp(seen(0.4), (0, 7), (0, 8))),
        fissure_mm=float(np.interp(seen(1.0), (0, 7), (2, 11))),
        lobe_shift=float(np.interp(seen(2.0), (-3, 9), (-0.07, 0.17))),
        uptake=1.1 + 0.85 * float(np.exp(-0.085 * seen(3.2))),
        spleen_scale=float(np.exp(0.03 * seen(3.4))),
    )


def seen_in(rng: np.random.Generator, disease: Disease, sequence: SimulatedSequence) -> Disease:
    """Give the disease as a further sequence shows it: the same shapes, with a texture and a signal of its own."""
    texture, signal = rng.normal(size=2).clip(-2.5, 2.5)
    return replace(
        disease,
        reticulation=sequence.texture * _reticulation(disease.severity + sequence.scatter * float(texture)),
        uptake=sequence.liver * float(np.exp(sequence.liver_slope * disease.severity + _LIVER_SIGNAL_SD * signal)),
    )


def draw_values(rng: np.random.Generator, disease: Disease) -> dict[str, str]:
    """Draw age and blood values as a table has them, with the extremes written as bounds such as ">75".

    Units are years, U/L, 10^9/L, g/L and umol/L. AST and ALT rise together, with inflammation.
    """
    scatter = dict(zip(_BLOOD, rng.normal(size=len(_BLOOD)).clip(-3, 3), strict=True))
    scatter["alt"] = 0.8 * scatter["ast"] + 0.6 * scatter["alt"]
    cells = {}
    for name, (median, slope, sd, digits) in _BLOOD.items():
        value = median * np.exp(slope * disease.severity + sd * scatter[name])
        low, high = _REPORTED_WITHIN.get(name, (0, np.inf))
        cells[name] = f"<{low}" if value < low else f">{high}" if value > high else f"{value:.{digits}f}"
    return cells


def _reticulation(severity: float) -> float:
    return float(np.interp(severity, (-2, 0, 4, 8), (0, 0.032, 0.125, 0.18)))
