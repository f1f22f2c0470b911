"""The members' errors on the CHAOS training subjects that each of them never saw."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from merit_staging.core.archive import Archive
from merit_staging.data.measurements import describe
from merit_staging.measurements.measure import Z_90
from merit_staging.segment.card import SegmenterCard
from merit_staging.segment.segmenter import OnnxSegmenter
from merit_training.segmenter.degrade import DEGRADATIONS, ORIGINAL, degraded
from merit_training.segmenter.error_fit import fit_widths
from merit_training.segmenter.scoring import Trial, run_trial

from .chaos import t2_scan
from .networks import FOLDS

_POOREST = "heavy noise, thick slices"


def held_out_trials(data: Path, card: SegmenterCard, graphs: Mapping[str, bytes]) -> list[Trial]:
    """Every subject under every degradation. The one member that never saw it takes each member's place."""
    trials = []
    for graph, fold in zip(graphs.values(), FOLDS, strict=True):
        member = OnnxSegmenter(Archive(card, dict.fromkeys(graphs, graph), ""))
        for subject in fold:
            original, labels = t2_scan(data, subject)
            for name in DEGRADATIONS:
                scan = degraded(original, name)
                trials.append(run_trial(subject, name, scan, member.sample(scan), [labels]))
    return trials


def error_table(card: SegmenterCard, trials: Sequence[Trial]) -> str:
    """For each measurement, as Markdown. Each person's intervals come from a fit on the others."""
    residuals = [each for trial in trials for each in trial.residuals]
    widths = {
        patient: fit_widths((each for each in residuals if each.patient != patient), card.structures)
        for patient in {trial.patient for trial in trials}
    }
    lines = ["| Measurement | SD as scanned | SD on the poorest copies | Coverage | Spearman |", "|---" * 5 + "|"]
    for key in dict.fromkeys(each.key for each in residuals):
        own = [(trial.degradation, each) for trial in trials for each in trial.residuals if each.key == key]
        names = np.array([name for name, _ in own])
        sd, error = np.transpose([(each.predicted_sd(widths[each.patient]), each.error) for _, each in own])
        good, poor = np.median(sd[names == ORIGINAL]), np.median(sd[names == _POOREST])
        covered, rank = np.mean(error <= Z_90 * sd), spearmanr(sd, error).statistic
        lines.append(f"| {describe(key)[0]} | {good:.1%} | {poor:.1%} | {covered:.0%} | {rank:.2f} |")
    return "\n".join(lines)
