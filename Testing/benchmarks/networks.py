"""One timing of the networks, in a process of its own so that its memory can be read: prints seconds a sample.

python Testing/benchmarks/networks.py {slice,train} {baseline,paper,fast} {cpu,cuda}

The baseline is the published way: the `paper` architecture in eager fp32, one view after another, with plain Adam.
"""

import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch

from merit_staging import load_model
from merit_staging.views.layout import grid_layout, view_fusion
from merit_training.engine.hardware import choose_hardware
from merit_training.staging.fold import train_split
from merit_training.staging.learner import MeritLearner
from merit_training.staging.settings import resolve_settings
from merit_training.staging.splits import Split

HYBRID = view_fusion(grid_layout(), "hybrid")


def learner_of(kind):
    settings = resolve_settings(preset="fast" if kind == "fast" else "paper", weights="none", epochs=1)
    learner = MeritLearner(settings, np.full(4, 0.25))
    return learner.to(memory_format=torch.contiguous_format) if kind == "baseline" else learner


def now():
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def median_seconds(work, repeats):
    work()
    times = []
    for _ in range(repeats):
        started = now()
        work()
        times.append(now() - started)
    return float(np.median(times))


def one_slice(kind):
    roi = torch.randn(1, 160, 160)
    if kind == "fast":
        networks = load_model("demo").networks["hbp"]
        return median_seconds(lambda: HYBRID.slices(networks(roi.numpy()).views), 100)
    network = learner_of(kind).network.eval()
    with torch.no_grad():
        return median_seconds(lambda: HYBRID.views(network(roi)[0]), 5)


def training(kind):
    learner = learner_of(kind)
    size, steps = learner.settings.batch_size, 2 if DEVICE == "cpu" and kind != "fast" else 30
    if kind == "baseline":
        optimiser = torch.optim.Adam(learner.to(DEVICE).parameters())
        batch = torch.randn(size, 160, 160, device=DEVICE), torch.arange(size, device=DEVICE) % 4

        def step():
            optimiser.zero_grad()
            learner(batch, 0.5).backward()
            optimiser.step()

        return median_seconds(step, steps) / size
    count, ticks = size * (steps + 1), []
    rois = np.random.default_rng(0).normal(size=(count, 3, 192, 192)).astype(np.float16)
    data = SimpleNamespace(samples=[SimpleNamespace(rois=own) for own in rois])
    labels, split = np.arange(count) % 4, Split(np.arange(count), np.arange(0))
    with tempfile.TemporaryDirectory() as folder:
        train_split(learner, data, labels, split, Path(folder), choose_hardware(DEVICE), lambda _: ticks.append(now()))
    return float(np.median(np.diff(ticks[:-1]))) / size


if __name__ == "__main__":
    work, kind, DEVICE = sys.argv[1:]
    seconds = {"slice": one_slice, "train": training}[work](kind)
    print(seconds, torch.cuda.max_memory_reserved() / 2**30 if DEVICE == "cuda" else 0)
