"""One case's answer, from its fused evidence and a model's card."""

from collections.abc import Sequence

import numpy as np

from merit_staging.calibration.fit import Observation
from merit_staging.calibration.limits import check
from merit_staging.calibration.prevalence import checked_prevalence, conclusions, shift
from merit_staging.core.records import Flag
from merit_staging.data.staging_system import TASK_ENDPOINTS, Correction
from merit_staging.fusion.opinion import belief, concentration, uncertainty
from merit_staging.inference.card import StagingCard
from merit_staging.result import MaskSensitivity, Opinion, Prevalence, Result, status_of


def opinion_of(evidence: np.ndarray) -> Opinion:
    return Opinion(belief=belief(evidence).tolist(), uncertainty=uncertainty(evidence))


def answer(
    seen: Observation,
    card: StagingCard,
    flags: Sequence[Flag] = (),
    prevalence: Sequence[float] | None = None,
    correction: Correction = "label-shift",
    sampled_evidence: Sequence[np.ndarray] = (),
) -> Result:
    """`flags` are those of earlier steps; `sampled_evidence` is what each sampled mask gave."""
    trust = card.trust
    evidence = np.array([seen.evidence, *sampled_evidence])
    calibrated = trust.calibration.apply(concentration(evidence, np.array(card.base_rate)))
    old = np.array(trust.calibration.prevalence)
    new = old if prevalence is None else checked_prevalence(prevalence, card.task)
    if prevalence is not None and correction == "base-rate":
        final = trust.calibration.apply(concentration(evidence, new))
    else:
        final = shift(calibrated, old, new)

    flags = [*check(seen.quality, seen.atypicality, trust.limits), *flags]
    status = status_of(flags)
    conformal_set = trust.guarantees.conformal_set(calibrated[0], card.classes)
    rulings = trust.guarantees.rulings(calibrated[0], TASK_ENDPOINTS[card.task])
    if conformal_set is None or None in rulings.endpoints.values():
        message = "The model had too few held-out cases for some guarantees, which are left out. Calibrate it on more."
        flags.append(Flag(code="too_few_calibration_cases", message=message))
    masks = MaskSensitivity(probabilities=final[1:].tolist(), probabilities_at_calibration=calibrated[1:].tolist())
    return Result(
        status=status,
        flags=flags,
        task=card.task,
        staging_system=card.staging_system,
        classes=card.classes,
        conformal_set=conformal_set if status == "ok" else None,
        rulings=rulings if status == "ok" else None,
        prevalence=Prevalence(
            assumed=new.tolist(),
            calibration=old.tolist(),
            probabilities_at_calibration=calibrated[0].tolist(),
            method="calibration" if prevalence is None else correction,
        ),
        uncertainty=uncertainty(seen.evidence),
        atypicality=seen.atypicality,
        atypicality_limit=trust.limits.max_atypicality,
        quality=seen.quality,
        base_rate=card.base_rate,
        fusion=card.fusion,
        opinion=opinion_of(seen.evidence),
        mask_sensitivity=masks if len(sampled_evidence) else None,
        **conclusions(final[0], card.task, status),
    )
