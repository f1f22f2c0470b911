"""Fig. 9: how the uncertainty moves as squares hide the signs of fibrosis, against squares anywhere on the liver."""

from collections import defaultdict
from dataclasses import astuple

import numpy as np
from matplotlib.axes import Axes
from scipy import ndimage

from merit_staging.core.errors import MeritError
from merit_staging.data.cohort import Case
from merit_staging.read.case import read_case
from merit_staging.read.columns import cohort_path
from merit_staging.read.mask import read_labels
from merit_staging.segment.organs import find_organs
from merit_staging.views.layout import ROI_PX
from merit_staging.views.prepare import read_views
from merit_training.evaluate.bootstrap import Bootstrap
from merit_training.evaluate.drawing import COLOURS, Picture, panels
from merit_training.evaluate.metrics import mean
from merit_training.evaluate.table import Row, Table
from merit_training.experiments.baselines.ablations import MERIT
from merit_training.experiments.study import Study
from merit_training.staging.augment import CUTOUT_PX
from merit_training.staging.fold import predict

SQUARES = (1, 3, 5, 7)


def occlusion(study: Study) -> list[Table | Picture]:
    study.require_column("signs", "the path of a mask that marks the signs of fibrosis in the case's scan")
    conditions = _conditions(study)
    changes: dict[str, list[tuple[str, np.ndarray]]] = defaultdict(list)
    for part, split in study.folds():
        learner, data = study.trained(MERIT, split, part)
        for index in split.held_out:
            case, roi = data.cases[index], data.central_rois([index])[0]
            places = _places(study, case, np.random.default_rng([study.settings.seed, index]))
            if places:
                rois = [roi, *(hidden(roi, centres[:count]) for centres in places.values() for count in SQUARES)]
                uncertainty = predict(learner, np.array(rois), study.hardware)[1]
                relative = (100 * (uncertainty[1:] / uncertainty[0] - 1)).reshape(len(places), -1)
                for condition, change in zip(places, relative, strict=True):
                    changes[condition].append((case.patient, change))
    if conditions[0] not in changes:
        raise MeritError(
            "no_signs",
            "No held-out case of the highest stage has signs in its slice with the most liver.",
            "Mark them in that slice.",
        )

    rows: list[Row] = []
    for condition in filter(changes.__contains__, conditions):
        patients, values = zip(*changes[condition], strict=True)
        bootstrap = Bootstrap(patients)
        columns = zip(SQUARES, np.transpose(values), strict=True)
        estimates = {f"{count} hidden": bootstrap.estimate(mean, column) for count, column in columns}
        rows.append({"Condition": condition, "Cases": len(patients), **estimates})

    def draw(axes: Axes, _: str) -> None:
        for row, colour in zip(rows, COLOURS, strict=False):
            value, low, high = np.transpose([astuple(row[f"{count} hidden"]) for count in SQUARES])
            axes.plot(SQUARES, value, "o-", color=colour, label=row["Condition"], markersize=3)
            axes.fill_between(SQUARES, low, high, color=colour, alpha=0.15, linewidth=0)
        axes.set_xticks(SQUARES)

    title = "Uncertainty under occlusion (Fig. 9)"
    svg = panels(
        ["MERIT"], draw, f"Squares of {CUTOUT_PX} px hidden", "Change in uncertainty (%)", study.data.simulated
    )
    note = "The mean change in the fused uncertainty, in percent of the case's own without squares."
    return [
        Picture("occlusion", title, "Bands are 95% intervals.", svg),
        Table("occlusion", title, rows, note, decimals=1),
    ]


def hidden(roi: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Squares filled as training's cutout fills them, so that the filling itself is nothing new."""
    roi = roi.copy()
    for top, left in np.clip(centres - CUTOUT_PX // 2, 0, ROI_PX - CUTOUT_PX):
        roi[top : top + CUTOUT_PX, left : left + CUTOUT_PX] = 0
    return roi


def covering(signs: np.ndarray, count: int) -> np.ndarray:
    """Centres of squares, each over as much as it can of what the earlier ones left."""
    left, centres = signs.astype(float), []
    for _ in range(count):
        # The faint second term keeps further squares on the signs once all are hidden.
        worth = ndimage.uniform_filter(left + 1e-4 * signs, CUTOUT_PX, mode="constant")
        centres.append(np.unravel_index(worth.argmax(), worth.shape))
        left = hidden(left, np.array(centres[-1:]))
    return np.array(centres)


def _conditions(study: Study) -> tuple[str, str, str]:
    lowest, highest = (study.plan.system.stages[stage] for stage in study.plan.system.seen)
    return f"{highest}, signs hidden", f"{highest}, random squares", f"{lowest}, random squares"


def _places(study: Study, case: Case, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """The squares' centres under each condition that the case serves."""
    conditions, (lowest, highest) = _conditions(study), study.plan.system.seen
    path = cohort_path(study.cohort.folder, case.columns.get("signs", ""))
    if case.stage != lowest and (case.stage != highest or path is None):
        return {}
    scan, mask = read_case(case)
    preprocessing = study.data.preprocessing
    organs = find_organs(scan, mask, study.segmenter, preprocessing.roi_source == "foreground").segmentation
    views = read_views(scan, organs, preprocessing).views
    central = views.location.central
    liver = (
        views.plane.sample_mask(organs.labels[central] == organs.label("liver")) if organs else views.central_roi > 0
    )
    anywhere = rng.choice(np.argwhere(liver), max(SQUARES))
    if case.stage == lowest or path is None:
        return {conditions[2]: anywhere}
    signs = views.plane.sample_mask(read_labels(path, scan)[central] > 0)
    return {conditions[0]: covering(signs, max(SQUARES)), conditions[1]: anywhere} if signs.any() else {}
