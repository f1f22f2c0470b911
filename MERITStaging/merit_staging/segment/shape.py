"""The size, shape and place of the body and its organs, from a few thousand points of each."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from merit_staging.data.scan import Scan
from merit_staging.segment.working_grid import normalise

_POINT_MM = 4.0
_FEWEST_POINTS = 20
# Mean and SD of `Shape.features` over 122 livers: the segmenter's training people, and ATLAS's 60 with tumours.
_LIVER_MEAN = np.array([-0.01, 0.29, -0.45, -0.42, 0.13, 0.62, 0.10, -0.23])
_LIVER_SD = np.array([0.17, 0.17, 0.11, 0.21, 0.16, 0.20, 0.18, 0.24])


class Reorientation(NamedTuple):
    """One of the 48 ways to reorder and flip the axes z, y and x."""

    axes: tuple[int, ...] = (0, 1, 2)
    flipped: tuple[int, ...] = ()

    def apply(self, array: np.ndarray) -> np.ndarray:
        return np.flip(array.transpose(self.axes), self.flipped)

    def undo(self, array: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(np.flip(array, self.flipped).transpose(np.argsort(self.axes)))


AS_GIVEN = Reorientation()
FLIPS = [(), (2,), (1,), (0,), (1, 2), (0, 2), (0, 1), (0, 1, 2)]
_AXIAL_TURNS = [Reorientation(*pair) for pair in product([(0, 1, 2), (0, 2, 1)], FLIPS)]


def strides_of(spacing_mm: tuple[float, ...]) -> tuple[slice, ...]:
    return tuple(slice(None, None, max(int(_POINT_MM / mm), 1)) for mm in spacing_mm)


@dataclass(frozen=True, eq=False)
class Shape:
    """A structure as `points_mm` [n, (z, y, x)] on a regular grid, each of which stands for `point_ml`."""

    points_mm: np.ndarray
    point_ml: float

    @classmethod
    def of(cls, labels: np.ndarray, label: int, spacing_mm: tuple[float, ...]) -> "Shape":
        strides = strides_of(spacing_mm)
        step_mm = np.multiply(spacing_mm, [stride.step for stride in strides])
        return cls(np.argwhere(labels[strides] == label) * step_mm, float(step_mm.prod()) / 1000)

    def __bool__(self) -> bool:
        return len(self.points_mm) >= _FEWEST_POINTS

    @property
    def volume_ml(self) -> float:
        return len(self.points_mm) * self.point_ml

    @cached_property
    def centre_mm(self) -> np.ndarray:
        return self.points_mm.mean(axis=0)

    @cached_property
    def sd_mm(self) -> np.ndarray:
        return np.maximum(self.points_mm.std(axis=0), 1.0)

    @cached_property
    def bounds_mm(self) -> np.ndarray:
        """[(low, high), (z, y, x)], without stray points."""
        return np.percentile(self.points_mm, [0.5, 99.5], axis=0)

    @property
    def extent_mm(self) -> np.ndarray:
        return self.bounds_mm[1] - self.bounds_mm[0]

    @cached_property
    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        unit = (self.points_mm - self.centre_mm) / self.sd_mm
        return np.einsum("ni,nj->ij", unit, unit) / len(unit), (unit * unit * unit).mean(axis=0)

    def features(self, turn: Reorientation = AS_GIVEN) -> np.ndarray:
        """Correlations (zy, zx, yx), skewness (z, y, x), and the logs of width over depth and of height over both.

        A liver tapers to the left, forwards and upwards into its left lobe, so these tell how it lies.
        """
        axes, signs = list(turn.axes), np.where(np.isin(range(3), turn.flipped), -1, 1)
        correlations = self._moments[0][np.ix_(axes, axes)] * np.outer(signs, signs)
        z, y, x = np.log(self.sd_mm[axes])
        return np.array([*correlations[[0, 0, 1], [1, 2, 2]], *self._moments[1][axes] * signs, x - y, z - (x + y) / 2])

    def liver_distance(self, turn: Reorientation = AS_GIVEN) -> float:
        """The sum of the features' squared z-scores: under 20 for 95% of livers, and about 130 for a mirrored one."""
        return float(np.square((self.features(turn) - _LIVER_MEAN) / _LIVER_SD).sum())

    @cached_property
    def likeliest_turn(self) -> Reorientation:
        """The reorientation under which this looks most like a liver, of those that leave slices axial."""
        return min(_AXIAL_TURNS, key=self.liver_distance)


class BodyOutline(NamedTuple):
    """All that has signal. `long_axis` is the one along which it most runs out of the scan: z, for a trunk."""

    shape: Shape
    long_axis: int

    @classmethod
    def of(cls, scan: Scan) -> "BodyOutline":
        strides = strides_of(scan.spacing_mm)
        voxels, step_mm = scan.voxels[strides], np.multiply(scan.spacing_mm, [stride.step for stride in strides])
        tissue = voxels > -500 if scan.is_ct else normalise(voxels) > 0.15
        at_ends = [tissue.take([1, tissue.shape[axis] - 2], axis, mode="clip").mean() for axis in range(3)]
        points_mm = np.argwhere(tissue[::2, ::2, ::2]) * 2 * step_mm
        return cls(Shape(points_mm, 8 * float(step_mm.prod()) / 1000), int(np.argmax(at_ends)))


def lies_as_spleen(spleen: Shape, liver: Shape) -> bool:
    """Whether it is well to the liver's left, and somewhat behind it."""
    if not spleen:
        return False
    _, behind, left = spleen.centre_mm - liver.centre_mm
    return bool(0 < behind < left and left > 2 * liver.sd_mm[2])
