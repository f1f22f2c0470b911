"""Training one learner on one split."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from merit_staging.calibration.ordinal import above
from merit_staging.core.progress import Progress, portion, silent, titled
from merit_staging.fusion.opinion import base_rate_of
from merit_training.engine.checkpoint import History
from merit_training.engine.hardware import Hardware
from merit_training.engine.loop import Schedule, fit
from merit_training.evaluate.metrics import auc
from merit_training.staging.augment import augment, thicken
from merit_training.staging.learner import Batch, GlobalLearner, Learner, MeritLearner
from merit_training.staging.prepare import Prepared
from merit_training.staging.settings import Settings
from merit_training.staging.splits import Split

_UPDATE_BN_BATCHES = 16


def training_base_rate(labels: np.ndarray, classes: int, settings: Settings) -> np.ndarray:
    """Eq. 4, on the classes as the network meets them: resampling makes them equally common."""
    counts = np.bincount(labels, minlength=classes)
    return base_rate_of(np.ones_like(counts) if settings.resample or settings.base_rate == "uniform" else counts)


def predict(learner: Learner, rois: np.ndarray, hardware: Hardware) -> tuple[np.ndarray, np.ndarray]:
    """Probabilities and uncertainty for [N, 160, 160]."""
    batches = torch.from_numpy(rois).split(32 if hardware.is_gpu else 8)
    with torch.no_grad(), hardware.autocast():
        parts = [learner.predict(batch.to(hardware.device).float()) for batch in batches]
    probabilities, uncertainty = (torch.cat(column).double().cpu().numpy() for column in zip(*parts, strict=True))
    return probabilities, uncertainty


def train_fold(
    learner: Learner,
    data: Prepared,
    labels: np.ndarray,
    split: Split,
    folder: Path,
    hardware: Hardware,
    progress: Progress,
) -> None:
    """As in section 4.2, MERIT's global view may first learn alone. Its checkpoints then lie beside `folder`."""
    settings = learner.settings
    if isinstance(learner, MeritLearner) and (epochs := round(settings.vit_pretraining * settings.epochs)):
        shorter = settings.model_copy(update={"epochs": epochs})
        alone = GlobalLearner(shorter, learner.base_rate.cpu().numpy(), learner.network.global_encoder)
        beside, early = folder.with_name(f"{folder.name}-transformer"), portion(progress, 0, 0.05)
        train_split(alone, data, labels, split, beside, hardware, titled(early, "Transformer alone. "))
        progress = portion(progress, 0.05, 1)
    train_split(learner, data, labels, split, folder, hardware, progress)


def train_split(
    learner: Learner,
    data: Prepared,
    labels: np.ndarray,
    split: Split,
    folder: Path,
    hardware: Hardware,
    progress: Progress = silent,
) -> History:
    """Each epoch shows every training case once, by one of its slices. The held-out cases choose nothing."""
    settings, device = learner.settings, hardware.device
    learner.training_cases = len(split.train)
    counts = np.array([len(sample.rois) for sample in data.samples])
    firsts = np.cumsum(counts) - counts
    rois = torch.from_numpy(np.concatenate([sample.rois for sample in data.samples])).to(device)
    roi_labels = torch.from_numpy(np.repeat(labels, counts)).to(device)
    steps = math.ceil(len(split.train) / (settings.batch_size * hardware.processes))
    shape = (steps, hardware.processes, settings.batch_size)

    def batches(rng: np.random.Generator) -> Iterator[Batch]:
        if settings.resample:
            rarity = 1 / np.bincount(labels[split.train])[labels[split.train]]
            order = rng.choice(split.train, shape, p=rarity / rarity.sum())
        else:
            order = np.resize(rng.permutation(split.train), shape)
        slices = rng.integers(counts[order])
        pairs = firsts[order] + [slices, np.where(slices, slices - 1, counts[order] > 1)]
        for picked, beside in zip(*torch.from_numpy(pairs)[:, :, hardware.rank].to(device), strict=True):
            wide = rois[picked].float()
            wide = thicken(wide, rois[beside].float()) if settings.scanner_changes else wide
            yield augment(wide, settings), roi_labels[picked]

    def validate() -> dict[str, float]:
        if not split.held_out.size:
            return {}
        scores = above(predict(learner, data.central_rois(split.held_out), hardware)[0])
        areas = [auc(labels[split.held_out] > k, score) for k, score in enumerate(scores.T)]
        defined = [float(area) for area in areas if np.isfinite(area)]
        return {"auc": float(np.mean(defined))} if defined else {}

    schedule = Schedule(
        settings.epochs,
        steps,
        settings.learning_rate,
        settings.weight_decay,
        settings.warmup,
        settings.clip,
        settings.seed,
        settings.cuda_graph and learner.replayable,
        _UPDATE_BN_BATCHES,
    )
    return fit(learner, batches, schedule, folder, hardware, validate=validate, progress=progress)
