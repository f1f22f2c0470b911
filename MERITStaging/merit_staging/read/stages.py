"""Fibrosis stages as people write them. Nothing is converted from one scale to another."""

import re
from collections.abc import Sequence

from merit_staging.core.errors import MeritError

MISSING = frozenset({"", "-", "?", "na", "n/a", "#n/a", "nan", "none", "null", "unknown"})
_SYSTEMS = {"s": "Scheuer", "f": "METAVIR"}
_STAGE = re.compile(r"([sf]?)\s*(\d)(?:[.,]0+)?")


def parse_stages(texts: Sequence[str], declared: Sequence[str]) -> tuple[list[int | MeritError | None], str | None]:
    """Each text as 0-3 for stages 1-4, None or its problem, and the staging system of them all.

    The column is judged as a whole, since one 5 or one 0 changes what a bare 3 means.
    """
    matches = [_STAGE.fullmatch(text.lower()) for text in texts]
    doubt = _scale_doubt(matches, [*texts, *declared])
    stages = [
        None if text.lower() in MISSING else doubt or _stage(text, match)
        for text, match in zip(texts, matches, strict=True)
    ]
    systems = {_SYSTEMS[match[1]] for match in matches if match and match[1]}
    spelled = {system.lower(): system for system in _SYSTEMS.values()}
    systems = {spelled.get(name.lower(), name) for name in declared} or systems
    return stages, " and ".join(sorted(systems)) or None


def _scale_doubt(matches: Sequence[re.Match[str] | None], texts: Sequence[str]) -> MeritError | None:
    numbers = {int(match[2]) for match in matches if match}
    bare = {int(match[2]) for match in matches if match and not match[1]}
    if numbers & {5, 6} or any("ishak" in text.lower() for text in texts):
        return MeritError(
            "stage_ishak",
            "The stages seem to be Ishak scores (0-6), which are not converted.",
            "Convert them yourself, and write S1 to S4 or F1 to F4.",
        )
    if 0 in bare and 4 not in bare and not any(match and match[1] for match in matches):
        return MeritError(
            "stage_ambiguous",
            "The stages run from 0 to at most 3, so 0 may mean S0 or, counted from zero, S1.",
            "Write them as S1 to S4 or F1 to F4.",
        )
    return None


def _stage(text: str, match: re.Match[str] | None) -> int | MeritError:
    if match and 1 <= int(match[2]) <= 4:
        return int(match[2]) - 1
    if match and match[2] == "0":
        return MeritError(
            "stage_zero",
            f"The stage is {text}, no fibrosis, and models tell only stages 1 to 4 apart.",
            "Leave the case out, or write stage 1 if you mean to merge the two.",
        )
    return MeritError(
        "stage_unknown", f"'{text[:20]}' is not a stage.", "Write S1 to S4, F1 to F4, 1 to 4, or nothing."
    )
