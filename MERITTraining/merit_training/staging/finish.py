"""The end of training and of calibration: fit the calibration, score it by cross-fitting, and write the model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from merit_staging.calibration.fit import Observation, fit_calibration
from merit_staging.core.archive import write_archive
from merit_staging.core.errors import MeritError
from merit_staging.data.cohort import Case
from merit_staging.data.staging_system import StagingSystem
from merit_staging.fusion.operators import ViewFusion
from merit_staging.inference.card import ImageSource, StagingCard
from merit_staging.inference.decision import decide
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
    """A case, as networks that never learnt from it saw it. It is scored with the other `part`s' calibration.

    The parts are the folds. Where there is only one, `finish` splits its patients into five.
    """

    sample: Sample
    seen: Observation
    part: int = 0


def observe(networks: Networks, sample: Sample, fuse: ViewFusion) -> Observation:
    """On ONNX Runtime, as staging will."""
    evidence = networks(without_margin(sample.rois))
    return Observation(fuse.slices(evidence.views), evidence.ood_score, sample.facts.quality)


def finish(
    out: Path,
    card: Callable[..., StagingCard],
    system: StagingSystem,
    source: ImageSource,
    graphs: Mapping[str, bytes],
    held_out: Sequence[HeldOut],
    left_out: Sequence[tuple[Case, MeritError]],
    settings: Settings,
    description: str,
) -> Path:
    """Write the evaluation and then the model, which marks a finished run. `card` makes one for a `calibration`."""
    base_rate = np.array(source.base_rate)

    def fitted_on(some: Sequence[HeldOut]) -> StagingCard:
        labels = labels_of([held.sample.case for held in some], system)
        return card(calibration=fit_calibration([held.seen for held in some], labels, base_rate, settings))

    if not any(held.part for held in held_out):
        split = stratified_group_split([held.sample.case for held in held_out], CROSS_FITTING_PARTS, settings.seed)
        held_out = [replace(held, part=part) for held, part in zip(held_out, split, strict=True)]
    final = fitted_on(held_out)
    parts = {held.part for held in held_out}
    cards = {part: fitted_on([held for held in held_out if held.part != part]) for part in parts}
    metrics = write_evaluation(
        [held.sample.case for held in held_out] + [case for case, _ in left_out],
        [_result(held, cards[held.part]) for held in held_out] + [Result.refused(error) for _, error in left_out],
        out / EVALUATION,
        title=f"Held-out evaluation of {final.name}",
        simulated=final.simulated,
        system=system,
        description=f"{description} Each case is scored with the calibration of other patients (cross-fitting).",
    )
    kept = {name: value for name, value in metrics.items() if name not in ("simulated", "trained_on")}
    write_archive(out / MODEL, final.model_copy(update={"validation": kept}), graphs)
    return out / MODEL


def _result(held: HeldOut, card: StagingCard) -> Result:
    decision, flags = decide(held.seen, card, held.sample.facts.flags)
    return Result.of(flags, decision=decision)
