"""The views' evidence as a result holds it: raw for each slice, and summed up for each view."""

import numpy as np

from merit_staging.calibration.limits import Limits
from merit_staging.data.results import Explanation, SliceEvidence, ViewEvidence, ViewSummary
from merit_staging.data.scan import Scan
from merit_staging.fusion.explain import conflicts, view_shares
from merit_staging.fusion.operators import averaging
from merit_staging.inference.card import ImageSource
from merit_staging.inference.scans import ScanOpinion
from merit_staging.inference.sources import opinion_of


def explain(scan: Scan, opinion: ScanOpinion, source: ImageSource, limits: Limits) -> Explanation:
    """Explain one scan's opinion by its views."""
    views, evidence, seen = opinion.views, opinion.evidence.views, opinion.observation
    base_rate, fuse = np.array(source.base_rate), source.fuse
    per_view = averaging(evidence.swapaxes(0, 1))
    shares, conflict = view_shares(evidence, base_rate, fuse), conflicts(per_view, base_rate)
    corners = {index: views.corners_lps_mm(scan, index).round(3).tolist() for index in views.location.slices}
    central = views.location.central
    return Explanation(
        atypicality=seen.ood_score,
        atypicality_limit=limits.max_atypicality,
        quality=seen.quality,
        slice_axis=scan.grid.axes[0],
        central_slice=scan.grid.slice_index(central),
        conflict=float(conflict.mean()),
        views=[
            ViewSummary(
                name=view.name,
                scope=view.scope,
                opinion=opinion_of(per_view[n]),
                shapley=shares[n].tolist(),
                conflict=conflict[n],
                corners_lps_mm=corners[central][n],
            )
            for n, view in enumerate(views.layout)
        ],
        slices=[
            SliceEvidence(
                index=scan.grid.slice_index(index),
                views=[
                    ViewEvidence(name=view.name, evidence=found[n].tolist(), corners_lps_mm=corners[index][n])
                    for n, view in enumerate(views.layout)
                ],
                opinion=opinion_of(fuse.views(found)),
            )
            for index, found in zip(views.location.slices, evidence, strict=True)
        ],
    )
