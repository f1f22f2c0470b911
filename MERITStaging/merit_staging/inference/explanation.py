"""The views' evidence as a result holds it: raw for each slice, and summed up for each view."""

from typing import Any

import numpy as np

from merit_staging.data.scan import Scan
from merit_staging.fusion.explain import conflicts, shapley
from merit_staging.fusion.operators import averaging, fuse_views
from merit_staging.inference.card import StagingCard
from merit_staging.inference.decision import opinion_of
from merit_staging.result import SliceEvidence, ViewEvidence, ViewSummary
from merit_staging.views.cut import Views
from merit_staging.views.layout import VIEW_NAMES


def explanation(scan: Scan, views: Views, evidence: np.ndarray, card: StagingCard) -> dict[str, Any]:
    """The fields of a result that explain it, from evidence [slice, view, class]."""
    base_rate = np.array(card.base_rate)
    per_view = averaging(evidence.swapaxes(0, 1))
    shares, conflict = shapley(evidence, base_rate, card.fusion), conflicts(per_view, base_rate)
    corners = {index: views.corners_lps_mm(scan, index).round(3).tolist() for index in views.location.slices}
    central = views.location.central
    return {
        "slice_axis": scan.grid.axes[0],
        "central_slice": scan.grid.slice_index(central),
        "conflict": float(conflict.mean()),
        "views": [
            ViewSummary(
                name=name,
                opinion=opinion_of(per_view[n]),
                shapley=shares[n].tolist(),
                conflict=conflict[n],
                corners_lps_mm=corners[central][n],
            )
            for n, name in enumerate(VIEW_NAMES)
        ],
        "slices": [
            SliceEvidence(
                index=scan.grid.slice_index(index),
                views=[
                    ViewEvidence(name=name, evidence=found[n].tolist(), corners_lps_mm=corners[index][n])
                    for n, name in enumerate(VIEW_NAMES)
                ],
                opinion=opinion_of(fuse_views(found, card.fusion)),
            )
            for index, found in zip(views.location.slices, evidence, strict=True)
        ],
    }
