"""The trunk around the liver, in the canvas's contrast."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from merit_training.simulate.canvas import Canvas, CanvasBox
from merit_training.simulate.fields import Point, inside, intersect, smooth_noise, to_segment

AIR, CORTEX = 0.04, 0.16
CAVA_XY = (-25.0, 16.0)
KIDNEY_RADII = (31, 24, 50)


@dataclass(frozen=True)
class Body:
    """`abdomen` is the signed distance to the space that organs may fill; the kidneys are given by their centres."""

    abdomen: np.ndarray
    right_kidney: np.ndarray
    left_kidney: np.ndarray


def paint_body(canvas: Canvas) -> Body:
    cavity = _paint_wall(canvas)
    abdomen = _paint_chest(canvas, cavity)
    _paint_spine(canvas)
    _paint_gut(canvas, abdomen)
    right, left = canvas.jitter((-64, 46, -74), 5), canvas.jitter((62, 48, -62), 5)
    _paint_kidney(canvas, right)
    _paint_kidney(canvas, left)
    region = canvas.region((-5, 0, -200), (35, 45, 200))
    aorta = np.hypot(region.x - 13 - 0.05 * region.z, region.y - 17 - 0.06 * region.z) - canvas.rng.uniform(9.5, 12)
    canvas.paint(region, inside(aorta - 2, 2), canvas.tissues.fat)
    canvas.paint(region, inside(aorta, 2), canvas.tissues.blood + 0.08)
    region = canvas.region((-45, 0, -200), (-5, 35, 70))
    canvas.paint(region, inside(to_cava(region), 2), canvas.tissues.blood)
    return Body(abdomen, right, left)


def to_cava(region: CanvasBox) -> np.ndarray:
    return np.hypot((region.x - CAVA_XY[0]) / 1.25, region.y - CAVA_XY[1]) - 9


def _to_oval(x: np.ndarray, y: np.ndarray, width: float, depth: float, power: float) -> np.ndarray:
    radius = (np.abs(x / width) ** power + np.abs(y / depth) ** power) ** (1 / power) + 1e-6
    return (radius - 1) * np.where(radius > 0.05, np.hypot(x, y) / radius, depth).clip(depth, width)


def _paint_wall(canvas: Canvas) -> np.ndarray:
    """Paint skin, fat, muscles and ribs; return the in-plane distance to the cavity within them."""
    rng, whole = canvas.rng, canvas.whole
    x, y, z = whole.x, whole.y, whole.z
    ribcage = _to_oval(x, y + 3, 138, 91, rng.uniform(2.2, 2.6))
    spine = to_segment((x, y), (0, 50), (0, 120)) - 24 - 0.35 * np.maximum(y - 55, 0)
    cavity = intersect(ribcage, -spine, 16)
    back = np.exp(-np.minimum(((np.abs(x) - 36) / 32) ** 2, 20)) * (y > 0)
    muscle = ribcage - (rng.uniform(8, 11) + 5 * (x / 140) ** 2 + 19 * back)
    skin = ribcage - (rng.uniform(19, 31) + 9 * inside(-y, 200) * np.exp(-((x / 90) ** 2)))
    grain = smooth_noise(rng, x.shape, canvas.spacing_mm[1:], 5)
    fat = canvas.tissues.fat
    plane = fat * rng.uniform(0.85, 1.25) * (1 + 0.08 * grain) * inside(skin, 2) + fat * inside(np.abs(skin + 1), 3)
    planes_of_fat = 0.45 * inside(np.abs(ribcage - 9 + grain) - 0.3, 2.5) + 0.3 * back * inside(1.2 - grain, 1)
    marbled = canvas.tissues.muscle * (1 + 0.03 * grain - planes_of_fat)
    plane += inside(muscle, 2) * inside(-cavity, 2) * (marbled - plane)
    canvas.signal[:] = plane
    canvas.signal *= 1 + 0.06 * canvas.noise(whole, 14)

    # Ribs slope down from the spine, so each slice cuts several of them.
    rows, columns = np.nonzero(np.abs(ribcage - 5) < 6)
    angle = np.arctan2(np.abs(x[rows, columns]), y[rows, columns])
    height = z[:, 0] + 48 * angle
    along = (height + rng.uniform(0, 30)) % 30 - 15
    rib = np.hypot(along * 0.7, ribcage[rows, columns] - 5) - 4
    present = (angle > 0.3) & (angle < 2.7) & (height > -20)
    wall = canvas.signal[:, rows, columns]
    bone = canvas.tissues.other * (CORTEX + 0.35 * inside(rib + 2.2, 2))
    canvas.signal[:, rows, columns] = wall + present * inside(rib, 1.5) * (bone - wall)
    return cavity


def _paint_chest(canvas: Canvas, cavity: np.ndarray) -> np.ndarray:
    """Paint lungs, heart and diaphragm; return the distance to the abdominal cavity below them."""
    rng, whole = canvas.rng, canvas.whole
    x, y = whole.x, whole.y
    dome = rng.uniform(72, 82) - rng.uniform(4, 14) * inside(-x, 130) - 0.003 * (y + 15) ** 2 - 0.0006 * (x + 50) ** 2
    dome -= 46 * np.exp(np.minimum(cavity, 8) / 19)
    slope = np.hypot(*np.gradient(dome, canvas.spacing_mm[1]))
    diaphragm = (whole.z - dome) / np.sqrt(1 + slope**2)

    chest = canvas.region((-140, -100, -20), (140, 95, 200))
    above, within = diaphragm[chest.box], cavity[chest.box[1:]]
    canvas.paint(chest, inside(np.abs(above - 1) - 1.5, 3) * inside(within, 2), canvas.tissues.muscle)
    mediastinum = to_segment((chest.x, chest.y), (5, -90), (3, 50)) - 27
    lungs = intersect(intersect(within, -mediastinum, 15), 3 - above, 5)
    canvas.paint(chest, canvas.cover(lungs), AIR + 0.25 * inside(2.3 - canvas.noise(chest, 5), 1.5))
    centre, radii = canvas.jitter((22, -36, 90), 5), (64, 46, 50)
    heart = canvas.around(centre, radii)
    muscle = intersect(heart.ellipsoid(centre, radii, -35), np.maximum(3 - diaphragm, cavity + 3)[heart.box], 6)
    septum = np.abs(0.6 * (heart.x - float(centre[0])) + 0.8 * (heart.y - float(centre[1]))) - 4
    canvas.paint(heart, inside(muscle - 3, 3) * inside(-diaphragm[heart.box], 3), canvas.tissues.fat)
    chambers = inside(np.maximum(muscle + 8, -septum), 4)
    canvas.paint(heart, canvas.cover(muscle), canvas.tissues.other * (0.8 + 0.22 * chambers))
    return intersect(diaphragm, cavity, 8)


def _paint_spine(canvas: Canvas) -> None:
    region = canvas.region((-45, 25, -200), (45, 115, 200))
    x, y = np.abs(region.x), region.y
    psoas = np.hypot(x - 30, y - 50) - np.minimum(-0.14 * (region.z + 25), 14)
    canvas.paint(region, inside(psoas, 2), canvas.tissues.muscle)
    disc = inside(np.abs((region.z + canvas.rng.uniform(0, 31)) % 31 - 15.5) - 3.5, 6)
    arch = np.minimum(to_segment((x, y), (13, 62), (11, 80)), to_segment((x, y), (28, 86), (9, 80)))
    arch = np.minimum(arch, to_segment((x, y), (0, 84), (0, 102))) - 3 + canvas.noise(region, 9)
    other, fluid = canvas.tissues.other, canvas.tissues.spinal_fluid
    canvas.paint(region, inside(arch, 3) * (0.8 - 0.7 * disc), other * (CORTEX + 0.4 * inside(arch + 2, 2)))
    vertebra = _to_oval(x, y - 48, 21, 17, 2.3)
    marrow = 0.5 + 0.25 * disc + 0.03 * canvas.noise(region, 5)
    canvas.paint(region, inside(vertebra, 2), other * (CORTEX + (marrow - CORTEX) * inside(vertebra + 2, 2)))
    canal = np.hypot(x, y - 73) - 8.5
    canvas.paint(region, inside(canal, 2), fluid + (0.67 - fluid) * inside(canal + 4.5, 2))


def _paint_viscus(canvas: Canvas, abdomen: np.ndarray, centre: Point, radii: Point, gas: float, signal: float) -> None:
    """A hollow organ: a wall around mottled contents, with gas lying anteriorly in a supine patient."""
    region = canvas.around(centre, radii)
    mottle = canvas.noise(region, 7)
    shape = region.ellipsoid(centre, radii, canvas.rng.uniform(-60, 20)) + 0.07 * min(radii) * canvas.noise(region, 18)
    shape = np.maximum(shape, abdomen[region.box] + 5)
    contents = (signal + 0.22 * signal * mottle) * inside(float(centre[1] + (2 * gas - 1) * radii[1]) - region.y, 3)
    canvas.paint(region, inside(shape - 2, 2), canvas.tissues.fat)
    lumen = inside(shape + 1.5 + 0.08 * min(radii), 2)
    canvas.paint(region, inside(shape, 2), canvas.tissues.other * (0.9 + (contents + AIR - 0.9) * lumen))


def _paint_gut(canvas: Canvas, abdomen: np.ndarray) -> None:
    rng = canvas.rng
    for centre in rng.uniform((-40, -70, -135), (100, 5, -50), (30, 3)):
        _paint_viscus(canvas, abdomen, centre, rng.uniform((13, 9, 12), (28, 13, 24)), 0, rng.uniform(0.6, 1.1))
    right_colon = (-100, 8, -128), (-88, -26, -118), (-70, -48, -100), (-25, -66, -95)
    left_colon = (30, -68, -85), (80, -52, -55), (103, -28, -15), (112, 2, -65), (108, 15, -115)
    for bend in right_colon + left_colon:
        _paint_viscus(canvas, abdomen, canvas.jitter(bend, 6), rng.uniform((20, 15, 26), (28, 20, 36)), 0.3, 0.5)
    pancreas = [canvas.jitter(point, 3) for point in ((-14, -10, -62), (2, -20, -42), (38, -4, -32), (72, 18, -20))]
    for start, end in pairwise(pancreas):
        region, cover = canvas.tube(start, end, 10)
        canvas.paint(region, cover, canvas.tissues.other * (1.1 + 0.08 * canvas.noise(region, 5)))
    filling = rng.uniform(0.8, 1.15)
    for part, radii in (((28, -50, -42), (38, 20, 24)), ((58, -12, 10), (42, 33, 52))):
        _paint_viscus(canvas, abdomen, canvas.jitter(part, 5), np.multiply(radii, filling), rng.uniform(0.1, 0.4), 0.42)


def _paint_kidney(canvas: Canvas, centre: np.ndarray) -> None:
    side = float(np.sign(centre[0]))
    region = canvas.around(centre, KIDNEY_RADII)
    capsule = region.ellipsoid(centre, KIDNEY_RADII, 40 * side)
    sinus = region.ellipsoid(np.add(centre, (-11 * side, -9, 0)), (22, 8, 24), 40 * side)
    medulla = inside(np.abs(capsule + 10) - 4, 3) * inside(-canvas.noise(region, 8), 1)
    pelvis = inside(sinus + 5, 2)
    canvas.paint(region, inside(capsule - 4, 2), canvas.tissues.fat)
    canvas.paint(region, canvas.cover(intersect(capsule, -sinus, 5)), canvas.tissues.kidney - 0.3 * medulla)
    canvas.paint(region, pelvis, canvas.tissues.urine)
