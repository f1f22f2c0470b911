"""Running a model's networks on regions of interest."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from merit_staging.core.errors import MeritError
from merit_staging.core.onnx import open_session
from merit_staging.views.layout import ROI_PX, WINDOW_PX

INPUT = "roi"
OUTPUTS = ("evidence", "maps", "atypicality")
TILES, TILE_MAPS = "tiles", "tile_maps"  # an input and an output for the overlays, which a graph may lack
_TILES_AT_ONCE = 48


@dataclass(frozen=True, eq=False)
class Evidence:
    """`views` is [slice, view, class]; `maps` is the evidence at each place, [slice, local view, class, h, w].

    Both are the mean of the folds' networks, and `members` holds each one's own `views`.
    """

    views: np.ndarray
    maps: np.ndarray
    ood_score: float
    members: np.ndarray


class Networks:
    """One graph for each fold. Having seen much the same cases, they are fused by averaging, view by view."""

    def __init__(self, graphs: Iterable[bytes]) -> None:
        self._sessions = [open_session(graph) for graph in graphs]

    @property
    def provider(self) -> str:
        return str(self._sessions[0].get_providers()[0])

    @property
    def maps_tiles(self) -> bool:
        return any(given.name == TILES for given in self._sessions[0].get_inputs())

    def tile_maps(self, tiles: np.ndarray) -> np.ndarray:
        """Map the evidence in squares [M, 96, 96], as [M, class, h, w]. For speed, only the first fold's graph does."""
        blank, session = np.zeros((1, ROI_PX, ROI_PX), np.float32), self._sessions[0]
        batches = np.split(tiles, range(_TILES_AT_ONCE, len(tiles), _TILES_AT_ONCE))
        return np.concatenate([session.run([TILE_MAPS], {INPUT: blank, TILES: batch})[0] for batch in batches])

    def __call__(self, rois: np.ndarray) -> Evidence:
        feed = {INPUT: np.ascontiguousarray(rois, np.float32)}
        if self.maps_tiles:
            feed[TILES] = np.zeros((0, WINDOW_PX, WINDOW_PX), np.float32)
        members = [session.run(OUTPUTS, feed) for session in self._sessions]
        for views, maps, ood_score in members:
            regions = views.ndim == 3 and maps.ndim == 5 and views.shape[:1] == maps.shape[:1] == rois.shape[:1]
            if not regions or ood_score.size != len(rois) or max(*views.shape[1:], *maps.shape[1:]) > rois.shape[-1]:
                raise MeritError("model_failed", "The model's network gives no views' evidence.", "Train it again.")
        views, maps, ood_score = (np.asarray(np.mean(output, 0, np.float64)) for output in zip(*members, strict=True))
        if not np.isfinite(views).all():
            raise MeritError("model_failed", "The model gave evidence that is not finite.", "Train the model again.")
        return Evidence(views, maps, float(ood_score.mean()), np.array([own[0] for own in members], np.float64))
