"""Which stack is a sequence: the one asked for, or the only one that the headers leave.

Unasked, a series is chosen only within one study of one patient, and only if these steps leave just one:

1. Keep the anatomical MR series of the sequence's weighting.
2. Of one Dixon acquisition, keep the water image.
3. If any are known to be of the sequence's phase, keep those; of these the axial ones; and of these the ones whose
   description names a phase or time.

If the first step leaves nothing, a lone anatomical series is read, or else a lone series of any kind.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from merit_staging.core.errors import MeritError
from merit_staging.data.acquisition import SEQUENCES
from merit_staging.read.dicom.descriptions import minutes_in, phase_in
from merit_staging.read.dicom.recognise import minutes_between
from merit_staging.read.dicom.stacks import Stack

_MAX_LISTED = 60
_SAME_ACQUISITION_MIN = 0.2


@dataclass(frozen=True)
class SeriesMatch:
    """`series` names the one series that is a sequence. Else `candidates` may be it; with none, it is absent."""

    series: str | None
    candidates: tuple[str, ...] = ()


def choose(stacks: Sequence[Stack], wanted: str | None, sequence: str) -> Stack:
    """The stack to read. It may still not be `sequence`, where there is nothing else: its acquisition says so."""
    found = _asked_for(stacks, wanted) if wanted else _candidates(stacks, sequence) or _anatomical(stacks)
    if len(found) == 1:
        return found[0]
    patients = len({stack.first.patient for stack in stacks})
    cause = f"The DICOM files hold {len(stacks)} series" + (f" of {patients} patients" if patients > 1 else "")
    if wanted:
        cause += f", of which {len(found) or 'none'} match the one asked for"
    shown = found if wanted and found else stacks
    listed = "; ".join(f"{stack.name} ({describe(stack, stacks)})" for stack in shown[:_MAX_LISTED])
    raise MeritError(
        "series_ambiguous" if found or not wanted else "series_unknown",
        f"{cause}: {listed}{'; and more' * (len(shown) > _MAX_LISTED)}.",
        f"Choose one with --series (such as --series {(found or stacks)[0].name}), or in a cohort's `series` column.",
    )


def match(stacks: Sequence[Stack], sequences: Sequence[str]) -> dict[str, SeriesMatch]:
    """Which stack is which sequence. One that could be several of them is given to none."""
    found = {
        name: [stack for stack in _candidates(stacks, name) if not stack.acquisition.mismatch(name)]
        for name in sequences
    }
    claims = Counter(own[0].name for own in found.values() if len(own) == 1)
    matches = {}
    for name, own in found.items():
        sure = len(_candidates(stacks, name)) == len(own) == 1 and claims[own[0].name] == 1
        matches[name] = SeriesMatch(own[0].name if sure else None, tuple(stack.name for stack in own))
    return matches


def describe(stack: Stack, stacks: Sequence[Stack]) -> str:
    """Numbers and our own fixed words only: descriptions are free text, and may name the patient."""
    first, echo_ms, b_value = stack.first, stack.acquisition.echo_ms, stack.acquisition.b_value
    parts = [" ".join(_words(stack)), f"{first.shape[1]} x {first.shape[0]} x {len(stack.frames)}"]
    if echo_ms:
        parts.append(f"TE {echo_ms:.2g} ms" if echo_ms < 10 else f"TE {echo_ms:.0f} ms")
    if b_value:
        parts.append(f"b {b_value:.0f}")
    if first.minute is not None:
        minutes = (other.first.minute for other in stacks if other.first.study == first.study)
        since = [minutes_between(minute, first.minute) for minute in minutes if minute is not None]
        if any(since):
            parts.append(f"at {max(since):.1f} min")
    return ", ".join(parts)


def _words(stack: Stack) -> list[str]:
    return [stack.plane, *stack.acquisition.words]


def _asked_for(stacks: Sequence[Stack], wanted: str) -> list[Stack]:
    """By name or number; otherwise by UID, whole description, or words of ours or of the description."""
    wanted = wanted.casefold()
    if wanted.isdecimal():
        return [stack for stack in stacks if stack.first.series_number == int(wanted)]
    if named := [stack for stack in stacks if stack.name == wanted]:
        return named
    return [stack for stack in stacks if wanted in (stack.first.series, stack.first.description.casefold())] or [
        stack
        for stack in stacks
        if all(
            word in map(str.casefold, _words(stack)) or word in stack.first.description.casefold()
            for word in wanted.split()
        )
    ]


def _candidates(stacks: Sequence[Stack], sequence: str) -> Sequence[Stack]:
    """Narrow a study to the stacks of the sequence's weighting, and further only to those known to be its phase."""
    if len({(stack.first.patient, stack.first.study) for stack in stacks}) > 1:
        return stacks
    if sequence not in SEQUENCES:
        word = re.compile(rf"(?<![^\W_]){re.escape(sequence)}(?![^\W_])", re.IGNORECASE)
        return [s for s in stacks if word.search(s.first.description) and not s.acquisition.mismatch(sequence)]
    weighting, phase = SEQUENCES[sequence]
    possible = [
        stack
        for stack in stacks
        if stack.acquisition.is_anatomical
        and stack.acquisition.modality in (None, "MR")
        and stack.acquisition.weighting in (None, weighting)
    ]
    possible = [stack for stack in possible if not any(_dixon_twin(stack, other) for other in possible)]
    if phase is None:
        known = [stack for stack in possible if stack.acquisition.weighting]
    else:
        known = [stack for stack in possible if stack.acquisition.phase == phase]
        if not known and phase == "delayed":
            known = [stack for stack in possible if stack.acquisition.phase == "late"]
    if not known:
        return possible if phase else []
    known = [stack for stack in known if stack.plane == "axial"] or known
    # Other T1 series may fall in the same phase by the clock; the one taken for it says so.
    return [stack for stack in known if phase and _is_labelled(stack)] or known


def _anatomical(stacks: Sequence[Stack]) -> Sequence[Stack]:
    """What is left to measure where no stack can be the sequence."""
    rest = [stack for stack in stacks if stack.acquisition.component != "localizer"] or stacks
    rest = [stack for stack in rest if stack.acquisition.is_anatomical] or rest
    return [stack for stack in rest if not any(_dixon_twin(stack, other) for other in rest)]


def _is_labelled(stack: Stack) -> bool:
    text = stack.first.description
    return phase_in(text) not in (None, "post-contrast") or minutes_in(text) is not None


def _dixon_twin(stack: Stack, water: Stack) -> bool:
    own, other = stack.acquisition, water.acquisition
    if own.component not in ("in-phase", "opposed-phase") or other.component != "water" or own.phase != other.phase:
        return False
    return abs(minutes_between(stack.first.minute or 0, water.first.minute or 0)) < _SAME_ACQUISITION_MIN
