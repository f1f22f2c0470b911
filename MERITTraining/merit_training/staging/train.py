"""`merit train`: from a cohort to a calibrated model and its evaluation."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from merit_staging.calibration.fit import Observation
from merit_staging.core.archive import MAX_UNPACKED_BYTES
from merit_staging.core.errors import MeritError, memory_explained
from merit_staging.core.files import PathLike, user_path
from merit_staging.core.output import check
from merit_staging.core.progress import Progress, Step, portion, silent, titled
from merit_staging.data.cohort import Cohort
from merit_staging.data.staging_system import DEFAULT_SYSTEM, StagingSystem
from merit_staging.inference.card import ImageSource, StagingCard, TrainingSummary
from merit_staging.inference.model import load_model
from merit_staging.inference.variables import VALUES, VariableSource
from merit_staging.read.cohort import CohortSource, read_labelled_cohort
from merit_staging.read.columns import ColumnChoices
from merit_training.engine.hardware import choose_hardware
from merit_training.engine.run import MODEL, owns_run_folder, read_run
from merit_training.evaluate.analyses import Analyses, By, Compare, column_names
from merit_training.evaluate.report import EVALUATION_FOLDER
from merit_training.staging.classes import choose_classes, in_words_of, task_of
from merit_training.staging.finish import EVALUATION, HeldOut, finish
from merit_training.staging.image_source import SequenceTrainer, TrainedSource, checkpoints_of, export
from merit_training.staging.plan import RunPlan, stored_settings
from merit_training.staging.prepare import PreparedCohort, prepare
from merit_training.staging.sequences import main_alone
from merit_training.staging.settings import Settings, resolve_settings
from merit_training.staging.variables import fit_variables


@memory_explained()
@owns_run_folder
def train(
    cohort: CohortSource,
    out: PathLike,
    *,
    columns: ColumnChoices | None = None,
    compare: Compare = None,
    by: By = None,
    settings: PathLike | None = None,
    init: PathLike | None = None,
    segmenter: PathLike | None = None,
    device: str = "auto",
    progress: Progress = silent,
    **options: Any,
) -> Path:
    """Train into the folder `out`, or resume there, and return the path of its `model.merit`.

    Args:
        cohort: A table of cases with their stages, or a folder of cases.
        compare: Columns, "fib4", "apri", measurements or models to test the model against, out of fold.
        by: Columns to make subgroups of in the evaluation.
        settings: A TOML file of settings.
        init: The folder of a finished run to fine-tune from.
        segmenter: Your own, for the scans that have no mask.
        device: "auto", "cpu" or "cuda".
        **options: Settings by name, such as `epochs`, `folds` and `variables`. They override the file's.

    Example:
        `train("cohort.csv", "run", variables=["platelets", "spleen_volume_ml"])`
    """
    out, chosen = Path(out), resolve_settings(settings, stored_settings(Path(out), init), **options)
    cohort = read_labelled_cohort(cohort, columns, [*chosen.variables, *column_names(compare, by)])
    analyses = Analyses.of(cohort.cases, cohort.system or DEFAULT_SYSTEM, compare, by, segmenter)
    check(out / EVALUATION, EVALUATION_FOLDER)
    init = user_path(init) if init else None
    earlier = _earlier_card(init) if init else None
    hardware = choose_hardware(device, chosen.mixed_precision)
    progress = progress if hardware.leads else silent
    system = _earlier_classes(earlier, cohort, chosen) if earlier else None
    if any(case.stage is not None for case in cohort.cases) and not any(case.problem for case in cohort.cases):
        # A class that is missing shows before any scan is read.
        analyses.require_shared_endpoints(choose_classes(cohort, cohort.cases, chosen))

    plan = None
    if hardware.leads:
        chosen = _as_begun(chosen, cohort, read_run(out))
        data = prepare(
            cohort, chosen, out / "cache", segmenter, portion(progress, 0, 0.05), compared=analyses.measurements
        )
        plan = RunPlan.make(out, cohort, data, system, _patients_met(data, earlier))
    plan = hardware.share(plan)
    data = plan.data
    # All that may fail comes before the settings are fixed, and not after a whole fold.
    analyses.require_shared_endpoints(plan.system)
    variables = _variables(plan)
    trainers, warnings = _trainers(plan, init, earlier)
    if trainers:
        _try_network(trainers, hardware.leads)
    if hardware.leads:
        plan.begin(init=load_model(init).info.sha256 if init else None)

    trained = []
    for n, trainer in enumerate(trainers):
        title = "Simulated. " * data.simulated + f"Sequence {trainer.sequence}. " * (len(trainers) > 1)
        share = portion(progress, *(0.05 + 0.93 * (n + end) / len(trainers) for end in (0, 1)))
        trained.append(trainer.train(hardware, titled(share, title)))
    if hardware.leads:
        progress(Step("Calibrating and evaluating", 0.98))
        _finish(plan, [each for each in trained if each], variables, earlier, analyses, warnings)
    return hardware.share(out / MODEL)


def _as_begun(settings: Settings, cohort: Cohort, stored: dict[str, Any] | None) -> Settings:
    """Keep the sequences of a run that is resumed. One of format 1 has its main sequence alone."""
    if not stored or settings.sequences is not None:
        return settings
    if (sequences := stored["settings"].get("sequences")) is None:
        return main_alone(settings, cohort.cases)
    return settings.model_copy(update={"sequences": tuple(sequences)})


def _variables(plan: RunPlan) -> tuple[VariableSource, list[VariableSource]] | None:
    data, classes = plan.data, len(plan.system.classes)
    if not data.settings.variables:
        return None
    given = {item.case.name: item.given for item in data.items}
    return fit_variables(data.settings.variables, given, data.labels(plan.system), classes, plan.splits)


def _trainers(plan: RunPlan, init: Path | None, earlier: StagingCard | None) -> tuple[list[SequenceTrainer], list[str]]:
    """Set up each sequence that has cases enough, and say which have not."""
    starts = {name: checkpoints_of(init, earlier, name) for name in earlier.image_sources} if init and earlier else {}
    if earlier:  # a run on one sequence may be tuned to another
        starts.setdefault(plan.data.main, starts.get(earlier.sequence, []))
    every = [SequenceTrainer(plan, name, starts.get(name, [])) for name in plan.data.preprocessing]
    trainers = [trainer for trainer in every if trainer.can_learn]
    warnings = [
        f"The sequence `{trainer.sequence}` was left out: its {len(trainer.labels)} case(s) are too few to learn from."
        for trainer in every
        if trainer not in trainers
    ]
    if not (trainers or plan.data.settings.variables):
        raise MeritError("too_few_patients", " ".join(warnings), "Add patients, or use fewer folds.")
    return trainers, warnings


def _try_network(trainers: Sequence[SequenceTrainer], exports: bool) -> None:
    """Refuse a network that cannot be made, exported or stored."""
    learner, folds = trainers[0].new_learner(0), len(trainers[0].splits)
    most = int(0.98 * MAX_UNPACKED_BYTES // (4 * sum(weight.numel() for weight in learner.parameters())))
    if folds * len(trainers) > most:
        cause = f"The networks of {folds} folds and {len(trainers)} sequence(s) would not fit in one model file."
        raise MeritError("model_too_large", cause, f"Use {most // len(trainers)} folds or fewer, or a smaller network.")
    if exports:
        export(learner.network, trainers[0].data.samples[0].rois[:1])


def _finish(
    plan: RunPlan,
    trained: Sequence[TrainedSource],
    variables: tuple[VariableSource, list[VariableSource]] | None,
    earlier: StagingCard | None,
    analyses: Analyses,
    warnings: Sequence[str],
) -> None:
    data, settings, held_out = plan.data, plan.data.settings, []
    for fold, split in enumerate(plan.splits):
        for row in split.held_out.tolist():
            seen: dict[str, Observation] = {
                each.source.name: each.held_out[row] for each in trained if row in each.held_out
            }
            if variables and (values := variables[1][fold].observe(data.items[row].given)[0]):
                seen[VALUES] = values
            held_out.append(HeldOut(data.items[row], seen, fold))
    summary = _summary(plan, earlier, [each.source.name for each in trained if not each.converged])
    card = partial(
        StagingCard,
        name=plan.name,
        simulated=data.simulated or bool(earlier and earlier.simulated),
        task=task_of(plan.system, settings.task),
        system=plan.system,
        sequence=data.main,
        training=summary,
        **settings.model_dump(include={"author", "licence", "citation", "protocol"}),
    )
    sources: list[ImageSource | VariableSource] = [each.source for each in trained]
    graphs = {name: graph for each in trained for name, graph in each.graphs.items()}
    how = f"A {summary.split} of {summary.cases} cases; nothing is scored on a patient that it learnt from."
    sources += (variables or ())[:1]
    finish(plan.folder, card, plan.system, sources, graphs, held_out, data, analyses, how, warnings)


def _earlier_card(run: Path) -> StagingCard:
    card = load_model(run).card if (run / MODEL).exists() else None
    if not (card and any(checkpoints_of(run, card, name) for name in card.image_sources)):
        raise MeritError("no_run", f"{run} is no finished training run.", "Give --init the --out folder of one.")
    return card


def _earlier_classes(earlier: StagingCard, cohort: Cohort, settings: Settings) -> StagingSystem:
    """Keep the classes of the run that is tuned, as its networks have one output for each."""
    if task_of(earlier.system, settings.task) != earlier.task:
        cause = f"The run to tune is a {earlier.task} model."
        raise MeritError("task_differs", cause, f"Give --task {earlier.task}, or train without --init.")
    return in_words_of(cohort, earlier.system)


def _patients_met(data: PreparedCohort, earlier: StagingCard | None) -> set[str]:
    """Find the patients that an earlier run has met. They are trained on, and never held out."""
    known = set(earlier.training.fingerprints if earlier else ())
    return {item.case.patient for item in data.items if known.intersection(item.facts.fingerprints)}


def _summary(plan: RunPlan, earlier: StagingCard | None, not_converged: list[str]) -> TrainingSummary:
    data, settings, folds = plan.data, plan.data.settings, len(plan.splits)
    by_patient = f"{folds}-fold cross-validation" if folds > 1 else "hold-out split"
    fingerprints = {fingerprint for item in data.items for fingerprint in item.facts.fingerprints}
    return TrainingSummary(
        preset=settings.preset,
        epochs=settings.epochs,
        split="leave-one-centre-out validation" if settings.split == "centre" else by_patient,
        cases=len(data.cases),
        patients=len({case.patient for case in data.cases}),
        centres=len({case.centre for case in data.cases}),
        class_counts=np.bincount(data.labels(plan.system)).tolist(),
        fingerprints=sorted(fingerprints.union(earlier.training.fingerprints if earlier else ())),
        source_counts={name: len(data.rows(name)) for name in data.preprocessing},
        not_converged=not_converged,
    )
