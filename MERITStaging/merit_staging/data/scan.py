"""A scan in canonical orientation, and the way back to the grid it came on."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import permutations
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from merit_staging.core.records import Flag
from merit_staging.data.acquisition import DEFAULT_SEQUENCE, WRONG_SEQUENCE, Acquisition

_SAME_PLACE_VOXELS = 0.05


@dataclass(frozen=True)
class Grid:
    """A file's own voxel grid as SimpleITK gives it: axes (i, j, k), millimetres, LPS.

    The canonical (LPS) orientation is the same voxels indexed [z, y, x], each axis being the one closest to superior,
    posterior and left. Going there and back only permutes and flips, so it loses nothing.
    """

    size: tuple[int, ...]
    spacing_mm: tuple[float, ...]
    origin_mm: tuple[float, ...]
    direction: tuple[float, ...]
    alternative: "Grid | None" = field(default=None, compare=False)  # where a header states two positions

    @classmethod
    def of(cls, image: sitk.Image) -> "Grid":
        return cls(image.GetSize(), image.GetSpacing(), image.GetOrigin(), image.GetDirection())

    @cached_property
    def axes(self) -> tuple[int, ...]:
        """Which of i, j, k (0, 1, 2) serves as z, y and x."""
        cosines = np.abs(np.reshape(self.direction, (3, 3)))
        return max(permutations(range(3)), key=lambda axes: cosines[[2, 1, 0], axes].sum())

    @cached_property
    def flipped(self) -> tuple[int, ...]:
        """Those of z, y, x (0, 1, 2) that run backwards in the file."""
        return tuple(n for n, axis in enumerate(self.axes) if self.direction[3 * (2 - n) + axis] < 0)

    @cached_property
    def affine(self) -> np.ndarray:
        """3 x 4: takes (z, y, x, 1) in canonical orientation to LPS millimetres."""
        steps = (np.reshape(self.direction, (3, 3)) * self.spacing_mm)[:, self.axes]
        origin = np.array(self.origin_mm)
        for n in self.flipped:
            origin += steps[:, n] * (self.size[self.axes[n]] - 1)
            steps[:, n] *= -1
        return np.column_stack([steps, origin])

    @property
    def shape(self) -> tuple[int, ...]:
        """In canonical orientation."""
        return tuple(self.size[axis] for axis in self.axes)

    @property
    def is_default(self) -> bool:
        """Whether this is what an image gets when nobody sets its geometry: 1 mm voxels at the origin."""
        return self.spacing_mm == (1, 1, 1) and not any(self.origin_mm)

    def same_voxels(self, other: "Grid") -> bool:
        """Whether the two are one grid in canonical orientation, but for rounding."""
        if self.shape != other.shape:
            return False
        corners = np.vstack([np.indices((2, 2, 2)).reshape(3, -1) * (np.array(self.shape)[:, None] - 1), np.ones(8)])
        apart_voxels = np.linalg.solve(self.affine[:, :3], (other.affine - self.affine) @ corners)
        return bool(np.abs(apart_voxels).max() < _SAME_PLACE_VOXELS)

    def slice_index(self, index: int) -> int:
        """Turn an axial slice's index in canonical orientation into the file's own, or back."""
        return self.size[self.axes[0]] - 1 - index if 0 in self.flipped else index

    def to_canonical(self, image: sitk.Image) -> np.ndarray:
        """Copy an image on this grid into canonical orientation."""
        array = sitk.GetArrayViewFromImage(image).transpose([2 - axis for axis in self.axes])
        return np.array(np.flip(array, self.flipped), order="C")

    def to_image(self, array: np.ndarray) -> sitk.Image:
        """Put an array in canonical orientation back on this grid."""
        own = np.flip(array, self.flipped).transpose(np.argsort([2 - axis for axis in self.axes]))
        image = sitk.GetImageFromArray(np.ascontiguousarray(own), isVector=False)
        image.SetSpacing(self.spacing_mm)
        image.SetOrigin(self.origin_mm)
        image.SetDirection(self.direction)
        return image


@dataclass(frozen=True, eq=False)
class Scan:
    """`voxels` are raw, finite float32 intensities in canonical orientation. A single slice is one voxel deep."""

    voxels: np.ndarray
    grid: Grid
    acquisition: Acquisition = field(default_factory=Acquisition)
    flags: tuple[Flag, ...] = ()
    sequence: str = DEFAULT_SEQUENCE
    dicom_files: tuple[Path, ...] = field(default=(), repr=False)  # for the DICOM exports alone

    @classmethod
    def of(cls, image: sitk.Image) -> "Scan":
        """Wrap a sound 3D image. Users' input goes through `read_scan`, which checks it."""
        grid = Grid.of(image)
        return cls(grid.to_canonical(image).astype(np.float32, copy=False), grid)

    def taken_as(self, sequence: str, trained_on: Collection[str] = ()) -> "Scan":
        """Name the scan's sequence, and flag it if its header says otherwise; see `Acquisition.mismatch`."""
        flag = self.acquisition.mismatch(sequence, trained_on)
        return replace(self, sequence=sequence, flags=(*self.flags, flag) if flag else self.flags)

    @property
    def has_usable_signal(self) -> bool:
        """Whether signal measurements make sense: the scan is anatomical, and is what it was taken for."""
        return self.acquisition.is_anatomical and all(flag.code != WRONG_SEQUENCE for flag in self.flags)

    @property
    def spacing_mm(self) -> tuple[float, ...]:
        """Along z, y and x."""
        return tuple(self.grid.spacing_mm[axis] for axis in self.grid.axes)

    @property
    def is_slice(self) -> bool:
        return len(self.voxels) == 1

    @cached_property
    def is_ct(self) -> bool:
        """Whether this is a CT: by its modality or, in a file without one, by its Hounsfield units."""
        modality = self.acquisition.modality
        return modality == "CT" if modality else in_hounsfield_units(self.voxels)

    @cached_property
    def fingerprint(self) -> str:
        """The same for the same voxels under any name, format or axis order."""
        return hashlib.sha256(np.ascontiguousarray(self.voxels).data).hexdigest()[:16]


def in_hounsfield_units(voxels: np.ndarray) -> bool:
    """A CT has air far below zero, soft tissue around zero and little between; an MR with an offset has no such gap."""
    air, between, soft = np.histogram(voxels.ravel()[:: voxels.size // 100_000 | 1], [-4000, -500, -200, 250])[0]
    return bool(air > 0.02 * soft and soft > 4 * between)
