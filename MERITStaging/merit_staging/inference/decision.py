"""Decide one case from its fused evidence and a model's card."""

from collections.abc import Sequence
from typing import get_args

import numpy as np

from merit_staging.calibration.fit import Observation
from merit_staging.calibration.limits import check
from merit_staging.calibration.ordinal import above, median_class
from merit_staging.calibration.prevalence import Shares, checked_prevalence, shift
from merit_staging.core.errors import MeritError
from merit_staging.core.records import Flag
from merit_staging.data.results import Decision, MaskSensitivity, Opinion, Prevalence, Status, status_of
from merit_staging.data.staging_system import BINARY_TASKS, Correction
from merit_staging.fusion.opinion import belief, concentration, uncertainty
from merit_staging.inference.card import StagingCard


def opinion_of(evidence: np.ndarray) -> Opinion:
    return Opinion(belief=belief(evidence).tolist(), uncertainty=uncertainty(evidence))


def decide(
    seen: Observation,
    card: StagingCard,
    flags: Sequence[Flag] = (),
    prevalence: Shares | None = None,
    correction: Correction = "label-shift",
    sampled_evidence: Sequence[np.ndarray] = (),
) -> tuple[Decision, list[Flag]]:
    """Calibrate the evidence, and return the decision with all the case's flags.

    `flags` are those of earlier steps; `sampled_evidence` is what each sampled mask gave.
    """
    if correction not in get_args(Correction):
        raise MeritError("bad_correction", f"There is no correction {correction!r}.", "Use label-shift or base-rate.")
    calibration, (source,) = card.calibration, card.sources
    evidence = np.array([seen.evidence, *sampled_evidence])
    calibrated = calibration.ordinal.apply(concentration(evidence, np.array(source.base_rate)))
    said = {flag.code for flag in flags}  # a scan's header names a wrong sequence more exactly than the limits do
    flags = [
        *(flag for flag in check(seen.quality, seen.ood_score, calibration.limits) if flag.code not in said),
        *flags,
    ]
    status = status_of(flags)
    conformal_set = calibration.guarantees.conformal_set(calibrated[0], card.classes)
    rulings = calibration.guarantees.rulings(calibrated[0], list(card.system.endpoints))
    if conformal_set is None or None in rulings.endpoints.values():
        message = "The model had too few held-out cases for some guarantees, which are left out. Calibrate it on more."
        flags.append(Flag(code="too_few_calibration_cases", message=message))
    own, sampled = calibration.ordinal.prevalence, calibrated[1:].tolist()
    at_calibration = Decision(
        task=card.task,
        staging_system=card.system.name,
        system=card.system,
        classes=list(card.classes),
        conformal_set=conformal_set if status == "ok" else None,
        rulings=rulings if status == "ok" else None,
        prevalence=Prevalence(
            assumed=own, calibration=own, probabilities_at_calibration=calibrated[0].tolist(), method="calibration"
        ),
        uncertainty=uncertainty(seen.evidence),
        base_rate=source.base_rate,
        fusion=source.fusion,
        opinion=opinion_of(seen.evidence),
        mask_sensitivity=MaskSensitivity(probabilities=sampled, probabilities_at_calibration=sampled)
        if sampled
        else None,
    )
    swapped = None
    if prevalence is not None and correction == "base-rate":
        swapped = calibration.ordinal.apply(concentration(evidence, checked_prevalence(prevalence, card.classes)))
    return at_prevalence(at_calibration, status, prevalence, swapped), flags


def at_prevalence(
    decision: Decision, status: Status, shares: Shares | None, swapped: np.ndarray | None = None
) -> Decision:
    """Draw the stage and the probabilities for these class shares (None: those of calibration).

    It always starts from the probabilities at calibration, so no two corrections add up. `swapped` stands in for
    Bayes' rule: the probabilities, of the consensus and then of each sampled mask, under another base rate.
    """
    system, before, masks = decision.system, decision.prevalence, decision.mask_sensitivity
    if system is None or before is None:
        raise MeritError("not_staged", "This result has no probabilities to adjust.", "Stage the scan with a model.")
    old = np.array(before.calibration)
    new = old if shares is None else checked_prevalence(shares, system.classes)
    calibrated = np.array([before.probabilities_at_calibration, *(masks.probabilities_at_calibration if masks else ())])
    final = shift(calibrated, old, new) if swapped is None else swapped
    staged = decision.task not in BINARY_TASKS
    return Decision(
        stage=system.classes[median_class(final[0])] if staged and status == "ok" else None,
        task=decision.task,
        staging_system=decision.staging_system,
        system=system,
        classes=decision.classes,
        probabilities=dict(zip(system.classes, final[0].tolist(), strict=True)) if staged else None,
        endpoints=dict(zip(system.endpoints, above(final[0]).clip(0, 1).tolist(), strict=True)),
        conformal_set=decision.conformal_set,
        rulings=decision.rulings,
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
        mask_sensitivity=masks
        and MaskSensitivity(
            probabilities=final[1:].tolist(), probabilities_at_calibration=masks.probabilities_at_calibration
        ),
    )
