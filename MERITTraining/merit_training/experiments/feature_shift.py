"""Table 2 and Fig. 6: train on livers that are over 90% usable, and meet the others at test time."""

import hashlib

import numpy as np
from matplotlib.axes import Axes

from merit_staging.core.errors import MeritError
from merit_staging.data.cohort import Case
from merit_training.evaluate.bootstrap import Bootstrap
from merit_training.evaluate.delong import auc_interval
from merit_training.evaluate.drawing import COLOURS, Picture, panels
from merit_training.evaluate.table import Table
from merit_training.experiments.baselines import baselines_in
from merit_training.experiments.study import Study
from merit_training.staging.classes import require_classes
from merit_training.staging.splits import Split

USABLE = 0.9
COLUMN = "usable_fraction"


def feature_shift(study: Study) -> list[Table | Picture]:
    study.require_column(COLUMN, "the share (0 to 1) of the liver's area that is free of masses, artefacts and surgery")
    shifted = np.array([_usable_fraction(case) < USABLE for case in study.data.cases])
    first = study.plan.splits[0]
    train = first.train[~shifted[first.train]]
    unseen = np.flatnonzero(~np.isin(study.patients, study.patients[train]))
    if shifted[unseen].all() or not shifted[unseen].any():
        raise MeritError(
            "no_feature_shift",
            f"This experiment needs held-out cases with a `{COLUMN}` on either side of {USABLE}.",
            "Add some; `merit simulate` makes them with --masses, --artefacts and --resections.",
        )
    require_classes(study.labels[train], study.plan.system, "the usable training cases")
    part = [(f"usable-{hashlib.sha256(train.tobytes()).hexdigest()[:6]}", Split(train, unseen))]
    outside, patients, endpoint = shifted[unseen], study.patients[unseen], next(iter(study.endpoints))

    detection, staging, uncertainties, bootstrap = [], [], {}, Bootstrap(patients)
    for baseline in baselines_in("ood"):
        scored = study.scored(baseline, part)
        uncertainties[baseline.name] = scored.uncertainty
        called = scored.uncertainty > np.median(scored.uncertainty)
        detection.append(
            {
                "Method": baseline.name,
                "ACC": bootstrap.proportion(called == outside),
                "OOD caught": bootstrap.proportion(called, outside),
                "AUC": auc_interval(outside, scored.uncertainty, patients),
            }
        )
        row = {"Method": baseline.name}
        for group, keep in (("ID", ~outside), ("OOD", outside)):
            row |= {f"{group} {name}": value for name, value in study.metrics(scored.where(keep), endpoint).items()}
        staging.append(row)

    note = f"Trained on {len(train)} cases; tested on {(~outside).sum()} in distribution and {outside.sum()} out of it."
    threshold = "As in the paper, a case is called OOD above the median uncertainty of both groups together."
    return [
        Table("ood_detection", "Detecting feature shift (Table 2)", detection, f"{note} {threshold}"),
        Table("ood_staging", f"Staging {endpoint} under feature shift (Table 2)", staging, note),
        _picture(uncertainties, outside, study.data.simulated),
    ]


def _picture(uncertainties: dict[str, np.ndarray], outside: np.ndarray, simulated: bool) -> Picture:
    groups = {"In distribution": ~outside, "Out of distribution": outside}

    def draw(axes: Axes, method: str) -> None:
        scaled = (uncertainties[method] - uncertainties[method].min()) / (np.ptp(uncertainties[method]) or 1)
        for (label, keep), colour in zip(groups.items(), COLOURS, strict=False):
            counts, edges = np.histogram(scaled[keep], 10, (0, 1))
            axes.stairs(counts / keep.sum(), edges, fill=True, color=colour, alpha=0.45, label=label)

    svg = panels(list(uncertainties), draw, "Scaled uncertainty", "Share of the group", simulated)
    note = "Each method's uncertainty runs from its least (0) to its most (1). The less overlap, the better."
    return Picture("ood_uncertainty", "Uncertainty in and out of distribution (Fig. 6)", note, svg)


def _usable_fraction(case: Case) -> float:
    text = case.columns.get(COLUMN, "").strip().replace(",", ".")
    try:
        value = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        value = np.nan
    if not 0 <= value <= 1:
        cause = f'The `{COLUMN}` of case {case.name} is "{text}".'
        raise MeritError("bad_usable_fraction", cause, "Give every case a share from 0 to 1, such as 0.85 or 85%.")
    return value
