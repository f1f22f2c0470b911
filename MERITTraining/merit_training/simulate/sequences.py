"""The sequences that can be simulated: how bright each tissue is, how fibrosis shows, and how the scan is taken."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Tissues:
    """Each tissue's signal, in units of the spleen's in the hepatobiliary phase. The defaults are that phase."""

    fat: float = 0.3  # suppressed in every sequence
    muscle: float = 0.72
    blood: float = 0.92
    spleen: float = 1.0
    kidney: float = 1.35
    urine: float = 1.7  # the kidneys excrete half of the contrast agent
    bile: float = 0.55
    spinal_fluid: float = 0.22
    other: float = 1.0  # a factor for heart, gut, pancreas and marrow
    mass: float = 1.0  # a factor too
    excreted: bool = True  # whether the contrast agent has reached the bile ducts


@dataclass(frozen=True)
class SimulatedSequence:
    """A sequence other than the hepatobiliary phase.

    The liver's signal is `liver` at severity 0, and its logarithm grows by `liver_slope` with each unit of severity.
    `texture` is the share of the hepatobiliary phase's reticulation that shows; negative where septa are bright.
    `scatter` is how far this sequence's texture strays from the patient's severity, in that severity's units.
    `voxel_mm` is (z, y, x), or None for the hepatobiliary phase's protocol, with its voxels, coil and gain.
    """

    tissues: Tissues
    liver: float
    liver_slope: float
    texture: float
    scatter: float
    voxel_mm: tuple[float, float, float] | None = None
    noise: float = 1.0  # a factor on the scanner's


_EARLY = Tissues(urine=0.25, bile=0.4, excreted=False)
_T2 = Tissues(
    fat=0.2, muscle=0.27, blood=0.2, kidney=1.15, urine=2.3, bile=2.3, spinal_fluid=2.3, other=0.65, excreted=False
)
FURTHER_SEQUENCES = {
    "t1": SimulatedSequence(
        replace(_EARLY, muscle=0.62, blood=0.5, spleen=0.7, kidney=0.68, other=0.8, mass=0.75), 0.98, -0.01, 0.7, 1.3
    ),
    "arterial": SimulatedSequence(replace(_EARLY, blood=1.9, spleen=1.7, kidney=2.0, mass=2.0), 1.15, 0, 0.6, 1.5),
    "portal": SimulatedSequence(replace(_EARLY, blood=2.0, spleen=1.6, kidney=2.0, mass=1.3), 1.55, -0.01, 0.7, 1.2),
    "delayed": SimulatedSequence(replace(_EARLY, blood=1.4, spleen=1.3, kidney=1.7, mass=1.2), 1.6, -0.015, -0.8, 1.0),
    "t2": SimulatedSequence(_T2, 0.45, 0.025, -1.5, 1.0, (7.0, 1.4, 1.4), noise=0.5),
    "dwi": SimulatedSequence(
        replace(_T2, fat=0.06, muscle=0.12, blood=0.08, kidney=0.6, urine=0.2, bile=0.25, spinal_fluid=0.2, other=0.3),
        liver=0.36,
        liver_slope=0.045,
        texture=-1.5,
        scatter=1.5,
        voxel_mm=(7.0, 2.6, 2.6),
        noise=0.7,
    ),
}
