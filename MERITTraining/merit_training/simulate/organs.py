"""The liver and the spleen, and the signs of fibrosis in them."""

from dataclasses import dataclass

import numpy as np

from merit_training.simulate.body import CAVA_XY, KIDNEY_RADII, Body, to_cava
from merit_training.simulate.canvas import Canvas, CanvasBox
from merit_training.simulate.disease import Disease
from merit_training.simulate.fields import Point, inside, intersect, nodules, to_segment, unite

RETICULATION, NODULAR_CONTOUR, WIDE_FISSURE = 1, 2, 3  # the labels of the `signs` image
_PORTA = (-36.0, -14.0, -10.0)


@dataclass(frozen=True)
class Organ:
    """Arrays span `region`. `cover` is the organ's share of each voxel."""

    region: CanvasBox
    cover: np.ndarray

    @property
    def mask(self) -> np.ndarray:
        return self.cover > 0.5


def largest_slice(mask: np.ndarray) -> int:
    return int(np.count_nonzero(mask, axis=(1, 2)).argmax())


def paint_spleen(canvas: Canvas, body: Body, disease: Disease) -> Organ:
    scale = disease.spleen_scale
    radii = scale * canvas.rng.uniform((54, 31, 48), (60, 35, 54))
    centre = canvas.jitter((93, 41, 50 - 0.9 * radii[2]), 3)
    region = canvas.around(centre, radii)
    hilum = region.ellipsoid(centre - scale * np.array([24, 28, 5]), scale * np.array([27, 22, 50]), -48)
    shape = intersect(region.ellipsoid(centre, radii, -48), -hilum, 10) + 0.9 * canvas.noise(region, 30)
    shape = intersect(shape, 3 - region.ellipsoid(body.left_kidney, KIDNEY_RADII, 40), 8)
    shape = intersect(shape, body.abdomen[region.box] + 2.5, 6)
    spleen = Organ(region, canvas.cover(shape))
    canvas.paint(region, inside(shape - 2, 2), canvas.tissues.fat)
    canvas.paint(region, spleen.cover, canvas.tissues.spleen * (1 + 0.02 * canvas.noise(region, 12)))
    return spleen


def paint_liver(canvas: Canvas, body: Body, disease: Disease) -> tuple[Organ, np.ndarray]:
    """Also return the label image of its signs, over the liver's region."""
    rng, pixel_mm, tissues = canvas.rng, canvas.spacing_mm[1], canvas.tissues
    region = canvas.region((-138, -96, -112), (112, 88, 82))
    gallbladder = region.ellipsoid(canvas.jitter((-58, -48, -42), 5), rng.uniform((24, 12, 18), (33, 17, 26)), 65)
    smooth = intersect(_lobes(canvas, region, body, disease), 1.5 - gallbladder, 6)
    fissures = _to_fissures(canvas, region, disease.fissure_mm)

    # Signs come in patches. Their share is set where the liver is largest, so that no patient hides them all.
    patches = canvas.noise(region, 42)
    middle = largest_slice(smooth < 0)
    near = np.s_[middle - 1 : middle + 2]
    patches = inside(float(np.quantile(patches[near][smooth[near] < 0], 1 - disease.coverage)) - patches, 0.5)
    bumps = nodules(rng, region.shape, rng.uniform(10, 14) / pixel_mm)[0]
    shape = intersect(smooth, -fissures, 5) + disease.nodularity_mm * patches * (bumps * bumps * 1.7 - 0.15)
    liver = Organ(region, canvas.cover(shape))

    # The texture has no mean, so brightness tells of uptake alone.
    core, rim, tone = nodules(rng, region.shape, rng.uniform(7.5, 10) / pixel_mm)
    texture = 0.7 * tone + 0.6 * np.minimum(rim * 2.5, 1) - core * core
    texture = (texture - texture.mean()) * (disease.reticulation / float(texture.std()))
    parenchyma = disease.uptake * (1 + patches * texture + 0.015 * canvas.noise(region, 22))

    canvas.paint(region, inside(np.minimum(shape, smooth) - 2, 2) * inside(-to_cava(region), 2), canvas.tissues.fat)
    enhanced_bile = inside(rng.uniform(-60, -45) - region.y, 8)  # layers beneath the older bile
    canvas.paint(region, inside(gallbladder, 2), tissues.bile + 1.1 * disease.uptake * tissues.excreted * enhanced_bile)
    canvas.paint(region, liver.cover, parenchyma)
    _paint_vessels(canvas, liver, shape, 1.5 * disease.uptake if tissues.excreted else tissues.bile)

    signs = np.zeros(region.shape, np.uint8)
    if disease.reticulation > 0.02:
        signs[liver.mask & (patches > 0.5)] = RETICULATION
    if disease.nodularity_mm > 1.5:
        signs[(np.abs(shape) < 3) & (patches > 0.5)] = NODULAR_CONTOUR
    if disease.fissure_mm > 5:
        signs[(fissures < 1) & (smooth < 0)] = WIDE_FISSURE
    return liver, signs


def _lobes(canvas: Canvas, region: CanvasBox, body: Body, disease: Disease) -> np.ndarray:
    """A wedge that fills the right dome, hollowed by its neighbours."""
    rng, shift = canvas.rng, disease.lobe_shift
    right_radii = rng.uniform((80, 96, 98), (90, 110, 118)) * (1 - 0.5 * shift)
    right = region.ellipsoid(canvas.jitter((-98, -6 - 40 * shift, 18), 3), right_radii, 12)
    left_radii = rng.uniform((74, 30, 40), (96, 38, 52)) * (1 + shift)
    left = region.ellipsoid(canvas.jitter((-8, -55, 24), 4), left_radii, rng.uniform(-8, 6))
    left = intersect(left, 0.55 * (region.x - 30) + 0.83 * (region.y + 32 - 60 * shift) - 0.3 * (region.z - 20), 12)
    caudate = region.ellipsoid((-13, -4, 16), np.multiply((19, 14, 28), 1 + 2 * shift))
    shape = unite(unite(right, left, 22), caudate, 8)
    underside = 0.6 * (region.x + 45) + 0.12 * region.y - 0.79 * (region.z + 58)
    shape = intersect(shape, underside, 16) + 1.6 * canvas.noise(region, 40)
    shape = intersect(shape, 4 - region.ellipsoid(body.right_kidney, KIDNEY_RADII, -40), 14)
    shape = intersect(shape, 3 - region.ellipsoid(np.add(_PORTA, (12, 0, -12)), (26, 11, 17)), 8)
    aorta = np.hypot(region.x - 15, region.y - 19) - 17
    return intersect(shape, np.maximum(body.abdomen[region.box] + 2.5, -np.minimum(to_cava(region), aorta)), 8)


def _to_fissures(canvas: Canvas, region: CanvasBox, width_mm: float) -> np.ndarray:
    """The fissures for the ligamentum teres and the ligamentum venosum, which close towards the dome."""
    bend = canvas.jitter((-20, -30), 3)
    wavy = (region.x + 2.2 * canvas.noise(region, 24), region.y + 2.2 * canvas.noise(region, 24))
    teres = to_segment(wavy, canvas.jitter((-12, -100), 8), bend) + 0.3 * np.maximum(region.z - 8, 0)
    venosum = to_segment(wavy, np.add(bend, (-6, 8)), (16, -14)) + 0.5 * np.maximum(region.z - 32, 0)
    return np.minimum(teres, venosum) - width_mm * (0.25 + 0.4 * inside(region.y + 55, 70))


def _paint_vessels(canvas: Canvas, liver: Organ, shape: np.ndarray, duct_signal: float) -> None:
    """Paint portal and hepatic veins, and ducts beside the larger portal branches."""
    region = liver.region
    z, y, x = np.unravel_index(canvas.rng.choice(np.flatnonzero(shape < -5), 80), shape.shape)
    targets = np.column_stack([region.x[y, x], region.y[y, x], region.z[z, 0, 0]])
    portal, hepatic = _grow_tree(_PORTA, targets[:44], 6.5), _grow_tree((*CAVA_XY, 48), targets[44:], 6.5)
    veins, ducts = np.zeros_like(canvas.signal), np.zeros_like(canvas.signal)
    beside = np.array([0, -6, 2])
    bile = [(start + beside, end + beside, 0.4 * radius) for start, end, radius in portal if radius > 3.2]
    for layer, branches in ((veins, portal + hepatic), (ducts, bile)):
        for start, end, radius in branches:
            part, cover = canvas.tube(start, end, radius)
            np.maximum(layer[part.box], cover, out=layer[part.box])
    canvas.paint(region, veins[region.box] * liver.cover, 0.9 * canvas.tissues.blood)
    canvas.paint(region, ducts[region.box] * liver.cover, duct_signal)
    canvas.paint(*canvas.tube(_PORTA, (-8, -8, -48), 6), canvas.tissues.blood)
    canvas.paint(*canvas.tube(_PORTA + 1.5 * beside, (-26, -14, -70), 2.8), duct_signal)


def _grow_tree(root: Point, targets: np.ndarray, radius_mm: float) -> list[tuple[np.ndarray, np.ndarray, float]]:
    """Join each target to a node nearer the root; a branch's radius follows the number of targets that it feeds."""
    reach = np.linalg.norm(targets - root, axis=1)
    nodes, reach = np.vstack([root, targets[reach.argsort()]]), np.sort(np.append(reach, 0))
    parents = [0] + [
        int((np.linalg.norm(nodes[:n] - nodes[n], axis=1) + 0.55 * reach[:n]).argmin()) for n in range(1, len(nodes))
    ]
    fed = np.ones(len(nodes))
    for n in range(len(nodes) - 1, 0, -1):
        fed[parents[n]] += fed[n]
    radii = radius_mm * (fed / fed[0]) ** 0.36
    return [(nodes[parents[n]], nodes[n], float(radii[n])) for n in range(1, len(nodes))]
