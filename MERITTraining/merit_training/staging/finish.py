"""The end of training and of calibration: fit the calibration, score it by cross-fitting, and write the model."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from merit_staging.calibration.fit import Observation, Scale, fit_calibration
from merit_staging.core.archive import write_archive
from merit_staging.core.errors import MeritError
from merit_staging.data.results import Provenance
from merit_staging.data.staging_system import StagingSystem
from merit_staging.inference.card import ImageSource, StagingCard
from merit_staging.inference.decision import decide
from merit_staging.inference.networks import Networks
from merit_staging.inference.scans import observe
from merit_staging.inference.variables import VariableSource
from merit_staging.result import Result
from merit_staging.views.layout import without_margin
from merit_training.engine.run import MODEL
from merit_training.evaluate.analyses import Analyses
from merit_training.evaluate.answers import stage_cohort
from merit_training.evaluate.report import write_evaluation
from merit_training.staging.cache import PreparedCase, Sample
from merit_training.staging.prepare import PreparedCohort, labels_of
from merit_training.staging.splits import CROSS_FITTING_PARTS, stratified_group_split

EVALUATION = "evaluation"
_FEWEST_CASES = 5  # that calibrate a source, unless no other has more
_UNCALIBRATED = MeritError("no_source", "The case's sources are too rare to be calibrated.", "Add cases with them.")


@dataclass(frozen=True, eq=False)
class HeldOut:
    """A case, as each source saw it that never learnt from it. It is scored with the other `part`s' calibration.

    The parts are the folds. Where there is only one, `finish` splits its patients into five.
    """

    item: PreparedCase
    seen: Mapping[str, Observation]
    part: int = 0


def observe_sample(source: ImageSource, scales: Sequence[Scale], networks: Networks, sample: Sample) -> Observation:
    """Read a sample on ONNX Runtime, as staging will."""
    return observe(source, scales, [networks(without_margin(sample.rois))], sample.facts.quality, sample.facts.flags)


def finish(
    out: Path,
    card: Callable[..., StagingCard],
    system: StagingSystem,
    sources: Sequence[ImageSource | VariableSource],
    graphs: Mapping[str, bytes],
    held_out: Sequence[HeldOut],
    data: PreparedCohort,
    analyses: Analyses,
    description: str,
    warnings: Sequence[str] = (),
    learnt: Collection[str] | None = None,
) -> Path:
    """Write the evaluation and then the model, which marks a finished run.

    `card` makes one from `sources` and a `calibration`. A source that too few cases have is left out of it.
    `learnt` holds the fingerprints of a model that was trained elsewhere, and so may have met the cases.
    """

    def fitted_on(some: Sequence[HeldOut]) -> StagingCard:
        counts = Counter(name for held in some for name in held.seen)
        kept = [source for source in sources if counts[source.name] >= min(_FEWEST_CASES, max(counts.values()))]
        labels, names = labels_of([held.item.case for held in some], system), [source.name for source in kept]
        return card(
            sources=kept, calibration=fit_calibration([held.seen for held in some], labels, names, data.settings)
        )

    left_out = data.left_out + [(held.item.case, _UNCALIBRATED) for held in held_out if not held.seen]
    held_out = [held for held in held_out if held.seen]
    are_folds = len({held.part for held in held_out}) > 1
    if not are_folds:
        split = stratified_group_split([held.item.case for held in held_out], CROSS_FITTING_PARTS, data.settings.seed)
        held_out = [replace(held, part=part) for held, part in zip(held_out, split, strict=True)]
    final = fitted_on(held_out)
    parts = {held.part for held in held_out}
    cards = {part: fitted_on([held for held in held_out if held.part != part]) for part in parts}
    lost = [source.name for source in sources if source not in final.sources]
    analyses = analyses.among([held.item.case for held in held_out] + [case for case, _ in left_out])
    results = [_result(held, cards[held.part]) for held in held_out] + [Result.refused(error) for _, error in left_out]
    others = stage_cohort(analyses.cases, analyses.models, analyses.segmenter)
    comparators, remarks = analyses.comparators(results, others, system, system)
    metrics = write_evaluation(
        analyses.cases,
        results,
        out / EVALUATION,
        title=f"Held-out evaluation of {final.name}",
        simulated=final.simulated,
        system=system,
        training_fingerprints=learnt,
        comparators=comparators,
        groupings=analyses.groupings,
        folds=[*(held.part + 1 for held in held_out), *(None for _ in left_out)] if are_folds else (),
        description=f"{description} Each case is scored with the calibration of other patients (cross-fitting).",
        warnings=[
            *filter(None, [final.convergence_warning]),
            *warnings,
            *(f"The model does without `{name}`: too few held-out cases have it to calibrate it." for name in lost),
            *data.warnings,
            *remarks,
        ],
    )
    kept = {name: value for name, value in metrics.items() if name not in ("simulated", "trained_on", "headline_cases")}
    used = {name: graphs[name] for source in final.image_sources.values() for name in source.graphs}
    write_archive(out / MODEL, final.model_copy(update={"validation": kept}), used)
    return out / MODEL


def _result(held: HeldOut, card: StagingCard) -> Result:
    if not any(source.name in held.seen for source in card.sources):
        return Result.refused(_UNCALIBRATED)
    decision, flags = decide(held.seen, card, held.item.problems)
    provenance = Provenance(scan_fingerprint=next(iter(held.item.facts.fingerprints), None))
    return Result.of(flags, decision=decision, measurements=held.item.measurements, provenance=provenance)
