"""What each series of a study is: by its own tags, then by the study's clock, and last by its description.

- The weighting comes from the diffusion tags, the acquisition contrast, or TE, TR and flip angle.
- The component (water, fat, a subtraction and so on) comes from the image type, or GE's and Siemens' private ones.
- The phase comes from the agent's phase tag, the bolus time, the description (`20min`, `1:20min`, `80s`), or the other
  series' descriptions and times.

By time, the arterial phase lasts until 45 s after the injection, the portal until 2 min and the delayed until 10 min.
The hepatobiliary phase begins at 15 min, or 40 min with gadobenate; between the two a series is `late`.
An extracellular agent has none.
"""

from collections.abc import Sequence
from math import inf
from statistics import median

from merit_staging.data.acquisition import Acquisition, Component, Phase
from merit_staging.read.dicom import descriptions
from merit_staging.read.dicom.frames import Frame

_DAY_MIN = 24 * 60
_PLAUSIBLE_MIN = (-120, 240)  # from the injection; a bolus time further off belongs to another exam, or was shifted
# Until how many minutes after the injection each phase lasts.
_PHASE_ENDS: dict[Phase, float] = {"pre-contrast": 0, "arterial": 0.75, "portal": 2, "delayed": 10, "late": 15}
_GADOBENATE_UPTAKE_MIN = 40
# The times that do not contradict a phase's name. They are wide, since bolus times are typed in by hand.
_COULD_BE: dict[Phase, tuple[float, float]] = {
    "pre-contrast": (-inf, 1),
    "arterial": (-1, 1.5),
    "portal": (0, 3),
    "delayed": (1, 15),
    "hepatobiliary": (8, inf),
}
_USUAL_MIN: dict[Phase | None, float] = {"arterial": 0.4, "portal": 1.1}


def minutes_between(earlier: float, later: float) -> float:
    """From one minute of the day to another, also across midnight."""
    return (later - earlier + _DAY_MIN / 2) % _DAY_MIN - _DAY_MIN / 2


def recognise(study: Sequence[Frame]) -> list[Acquisition]:
    """Say what each stack of one study is, given one frame of each."""
    stated = [frame.contrast.injected for frame in study if _since(frame.contrast.injected, frame) is not None]
    starts = [minute for minute in stated if minute is not None]
    injected = min(starts, key=lambda minute: minutes_between(starts[0], minute), default=None)
    estimated = _estimate_injection(study)
    agents = {frame.contrast.agent for frame in study} - {None}
    agent = agents.pop() if len(agents) == 1 else None
    found = []
    for frame in study:
        weighting = _weighting(frame)
        phase, minutes = _timing(frame, _since(injected, frame), _since(estimated, frame), agent)
        found.append(
            Acquisition(
                modality=frame.contrast.modality,
                weighting=weighting,
                component=_component(frame, study),
                phase=phase if weighting in ("T1", None) else None,
                minutes_after_contrast=round(minutes, 1) if minutes is not None and minutes >= 0 else None,
                agent=None if phase == "pre-contrast" else agent,
                echo_ms=frame.contrast.echo_ms,
                b_value=frame.contrast.b_value,
            )
        )
    return found


def _weighting(frame: Frame) -> str | None:
    is_mr = frame.contrast.modality == "MR"
    return frame.contrast.weighting or (descriptions.weighting_in(frame.description) if is_mr else None)


def _component(frame: Frame, study: Sequence[Frame]) -> Component | None:
    tagged = frame.contrast.component
    if tagged not in (None, "water", "in-phase", "opposed-phase"):
        return tagged
    # A description that several echoes share does not say which of them this is.
    alone = all(other.contrast.echo_ms == frame.contrast.echo_ms for other in study if other.series == frame.series)
    described = descriptions.dixon_in(frame.description) if alone else None
    return descriptions.derived_in(frame.description) or tagged or described


def _since(injected: float | None, frame: Frame) -> float | None:
    if injected is None or frame.minute is None:
        return None
    minutes = minutes_between(injected, frame.minute)
    return minutes if _PLAUSIBLE_MIN[0] <= minutes <= _PLAUSIBLE_MIN[1] else None


def _estimate_injection(study: Sequence[Frame]) -> float | None:
    """Count back from the series that say when they were taken, if the study's clock runs and they agree."""
    estimates: dict[str, float] = {}
    for frame in study:  # in order of phase, so that a series of several counts by its first
        phase, minutes = _timing(frame, None, None, None)
        minutes = _USUAL_MIN.get(phase) if minutes is None else minutes
        if minutes is not None and frame.minute is not None and _weighting(frame) in ("T1", None):
            estimates.setdefault(frame.series, frame.minute - minutes)
    if not estimates or len({frame.minute for frame in study} - {None}) == 1:
        return None
    first = next(iter(estimates.values()))
    offsets = [minutes_between(first, estimate) for estimate in estimates.values()]
    return first + median(offsets) if max(offsets) - min(offsets) < 5 else None


def _timing(
    frame: Frame, measured: float | None, estimated: float | None, agent: str | None
) -> tuple[Phase | None, float | None]:
    """The phase, and the minutes since the injection: `measured` from its stated time, or `estimated`."""
    tagged, described = frame.contrast.phase, descriptions.phase_in(frame.description)
    if tagged in ("late", "post-contrast") and described in ("pre-contrast", None):
        described = tagged
    named = tagged if tagged in _COULD_BE else described
    minutes = next(
        (m for m in (measured, descriptions.minutes_in(frame.description), estimated) if m is not None), None
    )
    if named in _COULD_BE and minutes is not None and not _COULD_BE[named][0] <= minutes <= _COULD_BE[named][1]:
        if measured is None or named == tagged:
            minutes = None
        else:
            named = None
    phase = named if named in _COULD_BE or minutes is None else _phase_at(minutes, agent)
    if agent == "extracellular" and phase in ("late", "hepatobiliary"):  # the liver does not take it up
        phase = "delayed"
    return phase, None if phase == "pre-contrast" else minutes


def _phase_at(minutes: float, agent: str | None) -> Phase:
    last: Phase = "late" if agent == "gadobenate" and minutes < _GADOBENATE_UPTAKE_MIN else "hepatobiliary"
    return next((phase for phase, end in _PHASE_ENDS.items() if minutes < end), last)
