"""Fig. 7: what knowing the class shares is worth, on test sets undersampled from 2:8 to 8:2."""

from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes

from merit_staging.calibration.ordinal import fit_on_log_odds, log_odds
from merit_staging.calibration.prevalence import shift
from merit_staging.core.errors import MeritError
from merit_staging.fusion.opinion import base_rate_of
from merit_training.evaluate.drawing import COLOURS, Picture, panels
from merit_training.evaluate.table import Row, Table
from merit_training.experiments.baselines.ablations import MERIT, NO_PRIOR
from merit_training.experiments.study import Scored, Study
from merit_training.staging.splits import CROSS_FITTING_PARTS, stratified_group_split

POSITIVE_TENTHS = range(2, 9)
METHODS = ("No prior", "Training prior", "Training and test prior", "Label-shift correction")


def class_shift(study: Study) -> list[Table | Picture]:
    plain, informed = study.scored(NO_PRIOR), study.scored(MERIT)
    labels = study.labels[informed.cases]
    calibrated, calibration_rate = _cross_calibrated(study, informed)
    rows: list[Row] = []
    for endpoint, highest_negative in study.endpoints.items():
        for tenths in POSITIVE_TENTHS:
            keep = undersample(labels > highest_negative, tenths / 10, study.settings.seed)
            new = base_rate_of(np.bincount(labels[keep], minlength=len(study.plan.system.classes)))
            # Eq. 17: only the uncommitted mass follows the base rate.
            swapped = informed.probabilities + (new - informed.base_rate) * informed.uncertainty[:, None]
            answers = plain.probabilities, informed.probabilities, swapped, shift(calibrated, calibration_rate, new)
            for method, probabilities in zip(METHODS, answers, strict=True):
                metrics = study.metrics(replace(informed, probabilities=probabilities).where(keep), endpoint)
                ratio = f"{tenths}:{10 - tenths}"
                rows.append({"Endpoint": endpoint, "Ratio": ratio, "Method": method, "Cases": len(keep), **metrics})
    note = "The ratio is positive to negative test cases. The correction acts on cross-calibrated probabilities."
    pictures = [_picture(rows, metric, study) for metric in ("AUC", "ECE")]
    return [*pictures, Table("prior", "Class shift (Fig. 7)", rows, note, keys=3)]


def undersample(positive: np.ndarray, share: float, seed: int) -> np.ndarray:
    """As many cases as can be kept with this share of them positive."""
    if positive.all() or not positive.any():
        raise MeritError(
            "missing_class", "The held-out cases are all of one class.", "Add patients, or use more folds."
        )
    rng = np.random.default_rng(seed)
    groups = [(np.flatnonzero(positive), share), (np.flatnonzero(~positive), 1 - share)]
    total = min(len(members) / part for members, part in groups)
    return np.concatenate([rng.permutation(members)[: max(1, round(total * part))] for members, part in groups])


def _cross_calibrated(study: Study, scored: Scored) -> tuple[np.ndarray, np.ndarray]:
    """Each case's probabilities, calibrated on other patients, and those patients' class shares."""
    parts = stratified_group_split(
        [study.data.cases[index] for index in scored.cases], CROSS_FITTING_PARTS, study.settings.seed
    )
    calibrated, rate = np.empty_like(scored.probabilities), np.empty_like(scored.probabilities)
    odds = log_odds(scored.probabilities.clip(1e-12))
    for part in np.unique(parts):
        own = parts == part
        calibration = fit_on_log_odds(odds[~own], study.labels[scored.cases[~own]])
        calibrated[own], rate[own] = calibration.apply(odds[own]), calibration.prevalence
    return calibrated, rate


def _picture(rows: list[Row], metric: str, study: Study) -> Picture:
    def draw(axes: Axes, endpoint: str) -> None:
        for method, colour in zip(METHODS, COLOURS, strict=False):
            values = [row[metric].value for row in rows if (row["Endpoint"], row["Method"]) == (endpoint, method)]
            axes.plot(np.array(POSITIVE_TENTHS) / 10, values, "o-", color=colour, label=method, markersize=3)

    svg = panels(list(study.endpoints), draw, "Share of positive test cases", metric, study.data.simulated)
    return Picture(f"prior_{metric.lower()}", f"{metric} under class shift (Fig. 7)", "", svg)
