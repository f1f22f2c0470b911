"""A result in words, the same on the page, in the panel and in the terminal."""

from collections.abc import Sequence

import numpy as np

from merit_staging.calibration.ordinal import above, median_class
from merit_staging.calibration.prevalence import shift
from merit_staging.core.records import SIMULATED_SCAN, says_simulated
from merit_staging.data.acquisition import DEFAULT_SEQUENCE
from merit_staging.data.measurements import APRI, FIB4
from merit_staging.data.results import CLIPPED, NOT_CONVERGED, ResultRecord, SourceSummary

CORRECTED = "The mask was corrected by the user."
_CAVEATS = NOT_CONVERGED, CLIPPED  # with one of these, no answer is called clear


def class_label(result: ResultRecord, name: str) -> str:
    """Put one of the result's classes into words, as in "S1 or lower"."""
    return result.system.class_labels[name] if result.system else name


def endpoint_label(result: ResultRecord, name: str) -> str:
    return result.system.endpoint_labels[name] if result.system else name


def percent(probability: float) -> str:
    """Never 0% or 100%, which no model can know."""
    return "<1%" if probability < 0.01 else ">99%" if probability > 0.99 else f"{probability:.0%}"


def is_simulated(result: ResultRecord) -> bool:
    return _by_simulated_model(result) or says_simulated(result.flags)


def class_probabilities(result: ResultRecord) -> list[float]:
    """One for each of `result.classes`, for a binary model too."""
    if result.probabilities:
        return list(result.probabilities.values())
    return [share for positive in (result.endpoints or {}).values() for share in (1 - positive, positive)]


def headline(result: ResultRecord) -> str:
    if result.status == "refused":
        text = "Refused"
    elif result.endpoints is None:
        text = "Measurements" if result.status == "ok" else "Measurements need review"
    elif result.status == "review":
        text = "No stage: needs review"
    elif result.stage and result.probabilities:
        text = f"{class_label(result, result.stage)}, probability {percent(result.probabilities[result.stage])}"
    else:
        text = ", ".join(
            f"{endpoint_label(result, name)}: probability {percent(p)}" for name, p in result.endpoints.items()
        )
    return f"{text} (simulated)" if is_simulated(result) else text


def reliability(result: ResultRecord) -> list[str]:
    """Say how far to trust the answer, the weightiest sentence first."""
    if result.status != "ok":
        return [flag.message for flag in result.flags if flag.review]
    if not result.classes or not result.prevalence:
        return []
    probabilities = np.array(class_probabilities(result))
    chosen = median_class(probabilities)
    sure = probabilities[chosen]
    sentences = [flag.message for flag in result.flags if flag.code in _CAVEATS] or [
        "The answer is clear."
        if sure >= 0.85 and not (result.conformal_set and len(result.conformal_set.classes) > 1)
        else "The answer is likely, but not certain."
        if sure >= 0.6
        else "The answer is uncertain: other stages together are about as likely, or more."
    ]
    if chosen_set := result.conformal_set:
        labels = [class_label(result, name) for name in chosen_set.classes]
        sentences.append(f"At {chosen_set.level:.0%} confidence: {_either(labels)}.")
    if chosen != median_class(np.array(result.prevalence.probabilities_at_calibration)):
        sentences.append("The given prevalence changed the answer.")
    sentences += _sources(result)
    if result.mask_sensitivity:
        sampled = np.array(result.mask_sensitivity.probabilities)
        same = int((median_class(sampled) == chosen).sum())
        moved = np.abs(above(sampled) - above(probabilities)).max()
        sentences.append(
            f"{same} of {len(sampled)} plausible liver masks give the same answer; "
            f"no probability moves by more than {max(np.ceil(100 * moved), 1):.0f} in 100."
        )
    return [*sentences, prevalence(result)]


def measured_on(result: ResultRecord) -> str | None:
    """Name the sequence that was measured, where a reader could take it for another."""
    sequence = result.provenance.sequence
    return sequence if len(result.sources) > 1 or sequence != DEFAULT_SEQUENCE else None


def source_probabilities(result: ResultRecord, source: SourceSummary) -> np.ndarray:
    """Give what a source that was used would answer alone, at the prevalence that the result assumes."""
    assert result.prevalence
    if sum(each.status == "used" for each in result.sources) == 1:
        return np.array(class_probabilities(result))
    return shift(*map(np.array, (source.probabilities, result.prevalence.calibration, result.prevalence.assumed)))


def source_answer(result: ResultRecord, source: SourceSummary) -> str:
    """Say what one source would answer alone, or why it has no part in the answer."""
    if source.probabilities is None or result.classes is None:
        return f"not used: {source.reason}" if source.reason else "absent"
    chosen = median_class(alone := source_probabilities(result, source))
    return f"{class_label(result, result.classes[chosen])}, {percent(alone[chosen])}"


def _sources(result: ResultRecord) -> list[str]:
    """Name what the answer rests on, and the two sources that lie furthest apart if that is by over one class."""
    if len(result.sources) < 2:
        return []
    used = (each for each in result.sources if each.probabilities)
    alone = {each.name: int(median_class(source_probabilities(result, each))) for each in used}
    lacking = [each.name for each in result.sources if each.name not in alone]
    sentences = [f"From {', '.join(alone)}" + f"; without {', '.join(lacking)}" * bool(lacking) + "."]
    lowest, highest = min(alone, key=alone.__getitem__), max(alone, key=alone.__getitem__)
    if alone[highest] - alone[lowest] >= min(2, len(result.classes or ()) - 1):
        sentences.append(f"The sources conflict: {highest} points to a higher stage than {lowest} does.")
    return sentences


def prevalence(result: ResultRecord) -> str:
    if not result.classes or not result.prevalence:
        return ""
    shares = ", ".join(
        f"{name} {percent(p)}" for name, p in zip(result.classes, result.prevalence.assumed, strict=True)
    )
    source = {"calibration": "as in the model's cohort", "label-shift": "as given", "base-rate": "given as base rate"}
    return f"Assumed prevalence, {source[result.prevalence.method]}: {shares}."


def notes(result: ResultRecord) -> list[str]:
    """What is worth knowing, but is no reason to withhold the answer."""
    said_above = SIMULATED_SCAN, *_CAVEATS * (result.status == "ok")
    sentences = [flag.message for flag in result.flags if not flag.review and flag.code not in said_above]
    if result.provenance.mask_source == "corrected":
        sentences.insert(0, CORRECTED)
    if (acquisition := result.provenance.acquisition) and acquisition.summary:
        series = f"Series {acquisition.series}" if acquisition.series else "The scan"
        sentences.append(f"{series} is, by its DICOM header, {acquisition.summary}.")
    if result.system and result.probabilities:
        sentences += [f"This model answers {' and '.join(stages)} as one class." for stages in result.system.joined]
    if any(taken and taken.sd is None for key, taken in result.measurements.items() if key not in (FIB4, APRI)):
        sentences.append(
            "The measurements that come from the user's one mask have no error bars."
            if result.provenance.mask_source != "segmenter"
            else "A measurement that could be taken on fewer than two of the sampled masks has no error bar."
        )
    return sentences


def notices(result: ResultRecord) -> list[str]:
    sentences = ["Research use only. Not for diagnosis."]
    if _by_simulated_model(result):
        return ["Simulated: this model learnt from simulated patients, and says nothing about a real one.", *sentences]
    return ["Simulated: this scan is not of a real patient.", *sentences] if is_simulated(result) else sentences


def _by_simulated_model(result: ResultRecord) -> bool:
    return any(model and model.simulated for model in (result.model, result.provenance.segmenter))


def _either(labels: Sequence[str]) -> str:
    *rest, last = labels
    return f"{', '.join(rest)}{',' * (' or ' in rest[-1] or ' or ' in last)} or {last}" if rest else last
