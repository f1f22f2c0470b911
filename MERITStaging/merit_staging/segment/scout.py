"""A second opinion on where the liver is and which way the patient lies, from one member of the bundled segmenter.

That network was never shown a mirrored body. It finds something in one, but less surely and in a stranger shape.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from merit_staging.data.scan import Grid, Scan
from merit_staging.segment import masks
from merit_staging.segment.segmenter import load_segmenter
from merit_staging.segment.shape import AS_GIVEN, FLIPS, BodyOutline, Reorientation, Shape, lies_as_spleen
from merit_staging.segment.working_grid import WorkingGrid

# Upright scans of the training people read about 0.63 to 0.78, and mirrored ones mostly under 0.5.
SURE_CONFIDENCE = 0.6
USUAL_DISTANCE = 18.0
_CONVINCING_DISTANCE = 27.0
_LEAST_LIVER_ML = 200
_SPLEEN_WEIGHT, _DISTANCE_WEIGHT = 0.3, 0.005
# Of the score. An upright scan has about 0.85, or 0.7 without a spleen, and the best of its mirror images under 0.65.
_MARGIN, _BEYOND_DOUBT = 0.08, 0.75


@dataclass(frozen=True, eq=False)
class Sighting:
    """The log odds of liver and spleen on the network's own grid, with `spacing_mm`."""

    odds: np.ndarray
    spacing_mm: tuple[float, ...]

    @cached_property
    def organs(self) -> list[Shape]:
        return [Shape.of(masks.largest_piece(field > 0), True, self.spacing_mm) for field in self.odds]

    @cached_property
    def finds_liver(self) -> bool:
        return self.organs[0].volume_ml > _LEAST_LIVER_ML and masks.confidence(self.odds[0]) > SURE_CONFIDENCE

    @property
    def is_convincing(self) -> bool:
        return self.finds_liver and self.organs[0].liver_distance() < _CONVINCING_DISTANCE

    @property
    def is_usual(self) -> bool:
        liver, spleen = self.organs
        return self.finds_liver and liver.liver_distance() < USUAL_DISTANCE and lies_as_spleen(spleen, liver)

    @cached_property
    def score(self) -> float:
        liver, spleen = self.organs
        if not liver:
            return -np.inf
        bonus = _SPLEEN_WEIGHT * masks.confidence(self.odds[1]) * lies_as_spleen(spleen, liver)
        return masks.confidence(self.odds[0]) + bonus - _DISTANCE_WEIGHT * liver.liver_distance()


class Scout:
    """Looks at one scan, and runs the network only when asked."""

    def __init__(self, scan: Scan, body: BodyOutline) -> None:
        self._scan, self._body = scan, body
        self._inputs: dict[tuple[int, ...], tuple[WorkingGrid, np.ndarray]] = {}

    @cached_property
    def as_given(self) -> Sighting:
        return self._look(AS_GIVEN)

    def overlap(self, mask: np.ndarray, organ: int) -> tuple[float, float]:
        """The share of `mask` that lies in the liver (0) or spleen (1), and the share of that organ that it covers."""
        grid, _ = self._input(AS_GIVEN.axes)
        shares, found = grid.shares(mask), masks.largest_piece(self.as_given.odds[organ] > 0)
        both = float(shares[found].sum())
        return both / max(float(shares.sum()), 1e-9), both / (int(np.count_nonzero(found)) or 1)

    def better_orientation(self, hint: Reorientation = AS_GIVEN) -> Reorientation | None:
        """The reorientation under which the scan is clearly more like an abdomen, if any. `hint` is tried first."""
        if self.as_given.is_usual and self.as_given.organs[0].likeliest_turn == AS_GIVEN:
            return None
        best, to_beat = None, self.as_given.score + _MARGIN
        turns = (Reorientation(axes, flipped) for axes in self._axis_orders() for flipped in FLIPS)
        for turn in dict.fromkeys((hint, *turns)):
            if turn != AS_GIVEN and (seen := self._look(turn)).is_convincing and seen.score > to_beat:
                best, to_beat = turn, seen.score
                if seen.is_usual and seen.score > _BEYOND_DOUBT:
                    break
        return best

    def _axis_orders(self) -> list[tuple[int, ...]]:
        """The scan's own and, since a trunk runs out of the scan at both ends and is wider than deep, the body's."""
        body, along = self._body
        if not body:
            return [AS_GIVEN.axes]
        deep, wide = sorted({0, 1, 2} - {along}, key=lambda axis: body.sd_mm[axis])
        orders = [(along, deep, wide), *([(along, wide, deep)] if body.sd_mm[deep] > 0.9 * body.sd_mm[wide] else [])]
        return [*orders, AS_GIVEN.axes]

    def _input(self, axes: tuple[int, ...]) -> tuple[WorkingGrid, np.ndarray]:
        if axes not in self._inputs:
            self._inputs[axes] = load_segmenter().network_input(reoriented(self._scan, Reorientation(axes)))
        return self._inputs[axes]

    def _look(self, turn: Reorientation) -> Sighting:
        segmenter = load_segmenter()
        odds = segmenter.first_odds(np.flip(self._input(turn.axes)[1], turn.flipped))
        return Sighting(odds, tuple(segmenter.card.preprocessing.spacing_mm))


def reoriented(scan: Scan, turn: Reorientation) -> Scan:
    """The scan's voxels under `turn`, on an upright grid."""
    if turn == AS_GIVEN:
        return scan
    voxels, spacing_mm = np.ascontiguousarray(turn.apply(scan.voxels)), [scan.spacing_mm[axis] for axis in turn.axes]
    grid = Grid(voxels.shape[::-1], tuple(spacing_mm[::-1]), scan.grid.origin_mm, tuple(np.eye(3).ravel().tolist()))
    return replace(scan, voxels=voxels, grid=grid)
