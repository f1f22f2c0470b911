"""Masses, local artefacts and resections: the paper's three kinds of unusable liver (section 4.3.2, Fig. 5)."""

from typing import Literal

import numpy as np

from merit_training.simulate.canvas import Canvas
from merit_training.simulate.fields import inside
from merit_training.simulate.organs import Organ, largest_slice

Corruption = Literal["mass", "artefact", "resection"]


def corrupt(canvas: Canvas, liver: Organ, kind: Corruption) -> np.ndarray:
    """Spoil 8-35% of the liver on its largest slice; return what was corrupted, over the liver's region."""
    rng, region = canvas.rng, liver.region
    middle = largest_slice(liver.mask)
    section = liver.mask[middle]
    points = np.column_stack([region.x[section], region.y[section]])
    # Masses start deep in the liver; a surgeon starts from its surface.
    depth_rank = rng.uniform(0.9, 1) if kind == "resection" else rng.uniform(0, 0.55)
    order = np.linalg.norm(points - np.median(points, axis=0), axis=1).argsort()
    centre = (*points[order[int(depth_rank * (len(order) - 1))]], region.z[middle, 0, 0])
    radii = (40, rng.uniform(40, 52), 200 if kind == "resection" else 45)
    whole = canvas.whole  # artefacts do not stop at the liver
    everywhere = whole.ellipsoid(centre, radii, rng.uniform(0, 180)) + 1.5 * canvas.noise(whole, 22)
    everywhere -= float(np.quantile(everywhere[region.box][middle][section], rng.uniform(0.08, 0.35)))
    distance = everywhere[region.box]

    if kind == "mass":  # takes up no contrast agent, and may be necrotic within
        necrosis = rng.uniform(0, 0.4) * inside(distance + 14 + 4 * canvas.noise(region, 12), 6)
        tumour = rng.uniform(0.7, 1) + 0.08 * canvas.noise(region, 9) - necrosis
        canvas.paint(region, inside(distance, 3) * liver.cover, canvas.tissues.mass * tumour)
    elif kind == "resection":
        omentum = canvas.tissues.fat + 0.3 * inside(1 - canvas.noise(region, 8), 2)
        canvas.paint(region, inside(distance, 2) * np.minimum(4 * liver.cover, 1), omentum)
    elif rng.random() < 0.5:  # a susceptibility void, with signal piled up at its rim
        pile_up = 0.45 * inside(np.abs(everywhere + 3) - 1, 5) * inside(-canvas.noise(whole, 50), 1)
        canvas.signal *= 1 - 0.92 * inside(everywhere + 7, 10) + pile_up
    else:  # ghosts of the moving abdominal wall, along the phase-encoding direction
        phase = (whole.y - 0.002 * whole.x**2) / rng.uniform(1.3, 2.4) + 0.7 * canvas.noise(whole, 35)
        canvas.signal *= 1 + inside(everywhere + 2, 10) * (rng.uniform(0.3, 0.5) * np.sin(phase) - 0.15)
    return distance < 0
