"""Decide one case from its sources' observations and a model's card."""

from collections.abc import Mapping, Sequence
from typing import get_args

import numpy as np

from merit_staging.calibration.conformal import ruling, widened
from merit_staging.calibration.fit import Observation
from merit_staging.calibration.ordinal import above, median_class
from merit_staging.calibration.prevalence import Shares, checked_prevalence, shift
from merit_staging.core.errors import MeritError
from merit_staging.core.records import SIMULATED_SCAN, Flag
from merit_staging.data.results import (
    NOT_CONVERGED,
    ConformalSet,
    Decision,
    MaskSensitivity,
    Prevalence,
    Rulings,
    SourceSummary,
    Status,
    status_of,
)
from merit_staging.data.staging_system import BINARY_TASKS, Correction
from merit_staging.fusion.opinion import uncertainty
from merit_staging.inference.card import StagingCard
from merit_staging.inference.sources import SourceFusion, opinion_of


def decide(
    observations: Mapping[str, Observation],
    card: StagingCard,
    problems: Mapping[str, MeritError] | None = None,
    prevalence: Shares | None = None,
    correction: Correction = "label-shift",
) -> tuple[Decision, list[Flag]]:
    """Answer from the sources that were observed, and return the decision with their flags.

    A source that is flagged, or has one of the `problems`, is dropped and named. If that leaves none, the flagged ones
    give probabilities for review, and no answer.
    """
    if correction not in get_args(Correction):
        raise MeritError("bad_correction", f"There is no correction {correction!r}.", "Use label-shift or base-rate.")
    calibration, names = card.calibration, [source.name for source in card.sources]
    checked = {name: observations[name].checked(calibration.limits.get(name)) for name in names if name in observations}
    used = [name for name, flags in checked.items() if status_of(flags) == "ok"] or list(checked)
    dropped = {name: str(error) for name, error in (problems or {}).items() if name in names}
    dropped |= {name: " ".join(f.message for f in checked[name] if f.review) for name in checked if name not in used}
    flags = _source_flags(checked, used, dropped, several=len(names) > 1)
    answers = status_of(flags) == "ok"

    fusion, guarantees = SourceFusion(calibration, observations), calibration.pattern(used).guarantees
    if not (guarantees.gives_sets and all(guarantees.gives_rulings)):
        message = "The model had too few held-out cases for some guarantees, which are left out. Calibrate it on more."
        flags.append(Flag(code="too_few_calibration_cases", message=message))
    if card.convergence_warning and {*used} & {*card.training.not_converged}:
        flags.append(Flag(code=NOT_CONVERGED, message=card.convergence_warning))
    (calibrated, *sampled), evidence = fusion.probabilities(used).tolist(), fusion.evidence(used)
    summaries = {summary.name: summary for summary in fusion.summaries(used)}
    first = card.sources[names.index(used[0])]
    given = zip(card.system.endpoints, guarantees.gives_rulings, strict=True)
    undecided = Decision(
        task=card.task,
        staging_system=card.system.name,
        system=card.system,
        classes=list(card.classes),
        interval=fusion.interval(used) if answers else None,
        conformal_set=ConformalSet(classes=[], level=guarantees.level) if answers and guarantees.gives_sets else None,
        rulings=Rulings(
            endpoints={name: "indeterminate" if gives else None for name, gives in given},
            sensitivity=guarantees.sensitivity,
            specificity=guarantees.specificity,
        )
        if answers
        else None,
        prevalence=Prevalence(
            assumed=calibration.prevalence,
            calibration=calibration.prevalence,
            probabilities_at_calibration=calibrated,
            method="calibration",
        ),
        uncertainty=uncertainty(evidence),
        base_rate=first.base_rate,
        fusion=getattr(first, "fusion", None),
        opinion=opinion_of(evidence),
        mask_sensitivity=MaskSensitivity(probabilities=sampled, probabilities_at_calibration=sampled)
        if sampled
        else None,
        sources=[
            summaries.get(name)
            or SourceSummary(name=name, status="dropped" if name in dropped else "absent", reason=dropped.get(name))
            for name in names
        ],
    )
    swapped = None
    if prevalence is not None and correction == "base-rate":
        swapped = SourceFusion(calibration, observations, checked_prevalence(prevalence, card.classes)).probabilities(
            used
        )
    return at_prevalence(undecided, status_of(flags), prevalence, swapped), flags


def _source_flags(
    checked: Mapping[str, Sequence[Flag]], used: Sequence[str], dropped: Mapping[str, str], several: bool
) -> list[Flag]:
    """Gather the used sources' flags, each saying whose it is where there are `several`, and name the dropped."""
    flags = [
        Flag(code=flag.code, message=f"{name}: {flag.message}", review=flag.review)
        if several and flag.code != SIMULATED_SCAN
        else flag
        for name, own in checked.items()
        for flag in own
        if name in used or flag.code == SIMULATED_SCAN
    ]
    return flags + [Flag(code="source_dropped", message=f"{name} was not used. {why}") for name, why in dropped.items()]


def at_prevalence(
    decision: Decision, status: Status, shares: Shares | None, swapped: np.ndarray | None = None
) -> Decision:
    """Draw the probabilities, and from one interval the stage, set and rulings, for these class shares.

    None stands for those of calibration. It always starts from there, so no two corrections add up.
    `swapped` stands in for Bayes' rule: the probabilities, of each reading, under another base rate.
    """
    system, before, masks = decision.system, decision.prevalence, decision.mask_sensitivity
    if system is None or before is None:
        raise MeritError("not_staged", "This result has no probabilities to adjust.", "Stage the scan with a model.")
    old = np.array(before.calibration)
    new = old if shares is None else checked_prevalence(shares, system.classes)
    calibrated = np.array([before.probabilities_at_calibration, *(masks.probabilities_at_calibration if masks else ())])
    final = shift(calibrated, old, new) if swapped is None else swapped
    staged = decision.task not in BINARY_TASKS
    chosen, rulings = decision.conformal_set, decision.rulings
    if decision.interval and rulings:
        low, high = widened(decision.interval, final[0])
        chosen = chosen and ConformalSet(classes=list(system.classes[low : high + 1]), level=chosen.level)
        rulings = Rulings(
            endpoints={
                name: given and ruling((low, high), k) for k, (name, given) in enumerate(rulings.endpoints.items())
            },
            sensitivity=rulings.sensitivity,
            specificity=rulings.specificity,
        )
    return Decision(
        stage=system.classes[median_class(final[0])] if staged and status == "ok" else None,
        task=decision.task,
        staging_system=decision.staging_system,
        system=system,
        classes=decision.classes,
        probabilities=dict(zip(system.classes, final[0].tolist(), strict=True)) if staged else None,
        endpoints=dict(zip(system.endpoints, above(final[0]).clip(0, 1).tolist(), strict=True)),
        interval=decision.interval,
        conformal_set=chosen,
        rulings=rulings,
        prevalence=Prevalence(
            assumed=new.tolist(),
            calibration=before.calibration,
            probabilities_at_calibration=before.probabilities_at_calibration,
            method="calibration" if shares is None else "label-shift" if swapped is None else "base-rate",
        ),
        uncertainty=decision.uncertainty,
        base_rate=decision.base_rate,
        fusion=decision.fusion,
        opinion=decision.opinion,
        sources=decision.sources,
        mask_sensitivity=masks
        and MaskSensitivity(
            probabilities=final[1:].tolist(), probabilities_at_calibration=masks.probabilities_at_calibration
        ),
    )
