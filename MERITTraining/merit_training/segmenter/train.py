"""Training a segmenter on a user's masks."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from merit_staging.core.archive import Archive, write_archive
from merit_staging.core.errors import memory_explained
from merit_staging.core.files import PathLike
from merit_staging.core.onnx import open_session
from merit_staging.core.progress import Progress, Step, portion, silent, titled
from merit_staging.data.cohort import Cohort
from merit_staging.data.scan import Scan
from merit_staging.read.cohort import CohortSource, read_labelled_cohort
from merit_staging.read.columns import ColumnChoices
from merit_staging.report.table import write_csv
from merit_staging.segment.card import NetworkInput, SegmenterCard
from merit_staging.segment.segmenter import OnnxSegmenter, load_segmenter
from merit_training.engine.hardware import Hardware, choose_hardware
from merit_training.engine.loop import Schedule, fit
from merit_training.engine.optimisers import muon
from merit_training.engine.run import MODEL, open_run, owns_run_folder, read_run
from merit_training.networks.unet import NETWORKS, UNet
from merit_training.segmenter.degrade import DEGRADATIONS, ORIGINAL, degraded
from merit_training.segmenter.error_fit import fit_errors
from merit_training.segmenter.examples import Example, make_example, random_batch, survey, with_copies_joined
from merit_training.segmenter.learner import SegmenterLearner, export
from merit_training.segmenter.plan import Plan, make_plan, plan_tuning
from merit_training.segmenter.pretrained import from_onnx
from merit_training.segmenter.raters import (
    Structure,
    parse_structures,
    read_raters,
    structures_of,
    unlabelled,
    with_masks,
)
from merit_training.segmenter.scoring import mean_metrics, run_trial, score, trial_row
from merit_training.segmenter.settings import SegmenterSettings

HELD_OUT_TABLE = "held_out.csv"
_STEPS = {2: 1500, 3: 3000}  # for each network, unless the epochs are given
_TUNING_STEPS = 300
_TRIALS = 200  # of held-out scans, as they are and degraded; more take long and add little
_PATCH = {2: (128, 128), 3: (32, 96, 96)}
_BATCH = {2: 8, 3: 2}


@memory_explained()
@owns_run_folder
def train_segmenter(
    cohort: CohortSource,
    out: PathLike,
    *,
    columns: ColumnChoices | None = None,
    init: PathLike | None = None,
    device: str = "auto",
    progress: Progress = silent,
    **choices: Any,
) -> Path:
    """Train a segmenter into the folder `out`, or resume there, and return the path of its `model.merit`.

    Args:
        cohort: Cases with masks. Those without one are skipped.
        init: "bundled" or an ensemble's file, which is then tuned.
        device: "auto", "cpu" or "cuda".
        **choices: The options of `merit train-segmenter` by name, such as `structures` and `epochs`.

    Example:
        `train_segmenter("corrected.csv", "tuned", init="bundled")`
    """
    if isinstance(choices.get("structures"), list | tuple):
        choices["structures"] = ",".join(choices["structures"])
    start = None if init is None else load_segmenter(None if init == "bundled" else init)
    settings, out = SegmenterSettings.checked(**choices, init=start and start.info.sha256), Path(out)
    if start:
        structures = structures_of(start.card, settings.structures)
    else:
        structures = None if settings.structures is None else parse_structures(settings.structures)
    hardware, cohort = choose_hardware(device), read_labelled_cohort(cohort, columns, stages=False)
    surveys, cases = [], with_masks(cohort)
    for done, case in enumerate(cases):
        progress(Step("Reading the cohort", 0.03 * done / len(cases)))
        surveys.append(survey(case, *read_raters(cohort, case, structures)))
    surveys = with_copies_joined(surveys, portion(progress, 0, 0.03))
    plan = plan_tuning(surveys, start.card, settings) if start else make_plan(surveys, structures, settings)
    # An export that fails must do so now, and not after hours of training.
    open_session(export(NETWORKS[settings.method](len(plan.spacing_mm), len(plan.names) + 1)))
    if hardware.leads:
        open_run(
            out,
            settings.model_dump(),
            hashlib.sha256("".join(case.digest for case in surveys).encode()).hexdigest(),
            read_run(out),
        )
    hardware.share(None)

    examples = []
    window = start.card.preprocessing.ct_window_hu if start else None
    for done, surveyed in enumerate(plan.training):
        progress(Step("Resampling the scans", 0.03 + 0.03 * done / len(plan.training)))
        scan, raters = read_raters(cohort, surveyed.case, structures)
        raters = _completed(scan, raters, start) if start else raters
        examples.append(make_example(scan, raters, plan.names, plan.spacing_mm, window))
    networks = []
    for index, rater in enumerate(plan.members):
        own = (
            examples
            if rater is None
            else [replace(e, shares={rater: e.shares[rater]}) for e in examples if rater in e.shares]
        )
        part = portion(progress, *(0.06 + 0.89 * n / len(plan.members) for n in (index, index + 1)))
        networks.append(_train_network(own, plan, settings, index, start, out, hardware, part))
    if hardware.leads:
        graphs = {f"member{index + 1}.onnx": export(network) for index, network in enumerate(networks)}
        card = _card(plan, settings, networks[0], cohort, start.card if start else None)
        trained = OnnxSegmenter(Archive(card, graphs, ""))
        card = _validated(trained, start, cohort, structures, plan, out, portion(progress, 0.95, 1))
        write_archive(out / MODEL, card, graphs)
    return out / MODEL


def _completed(scan: Scan, raters: dict[str, np.ndarray], start: OnnxSegmenter) -> dict[str, np.ndarray]:
    """Fill in `start`'s own answer for a structure that a rater left out, which tuning would otherwise forget."""
    found = cache(lambda: start.sample(scan).labels)
    for labels in raters.values():
        for label, name in enumerate(start.card.structures, 1):
            if unlabelled(name, labels == label):
                labels[(found() == label) & (labels == 0)] = label
    return raters


def _train_network(
    examples: Sequence[Example],
    plan: Plan,
    settings: SegmenterSettings,
    index: int,
    start: OnnxSegmenter | None,
    out: Path,
    hardware: Hardware,
    progress: Progress,
) -> UNet:
    dimensions, seed = len(plan.spacing_mm), settings.seed * 100 + index
    torch.manual_seed(seed)
    if start:
        network = from_onnx(list(start.graphs.values())[index], dimensions, len(plan.names) + 1)
    else:
        network = NETWORKS[settings.method](dimensions, len(plan.names) + 1)
    typical = np.median([example.image.shape for example in examples], axis=0)[-dimensions:]
    wanted = (settings.patch,) * dimensions if settings.patch else _PATCH[dimensions]
    shape = [
        min(side, math.ceil(own / network.multiple) * network.multiple)
        for side, own in zip(wanted, typical, strict=True)
    ]
    size, voxels = settings.batch_size or _BATCH[dimensions], sum(example.image.size for example in examples)
    steps = int(np.clip(voxels / (size * math.prod(shape) * hardware.processes), 20, 250))
    epochs = settings.epochs or math.ceil((_TUNING_STEPS if start else _STEPS[dimensions]) / steps)

    def batches(rng: np.random.Generator) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        own = rng.spawn(hardware.processes)[hardware.rank]
        return (random_batch(own, examples, size, shape, plan.spacing_mm) for _ in range(steps))

    schedule = Schedule(epochs, steps, settings.learning_rate, weight_decay=0.01, warmup=0.03, clip=1.0, seed=seed)
    fit(
        SegmenterLearner(network, freeze=0 if start else 0.8, voxels=voxels),
        batches,
        schedule,
        out / f"member{index + 1}",
        hardware,
        make_optimiser=muon,
        progress=titled(progress, f"Network {index + 1} of {len(plan.members)}. "),
    )
    return network


def _card(
    plan: Plan, settings: SegmenterSettings, network: UNet, cohort: Cohort, start: SegmenterCard | None
) -> SegmenterCard:
    """It holds counts only: nothing that names a patient, a rater or a folder. A tuned one keeps `start`'s terms."""
    surveys = plan.training + plan.held_out
    training, held_out = (len({case.case.patient for case in part}) for part in (plan.training, plan.held_out))
    simulated = cohort.simulated or any(case.simulated for case in surveys)
    raters, skipped = max(len(case.raters) for case in plan.training), len(cohort.cases) - len(surveys)
    data = (
        f"{len(plan.training)} scans of {training} patients, with up to {raters} mask(s) each"
        f"{', one member for each rater' if settings.per_rater else ''}; {held_out} other patient(s) held out"
        f"{f'; {skipped} case(s) without a mask skipped' if skipped else ''}."
    )
    if start:
        kept = start.model_dump(exclude={"format_version", "software_version", "checksums", "validation"})
        told = f"Tuned on {data} Before that: {start.training}"
        changed = {"name": f"{start.name}_tuned", "simulated": simulated or start.simulated, "training": told}
        return SegmenterCard.model_validate(kept | changed)
    return SegmenterCard(
        name="_".join(plan.names[:3]),
        simulated=simulated,
        structures=list(plan.names),
        method=settings.method,
        samples=plan.samples,
        noise_size=network.noise_size,
        preprocessing=NetworkInput(spacing_mm=plan.spacing_mm, multiple=network.multiple),
        solid=plan.solid,
        plausible_liver_ml=plan.plausible_liver_ml,
        training=data,
    )


def _validated(
    segmenter: OnnxSegmenter,
    start: OnnxSegmenter | None,
    cohort: Cohort,
    structures: tuple[Structure, ...] | None,
    plan: Plan,
    out: Path,
    progress: Progress,
) -> SegmenterCard:
    """The card with the exported model's metrics, and its errors fitted, on the held-out patients."""
    poorer = cycle(name for name in DEGRADATIONS if name != ORIGINAL)
    for_each = int(np.clip(_TRIALS // len(plan.held_out) - 1, 1, len(DEGRADATIONS) - 1))
    trials, before = [], []
    for done, case in enumerate(surveyed.case for surveyed in plan.held_out):
        progress(Step("Scoring the held-out patients", done / len(plan.held_out)))
        original, raters = read_raters(cohort, case, structures)
        for name in ORIGINAL, *islice(poorer, for_each):
            scan = degraded(original, name)
            trials.append(run_trial(case.patient, name, scan, segmenter.sample(scan), list(raters.values())))
        earlier = score(original, start.sample(original), list(raters.values())) if start else {}
        before.append({f"{key}_before_tuning": value for key, value in earlier.items() if key.endswith("_dice")})
    card = fit_errors(segmenter.card, trials)
    originals = (trial for trial in trials if trial.degradation == ORIGINAL)
    rows = zip(plan.held_out, originals, before, strict=True)
    write_csv(out / HELD_OUT_TABLE, [{"case": own.case.name} | trial_row(card, now) | then for own, now, then in rows])
    return card.model_copy(update={"validation": mean_metrics(before) | card.validation})
