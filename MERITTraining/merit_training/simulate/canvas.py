"""A volume to paint organs on, addressed in the millimetres of one reference body.

Points are (x, y, z): left, posterior and superior, from the middle of the abdomen at the level of the porta hepatis.
Arrays are in canonical orientation, [z, y, x].
"""

from dataclasses import dataclass

import numpy as np

from merit_training.simulate.fields import Point, inside, smooth_noise, to_segment
from merit_training.simulate.sequences import Tissues

_EXTENT_MM = ((-130, 112), (-130, 134), (-180, 180))  # z, y, x
_WARP_MM = 2.5


@dataclass(frozen=True)
class CanvasBox:
    """A box of the canvas, with reference coordinates that broadcast over it."""

    box: tuple[slice, ...]
    x: np.ndarray
    y: np.ndarray
    z: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.z), *self.x.shape)

    def ellipsoid(self, centre: Point, radii: Point, turn_deg: float = 0) -> np.ndarray:
        """`turn_deg` turns its first axis from left towards posterior."""
        a, b, c = map(float, radii)
        x, y, z = (axis - float(at) for axis, at in zip((self.x, self.y, self.z), centre, strict=True))
        cos, sin = float(np.cos(np.radians(turn_deg))), float(np.sin(np.radians(turn_deg)))
        radius = np.sqrt(((x * cos + y * sin) / a) ** 2 + ((y * cos - x * sin) / b) ** 2 + (z / c) ** 2)
        return (radius - 1) * min(a, b, c)


class Canvas:
    """Each patient stretches and warps the reference body in their own way.

    What is drawn from `rng` never depends on `tissues`, so the same generator paints one body in any contrast.
    """

    def __init__(self, rng: np.random.Generator, spacing_mm: tuple[float, ...], tissues: Tissues) -> None:
        self.rng, self.spacing_mm, self.tissues = rng, spacing_mm, tissues
        build = rng.uniform(0.93, 1.03) * rng.uniform((0.93, 0.92, 0.95), (1.05, 1.08, 1.05))
        steps = np.divide(spacing_mm, build)
        self._axes = [
            np.arange(low - rng.uniform(0, 6), high + step, step, dtype=np.float32)
            for (low, high), step in zip(_EXTENT_MM, steps, strict=True)
        ]
        z, y, x = self._axes
        self.signal = np.zeros((len(z), len(y), len(x)), np.float32)
        dy, dx = (_WARP_MM * smooth_noise(rng, (len(y), len(x)), spacing_mm[1:], 80).clip(-2, 2) for _ in "yx")
        self.whole = CanvasBox(np.s_[:, :, :], x + dx, y[:, None] + dy, z[:, None, None])

    def region(self, low: Point, high: Point) -> CanvasBox:
        margins = (self.spacing_mm[0] / 2, 2 * _WARP_MM + 2, 2 * _WARP_MM + 2)
        box = tuple(
            slice(*axis.searchsorted((start - margin, end + margin)))
            for axis, start, end, margin in zip(self._axes, low[::-1], high[::-1], margins, strict=True)
        )
        return CanvasBox(box, self.whole.x[box[1:]], self.whole.y[box[1:]], self.whole.z[box[0]])

    def around(self, centre: Point, radii: Point) -> CanvasBox:
        reach = np.array([max(radii[:2]), max(radii[:2]), radii[2]]) + 4
        return self.region(centre - reach, centre + reach)

    def noise(self, region: CanvasBox, scale_mm: float) -> np.ndarray:
        return smooth_noise(self.rng, region.shape, self.spacing_mm, scale_mm)

    def jitter(self, point: Point, reach_mm: float) -> np.ndarray:
        return point + self.rng.uniform(-reach_mm, reach_mm, len(point))

    def cover(self, distance: np.ndarray) -> np.ndarray:
        """Like `inside`, with the partial volume of thick slices where a surface slants through them."""
        return inside(distance, np.maximum(0.6 * np.abs(np.gradient(distance, axis=0)), self.spacing_mm[1]))

    def paint(self, region: CanvasBox, cover: np.ndarray, signal: float | np.ndarray) -> None:
        under = self.signal[region.box]
        under += cover * (signal - under)

    def tube(self, start: Point, end: Point, radius_mm: float) -> tuple[CanvasBox, np.ndarray]:
        """The cover of a tube. One that is thinner than a slice shows faintly rather than slipping between two."""
        region = self.region(np.minimum(start, end) - radius_mm, np.maximum(start, end) + radius_mm)
        squash = min(1.0, radius_mm / (0.6 * self.spacing_mm[0]))
        scale = np.array([1, 1, squash])
        distance = to_segment((region.x, region.y, region.z * squash), start * scale, end * scale)
        return region, inside(distance - radius_mm, 2.0) * min(1.0, 0.3 + squash)
