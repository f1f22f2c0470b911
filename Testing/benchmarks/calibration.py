"""How well a model tells clean simulated scans from corrupted ones, and whether clipping moves its stages.

python Testing/benchmarks/calibration.py MODEL CLEAN_COHORT CORRUPT_COHORT

CORRUPT_COHORT comes from `merit simulate --masses .. --artefacts .. --resections ..`. The other kinds are made here,
on the first cases of CLEAN_COHORT.
"""

import sys
from collections import defaultdict
from dataclasses import replace

import numpy as np
from scipy import fft
from sklearn.metrics import roc_auc_score

from merit_staging import stage
from merit_staging.read.case import read_case
from merit_staging.read.cohort import read_cohort

CLEAN, EACH = 100, 20


def in_k_space(voxels, change):
    return np.abs(fft.ifft2(change(fft.fft2(voxels))))


def motion(voxels, rng):
    """Three in ten phase-encoding lines are acquired with the patient up to 10 pixels away."""
    rows = voxels.shape[1]
    moved = rng.uniform(-10, 10, rows) * (rng.random(rows) < 0.3)
    return in_k_space(voxels, lambda k: k * np.exp(2j * np.pi * fft.fftfreq(rows) * moved)[:, None].astype("F"))


def ringing(voxels, rng):
    return in_k_space(voxels, lambda k: k * (np.abs(fft.fftfreq(voxels.shape[2])) < 0.1))


def wrap_around(voxels, rng):
    return voxels + 0.6 * np.roll(voxels, voxels.shape[2] // 3, 2)


def salt_and_pepper(voxels, rng):
    draw = rng.random(voxels.shape[1:])
    return np.where(draw < 0.03, 0, np.where(draw > 0.97, voxels.max(), voxels))


def shuffled_blocks(voxels, rng):
    rows, columns = voxels.shape[1:]
    for axis, size in ((1, rows), (2, columns)):
        voxels = voxels.take(np.concatenate(rng.permutation(np.arange(size // 24 * 24).reshape(-1, 24))), axis)
    return np.pad(voxels, [(0, 0), (0, rows % 24), (0, columns % 24)])


def pixelated(voxels, rng):
    return voxels[:, np.arange(voxels.shape[1]) // 4 * 4][:, :, np.arange(voxels.shape[2]) // 4 * 4]


def noise(voxels, rng):
    return rng.rayleigh(100, voxels.shape)


def blank(voxels, rng):
    return np.zeros_like(voxels)


def clipped(voxels, rng):
    """Harmless: many converters do it."""
    return np.minimum(voxels, np.percentile(voxels, 99))


def main(model, clean, corrupt):
    results, rng = defaultdict(list), np.random.default_rng(0)
    for number, case in enumerate(read_cohort(clean).cases[:CLEAN]):
        scan, mask = read_case(case)
        results["clean"].append(stage(scan, model, mask, brief=True))
        kinds = (motion, ringing, wrap_around, salt_and_pepper, shuffled_blocks, pixelated, noise, blank)
        for kind in (clipped, *kinds) if number < EACH else (clipped,):
            corrupted = replace(scan, voxels=kind(scan.voxels, rng).astype(np.float32))
            results[kind.__name__].append(stage(corrupted, model, mask, brief=True))
    for case in read_cohort(corrupt).cases:
        scan, mask = read_case(case)
        results[case.columns["corruption"]].append(stage(scan, model, mask, brief=True))
    normal, harmless = results.pop("clean"), results.pop("clipped")
    moves = [
        after.classes.index(after.stage) - before.classes.index(before.stage)
        for before, after in zip(normal, harmless, strict=True)
        if before.stage and after.stage
    ]
    lower, higher = np.sum(np.less(moves, 0)), np.sum(np.greater(moves, 0))
    print(f"Clipped at the 99th percentile: {len(moves)} of {len(normal)} staged, {lower} lower, {higher} higher\n")
    results["all but noise and blank"] = [r for k, some in results.items() if k not in ("noise", "blank") for r in some]
    print("| Scans | n | Flagged | AUC of atypicality | AUC of uncertainty |\n|---|---|---|---|---|")
    for kind, some in {"clean": normal, **results}.items():
        truth = [0] * len(normal) + [1] * len(some)
        areas = (
            roc_auc_score(truth, [getattr(r, name) for r in normal + some]) for name in ("atypicality", "uncertainty")
        )
        flagged = np.mean([result.status == "review" for result in some])
        print(f"| {kind.replace('_', ' ')} | {len(some)} | {flagged:.0%} | {' | '.join(f'{a:.2f}' for a in areas)} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
