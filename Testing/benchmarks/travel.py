"""How a design trained on one scanner fares on others, with simulated fibrosis on real anatomy (see painted.py).

python Testing/benchmarks/travel.py DATA {choose,report} RUN... [--seeds 2] [--shape-only]

DATA holds chaos_mr/t2spir. Each RUN is a list of settings, such as 'cases=100, epochs=12, scanner_changes=false'.
Choose settings on `choose`, and run `report` once: it has other people and other changes. Tests read one slice.
"""

import argparse
import tempfile
import time
import tomllib
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
from painted import CORRUPT, HARMLESS, PIXEL_MM, SMALL_MASS, at_home, paint
from sklearn.metrics import roc_auc_score

from merit_staging.calibration.limits import check, fit_limits
from merit_staging.calibration.ordinal import fit_on_log_odds, log_odds
from merit_staging.data.scan import Grid, Scan
from merit_staging.data.segmentation import Segmentation
from merit_staging.fusion.opinion import concentration
from merit_staging.views.layout import Preprocessing
from merit_staging.views.prepare import read_views
from merit_training.engine.hardware import choose_hardware
from merit_training.staging.cache import MARGIN_PX
from merit_training.staging.fold import train_fold, training_base_rate
from merit_training.staging.learner import MeritLearner
from merit_training.staging.settings import resolve_settings
from merit_training.staging.splits import Split

CALIBRATION_CASES, TEST_CASES, CORRUPT_CASES = 120, 150, 60
HOME = {"home": lambda image, liver, rng: image}


@cache
def case(part, seed, index):
    stage, signal, liver = paint(OPTIONS.data, part, seed, index, local_signs=not OPTIONS.shape_only)
    return stage, at_home(signal, np.random.default_rng([seed, index, 1])), liver


@cache
def cohort(part, seed, count, change, preprocessing):
    """Give the stages of some cases, and their views as staging reads them after a change."""
    stages, readings = [], []
    for index in range(count):
        stage, image, liver = case(part, seed, index)
        image = np.float32(change(image, liver, np.random.default_rng([seed, index, 2])))
        scan = Scan(image, Grid(image.shape[::-1], (PIXEL_MM, PIXEL_MM, 7.7), (0, 0, 0), (1, 0, 0, 0, 1, 0, 0, 0, 1)))
        margin_px = MARGIN_PX * (part == "train")
        reading = read_views(scan, Segmentation(liver.view(np.uint8)), preprocessing, central=1, margin_px=margin_px)
        stages.append(stage)
        readings.append(SimpleNamespace(rois=reading.views.rois.astype(np.float16), quality=reading.quality))
    return np.array(stages), readings


def run(cases=300, **changes):
    """Train once. Give, for each change, the share answered and the AUC and accuracy for S4; and further figures."""
    settings, hardware = resolve_settings(**changes), choose_hardware()
    one = Preprocessing(normalisation=settings.normalisation, avoid_lesions=settings.avoid_lesions)
    stages, readings = cohort("train", 0, cases, HOME["home"], one.model_copy(update={"slices": 3}))
    torch.manual_seed(settings.seed)
    base_rate, started = training_base_rate(stages, 4, settings), time.process_time()
    learner, split = MeritLearner(settings, base_rate), Split(np.arange(cases), np.arange(0))
    with tempfile.TemporaryDirectory() as folder:
        train_fold(learner, SimpleNamespace(samples=readings), stages, split, Path(folder), hardware, lambda _: None)
    others = {"CPU seconds of training": time.process_time() - started}

    def odds(evidence):
        return log_odds(concentration(settings.fuse.views(evidence), base_rate))

    def observe(part, seed, count, change):
        stages, readings = cohort(part, seed, count, change, one)
        rois = torch.from_numpy(np.concatenate([reading.rois for reading in readings])).float()
        with torch.no_grad(), hardware.autocast():
            outputs = [learner.network(batch.to(hardware.device)) for batch in rois.split(8)]
        evidence, scores = (torch.cat([output[n] for output in outputs]).double().cpu().numpy() for n in (0, 2))
        return stages, evidence, scores, [reading.quality for reading in readings]

    stages, evidence, scores, qualities = observe("choose", 1, CALIBRATION_CASES, HOME["home"])
    ordinal = fit_on_log_odds(odds(evidence), stages)
    limits, rows = fit_limits(qualities, scores, stages, settings.min_ood_limit), {}
    for name, change in (HOME if OPTIONS.shape_only else HOME | HARMLESS[OPTIONS.part] | SMALL_MASS | CORRUPT).items():
        count = CORRUPT_CASES if name in CORRUPT else TEST_CASES
        stages, evidence, scores, qualities = observe(OPTIONS.part, 2, count, change)
        answered = np.mean(
            [not check(quality, score, limits) for quality, score in zip(qualities, scores, strict=True)]
        )
        chance, truth = ordinal.apply(odds(evidence))[:, 3], stages == 3
        rows[name] = answered, roc_auc_score(truth, chance), np.mean((chance > 0.5) == truth)
        for views, own in (("local", evidence[:, :-1].sum(1)), ("global", evidence[:, -1])) if name in HOME else ():
            alpha = concentration(own, base_rate)
            others[f"AUC of the {views} views alone"] = roc_auc_score(truth, alpha[:, 3] / alpha.sum(1))
    return rows, others


def main():
    for text in OPTIONS.runs:
        changes = tomllib.loads(f"run = {{{text}}}")["run"]
        rows, others = zip(*(run(**changes, seed=seed) for seed in range(OPTIONS.seeds)), strict=True)
        print(f"\nSimulated. {text}; the mean of {OPTIONS.seeds} seeds\n")
        print("| Change | Answered | AUC S4 | ACC S4 |\n|---|---|---|---|")
        for name in rows[0]:
            answered, auc, accuracy = np.mean([each[name] for each in rows], 0)
            print(f"| {name} | {answered:.0%} | " + (" | |" if name in CORRUPT else f"{auc:.3f} | {accuracy:.2f} |"))
        print("AUC at home, by seed:", *(f"{each['home'][1]:.3f}" for each in rows))
        for name in others[0]:
            print(f"{name}, by seed:", *(f"{each[name]:.3f}" for each in others), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("part", choices=list(HARMLESS))
    parser.add_argument("runs", nargs="+")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--shape-only", action="store_true", help="paint no texture and no nodular contour")
    OPTIONS = parser.parse_args()
    main()
