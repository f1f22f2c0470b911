"""One simulated patient, fixed by a seed and an index."""

from dataclasses import dataclass, replace

import numpy as np

from merit_staging.data.acquisition import DEFAULT_SEQUENCE
from merit_staging.data.scan import Grid, Scan
from merit_training.simulate.body import paint_body
from merit_training.simulate.canvas import Canvas
from merit_training.simulate.corruptions import Corruption, corrupt
from merit_training.simulate.disease import STAGE_COUNTS, Disease, draw_disease, draw_values, seen_in
from merit_training.simulate.organs import largest_slice, paint_liver, paint_spleen
from merit_training.simulate.scanners import SCANNERS, acquire, hold_breath
from merit_training.simulate.sequences import FURTHER_SEQUENCES, Tissues

_GOLDEN_RATIO = (1 + 5**0.5) / 2


@dataclass(frozen=True, eq=False)
class Patient:
    """One scan of a patient. Arrays are in canonical orientation, which is also the grid's own.

    `stage` is 0-3 for S1-S4. `labels` has 1 for the liver and 2 for the spleen. `signs` has the labels in `organs`, for
    the hepatobiliary phase only. `usable_fraction` is the share of the intact liver that no corruption touches, on the
    slice with the most liver.
    """

    name: str
    stage: int
    centre: str
    disease: Disease
    grid: Grid
    voxels: np.ndarray
    labels: np.ndarray
    signs: np.ndarray | None
    corruption: Corruption | None
    usable_fraction: float

    @property
    def scan(self) -> Scan:
        return Scan(self.voxels.astype(np.float32), self.grid)


def patient_name(seed: int, index: int) -> str:
    return f"sim-{seed}-{index:04d}"


def draw_stage(seed: int, index: int) -> int:
    """Steps of the golden ratio give any run of patients the paper's shares, even a short one."""
    position = (np.random.default_rng(seed).random() + index * _GOLDEN_RATIO) % 1
    return int(np.searchsorted(np.cumsum(STAGE_COUNTS), position * sum(STAGE_COUNTS)))


def simulate_patient(
    seed: int,
    index: int = 0,
    stage: int | None = None,
    corruption: Corruption | None = None,
    sequence: str = DEFAULT_SEQUENCE,
) -> Patient:
    """Draw one scan of a patient. Other sequences of the same seed and index show the same body and disease.

    A corruption changes nothing else, not even the noise, so the same call without it gives a clean twin.
    An artefact is the hepatobiliary scan's alone, while masses and resections are in every sequence.

    Args:
        index: The patient's place among those of `seed`.
        stage: 0 to 3 for S1 to S4; by default it is drawn.

    Example:
        `simulate_patient(1, stage=3, corruption="mass")`
    """
    disease_rng, anatomy_rng, scanner_rng = _generators(seed, index)[:3]
    stage = draw_stage(seed, index) if stage is None else stage
    disease = draw_disease(disease_rng, stage)
    scanner = SCANNERS[scanner_rng.integers(len(SCANNERS))]
    further = None if sequence == DEFAULT_SEQUENCE else FURTHER_SEQUENCES[sequence]
    own_rng = np.random.default_rng([seed, index, *sequence.encode()])
    if further:
        disease, corruption = seen_in(own_rng, disease, further), None if corruption == "artefact" else corruption

    canvas = Canvas(anatomy_rng, scanner.spacing_mm, further.tissues if further else Tissues())
    labels, signs, usable_fraction = _paint(canvas, disease, corruption)
    if further is None:
        voxels = acquire(scanner_rng, canvas.signal, scanner)
    else:
        scanner = replace(
            scanner, spacing_mm=further.voxel_mm or scanner.spacing_mm, noise=further.noise * scanner.noise
        )
        signal, labels = hold_breath(own_rng, canvas.signal, labels, canvas.spacing_mm, scanner.spacing_mm)
        voxels = acquire(own_rng if further.voxel_mm else scanner_rng, signal, scanner, own_rng)
    size, spacing_mm = labels.shape[::-1], scanner.spacing_mm[::-1]
    origin_mm = tuple(-(count // 2) * step for count, step in zip(size, spacing_mm, strict=True))
    return Patient(
        name=patient_name(seed, index),
        stage=stage,
        centre=scanner.name,
        disease=disease,
        grid=Grid(size, spacing_mm, origin_mm, (1, 0, 0, 0, 1, 0, 0, 0, 1)),
        voxels=voxels,
        labels=labels,
        signs=None if further else signs,
        corruption=corruption,
        usable_fraction=usable_fraction,
    )


def simulate_values(seed: int, index: int = 0, stage: int | None = None) -> dict[str, str]:
    """Draw the same patient's age and blood values, as a table's cells."""
    disease_rng, *_, blood_rng = _generators(seed, index)
    return draw_values(blood_rng, draw_disease(disease_rng, draw_stage(seed, index) if stage is None else stage))


def true_enhancement(after: Patient, before: Patient) -> float:
    """Give the relative enhancement of the parenchyma that was painted, from a patient's `hbp` and `t1`."""
    return after.disease.uptake / before.disease.uptake - 1


def _generators(seed: int, index: int) -> list[np.random.Generator]:
    """For the disease, the anatomy, the scanner and the blood."""
    return np.random.default_rng([seed, index]).spawn(4)


def _paint(canvas: Canvas, disease: Disease, corruption: Corruption | None) -> tuple[np.ndarray, np.ndarray, float]:
    """Paint the whole patient; return the labels, the signs and the usable fraction."""
    body = paint_body(canvas)
    spleen = paint_spleen(canvas, body, disease)
    liver, liver_signs = paint_liver(canvas, body, disease)
    intact = liver.mask
    corrupted = corrupt(canvas, liver, corruption) if corruption else np.zeros_like(intact)
    remaining = intact & ~corrupted if corruption == "resection" else intact
    middle = largest_slice(remaining)

    labels, signs = np.zeros((2, *canvas.signal.shape), np.uint8)
    labels[spleen.region.box][spleen.mask] = 2
    labels[liver.region.box][intact] = remaining[intact]
    signs[liver.region.box] = liver_signs * ~corrupted
    return labels, signs, float(1 - corrupted[middle][intact[middle]].mean())
