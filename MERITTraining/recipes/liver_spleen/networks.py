"""The training runs: each member of release 0.2.0 goes on alone, without its fold of the CHAOS training subjects."""

from functools import partial
from pathlib import Path

import numpy as np
import torch

from merit_staging.core.progress import Progress, portion
from merit_staging.segment.segmenter import OnnxSegmenter
from merit_training.engine.hardware import Hardware
from merit_training.engine.loop import Schedule, fit
from merit_training.engine.optimisers import muon
from merit_training.networks.unet import UNet
from merit_training.segmenter.learner import SegmenterLearner
from merit_training.segmenter.pretrained import from_onnx

from .scans import SHAPES, batch, batches
from .sources import (
    TissueMap,
    chaos_t1,
    chaos_t2,
    ct_sources,
    drawn_sources,
    model_labelled_sources,
    phantom,
    simulated_sources,
    with_ascites,
    without_spleen,
)

# CHAOS subjects, split as for release 0.2.0. Those of the test set, 10, 20 and 38, are in neither list.
SHARED = ("01", "02", "03", "05", "34", "36", "39")
FOLDS = (("08", "21", "33"), ("13", "22"), ("15", "31"), ("19", "32"))

_EPOCHS = (16, 13, 13, 13)  # for each member
_STEPS_PER_EPOCH = 250
_SHARES = {"drawn": 0.27, "asplenic": 0.02, "phantom": 0.01, "ct": 0.21, "t2": 0.4, "t1": 0.04, "simulated": 0.05}
_DRY_TO_WET = 4  # how much more often a real scan is shown as it is than with ascites


def train_members(data: Path, start: OnnxSegmenter, out: Path, hardware: Hardware, progress: Progress) -> list[UNet]:
    """Member n has never seen the subjects of `FOLDS[n]`, here or in `start`."""
    rng = np.random.default_rng(0)

    def dry_and_wet(sources: list[TissueMap]) -> list[TissueMap]:
        return _DRY_TO_WET * sources + [with_ascites(rng, source) for source in sources]

    drawn = drawn_sources(rng, data)
    groups = {
        "drawn": drawn,
        "asplenic": [without_spleen(source) for source in drawn[::5]],
        "phantom": [phantom(rng) for _ in range(24)],
        "ct": dry_and_wet(ct_sources(rng, data) + model_labelled_sources(rng, data, start)),
        "t1": [chaos_t1(rng, data, "01")],
        "simulated": simulated_sources(),
    }
    t2 = {subject: dry_and_wet([chaos_t2(rng, data, subject)]) for subject in sum(FOLDS, SHARED)}
    members = []
    for n, (graph, fold) in enumerate(zip(start.graphs.values(), FOLDS, strict=True)):
        own = groups | {"t2": [source for subject in t2 if subject not in fold for source in t2[subject]]}
        learner = SegmenterLearner(from_onnx(graph, 3, 3), freeze=0)
        fit(
            learner,
            partial(batches, groups=own, shares=_SHARES, steps=_STEPS_PER_EPOCH),
            Schedule(_EPOCHS[n], _STEPS_PER_EPOCH, 1.2e-3, weight_decay=0.05, warmup=0.03, clip=1.0, seed=n + 11),
            out / f"member{n + 1}",
            hardware,
            trial_batches=[batch(np.random.default_rng(0), own, _SHARES, shape) for shape in SHAPES],
            make_optimiser=partial(muon, bf16=hardware.precision == torch.bfloat16),
            progress=portion(progress, n / len(FOLDS), (n + 1) / len(FOLDS)),
        )
        members.append(learner.network)
    return members
