"""A square of pixels that lies in an axial slice, upright in the patient."""

from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import ndimage

from merit_staging.data.geometry import Box
from merit_staging.data.scan import Scan


@dataclass(frozen=True, eq=False)
class Plane:
    """Pixel (row, column) lies at `matrix @ (row, column) + offset` in a slice's (y, x) indices."""

    matrix: np.ndarray
    offset: np.ndarray
    size_px: int

    @classmethod
    def around(cls, scan: Scan, centre: tuple[float, float], pixel_mm: float, size_px: int) -> "Plane":
        """Columns run to the patient's left as nearly as the slice allows, which undoes a rotation within it."""
        steps = scan.grid.affine[:, 1:3]
        to_indices = np.linalg.pinv(steps)
        left = steps @ to_indices[:, 0]
        left /= np.linalg.norm(left)
        back = steps[:, 0] - left * (left @ steps[:, 0])
        back /= np.linalg.norm(back)
        matrix = to_indices @ np.column_stack([back, left]) * pixel_mm
        return cls(matrix, centre - matrix @ np.full(2, size_px // 2), size_px)

    def sample(self, pixels: np.ndarray) -> np.ndarray:
        """Resample a slice. Finer pixels are smoothed first, or their noise would alias into texture."""
        coarser = np.linalg.norm(self.matrix, axis=1)
        smooth = ndimage.gaussian_filter(pixels, 0.42 * np.sqrt(np.maximum(coarser**2 - 1, 0)))
        return self._resample(smooth, order=3, fill=float(pixels.min()))

    def sample_mask(self, mask: np.ndarray) -> np.ndarray:
        return self._resample(mask.astype(np.float32), order=1, fill=0) >= 0.5

    def sample_quickly(self, pixels: np.ndarray, cubic: bool = False) -> np.ndarray:
        """`sample` for pictures and overlays, at a fraction of the cost. `pixels` are uint8 or float32."""
        return _transformed(pixels, self.matrix, self.offset, (self.size_px, self.size_px), cubic)

    def paint(self, pixels: np.ndarray, box: Box) -> np.ndarray:
        """Reverse `sample_quickly`: give a box of a slice, which is zero outside the square."""
        inverse, corner = np.linalg.inv(self.matrix), np.array([side.start for side in box])
        shape = tuple(side.stop - side.start for side in box)
        return _transformed(pixels, inverse, inverse @ (corner - self.offset), shape, False)

    def part(self, top: int, left: int, size_px: int) -> "Plane":
        return Plane(self.matrix, self.matrix @ (top, left) + self.offset, size_px)

    def corners(self, top: int, left: int, size_px: int) -> np.ndarray:
        """The outer corners of a box of pixels, as (y, x) indices of the slice, clockwise from its first."""
        square = np.array([(0, 0), (0, 1), (1, 1), (1, 0)]) * size_px + (top - 0.5, left - 0.5)
        return square @ self.matrix.T + self.offset

    def _resample(self, pixels: np.ndarray, order: int, fill: float) -> np.ndarray:
        shape = (self.size_px, self.size_px)
        return ndimage.affine_transform(
            pixels, self.matrix, self.offset, shape, order=order, mode="grid-constant", cval=fill
        )


def _transformed(
    pixels: np.ndarray, matrix: np.ndarray, offset: np.ndarray, shape: tuple[int, ...], cubic: bool
) -> np.ndarray:
    """Resample with Pillow, which puts x first and a pixel's centre at one half. It is zero outside `pixels`."""
    affine = np.column_stack([matrix[:, ::-1], offset + 0.5 - matrix.sum(axis=1) / 2])[::-1].ravel().tolist()
    resample = Image.Resampling.BICUBIC if cubic else Image.Resampling.BILINEAR
    return np.asarray(Image.fromarray(pixels).transform((shape[1], shape[0]), Image.Transform.AFFINE, affine, resample))
