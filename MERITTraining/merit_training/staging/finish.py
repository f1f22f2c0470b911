"""The end of training and of calibration: fit the trust, score it by cross-fitting, and write the model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from merit_staging.calibration.fit import Observation, fit_trust
from merit_staging.core.archive import write_archive
from merit_staging.core.errors import MeritError
from merit_staging.data.cohort import Case
from merit_staging.fusion.operators import Rule, fuse_slices
from merit_staging.inference.card import StagingCard
from merit_staging.inference.decision import answer
from merit_staging.inference.networks import Networks
from merit_staging.result import Result
from merit_staging.views.layout import without_margin
from merit_training.engine.run import MODEL
from merit_training.evaluate.report import write_evaluation
from merit_training.staging.prepare import Sample, labels_of
from merit_training.staging.settings import Settings
from merit_training.staging.splits import CROSS_FITTING_PARTS, stratified_group_split

EVALUATION = "evaluation"


@dataclass(frozen=True, eq=False)
class HeldOut:
    """A case, as networks that never learnt from it saw it. It is scored with the trust of the other `part`s.

    The parts are the folds. Where there is only one, `finish` deals its patients into five.
    """

    sample: Sample
    seen: Observation
    part: int = 0


def observe(networks: Networks, sample: Sample, fusion: Rule) -> Observation:
    """On ONNX Runtime, as staging will."""
    evidence = networks(without_margin(sample.rois))
    return Observation(fuse_slices(evidence.views, fusion), evidence.atypicality, sample.facts.quality)


def finish(
    out: Path,
    card: Mapping[str, object],
    graphs: Mapping[str, bytes],
    held_out: Sequence[HeldOut],
    left_out: Sequence[tuple[Case, MeritError]],
    settings: Settings,
    description: str,
) -> Path:
    """`card` has all fields but `trust` and `validation`. The model is written last, as it marks a finished run."""
    task, base_rate = str(card["task"]), np.array(card["base_rate"])

    def fitted_on(some: Sequence[HeldOut]) -> StagingCard:
        labels = labels_of([held.sample.case for held in some], task)
        trust = fit_trust([held.seen for held in some], labels, base_rate, settings)
        return StagingCard.model_validate({**card, "trust": trust})

    if not any(held.part for held in held_out):
        dealt = stratified_group_split([held.sample.case for held in held_out], CROSS_FITTING_PARTS, settings.seed)
        held_out = [replace(held, part=part) for held, part in zip(held_out, dealt, strict=True)]
    final = fitted_on(held_out)
    parts = {held.part for held in held_out}
    cards = {part: fitted_on([held for held in held_out if held.part != part]) for part in parts}
    figures = write_evaluation(
        [held.sample.case for held in held_out] + [case for case, _ in left_out],
        [answer(held.seen, cards[held.part], held.sample.facts.flags) for held in held_out]
        + [Result.refused(error) for _, error in left_out],
        out / EVALUATION,
        title=f"Held-out evaluation of {final.name}",
        simulated=final.simulated,
        task=task,
        description=f"{description} Each case is scored with the calibration of other patients (cross-fitting).",
    )
    kept = {name: value for name, value in figures.items() if name not in ("simulated", "trained_on")}
    write_archive(out / MODEL, final.model_copy(update={"validation": kept}), graphs)
    return out / MODEL
