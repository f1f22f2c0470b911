"""Which stack is the scan: the one asked for, or the only one that can be the hepatobiliary phase."""

import re
from collections.abc import Sequence

import numpy as np

from merit_staging.core.errors import MeritError
from merit_staging.read.dicom.stacks import Stack

_HEPATOBILIARY = re.compile(r"(?<![a-z])hbp(?![a-z])|hepato[ _-]?bil|(?<![\d.,])(15|20|25|30)[ _-]?min", re.IGNORECASE)
_KINDS = {
    "localizer": {"LOCALIZER", "SCOUT"},
    "water": {"WATER", "W"},
    "fat": {"FAT", "F", "FAT_FRACTION", "FF"},
    "in-phase": {"IN_PHASE", "IP", "INPHASE"},
    "opposed-phase": {"OUT_PHASE", "OPP_PHASE", "OUT_OF_PHASE", "OP"},
    "phase-map": {"P", "PHASE"},
    "projection": {"MIP", "MAX_IP", "MIP_COR", "MIP_TRA"},
    "subtraction": {"SUB", "SUBTRACTION"},
}
_NEVER_THE_SCAN = {"localizer", "fat", "phase-map", "projection", "subtraction", "T2", "DWI", "CT", "PT"}
_MAX_LISTED = 60


def choose(stacks: Sequence[Stack], wanted: str | None) -> Stack:
    found = _asked_for(stacks, wanted) if wanted else _beyond_doubt(stacks)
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
        f"Choose one with --series (such as --series {shown[0].name}), or in a cohort's `series` column.",
    )


def describe(stack: Stack, stacks: Sequence[Stack]) -> str:
    """Numbers and our own fixed words only: descriptions are free text, and may name the patient."""
    first = stack.first
    parts = [" ".join(_words(stack)), f"{first.shape[1]} x {first.shape[0]} x {len(stack.frames)}"]
    if first.echo_ms:
        parts.append(f"TE {first.echo_ms:.2g} ms" if first.echo_ms < 10 else f"TE {first.echo_ms:.0f} ms")
    if first.b_value:
        parts.append(f"b {first.b_value:.0f}")
    minutes = [other.first.minute for other in stacks if other.first.study == first.study]
    known = [minute for minute in minutes if minute is not None]
    if first.minute is not None and max(known) > min(known):
        parts.append(f"at {first.minute - min(known):.1f} min")
    return ", ".join(parts)


def _words(stack: Stack) -> list[str]:
    first = stack.first
    plane = ("sagittal", "coronal", "axial")[int(np.abs(stack.normal).argmax())]
    kinds = [word for word, marks in _KINDS.items() if marks & set(first.kind)]
    phase = "hepatobiliary" if _HEPATOBILIARY.search(first.description) else None
    return [word for word in (plane, first.acquisition.modality, first.acquisition.weighting, *kinds, phase) if word]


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


def _beyond_doubt(stacks: Sequence[Stack]) -> Sequence[Stack]:
    if len({(stack.first.patient, stack.first.study) for stack in stacks}) > 1:
        return stacks
    stacks = [stack for stack in stacks if "localizer" not in _words(stack)] or stacks
    if len(stacks) == 1:
        return stacks
    possible = [stack for stack in stacks if not _NEVER_THE_SCAN.intersection(_words(stack))]
    possible = [stack for stack in possible if "hepatobiliary" in _words(stack)] or possible
    water = [stack for stack in possible if "water" in _words(stack)]
    if len(water) == 1 and all(stack in water or _dixon_twin(stack, water[0]) for stack in possible):
        return water
    return possible


def _dixon_twin(stack: Stack, water: Stack) -> bool:
    in_or_out = bool({"in-phase", "opposed-phase"}.intersection(_words(stack)))
    return in_or_out and abs((stack.first.minute or 0) - (water.first.minute or 0)) < 0.2
