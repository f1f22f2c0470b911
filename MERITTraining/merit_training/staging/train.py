"""`merit train`: from a cohort to a calibrated model and its evaluation."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from merit_staging.core.archive import MAX_UNPACKED_BYTES
from merit_staging.core.errors import MeritError, memory_explained
from merit_staging.core.files import PathLike, user_path
from merit_staging.core.output import check
from merit_staging.core.progress import Progress, Step, portion, silent, titled
from merit_staging.data.cohort import Cohort
from merit_staging.data.staging_system import StagingSystem
from merit_staging.data.subject import DEFAULT_SEQUENCE
from merit_staging.fusion.opinion import belief
from merit_staging.inference.card import ImageSource, StagingCard, TrainingSummary
from merit_staging.inference.model import load_model
from merit_staging.inference.networks import INPUT, OUTPUTS, Networks
from merit_staging.read.cohort import CohortSource, read_labelled_cohort
from merit_staging.read.columns import ColumnChoices
from merit_staging.views.layout import without_margin
from merit_training.engine.checkpoint import CHECKPOINT, load_checkpoint
from merit_training.engine.export import to_onnx
from merit_training.engine.hardware import choose_hardware
from merit_training.engine.run import MODEL, owns_run_folder
from merit_training.evaluate.report import EVALUATION_FOLDER
from merit_training.networks.merit import Merit
from merit_training.staging.classes import choose_classes, in_words_of, task_of
from merit_training.staging.finish import EVALUATION, HeldOut, finish, observe
from merit_training.staging.fold import train_fold, training_base_rate
from merit_training.staging.learner import MeritLearner
from merit_training.staging.plan import RunPlan
from merit_training.staging.prepare import Prepared, prepare
from merit_training.staging.settings import Settings, resolve_settings

_EXPORT_TOLERANCE = 1e-3
_FINE_TUNING = {"weights": "none", "vit_pretraining": 0.0}  # the earlier run has done both


@memory_explained()
@owns_run_folder
def train(
    cohort: CohortSource,
    out: PathLike,
    *,
    columns: ColumnChoices | None = None,
    settings: PathLike | None = None,
    init: PathLike | None = None,
    segmenter: PathLike | None = None,
    device: str = "auto",
    progress: Progress = silent,
    **options: Any,
) -> Path:
    """Train into the folder `out`, or resume there, and return the path of its `model.merit`.

    `options` are settings by name, such as `preset`, `epochs` and `folds`; they override the TOML file `settings`.
    `init` is the folder of a finished run to fine-tune from.
    """
    out, chosen, cohort = Path(out), resolve_settings(settings, **options), read_labelled_cohort(cohort, columns)
    check(out / EVALUATION, EVALUATION_FOLDER)
    init = init and user_path(init)
    earlier = _earlier_card(Path(init)) if init else None
    hardware = choose_hardware(device, chosen.mixed_precision)
    progress = progress if hardware.leads else silent
    system = _earlier_classes(earlier, cohort, chosen) if earlier else None
    if any(case.stage is not None for case in cohort.cases) and not any(case.problem for case in cohort.cases):
        choose_classes(cohort, cohort.cases, chosen)  # a class that is missing shows before any scan is read

    plan = None
    if hardware.leads:
        data = prepare(cohort, chosen, out / "cache", segmenter, portion(progress, 0, 0.05))
        plan = RunPlan.make(out, cohort, data, chosen, system, _patients_met(data, earlier))
    plan = hardware.share(plan)
    data, system, splits = plan.data, plan.system, plan.splits
    labels = data.labels(system)
    rates = [training_base_rate(labels[split.train], len(system.classes), chosen) for split in splits]
    learner = _new_learner(chosen, rates[0], init, 0)  # may fail, and so comes before the settings are fixed
    _refuse_oversized(learner, len(splits))
    if hardware.leads:
        _export(learner.network, data.samples[0].rois[:1])  # if it fails, then now and not after a whole fold
        plan.begin(init=load_model(init).info.sha256 if init else None)

    graphs: dict[str, bytes] = {}
    held_out: list[HeldOut] = []
    for fold, split in enumerate(splits):
        name = f"fold-{fold + 1}"
        title = "Simulated. " * data.simulated + f"Fold {fold + 1} of {len(splits)}. " * (len(splits) > 1)
        share = titled(portion(progress, *(0.05 + 0.93 * (fold + end) / len(splits) for end in (0, 1))), title)
        learner = _new_learner(chosen, rates[fold], init, fold) if fold else learner
        train_fold(learner, data, labels, split, out / name, hardware, share)
        if hardware.leads:
            samples = [data.samples[index] for index in split.held_out]
            graphs[f"{name}.onnx"], networks = _export(learner.network, samples[0].rois)
            held_out += [HeldOut(sample, observe(networks, sample, chosen.fuse), fold) for sample in samples]
    if hardware.leads:
        progress(Step("Calibrating and evaluating", 0.98))
        summary = _summary(plan, earlier)
        source = ImageSource(
            sequence=DEFAULT_SEQUENCE,
            preprocessing=data.preprocessing,
            graphs=list(graphs),
            fusion=chosen.fusion,
            base_rate=np.mean(rates, 0).tolist(),
        )
        card = partial(
            StagingCard,
            name=plan.name,
            simulated=data.simulated or bool(earlier and earlier.simulated),
            task=task_of(system, chosen.task),
            system=system,
            sources=[source],
            training=summary,
        )
        how = f"A {summary.split} of {summary.cases} cases; no network is scored on a patient that it learnt from."
        finish(out, card, system, source, graphs, held_out, data.left_out, chosen, how)
    return hardware.share(out / MODEL)


def _earlier_card(run: Path) -> StagingCard:
    if not (run / "fold-1" / CHECKPOINT).exists() or not (run / MODEL).exists():
        raise MeritError("no_run", f"{run} is no finished training run.", "Give --init the --out folder of one.")
    return load_model(run).card


def _earlier_classes(earlier: StagingCard, cohort: Cohort, settings: Settings) -> StagingSystem:
    """Keep the classes of the run that is tuned, as its networks have one output for each."""
    if task_of(earlier.system, settings.task) != earlier.task:
        cause = f"The run to tune is a {earlier.task} model."
        raise MeritError("task_differs", cause, f"Give --task {earlier.task}, or train without --init.")
    return in_words_of(cohort, earlier.system)


def _patients_met(data: Prepared, earlier: StagingCard | None) -> set[str]:
    """Find the patients that an earlier run has met. They are trained on, and never held out."""
    known = set(earlier.training.fingerprints if earlier else ())
    return {sample.case.patient for sample in data.samples if sample.facts.fingerprint in known}


def _new_learner(settings: Settings, base_rate: np.ndarray, init: PathLike | None, fold: int) -> MeritLearner:
    torch.manual_seed(settings.seed + fold)
    settings = settings.model_copy(update={"seed": settings.seed + fold} | (_FINE_TUNING if init else {}))
    learner = MeritLearner(settings, base_rate)
    if init:
        folds = sorted(Path(init).glob(f"fold-*[0-9]/{CHECKPOINT}"))
        load_checkpoint(folds[fold % len(folds)].parent, learner)
    return learner


def _refuse_oversized(learner: MeritLearner, folds: int) -> None:
    most = int(0.98 * MAX_UNPACKED_BYTES // (4 * sum(weight.numel() for weight in learner.parameters())))
    if folds > most:
        cause = f"The networks of {folds} folds would not fit in one model file."
        raise MeritError("model_too_large", cause, f"Use {most} folds or fewer, or a smaller network.")


def _export(network: Merit, rois: np.ndarray) -> tuple[bytes, Networks]:
    """The graph, once it has been seen to give what the network gives, on another number of slices."""
    example = torch.from_numpy(without_margin(rois)).float()
    graph = to_onnx(network, {INPUT: example}, OUTPUTS, {name: {0: "slices"} for name in (INPUT, *OUTPUTS)})
    networks, probe = Networks([graph]), torch.cat([example, example[:1].flip(-1)])
    with torch.no_grad():
        both = networks(probe.numpy()).views, network(probe)[0].double().numpy()
    exported, original = (belief(network.fuse.views(evidence)) for evidence in both)
    if np.abs(exported - original).max() > _EXPORT_TOLERANCE:
        raise MeritError(
            "export_differs",
            "The exported network does not answer as the trained one does.",
            "Update torch and onnxruntime, and repeat the command: any training is kept.",
        )
    return graph, networks


def _summary(plan: RunPlan, earlier: StagingCard | None) -> TrainingSummary:
    data, settings, folds = plan.data, plan.settings, len(plan.splits)
    by_patient = f"{folds}-fold cross-validation" if folds > 1 else "hold-out split"
    fingerprints = {sample.facts.fingerprint for sample in data.samples}
    return TrainingSummary(
        preset=settings.preset,
        epochs=settings.epochs,
        split="leave-one-centre-out validation" if settings.split == "centre" else by_patient,
        cases=len(data.cases),
        patients=len({case.patient for case in data.cases}),
        centres=len({case.centre for case in data.cases}),
        class_counts=np.bincount(data.labels(plan.system)).tolist(),
        fingerprints=sorted(fingerprints.union(earlier.training.fingerprints if earlier else ())),
    )
