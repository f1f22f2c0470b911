"""The training runs: one long shared start, then a member for each fold of the CHAOS training subjects."""

from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from merit_staging.core.progress import Progress, portion
from merit_training.engine.hardware import Hardware
from merit_training.engine.loop import Schedule, fit
from merit_training.engine.optimisers import muon
from merit_training.networks.unet import UNet
from merit_training.segmenter.learner import SegmenterLearner

from .scans import SHAPES, batch, batches
from .sources import (
    TissueMap,
    chaos_t1,
    chaos_t2,
    ct_sources,
    drawn_sources,
    phantom,
    simulated_sources,
    without_spleen,
)

# CHAOS subjects. Those of the test set, 10, 20 and 38, are in neither list.
SHARED = ("01", "02", "03", "05", "34", "36", "39")
FOLDS = (("08", "21", "33"), ("13", "22"), ("15", "31"), ("19", "32"))

START = Schedule(epochs=48, steps_per_epoch=250, learning_rate=3e-3, weight_decay=0.05, warmup=0.005, clip=1.0)
MEMBER = Schedule(epochs=7, steps_per_epoch=250, learning_rate=1e-3, weight_decay=0.05, warmup=0.03, clip=1.0)
_START_SHARES = {"drawn": 0.42, "ct": 0.23, "t2": 0.29, "t1": 0.06}
_MEMBER_SHARES = {
    "drawn": 0.25,
    "asplenic": 0.02,
    "phantom": 0.015,
    "ct": 0.17,
    "t2": 0.42,
    "t1": 0.05,
    "simulated": 0.075,
}
Groups = dict[str, list[TissueMap]]


def train_members(data: Path, out: Path, hardware: Hardware, progress: Progress) -> list[UNet]:
    """Member n has never seen the subjects of `FOLDS[n]`, not even in the start that it shares with the others."""

    def train(
        learner: SegmenterLearner,
        groups: Groups,
        shares: dict[str, float],
        schedule: Schedule,
        name: str,
        part: Progress,
    ) -> UNet:
        fit(
            learner,
            lambda rng: batches(rng, groups, shares, schedule.steps_per_epoch),
            schedule,
            out / name,
            hardware,
            trial_batches=[batch(np.random.default_rng(0), groups, shares, shape) for shape in SHAPES],
            make_optimiser=muon,
            progress=part,
        )
        return learner.network

    groups = shared_sources(data)
    torch.manual_seed(0)
    start = train(
        SegmenterLearner(UNet(3, 3), freeze=0.5), groups, _START_SHARES, START, "start", portion(progress, 0, 0.6)
    )
    rng = np.random.default_rng(1)
    groups["asplenic"] = [without_spleen(source) for source in groups["drawn"][::3]]
    groups["phantom"] = [phantom(rng) for _ in range(24)]
    groups["simulated"] = simulated_sources()
    folds = [[chaos_t2(rng, data, subject) for subject in fold] for fold in FOLDS]
    members = []
    for n in range(len(FOLDS)):
        own = groups | {"t2": groups["t2"] + [source for fold in folds[:n] + folds[n + 1 :] for source in fold]}
        learner, schedule = SegmenterLearner(deepcopy(start), freeze=0), replace(MEMBER, seed=n + 1)
        part = portion(progress, 0.6 + 0.1 * n, 0.7 + 0.1 * n)
        members.append(train(learner, own, _MEMBER_SHARES, schedule, f"member{n + 1}", part))
    return members


def shared_sources(data: Path) -> Groups:
    rng = np.random.default_rng(0)
    return {
        "drawn": drawn_sources(rng, data),
        "ct": ct_sources(rng, data),
        "t2": [chaos_t2(rng, data, subject) for subject in SHARED],
        "t1": [chaos_t1(rng, data, "01")],
    }
