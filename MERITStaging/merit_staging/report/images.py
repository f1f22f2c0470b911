"""The voxels behind a result."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from merit_staging.data.scan import Scan
from merit_staging.data.segmentation import Segmentation
from merit_staging.views.cut import Views


@dataclass(frozen=True, eq=False)
class Images:
    """Arrays are in canonical orientation; `scan.grid.to_image` puts one on the scan's own grid."""

    scan: Scan
    segmentation: Segmentation | None
    views: Views | None = None
    view_overlays: Mapping[str, np.ndarray] = field(default_factory=dict)

    @property
    def overlays(self) -> dict[str, np.ndarray]:
        """Evidence, view uncertainty and segmentation uncertainty, as far as they exist, in uint8 percent."""
        if self.segmentation is None or self.segmentation.uncertainty is None:
            return dict(self.view_overlays)
        return {**self.view_overlays, "segmentation_uncertainty": self.segmentation.uncertainty}
