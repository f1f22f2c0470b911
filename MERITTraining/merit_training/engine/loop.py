"""The training loop: resumable to the bit on CPU, in mixed precision, and over several processes."""

import csv
import io
import math
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.optim.swa_utils import update_bn

from merit_staging.core.errors import MeritError, memory_explained
from merit_staging.core.files import write_text
from merit_staging.core.progress import Progress, Step, silent
from merit_training.engine.checkpoint import CHECKPOINT, History, load_checkpoint, save_checkpoint
from merit_training.engine.hardware import Hardware
from merit_training.engine.optimisers import MakeOptimiser, adam
from merit_training.engine.precision import wrong_in_reduced_precision
from merit_training.engine.step import Stepper

_SPARE_LOG = "log-latest.csv"
_GPU_CHECKPOINT_GAP_S = 60  # an epoch on a GPU can take less time than writing its checkpoint


@dataclass(frozen=True)
class Schedule:
    """A learning rate with polynomial decay. `warmup` is a share of the run; `clip` bounds the gradient's norm.

    `cuda_graph` is for a learner that runs the same kernels on the same shapes at every step.
    Batch-norm statistics trail the weights, far in a short run: `update_bn_batches` takes them afresh at the end.
    """

    epochs: int
    steps_per_epoch: int
    learning_rate: float
    weight_decay: float = 0.0
    warmup: float = 0.0
    clip: float | None = None
    seed: int = 0
    cuda_graph: bool = False
    update_bn_batches: int = 0

    @property
    def steps(self) -> int:
        return self.epochs * self.steps_per_epoch

    def rate(self, step: int) -> float:
        warm = min(1, (step + 1) / max(self.warmup * self.steps, 1))
        return self.learning_rate * warm * (1 - step / self.steps) ** 0.9


@memory_explained("Lower the setting batch_size, and train into a new folder.")
def fit(
    learner: torch.nn.Module,
    batches: Callable[[np.random.Generator], Iterable[Any]],
    schedule: Schedule,
    folder: Path,
    hardware: Hardware,
    *,
    trial_batches: Sequence[Any] = (),
    validate: Callable[[], dict[str, float]] = dict,
    make_optimiser: MakeOptimiser = adam,
    progress: Progress = silent,
) -> History:
    """Train `learner` in place, or finish or reload what `folder` holds of an earlier try.

    `learner(batch, done)` returns the loss, where `done` (0..1) is the share of the run behind it.
    `batches(rng)` yields one epoch's `steps_per_epoch` batches, on the device. `rng` is the same in every process,
    so that they can share out one shuffle; torch's own generator differs between them. Both are seeded for each
    epoch, which is why a resumed run ends with the weights of an unbroken one.
    Reduced precision is first checked on one batch; where batches differ in shape, give `trial_batches`, one of each.
    """
    learner.to(hardware.device)
    progress = progress if hardware.leads else silent
    # Before the checkpoint is loaded, so that a resumed run decides as an unbroken one does.
    torch.manual_seed(schedule.seed)
    trials = trial_batches or islice(batches(np.random.default_rng(schedule.seed)), 1)
    hardware = _checked(learner, trials, hardware, progress)
    trained = [parameter for parameter in learner.parameters() if parameter.requires_grad]
    optimiser = make_optimiser(trained, schedule.learning_rate, schedule.weight_decay)
    history = load_checkpoint(folder, learner, optimiser) if (folder / CHECKPOINT).exists() else []
    for leftover in folder.glob(".partial-*") if hardware.leads else ():  # of a kill in mid-write
        leftover.unlink()
    stepper, saved = Stepper(learner, optimiser, hardware, schedule.clip, schedule.cuda_graph), time.perf_counter()
    for epoch in range(len(history), schedule.epochs):
        title, last = f"Epoch {epoch + 1} of {schedule.epochs}", epoch + 1 == schedule.epochs
        started = time.perf_counter()
        torch.manual_seed(int(np.random.SeedSequence([schedule.seed, epoch, hardware.rank]).generate_state(1)[0]))
        rng, total = np.random.default_rng([schedule.seed, epoch]), torch.zeros((), device=hardware.device)
        learner.train()
        for step, batch in enumerate(batches(rng), epoch * schedule.steps_per_epoch):
            total += stepper(batch, step / schedule.steps, schedule.rate(step))
            progress(Step(title, (step + 1) / schedule.steps))
        row = {"epoch": epoch + 1, "loss": _finite(hardware.mean(total) / schedule.steps_per_epoch, epoch)}
        if not hardware.leads:
            continue
        with torch.no_grad():
            if last and schedule.update_bn_batches:
                some = islice(batches(np.random.default_rng(schedule.seed)), schedule.update_bn_batches)
                with hardware.autocast():
                    update_bn(([batch] for batch in some), _Finished(learner))
            learner.eval()
            row |= validate()
        metrics = ", ".join(f"{name} {value:.3f}" for name, value in row.items() if name != "epoch")
        history.append(row | {"seconds": round(time.perf_counter() - started, 2)})
        if last or not hardware.is_gpu or time.perf_counter() - saved > _GPU_CHECKPOINT_GAP_S:
            # A finished run has no use for the optimiser's moments, two thirds of the file.
            save_checkpoint(folder, learner, None if last else optimiser, history)
            saved = time.perf_counter()
        _log(folder, history)
        progress(Step(f"{title}: {metrics}", (epoch + 1) / schedule.epochs, {"part": folder.name, **history[-1]}))
    optimiser.zero_grad()
    learner.eval()
    return history


class _Finished(torch.nn.Module):
    """A learner at the end of its run, which takes a batch alone, as `update_bn` gives it."""

    def __init__(self, learner: torch.nn.Module) -> None:
        super().__init__()
        self.learner = learner

    def forward(self, batch: Any) -> torch.Tensor:
        return self.learner(batch, 1.0)


def _checked(learner: torch.nn.Module, trials: Iterable[Any], hardware: Hardware, progress: Progress) -> Hardware:
    """The hardware to train with: in fp32, if its reduced precision gives this learner other gradients."""
    if not wrong_in_reduced_precision(learner, trials, hardware):
        return hardware
    progress(Step("Reduced precision gives wrong gradients here, so training uses fp32.", 0, {"precision": "fp32"}))
    return replace(hardware, precision=torch.float32)


def _finite(loss: float, epoch: int) -> float:
    if not math.isfinite(loss):
        remedy = "Lower the setting learning_rate, and train into a new folder."
        raise MeritError("loss_not_finite", f"The loss stopped being finite in epoch {epoch + 1}.", remedy)
    return loss


def _log(folder: Path, history: History) -> None:
    from torch.utils.tensorboard import SummaryWriter

    text = io.StringIO()
    table = csv.DictWriter(text, list(dict.fromkeys(name for row in history for name in row)))
    table.writeheader()
    table.writerows(history)
    try:
        write_text(folder / "log.csv", text.getvalue())
        (folder / _SPARE_LOG).unlink(missing_ok=True)
    except PermissionError:  # Windows replaces no file that is open, as in Excel
        with suppress(PermissionError):
            write_text(folder / _SPARE_LOG, text.getvalue())
    with SummaryWriter(str(folder / "tensorboard")) as board:
        for name in history[-1].keys() - {"epoch"}:
            board.add_scalar(name, history[-1][name], len(history))
