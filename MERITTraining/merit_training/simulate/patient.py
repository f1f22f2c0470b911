"""One simulated patient, fixed by a seed and an index."""

from dataclasses import dataclass

import numpy as np

from merit_staging.data.scan import Grid, Scan
from merit_training.simulate.body import paint_body
from merit_training.simulate.canvas import Canvas
from merit_training.simulate.corruptions import Corruption, corrupt
from merit_training.simulate.disease import STAGE_COUNTS, Disease, draw_disease
from merit_training.simulate.organs import largest_slice, paint_liver, paint_spleen
from merit_training.simulate.scanners import SCANNERS, acquire

_GOLDEN_RATIO = (1 + 5**0.5) / 2


@dataclass(frozen=True, eq=False)
class Patient:
    """Arrays are in canonical orientation, which is also the grid's own. `stage` is 0-3 for S1-S4.

    `labels` has 1 for the liver and 2 for the spleen; `signs` has the labels in `organs`. `usable_fraction` is the
    share of the intact liver that no corruption touches, on the slice with the most liver.
    """

    name: str
    stage: int
    centre: str
    disease: Disease
    grid: Grid
    voxels: np.ndarray
    labels: np.ndarray
    signs: np.ndarray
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
    seed: int, index: int = 0, stage: int | None = None, corruption: Corruption | None = None
) -> Patient:
    """A corruption changes nothing else, not even the noise, so the same call without it gives a clean twin."""
    disease_rng, anatomy_rng, scanner_rng = np.random.default_rng([seed, index]).spawn(3)
    stage = draw_stage(seed, index) if stage is None else stage
    disease = draw_disease(disease_rng, stage)
    scanner = SCANNERS[scanner_rng.integers(len(SCANNERS))]

    canvas = Canvas(anatomy_rng, scanner.spacing_mm)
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
    size, spacing_mm = labels.shape[::-1], scanner.spacing_mm[::-1]
    origin_mm = tuple(-(count // 2) * step for count, step in zip(size, spacing_mm, strict=True))
    return Patient(
        name=patient_name(seed, index),
        stage=stage,
        centre=scanner.name,
        disease=disease,
        grid=Grid(size, spacing_mm, origin_mm, (1, 0, 0, 0, 1, 0, 0, 0, 1)),
        voxels=acquire(scanner_rng, canvas.signal, scanner),
        labels=labels,
        signs=signs,
        corruption=corruption,
        usable_fraction=float(1 - corrupted[middle][intact[middle]].mean()),
    )
